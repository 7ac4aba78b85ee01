"""`record`: a trace, a scene and a contract from the user's own sim-to-sim script.

`script` runs it under a tap. `control` reads the gains from its torques, `columns` and `terms` read its observation,
and `commands` finds the command in closed loop. The contract must then give every recorded observation again, and walk
as fast as the script did. Whatever falls short of that is a named gap, and there is no pass.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from gkjax.contract import Contract, Source, build_contract, dump_contract, pipeline
from gkjax.contract.terms import COMMAND_AXES
from gkjax.core import rotations
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.findings import recording as findings
from gkjax.core.result import Finding, Study, Verdict
from gkjax.diagnosis.record.columns import STEADY, UNKNOWN, Column, SignalTable, base_body, identify
from gkjax.diagnosis.record.commands import find_command
from gkjax.diagnosis.record.control import Control, fit_control, tidy
from gkjax.diagnosis.record.script import SCENE_FILE, ScriptRun
from gkjax.diagnosis.record.terms import COMMAND, find_frames, group_columns, terms_of
from gkjax.envs.legged.setup import PolicySetup, join
from gkjax.envs.trial import Trial, steady
from gkjax.recorder import Recorder
from gkjax.rollout.evaluator import Evaluator

CONTRACT_FILE = "contract.yaml"
TRACE_FILE = "trace.npz"

_REPLAY_TOLERANCE = 5e-3  # of an observation; a clock whose period has five digits drifts by less
_UNCOMPARED_CALLS = 2  # at its first call, a script's sensors may still be empty
_SPEED_TOLERANCE = (0.03, 0.01)  # as a share, and in m/s or rad/s


@dataclass(frozen=True)
class RecordedTerm:
    """One term of the script's observation."""

    kind: str
    width: int
    scale: float | list[float]
    history: int


@dataclass(frozen=True)
class RecordSummary:
    """What a script does.

    Attributes:
        policy: The file of the policy that it calls.
        seconds: How long it was recorded for.
        terms: Its observation from left to right, if a contract could be written.
        command: What it commands at the end, as the contract reads it.
        script_velocity: Its mean vx, vy and wz over the second half of the recording.
        contract_velocity: The same under the contract in gkjax, if that ran and stayed upright.
        gaps: What could not be inferred or proven.
        guessed_scales: The axes of the command whose scale the recording does not show.
    """

    policy: str
    seconds: float
    terms: dict[str, RecordedTerm]
    command: list[float] | None
    script_velocity: list[float]
    contract_velocity: list[float] | None
    gaps: list[str]
    guessed_scales: list[str]


