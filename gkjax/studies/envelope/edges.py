"""The response to one constant command, and the edges of the dead zone: the last ignored command on each side."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.model import Ranges
from gkjax.core.findings.studies import EDGE_MOVED
from gkjax.envs.legged.judge import AXES, along, is_tracked, stands_by_design
from gkjax.envs.trial import Outcome, Segment, Trial, steady
from gkjax.rollout.search import Bracket, Search, TrialLog, narrow, once, together
from gkjax.sim.engines import is_exact

SHORT_S = 4.5  # each run is judged on its last third
LONG_S = 15.0
STEP = 0.01  # every swept command is a multiple of it
DEFAULT_RANGES = Ranges(vx=(-1, 1), vy=(-0.5, 0.5), wz=(-1, 1))

_STILL_ACTION_STD = 0.02
_STILL_JOINT_SPEED = 0.002  # rad/s
_CREEP = 0.02  # m/s or rad/s of sliding with no step taken, which could pass for a fifth of a tiny command
_SECTIONS = 4  # a bracket is cut in four each round, since rounds cost more than trials
_CLEARLY_TRACKED = 0.5
_PROBE_STEPS = 5
_ENGINE_SLACK = 1  # steps by which an edge may move on the reference engine before it is worth a finding

Response = Literal["tracked", "ignored", "opposed", "fell", "diverged"]


def command_ranges(contract: Contract) -> Ranges:
    """Return the commands that the robot may be given, or a usual range if the contract does not say."""
    return contract.commands.limits or contract.commands.trained or DEFAULT_RANGES


def constant(command: tuple[float, float, float], seconds: float = SHORT_S, **more: object) -> Trial:
    """Return a trial of one command from the noiseless start. `more` sets other fields of the trial."""
    plain = {"noiseless": True, "seconds": seconds, "schedule": steady(command), "settle": 2 / 3, "contacts": True}
    return Trial.model_validate(plain | more)


def is_still(segment: Segment) -> bool:
    """Say whether the robot is truly at rest, and not stepping in place."""
    quiet = segment.action_std < _STILL_ACTION_STD and segment.joint_speed < _STILL_JOINT_SPEED
    return quiet and segment.contact_switches == 0


def response(outcome: Outcome, axis: int) -> Response:
    """Say how the robot responded on one axis. Neither a fall nor motion the wrong way is a dead zone."""
    if not outcome.upright:
        return "fell" if outcome.fell else "diverged"
    segment = outcome.segments[0]
    command = outcome.trial.schedule[0][1 + axis]
    achieved = segment.velocity[axis]
    if command and not segment.contact_switches and abs(achieved) < _CREEP:
        return "ignored"
    if command == 0 or is_tracked(command, achieved):
        return "tracked"
    opposed = is_tracked(command, -achieved) and abs(achieved) > 5 * STEP
    return "opposed" if opposed else "ignored"


def spread(bounds: tuple[float, float], intervals: int, split: int = 1) -> list[float]:
    """Return about `intervals` steps across `bounds`, each cut in `split`, with both ends and zero among them."""
    low, high = bounds
    stops = [low, 0.0, high] if low < 0 < high else [low, high]
    values = {low}
    for start, end in itertools.pairwise(stops):
        count = math.ceil(intervals * (end - start) / (high - low) - 1e-9) if end > start else 0
        values |= set(np.linspace(start, end, count * split + 1).tolist())
    return sorted({round(math.trunc(value / STEP + math.copysign(1e-6, value)) * STEP, 2) + 0.0 for value in values})


@dataclass(frozen=True)
class DeadZoneEdge:
    """One side of one axis. `steps` and `limit` count multiples of `STEP` away from zero."""

    axis: int
    sign: int
    limit: int  # the end of the command range
    steps: int = 0  # the last command that is ignored, or 0 if none is
    beyond: Response | None = None  # the response just outside, or None where the edge is the limit

    @property
    def value(self) -> float:
        """The last command that is ignored."""
        return self.at(self.steps)

    @property
    def inside(self) -> int:
        """Where to probe: the edge, rounded inward to 0.05. On the edge itself the least thing tips the robot."""
        return self.steps - self.steps % _PROBE_STEPS or self.steps

    def at(self, steps: int) -> float:
        """Return the command that lies so many steps from zero on this side."""
        return round(self.sign * steps * STEP, 2) + 0.0

    def by_design(self, contract: Contract) -> bool:
        """Say whether the policy was taught to stand here. A threshold may be strict or not, so one on it counts."""
        return stands_by_design((abs(self.value) - 1e-6,), contract.commands.stand_threshold)


def _find(
    side: DeadZoneEdge,
    outcomes_at: Callable[[Sequence[int]], Search[Sequence[Outcome]]],
    next_points: Callable[[Bracket[int]], Sequence[int]],
) -> Search[DeadZoneEdge]:
    """Narrow the whole range of one side down to its last ignored command."""
    responses: dict[int, Response] = {}

    def ignored_at(points: Sequence[int]) -> Search[Sequence[bool]]:
        outcomes = yield from outcomes_at(points)
        responses.update({steps: response(outcome, side.axis) for steps, outcome in zip(points, outcomes)})
        return [responses[steps] == "ignored" for steps in points]

    found = yield from narrow(Bracket(0, side.limit + 1), ignored_at, next_points)
    return DeadZoneEdge(side.axis, side.sign, side.limit, found.low, responses.get(found.high))


def _rough_edge(axis: int, sign: int, values: Sequence[float]) -> Search[DeadZoneEdge]:
    """Find an edge from short runs, which may miss a late start. The first round tries all of `values`."""
    swept = sorted(round(abs(value) / STEP) for value in values if value * sign > 0)
    side = DeadZoneEdge(axis, sign, max(swept, default=0))

    def next_points(bracket: Bracket[int]) -> list[int]:
        if bracket == (0, side.limit + 1):
            return swept
        cuts = np.linspace(*bracket, _SECTIONS + 1).round().astype(int).tolist()
        return sorted(set(cuts) - set(bracket))

    return _find(side, lambda points: once([constant(along(axis, side.at(steps))) for steps in points]), next_points)


def rough_edges(contract: Contract, resolution: int) -> list[Search[DeadZoneEdge]]:
    """Return six searches: for vx, vy and wz, the negative side and then the positive."""
    searches = []
    for axis, bounds in enumerate(command_ranges(contract).rows):
        values = spread(bounds, resolution, split=2)
        searches += [_rough_edge(axis, sign, values) for sign in (-1, 1)]
    return searches


def _is_decisive(short: Outcome, axis: int) -> bool:
    segment = short.segments[0]
    command = short.trial.schedule[0][1 + axis]
    return not short.upright or is_still(segment) or segment.velocity[axis] / command >= _CLEARLY_TRACKED


def settled(edge: DeadZoneEdge, steps: int, changes: dict[str, Any] | None = None) -> Search[Outcome]:
    """Answer with the short run if it ends in a standstill, a fall or clear tracking, and else with a long one."""
    for seconds in (SHORT_S, LONG_S):
        (outcome,) = yield [constant(along(edge.axis, edge.at(steps)), seconds, changes=changes or {})]
        if _is_decisive(outcome, edge.axis):
            break
    return outcome


def confirm(edge: DeadZoneEdge) -> Search[DeadZoneEdge]:
    """Try both sides of a rough edge with decisive runs. If they contradict it, move away in doubling strides."""
    strides = (2**count for count in itertools.count())

    def next_points(bracket: Bracket[int]) -> list[int]:
        low, high = bracket
        if bracket == (0, edge.limit + 1):
            return [steps for steps in (edge.steps, edge.steps + 1) if low < steps < high]
        if high - low <= 1:
            return []
        middle = (low + high) // 2
        stride = next(strides)
        return [max(high - stride, middle) if high <= edge.steps else min(low + stride, middle)]

    return _find(edge, lambda points: together([settled(edge, steps) for steps in points]), next_points)


def confirm_edges(log: TrialLog, rough: Sequence[DeadZoneEdge], beside: Sequence[Search[Any]] = ()) -> list[Any]:
    """Return the edges after decisive runs, and then the answers of the searches run `beside` them."""
    exact = log.evaluator.is_rough
    approximate = exact and not all(is_exact(outcome.engine) for outcome in log.outcomes)
    answers = log.solve([*map(confirm, rough), *beside], "Confirming and probing", exact=exact)
    for before, after in zip(rough, answers):
        if approximate and abs(before.steps - after.steps) > _ENGINE_SLACK:
            engine = log.evaluator.engine.title
            log.evaluator.note(EDGE_MOVED(axis=AXES[after.axis], engine=engine, found=before.value, exact=after.value))
    return answers
