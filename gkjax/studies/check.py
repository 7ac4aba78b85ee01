"""`check`: what is wrong with a contract and a scene before the robot walks far.

Each check is a function that returns a `SetupCheck`. Some only look at the files, some analyse the drive, and some rest
on one short walk. A check fails only when a simulation shows its symptom, and is otherwise a warning at most.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import mujoco
import numpy as np

from gkjax.contract import Contract, Drive, Source
from gkjax.core.findings import studies as catalogue
from gkjax.core.result import NOT_STORED, STORED_INLINE, Finding, Study, Verdict
from gkjax.envs.legged.env import walking_command
from gkjax.envs.legged.judge import AXES, SATURATED, judge_trial, stands_by_design
from gkjax.envs.legged.setup import PolicySetup
from gkjax.envs.legged.start import PENETRATION_M, StartHeight, start_clearance, start_findings
from gkjax.envs.trial import Outcome, trial_seed
from gkjax.motion.playback import Reference
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.recording import record
from gkjax.rollout.search import TrialLog
from gkjax.sim.actuators import scene_limits
from gkjax.sim.robot import Robot, ancestors
from gkjax.studies.clip_checks import ClipWitness, clip_limits
from gkjax.studies.conduct import bad_action_findings
from gkjax.studies.envelope.edges import DeadZoneEdge, confirm_edges, constant, rough_edges
from gkjax.studies.stability import PD_LIMIT, LinearizedPlant, Modes

Command = tuple[float, float, float]
CheckStatus = Literal["pass", "warn", "fail", "skipped"]

_WALK_S = 4.0
_POSE_EVERY = 5  # control steps
_MIRROR = np.array([1, -1, 1])
_SAME_PLACE = 0.02  # of the standing height
_PARALLEL = 0.99


@dataclass(frozen=True, kw_only=True)
class SetupCheck:
    """The result of one check. Only `fail` changes the exit code, and `skipped` means that something is missing."""

    name: str
    status: CheckStatus
    message: str = ""  # the report fills it in
    details: Any = field(default_factory=dict)  # one of the classes below, or empty
    finding: Finding | None = field(default=None, metadata=NOT_STORED)  # for a failure or a warning


def _check(name: str, details: Any, finding: Finding | None, status: CheckStatus = "warn") -> SetupCheck:
    """Return a check that passes unless there is a finding, and that has `status` if there is one."""
    return SetupCheck(name=name, status=status if finding else "pass", details=details, finding=finding)


@dataclass(frozen=True)
class CheckSummary:
    """Every check, and the short walk."""

    checks: list[SetupCheck]
    walk: Outcome = field(metadata=NOT_STORED)
    walk_failures: tuple[str, ...]  # as the judge names them
    contract: Contract = field(metadata=NOT_STORED)


@dataclass(frozen=True)
class SideComparison:
    """The mirrored pairs of joints, and for each field the pairs whose values differ."""

    pairs: int
    mismatched: dict[str, list[list[str]]]


def mirror_pairs(robot: Robot) -> list[tuple[int, int, float]]:
    """Return (left, right, sign) for joints that mirror each other in the robot's geometry, whatever their names.

    In a symmetric pose, the right joint's angle is sign times the left's.
    """
    model = robot.scene.model
    data = mujoco.MjData(model)
    data.qpos[robot.base_qpos : robot.base_qpos + 7] = (0, 0, 0, 1, 0, 0, 0)
    mujoco.mj_kinematics(model, data)
    anchors = data.xanchor[robot.joints]
    axes = data.xaxis[robot.joints]
    near = _SAME_PLACE * robot.standing_height
    depth = [len(ancestors(model, body)) for body in model.jnt_bodyid[robot.joints]]
    pairs = []
    for left in np.flatnonzero(anchors[:, 1] > near / 2).tolist():
        hinge = model.jnt_type[robot.joints[left]] == int(mujoco.mjtJoint.mjJNT_HINGE)
        alignment = axes @ (axes[left] * _MIRROR) * (-1 if hinge else 1)  # a mirror reverses a rotation
        apart = np.linalg.norm(anchors - anchors[left] * _MIRROR, axis=1)
        twins = np.flatnonzero((apart < near) & (np.abs(alignment) > _PARALLEL) & np.equal(depth, depth[left]))
        if len(twins) == 1:
            pairs.append((left, int(twins[0]), float(np.sign(alignment[twins[0]]))))
    return pairs


def symmetry(robot: Robot, contract: Contract, walks: bool = False) -> SetupCheck:
    """Check that the left and right sides have the same default pose and gains. `walks` says that it does no harm."""
    pairs = mirror_pairs(robot)
    if not pairs:
        return SetupCheck(name="symmetry", status="skipped")
    rest = robot.scene.model.qpos0[robot.qpos_index]
    fields = {"default_pose": contract.default_pose - rest, "kp": contract.kp, "kd": contract.kd}
    mismatched: dict[str, list[list[str]]] = {name: [] for name in fields}
    for name, values in fields.items():
        for left, right, sign in pairs:
            mirrored = values[left] * (sign if name == "default_pose" else 1)
            if not np.isclose(values[right], mirrored, 1e-3, 1e-3):
                mismatched[name].append([contract.joints[left], contract.joints[right]])
    finding = catalogue.SYMMETRY(pairs=len(pairs), mismatched=mismatched) if any(mismatched.values()) else None
    return _check("symmetry", SideComparison(len(pairs), mismatched), finding, "warn" if walks else "fail")


@dataclass(frozen=True)
class PdMargins:
    """The PD margin of every joint, and the largest."""

    joint: str
    margin: float
    step_s: float
    margins: dict[str, float]


def pd_margin(plant: LinearizedPlant, poses: Iterable[np.ndarray], troubled: Collection[str] = ()) -> SetupCheck:
    """Check that an explicit PD loop is stable in these poses. The walk has shown a symptom on `troubled`."""
    margins = plant.pd_margins(poses)
    names = plant.actuated.robot.joint_names
    over = [names[joint] for joint in np.argsort(-margins, kind="stable") if margins[joint] >= PD_LIMIT]
    details = PdMargins(
        names[margins.argmax()], float(margins.max()), plant.pd_period, dict(zip(names, margins.tolist()))
    )
    if not over:
        return _check("pd_margin", details, None)
    facts = {"margin": details.margin, "joint": details.joint, "step_s": details.step_s, "limit": PD_LIMIT}
    drive = plant.actuated.drive
    if not plant.actuated.explicit:
        return _check("pd_margin", details, catalogue.PD_MARGIN_IF_EXPLICIT(drive=drive, **facts))
    seen = [joint for joint in over if joint in troubled or joint in plant.shaking_joints]
    if not seen:
        return _check("pd_margin", details, catalogue.PD_MARGIN_NOT_SEEN(drive=drive, **facts))
    return _check("pd_margin", details, catalogue.PD_MARGIN(drive=drive, joints=seen, **facts), "fail")


@dataclass(frozen=True)
class GrowingModes:
    """The modes of the standing robot that grow under a drive."""

    modes: Modes = field(metadata=STORED_INLINE)
    outside: int  # the unstable and the tipping together
    drive: str = field(metadata=NOT_STORED)


def linear_modes(plant: LinearizedPlant) -> SetupCheck:
    """Check that the standing robot, under its drive alone, has no vibration that grows."""
    modes = plant.modes()
    if modes is None:
        return SetupCheck(name="linear_modes", status="skipped")
    drive = plant.actuated.drive
    finding = catalogue.LINEAR_MODES(drive=drive, **vars(modes)) if modes.unstable and plant.shaking_joints else None
    return _check("linear_modes", GrowingModes(modes, modes.unstable + modes.tipping, drive), finding, "fail")


@dataclass(frozen=True)
class CommandProblems:
    """The commands that are untrained or ignored, and the edges of each axis's dead zone."""

    problems: list[str]
    dead_zone: dict[str, list[float]]


