"""Sharing chunks of trials among the cores."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import TypeVar

from gkjax.sim.plant import Engine

T = TypeVar("T")


def _pack(items: Sequence[T], length: Callable[[T], float], lanes: int, share: float) -> list[list[T]]:
    """A chunk lasts as long as its longest trial, so like goes with like."""
    chunks: list[list[T]] = []
    load = 0.0
    for item in sorted(items, key=length, reverse=True):
        if not chunks or len(chunks[-1]) == lanes or load >= share:
            chunks.append([])
            load = 0.0
        chunks[-1].append(item)
        load += length(item)
    return chunks


def split(groups: Sequence[Sequence[T]], length: Callable[[T], float], engine: Engine) -> list[list[T]]:
    """TrialCache that fit the engine's lanes and stay within one group, with the heaviest first.

    Where idle lanes are free, chunks are cut smaller so that every worker gets an even share of the work,
    and no smaller than that, since each control step of each chunk has a fixed cost.
    """
    share = math.inf
    if engine.skips_finished:
        rounds = math.ceil(sum(map(len, groups)) / (engine.lanes * engine.workers))
        share = sum(length(item) for group in groups for item in group) / (rounds * engine.workers) - 1e-9
    chunks = [chunk for group in groups for chunk in _pack(group, length, engine.lanes, share)]
    return sorted(chunks, key=lambda chunk: -sum(map(length, chunk)))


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
