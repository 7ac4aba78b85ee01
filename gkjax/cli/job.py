"""One job: its keys in, its progress on standard error, and its files and its result out."""

import contextlib
import os
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any

from gkjax.cli import commands
from gkjax.core.errors import GkjaxError
from gkjax.core.progress import Progress
from gkjax.core.result import Result, Verdict
from gkjax.core.threads import reserve_spare_thread
from gkjax.sim.engines import ENGINES

_LOG_EVERY_S = 5.0


class LiveBar(Progress):
    """Progress on a terminal: a bar that is redrawn in place, and cleared at the end."""

    def __init__(self) -> None:
        from rich import progress as bars
        from rich.console import Console

        label = bars.TextColumn("{task.description}", markup=False)
        columns = (bars.SpinnerColumn(), label, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn())
        self._bar = bars.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
        self._task = self._bar.add_task("Loading", total=None)
        self._bar.start()

    def start(self, label: str, total: float) -> None:
        """Begin a stage."""
        self._bar.reset(self._task, description=label, total=total)

    def advance(self, amount: float) -> None:
        """Move the bar on."""
        self._bar.advance(self._task, amount)

    def close(self) -> None:
        """Clear the bar."""
        self._bar.stop()


class LogLines(Progress):
    """Progress in a log: a line now and then, which starts with `prefix`."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._lock = threading.Lock()
        self._printed = time.monotonic()
        self._label = ""
        self._total = 1.0
        self._done = 0.0

    def start(self, label: str, total: float) -> None:
        """Begin a stage."""
        self._label = self._prefix + label
        self._total = total
        self._done = 0.0
        self.advance(0)

    def advance(self, amount: float) -> None:
        """Count the work, and print a line if the last one was a while ago."""
        with self._lock:
            self._done += amount
            now = time.monotonic()
            if now - self._printed >= _LOG_EVERY_S:
                self._printed = now
                print(f"{self._label}: {min(self._done / self._total, 1):.0%}", file=sys.stderr, flush=True)

    def close(self) -> None:
        """Do nothing, since a log has nothing to clear."""


def failure(name: str, error: Exception) -> Result:
    """Return what an error amounts to, as a result whose headline is one line."""
    if os.environ.get("GKJAX_DEBUG") == "1":
        traceback.print_exception(error)
    manifest: dict[str, Any] = {"engine": None, "device": None, "versions": {}, "inputs": {}, "config": {}}
    if isinstance(error, GkjaxError):
        return Result(name, Verdict(error.verdict), str(error), "L0", manifest=manifest)
    first_line = str(error).strip().partition("\n")[0]
    text = f"this is a bug in gkjax ({type(error).__name__}: {first_line}); run it with GKJAX_DEBUG=1 and report it"
    return Result(name, Verdict.UNFINISHED, text, "L0", manifest=manifest)


def complain(result: Result) -> int:
    """Say in one line what went wrong, and return its exit code."""
    verdict = "" if result.verdict == Verdict.UNFINISHED else f"{result.verdict}: "
    print(f"gkjax: {verdict}{result.headline}", file=sys.stderr, flush=True)
    return result.exit_code


def leave_refusal(name: str, error: Exception, out: Path | None) -> Result:
    """Return what an error amounts to, and leave that in `out` in place of an earlier result, for programs to read."""
    from gkjax.report.folder import FolderBusy
    from gkjax.report.write import write_refusal

    refusal = failure(name, error)
    if out and not isinstance(error, FolderBusy):
        with contextlib.suppress(GkjaxError, OSError):  # the folder itself may be what was refused
            write_refusal(refusal, out, clear=not commands()[name].reads_results)
    return refusal


def used(out: Path | None) -> Path | None:
    """Return `out` if it holds an earlier result, which a command line that is refused must not leave standing."""
    return out if out and (out / "result.json").is_file() else None


def _spare_the_gpus(engine: object) -> None:
    """Keep JAX from starting any GPU, if this program's one job runs on the host."""
    if isinstance(engine, str) and engine in ENGINES and ENGINES[engine].on_host and "jax" not in sys.modules:
        os.environ["JAX_PLATFORMS"] = "cpu"


def call(name: str, keys: dict[str, Any], out: Path | None, label: str = "") -> Result:
    """Run a command. With a `label`, progress comes as lines that start with it, since jobs share the terminal."""
    reserve_spare_thread()
    has_bar = sys.stderr.isatty() and not label and name != "view"  # a bar would stay for as long as the viewer
    progress = LiveBar() if has_bar else LogLines(label)
    with contextlib.closing(progress):
        return commands()[name].function(**keys | {"out": out, "progress": progress})


def show(result: Result, out: Path | None, more: bool) -> None:
    """Print a result, and where its files are. `more` asks for every finding and table."""
    from gkjax.report.console import print_result

    print_result(result, out, more)


def run_job(name: str, keys: dict[str, Any], out: Path | None, chosen: bool, more: bool) -> int:
    """Run a command, show its result, and return its exit code.

    `chosen` says that the user asked for `out`, and so may look there even after a refusal.
    """
    _spare_the_gpus(keys.get("engine"))
    try:
        result = call(name, keys, out)
    except Exception as error:
        return complain(leave_refusal(name, error, out if chosen else None))
    show(result, out, more)
    return 0 if name == "demo" else result.exit_code