def _is_dead(command: Command, edges: Sequence[DeadZoneEdge]) -> bool:
    """Edges are measured one axis at a time, so only a command that is small on all three is known to be ignored."""
    return all(abs(command[edge.axis]) <= abs(edge.value) for edge in edges if command[edge.axis] * edge.sign > 0)


def command_range(contract: Contract, edges: Sequence[DeadZoneEdge], scheduled: Sequence[Command]) -> SetupCheck:
    """Check that the command limits, and any scheduled commands, were trained and are not ignored."""
    limits = contract.commands.limits
    trained = contract.commands.trained
    problems = []
    if limits and trained:
        for axis, own, known in zip(AXES, limits.rows, trained.rows):
            if own[0] < known[0] or own[1] > known[1]:
                problems.append(catalogue.LIMITS_EXCEED_TRAINED(axis=axis, limits=list(own), trained=list(known)))
    for edge in edges:
        if edge.steps and not edge.beyond:
            problems.append(catalogue.LIMIT_IN_DEAD_ZONE(axis=AXES[edge.axis], limit=edge.value))
    allowed = trained or limits
    for command in dict.fromkeys(command for command in scheduled if any(command)):
        if allowed and any(not low <= value <= high for value, (low, high) in zip(command, allowed.rows)):
            problems.append(catalogue.SCHEDULED_OUTSIDE(command=command, trained=bool(trained)))
        elif _is_dead(command, edges) and not stands_by_design(command, contract.commands.stand_threshold):
            problems.append(catalogue.SCHEDULED_IN_DEAD_ZONE(command=command))
    dead_zone = {axis: [edge.value for edge in edges if AXES[edge.axis] == axis] for axis in AXES}
    details = CommandProblems([problem.message for problem in problems], dead_zone)
    if not problems and not (limits and trained):
        return SetupCheck(name="command_range", status="skipped", details=details)
    return _check("command_range", details, catalogue.COMMAND_RANGE(problems=problems) if problems else None)


