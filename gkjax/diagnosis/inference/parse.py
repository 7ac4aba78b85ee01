"""Every way in which an observation's columns can be read as a row of known terms."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gkjax.contract.terms import MAX_STEPS_BACK, TERM_WIDTHS
from gkjax.diagnosis import history
from gkjax.diagnosis.inference.kinematics import step_scales
from gkjax.diagnosis.inference.recognise import Reading, recognise
from gkjax.trace import Trace


class Parse(NamedTuple):
    layout: str
    order: str
    blocks: history.Blocks  # by kind, from left to right
    readings: dict[str, Reading]  # of the newest frames


class Parser:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._widths = {kind: width or trace.action.shape[1] for kind, width in TERM_WIDTHS.items()}
        self.reached = 0  # the first column that no reading got past

    def _frames(self, columns: np.ndarray, count: int, order: str) -> np.ndarray | None:
        """`columns` as (rows, age, width), if they shift as `count` frames do."""
        frames = columns.reshape(len(columns), count, -1)[:, :: -1 if order == "oldest_first" else 1]
        return frames if history.shifts(frames, self._trace.reset) else None

    def _block(self, rest: np.ndarray, width: int, order: str | None) -> np.ndarray:
        """The first term of `rest`. With an `order`, it has as long a history of its own as the shifts allow."""
        block = rest[:, :, :width]
        for count in range(2, min(rest.shape[2] // width, MAX_STEPS_BACK) + 1) if order else ():
            if (longer := self._frames(rest[:, 0, : count * width], count, str(order))) is None:
                break
            block = longer
        return block

    def _terms(self, rest: np.ndarray, order: str | None, done: Parse) -> Iterator[Parse]:
        self.reached = max(self.reached, sum(block[0].size for block in done.blocks.values()))
        if not rest.shape[2]:
            yield done
        for kind, width in self._widths.items():
            if kind not in done.blocks and width <= rest.shape[2]:
                block = self._block(rest, width, order)
                if reading := recognise(kind, block[:, 0], self._trace):
                    more = done._replace(blocks=done.blocks | {kind: block}, readings=done.readings | {kind: reading})
                    yield from self._terms(rest[:, :, block[0].size if order else width :], order, more)

    def _all(self) -> Iterator[Parse]:
        obs = self._trace.obs
        for order in history.ORDERS:
            for parse in self._terms(obs[:, None], order, Parse("term_major", order, {}, {})):
                if order == "oldest_first" or any(block.shape[1] > 1 for block in parse.blocks.values()):
                    yield parse
        counts = [count for count in range(2, MAX_STEPS_BACK + 1) if obs.shape[1] % count == 0]
        for count, order in itertools.product(counts, history.ORDERS):
            if (frames := self._frames(obs, count, order)) is not None:
                yield from self._terms(frames, None, Parse("frame_major", order, {}, {}))

    def parses(self) -> list[Parse]:
        """With no state, only those whose velocities are the rates of their positions."""
        trace = self._trace
        return [parse for parse in self._all() if trace.qpos.size or step_scales(parse.readings, trace.reset)]
