"""All the checks, on one short walk."""

from collections.abc import Sequence
from dataclasses import asdict

from gkjax.core.result import Finding, Result, Verdict
from gkjax.envs.legged.env import walking_command
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.recording import record
from gkjax.rollout.search import TrialLog
from gkjax.studies.checks import dynamics, ranges, statics
from gkjax.studies.checks.symmetry import symmetry
from gkjax.studies.envelope.edges import rough_edges
from gkjax.studies.envelope.response import constant
from gkjax.studies.envelope.study import confirm_edges
from gkjax.studies.stability import bench

_WALK_S = 4.0
_POSE_EVERY = 5  # control steps
_CODES = {"torque_limits": "LIMIT_DIFFERENCE_ACTIVE"}


def run_checks(evaluator: Evaluator, scenarios: Sequence[ranges.Command], params: dict[str, float]) -> Result:
    """`params` change the model of the walk and of the two stability checks."""
    robot, contract, log = evaluator.env.robot, evaluator.env.contract, TrialLog(evaluator)
    trial = constant(walking_command(contract), _WALK_S, params=params)
    walk, trajectory = record(evaluator, trial)
    on = bench(evaluator, trial)
    edges = confirm_edges(log, log.solve(rough_edges(contract, 2), "Finding dead zones"))
    checks = [
        symmetry(robot, contract),
        dynamics.pd_margin(on, trajectory.qpos[::_POSE_EVERY] if walk.upright else [robot.start]),
        dynamics.modes(on),
        ranges.command_range(contract, edges, scenarios),
        ranges.torque_limits(robot, contract, walk),
        statics.provenance(contract),
        statics.start_pose(robot),
        ranges.ctrlrange(robot, walk, contract.drive),
    ]
    named = {
        status: [check.name for check in checks if check.status == status] for status in ("fail", "warn", "skipped")
    }
    findings = [Finding(_CODES.get(c.name, c.name.upper()), c.message) for c in checks if c.status in ("fail", "warn")]
    parts = [f"{sum(check.status == 'pass' for check in checks)} of {len(checks)} checks pass"]
    parts += [f"{word}: {', '.join(named[s])}" for s, word in zip(named, ("failed", "warnings", "not run")) if named[s]]
    if not walk.upright:
        parts.append(f"the short walk {walk.status} after {walk.seconds:g} s")
        findings.append(Finding("WALK_FAILED", f"{parts[-1]}, so checks that rest on it saw little; try gkjax run"))
    verdict = Verdict.TASK_FAILURE_OBSERVED if walk.fell else Verdict.PASS
    if verdict == Verdict.PASS and (named["fail"] or not walk.upright):
        verdict = Verdict.UNDETERMINED
    summary = {"checks": [asdict(check) for check in checks]}
    return Result("check", verdict, "; ".join(parts) + ".", summary=summary, findings=findings, trials=log.rows())