@dataclass(frozen=True)
class LimitDifference:
    """A joint whose torque limit, in N m, differs between the contract and the scene."""

    joint: str
    contract: float
    scene: float
    peak: float  # in the short walk
    active: bool  # the walk reaches the lower of the two


@dataclass(frozen=True)
class LimitDifferences:
    """The joints whose torque limits differ."""

    differences: list[LimitDifference]


def torque_limits(robot: Robot, contract: Contract, walk: Outcome) -> SetupCheck:
    """Check that the contract and the scene agree on any torque limit that the walk reaches."""
    if contract.effort_limit is None:
        return SetupCheck(name="torque_limits", status="skipped")
    own = np.array(contract.effort_limit)
    scene = np.abs(scene_limits(robot)[0]).min(axis=1)
    rows = []
    for joint in np.flatnonzero(~np.isclose(own, scene, rtol=1e-3)):
        peak = float(walk.peak_torque[joint])
        reached = bool(peak >= 0.999 * min(own[joint], scene[joint]))
        rows.append(LimitDifference(robot.joint_names[joint], own[joint], scene[joint], peak, reached))
    active = [row for row in rows if row.active]
    finding = catalogue.LIMIT_DIFFERENCE_ACTIVE(rows=active) if active else None
    return _check("torque_limits", LimitDifferences(rows), finding)


def provenance(contract: Contract, walks: bool = False) -> SetupCheck:
    """Check that no two sources disagree on a field. The details count the fields that each source gave."""
    counts = Counter(str(source) for source in contract.sources.values())
    conflicts = [path for path, source in contract.sources.items() if source == Source.CONFLICTING]
    finding = catalogue.PROVENANCE(fields=conflicts) if conflicts else None
    return _check("provenance", dict(counts), finding, "warn" if walks else "fail")


@dataclass(frozen=True)
class StartContacts:
    """How far the feet start above the floor, and how deeply pairs of bodies overlap."""

    clearance_m: float
    overlaps_m: dict[str, float]


def start_pose(robot: Robot, height: StartHeight = None) -> SetupCheck:
    """Check that the robot starts on the floor, and clear of itself."""
    model = robot.scene.model
    data = mujoco.MjData(model)
    data.qpos = robot.start
    mujoco.mj_fwdPosition(model, data)
    depths: dict[str, float] = {}
    for contact in data.contact:
        if contact.dist < -PENETRATION_M and not set(contact.geom) & set(robot.floor):
            pair = " and ".join(model.body(body).name or f"body {body}" for body in model.geom_bodyid[contact.geom])
            depths[pair] = max(depths.get(pair, 0), -contact.dist)
    clearance = start_clearance(robot, height, robot.standing_height)
    problems = start_findings(robot, height) if clearance else []
    finding = catalogue.START_POSE(problems=problems, overlaps_m=depths) if problems or depths else None
    return _check("start_pose", StartContacts(clearance, depths), finding)


@dataclass(frozen=True)
class ClipEvidence:
    """The fields of the contract's motion that the clip or the policy's file speaks against."""

    doubted: list[str]


@dataclass(frozen=True)
class ClampedJoint:
    """A joint whose targets in the short walk leave its actuator's ctrlrange."""

    joint: str
    ctrlrange: list[float]
    excess_rad: float


@dataclass(frozen=True)
class ClampedJoints:
    """The joints whose targets the scene's own actuators would clamp."""

    clamped: list[ClampedJoint]
    servos: int = field(default=0, metadata=NOT_STORED)  # position actuators that have a ctrlrange


