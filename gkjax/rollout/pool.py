"""Sharing chunks of trials among the cores."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import TypeVar

from gkjax.physics.engine import Engine

T = TypeVar("T")


def split(items: Sequence[T], length: Callable[[T], float], engine: Engine) -> list[list[T]]:
    """Chunks that fit the engine's lanes. A chunk lasts as long as its longest trial, so like goes with like.

    Where idle lanes are free, chunks are cut smaller, so that every worker gets an even share of the work.
    """
    share = math.inf
    if engine.skips_finished:
        rounds = math.ceil(len(items) / (engine.lanes * engine.workers))
        share = sum(map(length, items)) / (rounds * engine.workers) - 1e-9
    chunks: list[list[T]] = []
    load = 0.0
    for item in sorted(items, key=length, reverse=True):
        if not chunks or len(chunks[-1]) == engine.lanes or load >= share:
            chunks.append([])
            load = 0.0
        chunks[-1].append(item)
        load += length(item)
    return chunks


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
