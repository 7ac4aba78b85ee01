"""The checks that compare one range with another: commands, torques and position controls."""

from collections.abc import Sequence

import mujoco
import numpy as np

from gkjax.contract import Contract, Drive
from gkjax.envs.legged.judge import AXES, describe, stands_by_design
from gkjax.envs.trial import Outcome
from gkjax.sim.actuators import scene_limits
from gkjax.sim.robot import Robot
from gkjax.studies.checks.check import Check, some
from gkjax.studies.envelope.edges import Edge

Command = tuple[float, float, float]


def _is_dead(command: Command, edges: Sequence[Edge]) -> bool:
    """Edges are measured one axis at a time, so only a command that is small on all three is known dead."""
    return all(abs(command[edge.axis]) <= abs(edge.value) for edge in edges if command[edge.axis] * edge.sign > 0)


def command_range(contract: Contract, edges: Sequence[Edge], scenarios: Sequence[Command]) -> Check:
    limits, trained, problems = contract.commands.limits, contract.commands.trained, []
    for axis, own, known in zip(AXES, limits.rows, trained.rows) if limits and trained else ():
        if own[0] < known[0] or own[1] > known[1]:
            problems.append(f"the {axis} limits {list(own)} exceed the trained {list(known)}")
    problems += [f"the {AXES[e.axis]} limit {e.value:g} lies in a dead zone" for e in edges if e.steps and not e.beyond]
    for command in dict.fromkeys(command for command in scenarios if any(command)):
        if (allowed := trained or limits) and any(not a <= v <= b for v, (a, b) in zip(command, allowed.rows)):
            problems.append(
                f"the scheduled {describe(command)} is outside the {'trained range' if trained else 'limits'}"
            )
        elif _is_dead(command, edges) and not stands_by_design(command, contract.commands.stand_threshold):
            problems.append(f"the scheduled {describe(command)} lies in a dead zone")
    details = {"problems": problems, "dead_zone": {a: [e.value for e in edges if AXES[e.axis] == a] for a in AXES}}
    if problems:
        return Check("command_range", "warn", "; ".join(problems), details)
    if not (limits and trained):
        text = f"no file states the {'trained range' if limits else 'command limits'}; add preset= or set.commands"
        return Check("command_range", "skipped", text, details)
    return Check("command_range", "pass", "the commands lie inside the trained range and outside dead zones", details)


def torque_limits(robot: Robot, contract: Contract, walk: Outcome) -> Check:
    if contract.effort_limit is None:
        return Check("torque_limits", "skipped", "the contract states none; add preset= or set.effort_limit")
    own, scene = np.array(contract.effort_limit), np.abs(scene_limits(robot)[0]).min(axis=1)
    differing = np.flatnonzero(~np.isclose(own, scene, rtol=1e-3))
    rows = [
        {
            "joint": robot.joint_names[j],
            "contract": own[j],
            "scene": scene[j],
            "peak": float(walk.peak_torque[j]),
            "active": bool(walk.peak_torque[j] >= 0.999 * min(own[j], scene[j])),
        }
        for j in differing
    ]
    if active := [f"{r['joint']} ({r['contract']:g} against {r['scene']:g})" for r in rows if r["active"]]:
        text = f"contract and scene differ, and a walk reaches the lower limit, on {some(active)}"
        return Check("torque_limits", "warn", text, {"differences": rows})
    text = f"they differ on {len(rows)} joints, and a walk reaches none" if rows else "contract and scene agree"
    return Check("torque_limits", "pass", text, {"differences": rows})


def ctrlrange(robot: Robot, walk: Outcome, drive: Drive | None = None) -> Check:
    """Every drive but `scene` passes any target on. A harness that uses the scene's own actuators would not."""
    if drive == "scene":
        return Check("ctrlrange", "pass", "the drive clamps targets as the scene's actuators do", {"clamped": []})
    model, by_joint, clamped, servos = robot.scene.model, robot.scene.actuators_by_joint(), [], 0
    for j, joint in enumerate(robot.joints):
        for actuator in by_joint.get(joint, ()):
            ctrl, affine = model.actuator_ctrladr[actuator], int(mujoco.mjtBias.mjBIAS_AFFINE)
            servo = model.actuator_biastype[actuator] == affine and model.actuator_biasprm[actuator, 1] < 0
            if servo and model.actuator_ctrllimited[ctrl]:
                servos += 1
                (low, high), asked = model.actuator_ctrlrange[ctrl], walk.target_range[:, j]
                if (excess := max(low - asked[0], asked[1] - high)) > 1e-6:
                    clamped.append(
                        {"joint": robot.joint_names[j], "ctrlrange": [low, high], "excess_rad": float(excess)}
                    )
    if clamped:
        listed = some([f"{row['joint']} by {row['excess_rad']:.2f} rad" for row in clamped])
        text = f"the scene's position actuators would clamp a walk's targets on {listed}; gkjax's drive does not"
        return Check("ctrlrange", "warn", text, {"clamped": clamped})
    text = "a walk's targets stay inside it" if servos else "the scene has no position actuator with a ctrlrange"
    return Check("ctrlrange", "pass", text, {"clamped": []})
