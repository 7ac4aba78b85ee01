"""The envelope: response curves, edges, maps and probes, and what they say together."""

import math
from collections.abc import Sequence
from typing import Any

from gkjax.contract import Contract
from gkjax.core.result import Finding, Result
from gkjax.envs.legged.judge import AXES
from gkjax.envs.trial import Outcome
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.search import Search, TrialLog
from gkjax.sim.engines import is_exact
from gkjax.studies.baseline import fall_timing
from gkjax.studies.envelope import probes
from gkjax.studies.envelope.edges import Edge, confirm, rough_edges
from gkjax.studies.envelope.fragility import fragility
from gkjax.studies.envelope.response import SHORT_S, command_ranges, constant, response, spread
from gkjax.studies.envelope.wording import findings, headline

LANES = 32  # its rounds are small, and a smaller chunk steps them sooner
_MAP_S = 3.0  # off the axes, where no edge rests on the run
_ENGINE_SLACK = 1  # steps of 0.01 by which an edge may move natively before it is worth a finding


def _map(contract: Contract, axis: int, resolution: int) -> Search[dict[str, Any]]:
    """vx against another axis. The error is the norm of achieved minus commanded over those two."""
    rows = command_ranges(contract).rows
    forward, other = spread(rows[0], resolution + 2), spread(rows[axis], resolution)
    commands = [(vx, value * (axis == 1) + 0.0, value * (axis == 2) + 0.0) for value in other for vx in forward]
    outcomes = yield [constant(c, _MAP_S, settle=0.5) if c[0] and c[axis] else constant(c) for c in commands]
    errors = [
        math.hypot(*(o.segments[0].velocity[i] - command[i] for i in (0, axis))) if o.upright else None
        for command, o in zip(commands, outcomes)
    ]

    def grid(values: Sequence[Any]) -> list[Sequence[Any]]:
        return [values[start : start + len(forward)] for start in range(0, len(values), len(forward))]

    return {"vx": forward, AXES[axis]: other, "error": grid(errors), "status": grid([o.status for o in outcomes])}


def _is_plain(outcome: Outcome) -> bool:
    trial = outcome.trial
    return not (trial.pushes or trial.changes or trial.params) and trial.noiseless


def _curve(outcomes: Sequence[Outcome], axis: int) -> list[dict[str, Any]]:
    """Every command that ran on this axis alone, by its longest run."""
    points = {}
    for outcome in sorted(outcomes, key=lambda outcome: outcome.trial.seconds):
        command = outcome.trial.schedule[0][1:]
        if not any(value for i, value in enumerate(command) if i != axis):
            achieved = outcome.segments[0].velocity[axis] if outcome.upright else None
            points[command[axis]] = {
                "command": command[axis],
                "achieved": achieved,
                "response": response(outcome, axis),
            }
    return [points[command] for command in sorted(points)]


def _probes(contract: Contract, edges: Sequence[Edge]) -> list[Search[Any]]:
    return [probes.standstill(contract, edge) for edge in edges if edge.steps]


def confirm_edges(log: TrialLog, rough: Sequence[Edge], beside: Sequence[Search[Any]] = ()) -> list[Any]:
    """The edges, confirmed natively, and then the answers of the searches that ran `beside` them."""
    found_on_mjx = not all(is_exact(outcome.engine) for outcome in log.outcomes)
    answers = log.solve([*map(confirm, rough), *beside], "Confirming and probing", exact=True)
    for before, after in zip(rough, answers):
        if found_on_mjx and abs(before.steps - after.steps) > _ENGINE_SLACK:
            text = f"the {AXES[after.axis]} edge found on MJX at {before.value:+.2f} is at {after.value:+.2f} natively"
            log.evaluator.note(Finding("ENGINES_DISAGREE", f"{text}; the native one is reported"))
    return answers


def run_envelope(
    evaluator: Evaluator,
    *,
    resolution: int,
    probing: bool,
    fragile: bool,
    punch_n: tuple[float, float],
    seed: int,
    seeds: int,
) -> Result:
    contract, log = evaluator.env.contract, TrialLog(evaluator)
    maps = [_map(contract, axis, resolution) for axis in (1, 2)]
    *rough, vx_vy, vx_wz = log.solve([*rough_edges(contract, resolution), *maps], "Sweeping commands")
    yaw, pushes, standstill = None, None, []
    if probing:  # the standstill probes start from the rough edges, and run again only where an edge moves far
        beside = [probes.yaw_while_walking(contract), probes.pushes(contract, punch_n, seed, seeds)]
        *edges, yaw, pushes = confirm_edges(log, rough, [*beside, *_probes(contract, rough)])[: len(rough) + 2]
        standstill = [row for rows in log.solve(_probes(contract, edges), "Probing", exact=True) for row in rows]
    else:
        edges = confirm_edges(log, rough)
    plain = [outcome for outcome in log.outcomes if _is_plain(outcome)]
    curves = {name: _curve(plain, axis) for axis, name in enumerate(AXES)}
    summary = {
        "dead_zone": {name: [edge.value for edge in edges if edge.axis == axis] for axis, name in enumerate(AXES)},
        "ranges": command_ranges(contract).model_dump(),
        "commands": len({outcome.trial.schedule for outcome in plain}),
        "falls": len({outcome.trial.schedule for outcome in plain if outcome.fell}),
        "follows": any(p["command"] and p["response"] == "tracked" for curve in curves.values() for p in curve),
        "response": curves,
        "maps": {"vx_vy": vx_vy, "vx_wz": vx_wz},
        "standstill": standstill,
        "yaw_while_walking": yaw,
        "pushes": pushes,
        "fragility": fragility(log, seed) if fragile else None,
        "run_seconds": SHORT_S,
    }
    summary |= {"trials": len(log.outcomes), "sim_seconds": evaluator.simulated_s}
    opposed = any(point["response"] == "opposed" for curve in curves.values() for point in curve)
    failed = bool(summary["falls"] or opposed or not (summary["follows"] or tables.divergence(plain)))
    notes = findings(contract, summary, edges) + fall_timing(evaluator, plain)[1] + tables.divergence(plain)
    notes += [tables.SILENT_CONTRACT] * failed
    verdict, text = tables.verdict_of(failed, plain), headline(contract, summary, edges, opposed)
    return Result("envelope", verdict, text, summary=summary, findings=notes, trials=log.rows())
