"""Progress on standard error: a live bar on a terminal, and a line now and then in a log."""

import sys
import threading
import time

from rich import progress as bars
from rich.console import Console

from gkjax.core.progress import Progress

_LOG_EVERY_S = 5.0


class LiveBar(Progress):
    def __init__(self) -> None:
        label = bars.TextColumn("{task.description}", markup=False)
        columns = (bars.SpinnerColumn(), label, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn())
        self._bar = bars.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
        self._task = self._bar.add_task("Loading", total=None)
        self._bar.start()

    def start(self, label: str, total: float) -> None:
        self._bar.reset(self._task, description=label, total=total)

    def advance(self, amount: float) -> None:
        self._bar.advance(self._task, amount)

    def close(self) -> None:
        self._bar.stop()


class LogLines(Progress):
    def __init__(self, prefix: str = "") -> None:
        self._prefix, self._lock, self._printed = prefix, threading.Lock(), time.monotonic()
        self._label, self._total, self._done = "", 1.0, 0.0

    def start(self, label: str, total: float) -> None:
        self._label, self._total, self._done = self._prefix + label, total, 0.0
        self.advance(0)

    def advance(self, amount: float) -> None:
        with self._lock:
            self._done += amount
            if (now := time.monotonic()) - self._printed >= _LOG_EVERY_S:
                self._printed = now
                print(f"{self._label}: {min(self._done / self._total, 1):.0%}", file=sys.stderr, flush=True)

    def close(self) -> None:
        """A log has nothing to clear."""


def open_progress() -> LiveBar | LogLines:
    return LiveBar() if sys.stderr.isatty() else LogLines()
