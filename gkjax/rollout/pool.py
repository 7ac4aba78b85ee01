"""Sharing chunks of trials among the cores."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import TypeVar

from gkjax.physics.engine import Engine

T = TypeVar("T")


def split(items: Sequence[T], engine: Engine) -> list[Sequence[T]]:
    """Chunks that fit the engine's lanes. Where idle lanes are free, every worker gets an even share."""
    count = math.ceil(len(items) / engine.lanes)
    if engine.skips_finished:
        count = min(len(items), math.ceil(count / engine.workers) * engine.workers)
    return [items[first::count] for first in range(count)]


class Pool:
    """Runs jobs on threads. MuJoCo and XLA both release the GIL."""

    def __init__(self) -> None:
        self._stopping = threading.Event()

    def checkpoint(self) -> None:
        """Jobs call this often, so that an error or Ctrl-C ends the others at once."""
        if self._stopping.is_set():
            raise CancelledError

    def run(self, jobs: Sequence[Callable[[], None]], workers: int) -> None:
        self._stopping.clear()
        executor = ThreadPoolExecutor(workers)
        try:
            finished, _ = wait([executor.submit(job) for job in jobs], return_when=FIRST_EXCEPTION)
            for job in finished:
                job.result()
        finally:
            self._stopping.set()
            executor.shutdown(cancel_futures=True)
            self._stopping.clear()
