"""Dead-zone edges: the last ignored command on each side of zero, to 0.01."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gkjax.contract import Contract
from gkjax.envs.legged.judge import along, stands_by_design
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout.search import Search, together
from gkjax.studies.envelope.response import (
    LONG_S,
    SHORT_S,
    STEP,
    Response,
    command_ranges,
    constant,
    is_still,
    response,
    spread,
)

_SECTIONS = 4  # a bracket is cut in four each round: rounds cost more than trials
_CLEARLY_TRACKED = 0.5
_PROBE_STEPS = 5


@dataclass(frozen=True)
class Edge:
    """`steps` and `limit` count multiples of 0.01 away from zero. `steps` is 0 where nothing is ignored."""

    axis: int
    sign: int
    limit: int
    steps: int = 0
    beyond: Response | None = None  # the response just outside, or None where the edge is the limit

    @property
    def value(self) -> float:
        return self.at(self.steps)

    @property
    def inside(self) -> int:
        """Where to probe: the edge, rounded inward to 0.05. On the edge itself the least thing tips the robot."""
        return self.steps - self.steps % _PROBE_STEPS or self.steps

    def at(self, steps: int) -> float:
        return round(self.sign * steps * STEP, 2) + 0.0

    def trial(self, steps: int) -> Trial:
        return constant(along(self.axis, self.at(steps)))

    def by_design(self, contract: Contract) -> bool:
        """A threshold may be strict or not, so an edge that lies on it counts."""
        return stands_by_design((abs(self.value) - 1e-6,), contract.commands.stand_threshold)


def sweep_values(contract: Contract, axis: int, resolution: int) -> list[float]:
    return spread(command_ranges(contract).rows[axis], resolution, split=2)


def _bisect(axis: int, sign: int, values: Sequence[float]) -> Search[Edge]:
    """From short runs, which may miss a late start."""
    points = sorted(round(abs(value) / STEP) for value in values if value * sign > 0)
    edge = Edge(axis, sign, max(points, default=0))
    low, high, beyond = 0, edge.limit + 1, None
    while points:
        for steps, outcome in zip(points, (yield [edge.trial(steps) for steps in points])):
            if (answer := response(outcome, axis)) != "ignored":
                high, beyond = steps, answer
                break
            low = steps
        points = sorted(set(np.linspace(low, high, _SECTIONS + 1).round().astype(int).tolist()) - {low, high})
    return Edge(axis, sign, edge.limit, low, beyond)


def rough_edges(contract: Contract, resolution: int) -> list[Search[Edge]]:
    """For vx, vy and wz, the negative side and then the positive."""
    sides = [(axis, sign) for axis in range(3) for sign in (-1, 1)]
    return [_bisect(axis, sign, sweep_values(contract, axis, resolution)) for axis, sign in sides]


def _is_decisive(short: Outcome, axis: int) -> bool:
    segment, command = short.segments[0], short.trial.schedule[0][1 + axis]
    return not short.upright or is_still(segment) or segment.velocity[axis] / command >= _CLEARLY_TRACKED


def settled(edge: Edge, steps: int, changes: dict[str, Any] | None = None) -> Search[Outcome]:
    """The short run where it is decisive, by a standstill, a fall or clear tracking. Else a long one."""
    for seconds in (SHORT_S, LONG_S):
        (outcome,) = yield [constant(along(edge.axis, edge.at(steps)), seconds, changes=changes or {})]
        if _is_decisive(outcome, edge.axis):
            break
    return outcome


def confirm(edge: Edge) -> Search[Edge]:
    """Decisive runs on both sides of the edge. Where they contradict it, gallop to a new bracket and bisect."""
    low, high, beyond, stride = 0, edge.limit + 1, None, 1
    points = [steps for steps in (edge.steps, edge.steps + 1) if low < steps < high]
    while points:
        for steps, outcome in zip(points, (yield from together([settled(edge, steps) for steps in points]))):
            if (answer := response(outcome, edge.axis)) != "ignored":
                high, beyond = steps, answer
                break
            low = steps
        middle = (low + high) // 2
        further = max(high - stride, middle) if high <= edge.steps else min(low + stride, middle)
        points, stride = [further] if high - low > 1 else [], 2 * stride
    return Edge(edge.axis, edge.sign, edge.limit, low, beyond)