class _Reading:
    """A script's run, with all that has been read from it so far."""

    def __init__(self, run: ScriptRun) -> None:
        self.run = run
        self.table = SignalTable(run)
        self.frames = find_frames(run.obs)
        self.columns, self.imu = identify(run, self.table, list(self.frames.lengths))
        self.control: Control = fit_control(run, self._clip_in_observation())
        self.joints = [law.joint for law in self.control.laws]
        self.guessed: list[str] = []
        model = run.scene.model
        base = model.body_jntadr[base_body(model)]
        self._base_qpos = slice(model.jnt_qposadr[base], model.jnt_qposadr[base] + 7)
        self._base_qvel = slice(model.jnt_dofadr[base], model.jnt_dofadr[base] + 6)

    def of_kind(self, *kinds: str) -> list[Column]:
        return [column for column in self.columns if column.signal.kind in kinds]

    def _clip_in_observation(self) -> float | None:
        """Return the bound on the actions, if the last action that the policy is shown has been cut off at one."""
        columns = self.of_kind("last_action")
        shown = max((np.abs(self.run.obs[:, own.place] / own.scale).max() for own in columns), default=np.inf)
        return tidy(shown) if shown < 0.999 * np.abs(self.run.action[:-1]).max() else None

    def contract(self) -> Contract:
        run = self.run
        laws = self.control.laws
        names = [run.scene.model.joint(joint).name for joint in self.joints]
        pose = {law.joint: law.offset for law in laws}
        shifted = [own for own in self.of_kind("joint_pos_rel") if own.signal.number in pose]
        if any(abs(own.offset) > 1e-4 for own in shifted):
            pose |= {own.signal.number: -own.offset / own.scale for own in shifted}
        action = {
            "scale": tidy([law.scale for law in laws if law.action is not None]),
            "offset": tidy([law.offset for law in laws]),
            "delay_steps": self.control.delay,
            "raw_clip": self.control.raw_clip and [-self.control.raw_clip, self.control.raw_clip],
            "joints": [name for name, law in zip(names, laws) if law.action is not None],
            "velocity_joints": [name for name, law in zip(names, laws) if not law.kp],
        }
        if len(action["joints"]) < len(names):
            action["scale"] = tidy([law.scale for law in laws])
        by_servos = run.scene.servos().keys() >= set(self.joints)
        data: dict[str, Any] = {
            "joints": names,
            "policy_dt": run.policy_dt,
            "sim_dt": tidy(run.timestep * self.control.hold * 1e3) / 1e3,
            "drive": "scene" if by_servos else "python_pd" if self.control.hold == 1 else "explicit_zoh",
            "imu": self.imu,
            "default_pose": tidy(list(pose.values())),
            "kp": tidy([law.kp for law in laws]),
            "kd": tidy([law.kd for law in laws]),
            "action": {key: value for key, value in action.items() if value not in (None, [])},
            "terms": terms_of(run, group_columns(run, self.columns), self.frames, self.joints),
            "history": self.frames.history,
        }
        stated = {key: value for key, value in data.items() if value is not None}
        guessed = [name for name in data["terms"] if "command" in name and self.guessed]
        sources = {f"terms.{name}.scale": Source.INFERRED for name in guessed}
        return build_contract(stated, "record", Source.LIVE, sources)

    def command(self, given: Sequence[float] | None) -> np.ndarray:
        """Return the command at each call, from its columns where they are known."""
        rows = np.tile(given or (0.0, 0.0, 0.0), (len(self.run.obs), 1)).astype(float)
        for column in self.of_kind(COMMAND):
            rows[:, column.signal.number] = self.run.obs[:, column.place] / column.scale
        return rows

    def steps_of(self, *kinds: str) -> np.ndarray:
        """Return the physics step whose state the script read these signals from, at each call."""
        is_late = any(column.signal.late for column in self.of_kind(*kinds))
        return np.maximum(self.run.step - is_late, 0)

    def state(self, joints: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the qpos and the qvel that each observation was built from, with the base and then these joints."""
        run = self.run
        model = run.scene.model
        qpos = [run.qpos[self.steps_of("projected_gravity", "base_roll_pitch"), self._base_qpos]]
        qvel = [run.qvel[self.steps_of("base_ang_vel", "base_lin_vel"), self._base_qvel]]
        qpos.append(run.qpos[self.steps_of("joint_pos_rel")][:, model.jnt_qposadr[joints]])
        qvel.append(run.qvel[self.steps_of("joint_vel_rel")][:, model.jnt_dofadr[joints]])
        return np.hstack(qpos), np.hstack(qvel)

    def velocity(self) -> np.ndarray:
        """Return the base's mean (vx, vy, wz) over the second half of the calls."""
        steps = self.run.step[len(self.run.step) // 2 :]
        twist = self.run.qvel[steps, self._base_qvel]
        linear = rotations.unrotate(self.run.qpos[steps, self._base_qpos][:, 3:], twist[:, :3])
        return np.append(linear[:, :2].mean(axis=0), twist[:, 5].mean())


def _unknown_columns(reading: _Reading) -> list[Finding]:
    found = []
    for group in group_columns(reading.run, reading.columns):
        if group[0].signal.kind == UNKNOWN:
            nearest = ", ".join(dict.fromkeys(own.nearest for own in group if own.nearest))
            found.append(findings.COLUMNS_NOT_RECOGNISED(first=group[0].place, last=group[-1].place, nearest=nearest))
    return found


def _replay_gaps(reading: _Reading, contract: Contract, command: np.ndarray) -> list[Finding]:
    """Build every observation again with the contract's own pipeline, and compare it with the script's."""
    run = reading.run
    if contract.obs_width != run.obs.shape[1]:
        return [findings.HISTORY_NOT_RECOGNISED()]
    layout, arrays = pipeline.compile_contract(contract)
    memory = pipeline.init(layout, "numpy")
    qpos, qvel = reading.state(reading.joints)
    at_imu = reading.table.by_mount[reading.imu]
    imu = []
    for kind, *derived in (("base_lin_vel",), ("base_ang_vel",), ("projected_gravity", "base_roll_pitch")):
        late = any(column.signal.late for column in reading.of_kind(kind, *derived))
        imu.append(np.array([values for own, values in at_imu.items() if own.kind == kind and own.late == late]).T)
    outside = [group for group in group_columns(run, reading.columns) if _is_outside(group[0])]
    errors = []
    for call, obs in enumerate(run.obs):
        signals = pipeline.Signals._make(part[call] for part in (*imu, qpos[:, 7:], qvel[:, 6:], command))
        handed_in = [np.array([obs[own.place] / own.scale for own in group]) for group in outside]
        memory, rebuilt = pipeline.observe(layout, arrays, memory, signals, handed_in)
        memory, _ = pipeline.actuate(arrays, memory, run.action[call], signals.joint_pos)
        errors.append(np.abs(rebuilt - obs) / (1 + np.abs(obs)))
    compared = np.array(errors[_UNCOMPARED_CALLS + max(reading.frames.lengths.values()) :])
    wrong = np.flatnonzero(compared.max(axis=0) > _REPLAY_TOLERANCE)
    return [findings.CONTRACT_DOES_NOT_REPLAY(first=wrong[0], count=len(wrong))] if len(wrong) else []


def _is_outside(column: Column) -> bool:
    return column.signal.kind == "base_yaw" or column.signal.kind.startswith("sensor:")


def _trace(reading: _Reading, command: np.ndarray, folder: Path) -> bytes:
    """Return the run as a trace. It holds targets only if a PD law explains every torque."""
    run = reading.run
    model = run.scene.model
    control = reading.control
    is_explained = not any(map(findings.is_gap, control.findings))
    joints = reading.joints if is_explained else [model.joint(name).id for name in run.scene.driven_joints()]
    qpos, qvel = reading.state(joints)
    acting = np.vstack([np.zeros((control.delay, run.action.shape[1])), control.clipped(run.action)])
    rows: dict[str, Any] = {"obs": run.obs, "action": run.action, "command": command, "qpos": qpos, "qvel": qvel}
    if is_explained:
        rows["target"] = np.column_stack([law.target(acting) for law in control.laws])
    if is_explained and (reading.steps_of("joint_pos_rel", "joint_vel_rel") == run.step).all():
        rows["effort"] = run.torque[run.step][:, model.jnt_dofadr[joints]]
    with Recorder(folder / TRACE_FILE, [model.joint(joint).name for joint in joints], run.policy_dt) as recorder:
        for call in range(len(run.obs)):
            recorder.add(**{name: values[call] for name, values in rows.items()})
    return (folder / TRACE_FILE).read_bytes()


def _walk(evaluator: Evaluator, reading: _Reading, command: np.ndarray) -> tuple[np.ndarray | None, list[Finding]]:
    """Run the contract for as long as the script ran, and compare their velocities."""
    trial = Trial(seconds=len(command) * reading.run.policy_dt, schedule=steady(tuple(command[-1])), noiseless=True)
    (outcome,) = evaluator.run([trial], "Walking under the contract")
    theirs = reading.velocity()
    if not outcome.upright:
        return None, [findings.CONTRACT_FALLS(seconds=outcome.seconds)]
    ours = outcome.segments[0].velocity
    share, least = _SPEED_TOLERANCE
    if (np.abs(ours - theirs) <= least + share * np.linalg.norm(theirs)).all():
        return ours, []
    speeds = {"ours": np.round(ours, 3), "theirs": np.round(theirs, 3)}
    version = reading.run.mujoco_version
    if version == mujoco.__version__:
        return ours, [findings.CONTRACT_WALKS_OTHERWISE(**speeds)]
    return ours, [findings.MUJOCO_WALKS_OTHERWISE(**speeds, our_version=mujoco.__version__, their_version=version)]


def record_contract(
    run: ScriptRun, command: Sequence[float] | None, evaluator_for: Callable[[PolicySetup], Evaluator]
) -> Study[RecordSummary]:
    """Infer the contract that a script keeps, prove it, and give it with the trace and the scene.

    Args:
        run: What the script did.
        command: What it commands, if the user has said.
        evaluator_for: Gives an evaluator for a policy, a contract and a scene.
    """
    if not base_body(run.scene.model):
        raise Unsupported(f"{run.policy}: the script's robot has no floating base; gkjax evaluates legged robots")
    reading = _Reading(run)
    found = [*run.findings, *reading.control.findings, *_unknown_columns(reading)]
    if any(column.signal.late for column in reading.columns):
        found.append(findings.SENSORS_A_STEP_LATE(step_ms=run.timestep * 1e3))
    contract = None
    velocity = None
    try:
        if not any(map(findings.is_gap, reading.control.findings)):
            contract = reading.contract()
        if contract and not any(map(findings.is_gap, found)):
            evaluator = evaluator_for(join(run.policy, contract, CONTRACT_FILE, run.scene))
            columns, unknown = find_command(evaluator, reading.of_kind(STEADY), command)
            reading.columns = [columns.get(column.place, column) for column in reading.columns]
            axes = [column.signal.number for column in columns.values()]
            reading.guessed = [COMMAND_AXES[axis] for axis in axes if not (command and command[axis])]
            contract = reading.contract()
            evaluator = evaluator_for(join(run.policy, contract, CONTRACT_FILE, run.scene))
            velocity, differences = _walk(evaluator, reading, reading.command(command))
            found += [*unknown, *_replay_gaps(reading, contract, reading.command(command)), *differences]
    except (InvalidInput, Unsupported) as refusal:
        found.append(findings.CONTRACT_DOES_NOT_RUN(reason=refusal))

    folder = run.scene.path.parent
    commands = reading.command(command)
    files = {SCENE_FILE: run.scene.path.read_bytes(), TRACE_FILE: _trace(reading, commands, folder)}
    terms = {}
    if contract:
        files[CONTRACT_FILE] = dump_contract(contract).encode()
        terms = {n: RecordedTerm(t.kind, t.width, tidy(t.scale), t.history) for n, t in contract.terms.items()}
    summary = RecordSummary(
        policy=str(run.policy),
        seconds=round(len(run.obs) * run.policy_dt, 9),
        terms=terms,
        command=commands[-1].round(5).tolist() if command or reading.of_kind(COMMAND) else None,
        script_velocity=reading.velocity().tolist(),
        contract_velocity=None if velocity is None else velocity.tolist(),
        gaps=[finding.message for finding in found if findings.is_gap(finding)],
        guessed_scales=reading.guessed,
    )
    return Study("record", Verdict.UNDETERMINED if summary.gaps else Verdict.PASS, summary, findings=found, files=files)
