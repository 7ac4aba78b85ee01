"""One job: its keys in, its files and its result out."""

import contextlib
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from gkjax.cli.commands import commands
from gkjax.core.errors import GkjaxError
from gkjax.core.files import write_text
from gkjax.core.result import Result, Verdict
from gkjax.core.threads import reserve_spare_thread


def failure(name: str, error: Exception) -> Result:
    """What an error amounts to. Its headline is one line."""
    if os.environ.get("GKJAX_DEBUG") == "1":
        traceback.print_exception(error)
    manifest: dict[str, Any] = {"engine": None, "device": None, "versions": {}, "inputs": {}, "config": {}}
    if isinstance(error, GkjaxError):
        return Result(name, Verdict(error.verdict), str(error), "L0", manifest=manifest)
    cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    text = f"this is a bug in gkjax ({cause}); run it with GKJAX_DEBUG=1 and report it"
    return Result(name, Verdict.UNFINISHED, text, "L0", manifest=manifest)


def complain(result: Result) -> int:
    """Say in one line what went wrong, and give its exit code."""
    verdict = "" if result.verdict == Verdict.UNFINISHED else f"{result.verdict}: "
    print(f"gkjax: {verdict}{result.headline}", file=sys.stderr, flush=True)
    return result.exit_code


def leave_refusal(refusal: Result, out: Path) -> None:
    """For programs that read result.json. An earlier result is never lost to a mistyped command."""
    from gkjax.report.write import result_json

    with contextlib.suppress(GkjaxError, OSError):  # the folder itself may be what was refused
        if refusal.verdict != Verdict.UNFINISHED and not (out / "result.json").exists():
            write_text(out / "result.json", result_json(refusal))


def call(name: str, keys: dict[str, Any], out: Path | None, label: str | None = None) -> Result:
    """With a `label`, progress comes as lines that start with it, since other jobs share the terminal."""
    from gkjax.cli.progress import LogLines, open_progress

    reserve_spare_thread()
    with contextlib.closing(LogLines(label) if label else open_progress()) as progress:
        return commands()[name].function(**keys | {"out": out, "progress": progress})


def show(result: Result, out: Path | None) -> None:
    from gkjax.report.console import print_result

    print_result(result)
    if out:
        print(f"wrote {out / 'report.html'}, with result.json beside it")


def run_job(name: str, keys: dict[str, Any], out: Path | None, chosen: bool) -> int:
    """`chosen` says that the user asked for `out`, and so may look there even after a refusal."""
    try:
        show(result := call(name, keys, out), out)
    except Exception as error:
        refusal = failure(name, error)
        if out and chosen:
            leave_refusal(refusal, out)
        return complain(refusal)
    return 0 if name == "demo" else result.exit_code