def ctrlrange(robot: Robot, walk: Outcome, drive: Drive | None = None) -> SetupCheck:
    """Check that the scene's own actuators would pass on the walk's targets, as every drive but `scene` does."""
    if drive == "scene":
        return _check("ctrlrange", ClampedJoints([]), None)
    model = robot.scene.model
    by_joint = robot.scene.actuators_by_joint()
    clamped = []
    servos = 0
    for index, joint in enumerate(robot.joints):
        for actuator in by_joint.get(joint, ()):
            control = model.actuator_ctrladr[actuator]
            affine = model.actuator_biastype[actuator] == int(mujoco.mjtBias.mjBIAS_AFFINE)
            if not (affine and model.actuator_biasprm[actuator, 1] < 0 and model.actuator_ctrllimited[control]):
                continue
            servos += 1
            low, high = model.actuator_ctrlrange[control]
            excess = max(low - walk.target_range[0, index], walk.target_range[1, index] - high)
            if excess > 1e-6:
                clamped.append(ClampedJoint(robot.joint_names[index], [low, high], float(excess)))
    return _check("ctrlrange", ClampedJoints(clamped, servos), catalogue.CTRLRANGE(rows=clamped) if clamped else None)


def clip_checks(setup: PolicySetup, reference: Reference, walks: bool) -> list[SetupCheck]:
    """Check what a clip asks of the robot, and that it is read as in training. `walks` says that it is followed."""
    doubts = ClipWitness(setup).doubts(setup.contract)
    evidence = ClipEvidence([doubt.field for doubt in doubts])
    finding = Finding(doubts[0].finding.code, "; ".join(doubt.finding.message for doubt in doubts)) if doubts else None
    return [
        _check("clip_reading", evidence, finding, "warn" if walks else "fail"),
        _check("clip_limits", *clip_limits(setup.robot, setup.contract, reference)),
    ]


def run_checks(
    evaluator: Evaluator, scheduled: Sequence[Command], params: dict[str, float], seed: int = 0
) -> Study[CheckSummary]:
    """Run every check.

    Args:
        evaluator: The policy, the contract and the scene.
        scheduled: Commands that the robot will be given, to compare with those that it follows.
        params: Axes to fix in the short walk and in the two checks of stability.
        seed: The base seed. With 0 the short walk has the noiseless start.
    """
    robot = evaluator.env.robot
    contract = evaluator.env.contract
    log = TrialLog(evaluator)
    trial = constant(walking_command(contract), _WALK_S, params=params, seed=trial_seed(seed, 0), noiseless=not seed)
    walk, trajectory = record(evaluator, trial)
    failures = judge_trial(walk, contract.commands.stand_threshold).failures
    walks = walk.upright and not failures
    troubled = [name for name, share in zip(robot.joint_names, walk.saturation) if share > SATURATED or not walks]
    plant = LinearizedPlant.of(evaluator, trial)
    reference = evaluator.env.reference
    if reference:
        asked = clip_checks(evaluator.env.setup, reference, walks)
        log.run([trial], "The start of the clip", exact=True)
    else:
        edges = confirm_edges(log, log.solve(rough_edges(contract, 2), "Finding dead zones"))
        asked = [command_range(contract, edges, scheduled)]
    checks = [
        symmetry(robot, contract, walks),
        pd_margin(plant, trajectory.qpos[::_POSE_EVERY] if walk.upright else [robot.start], troubled),
        linear_modes(plant),
        *asked,
        torque_limits(robot, contract, walk),
        provenance(contract, walks),
        start_pose(robot, evaluator.env.setup.start.height),
        ctrlrange(robot, walk, contract.drive),
    ]
    findings = [check.finding for check in checks if check.finding]
    if walk.bad_action:
        findings += bad_action_findings(evaluator, [walk])
    elif not walk.upright:
        findings.append(catalogue.WALK_FAILED(status=walk.status, seconds=walk.seconds))
    elif failures:
        findings.append(catalogue.WALK_ASTRAY(kinds=", ".join(failures)))
    verdict = Verdict.PASS
    if failures:
        verdict = Verdict.TASK_FAILURE_OBSERVED
    elif not walk.upright or any(check.status == "fail" for check in checks):
        verdict = Verdict.UNDETERMINED
    summary = CheckSummary(checks, walk, failures, contract)
    return Study("check", verdict, summary, findings=findings, trials=log.rows())
