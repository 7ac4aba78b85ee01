"""The legged task: the pipeline, the goal, the pushes and the faults, joined for one robot and one control step."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gkjax.contract import pipeline
from gkjax.contract.pipeline import Layout, Memory, Signals
from gkjax.contract.terms import MOTION_KINDS, SCAN
from gkjax.core import rotations
from gkjax.core.pytrees import select
from gkjax.envs.env import Info
from gkjax.envs.legged import crossing, faults, imu, scan
from gkjax.envs.legged.crossing import Headway
from gkjax.envs.legged.goals import Goal, Situation
from gkjax.envs.legged.metrics import Metrics, Sample
from gkjax.envs.legged.setup import TermFunction, TermInput
from gkjax.envs.legged.table import LeggedRow
from gkjax.envs.legged.terminations import Posture, has_run_away
from gkjax.envs.legged.timeline import is_judged
from gkjax.envs.legged.tracking import Comparison, ReferenceMotion, TrackingSums, measure
from gkjax.motion.skeleton import BodyPose
from gkjax.sim.course import CourseGround, Track
from gkjax.sim.drives import ActuatedRobot
from gkjax.sim.ground import Ground
from gkjax.sim.plant import Inputs, Plant, State, StepOutput

DANGER_POWER = 6  # so that the worst moment counts most
_LARGEST_TARGET = 1e6  # rad or rad/s


class LeggedState(NamedTuple):
    """What the task carries from one control step to the next. Per-joint arrays are in the robot's order."""

    step: jax.Array
    qpos: jax.Array
    qvel: jax.Array
    command: jax.Array  # (3,) in the latest observation
    measured: jax.Array  # (joints,) the positions in the latest observation
    target: jax.Array  # (joints,) the latest
    fell: jax.Array
    diverged: jax.Array
    bad_action: jax.Array
    memory: Memory
    lines: faults.DelayLines | None
    metrics: Metrics
    sensors: jax.Array | None  # the scene's own, in the last physics step
    tracking: TrackingSums | None = None  # of a motion tracker
    headway: Headway | None = None  # of a walk over terrain
    scans: scan.ScanMemory | None = None
    danger: jax.Array | None = None  # the sum over the steps of the posture's danger, to the power `DANGER_POWER`


@dataclass(frozen=True, eq=False)
class LeggedTask:
    """A legged robot that pursues a goal under a contract."""

    actuated: ActuatedRobot
    layout: Layout
    goal: Goal | ReferenceMotion
    functions: Mapping[str, TermFunction] = field(default_factory=dict)  # the user's own terms
    track: Track | None = None  # where any generated terrain lies
    scanners: tuple[scan.Scanner, ...] = ()

    @property
    def plant(self) -> Plant:
        """The model that the engine steps."""
        return self.actuated.plant

    @property
    def dt(self) -> float:
        """The control period in s."""
        return self.actuated.timestep * self.plant.substeps

    @property
    def constants(self) -> tuple[object, ...]:
        """All that the compiled controller takes from the task. It is the same for every drive."""
        robot = self.actuated.robot
        model = self.plant.model
        sizes = (model.nq, model.nv, model.na, model.nbody, model.nsensordata, self.actuated.sensed)
        places = (robot.base_qpos, robot.base_dof, *robot.qpos_index, *robot.dof_index, *robot.wheels, robot.centre_m)
        timing = (self.plant.substeps, self.actuated.timestep)
        stance = (robot.reach, robot.standing_height, *robot.start) if self._is_on_terrain or self.scanners else ()
        return (*sizes, *places, *timing, robot.ground, self.layout, self.goal, self.track, self.scanners, stance)

    @property
    def _is_on_terrain(self) -> bool:
        return bool(self.track or not self.actuated.robot.ground.is_level)

    def ground(self, row: LeggedRow) -> Ground:
        """Return the ground of a trial."""
        return CourseGround(self.track, row.course) if self.track and row.course else self.actuated.robot.ground

    @property
    def fingerprinted_by(self) -> tuple[object, ...]:
        """What stands for the task in the key of a stored program. Hashing its meshes would take a second."""
        return (*self.constants, dict(self.functions))

    def situation(self, row: LeggedRow, step: jax.Array, qpos: jax.Array) -> Situation:
        """Return where the trial stands at a step, for its goal."""
        robot = self.actuated.robot
        position = qpos[robot.base_qpos : robot.base_qpos + 3]
        quat = self._base_quat(qpos)
        posture = Posture(quat, robot.centre_height(position, quat, self.ground(row)), row.standing_height)
        return Situation(step, row.segments.at(step), qpos, position, rotations.roll_pitch_yaw(quat)[2], posture)

    def _base_quat(self, qpos: jax.Array) -> jax.Array:
        first = self.actuated.robot.base_qpos
        return qpos[first + 3 : first + 7]

    def signals(self, row: LeggedRow, qpos: jax.Array, qvel: jax.Array, command: jax.Array) -> Signals:
        """Return the true signals at the floating base."""
        robot = self.actuated.robot
        quat = self._base_quat(qpos)
        first = robot.base_dof  # a free joint's velocity is linear in the world's axes, and angular in the body's
        return Signals(
            lin_vel=rotations.unrotate(quat, qvel[first : first + 3]),
            ang_vel=qvel[first + 3 : first + 6],
            gravity=rotations.unrotate(quat, row.down),
            joint_pos=qpos[robot.qpos_index],
            joint_vel=qvel[robot.dof_index],
            command=command,
        )

    def at_imu(self, row: LeggedRow, qpos: jax.Array, qvel: jax.Array, command: jax.Array) -> Signals:
        """Return the true signals where the contract's IMU sits."""
        signals = self.signals(row, qpos, qvel, command)
        return imu.carry(row.imu, qpos, qvel, signals) if row.imu else signals

    def deceived(self, signals: Signals) -> Signals:
        """Return the signals as they are. An attack changes them here."""
        return signals

    def _believed_base(self, qpos: jax.Array, true: Signals, reported: Signals) -> BodyPose:
        """Return the base's pose as its sensors give it. Whatever tilts the reported gravity tilts the base too."""
        first = self.actuated.robot.base_qpos
        quat = self._base_quat(qpos)
        if reported.gravity is not true.gravity:
            quat = rotations.compose(quat, rotations.between(reported.gravity, true.gravity))
        return BodyPose(qpos[first : first + 3], quat)

    def beside_clip(self, row: LeggedRow, step: jax.Array, qpos: jax.Array) -> Comparison:
        """Compare a motion tracker with the frame that is due at a step."""
        assert isinstance(self.goal, ReferenceMotion)
        return self.goal.compare(row.targets, step, self.situation(row, step, qpos), self.actuated.robot)

    def _scan_poses(self, qpos: jax.Array) -> jax.Array:
        robot = self.actuated.robot
        base = BodyPose(qpos[robot.base_qpos : robot.base_qpos + 3], self._base_quat(qpos))
        return jnp.stack([scanner.pose(base, qpos[robot.qpos_index]) for scanner in self.scanners])

    def _scanned(self, row: LeggedRow, state: LeggedState) -> tuple[scan.ScanMemory | None, dict[str, jax.Array]]:
        if state.scans is None or row.scan is None:
            return None, {}
        robot = self.actuated.robot
        standing = self._scan_poses(jnp.asarray(robot.standing(), jnp.float32))[:, 2] - robot.start_ground_height
        memory = scan.remember(state.scans, self._scan_poses(state.qpos))
        return memory, scan.read(self.scanners, self.ground(row), row.scan, memory, standing, self.dt)

    def _outside_terms(
        self, row: LeggedRow, state: LeggedState, signals: Signals, base: BodyPose, scans: Mapping[str, jax.Array]
    ) -> Iterator[jax.Array]:
        """Yield the raw value of each term that the pipeline cannot compute, such as a sensor's or a clip's."""
        for kind, name in self.layout.outside:
            if kind in MOTION_KINDS and isinstance(self.goal, ReferenceMotion):
                order = row.pipeline.joint_index
                yield self.goal.term(kind, name, row.targets, state.step, base, signals.joint_pos, order)
                continue
            if kind == SCAN:
                yield scans[name]
                continue
            if kind == "sensor" and state.sensors is not None:
                sensor = self.plant.model.sensor(name)
                yield state.sensors[sensor.adr[0] : sensor.adr[0] + sensor.dim[0]]
                continue
            now = self.situation(row, state.step, state.qpos)
            if kind == "base_yaw":  # an IMU counts from the heading at which it was switched on
                turned = now.yaw - rotations.roll_pitch_yaw(self._base_quat(row.qpos))[2]
                yield jnp.arctan2(jnp.sin(turned), jnp.cos(turned))[None]
                continue
            given = TermInput(
                lin_vel=signals.lin_vel,
                ang_vel=signals.ang_vel,
                gravity=signals.gravity,
                joint_pos=signals.joint_pos[row.pipeline.joint_index],
                joint_vel=signals.joint_vel[row.pipeline.joint_index],
                command=signals.command,
                last_action=state.memory.actions[0],
                time=state.step * self.dt,
                base_pos=now.position,
                base_quat=now.posture.quat,
            )
            yield jnp.ravel(jnp.asarray(self.functions[name](given), jnp.float32))

    def start(self, row: LeggedRow, key: jax.Array) -> tuple[LeggedState, State]:
        """Return the task's state and the simulation's at the start of a trial."""
        model = self.plant.model
        pose = row.qpos[self.actuated.robot.qpos_index]
        rest = jnp.zeros(model.nv, jnp.float32)
        qvel = rest if row.qvel is None else row.qvel
        tracks = isinstance(self.goal, ReferenceMotion)
        lines = faults.at_start(key, row.qpos, qvel, pose, self.actuated.timestep, self.plant.substeps)
        soles = model.nsensordata - self.actuated.sensed
        state = LeggedState(
            step=jnp.zeros((), jnp.int32),
            qpos=row.qpos,
            qvel=qvel,
            command=rest[:3],
            measured=pose,
            target=pose,
            fell=jnp.zeros((), bool),
            diverged=jnp.zeros((), bool),
            bad_action=jnp.zeros((), bool),
            memory=pipeline.init(self.layout),
            lines=lines if row.faults else None,
            metrics=Metrics.empty(len(row.segments.start), len(pose), soles, self.layout.action_width),
            sensors=row.sensors,
            danger=jnp.zeros((), jnp.float32),
            tracking=TrackingSums.empty(len(pose), row.targets.first) if tracks else None,
            scans=scan.at_start(key, self._scan_poses(row.qpos), self.dt) if self.scanners else None,
        )
        if self._is_on_terrain and not tracks:
            position = self.situation(row, state.step, row.qpos).position
            state = state._replace(headway=Headway.at_start(self.ground(row), position))
        return state, State(row.qpos, qvel, jnp.zeros(model.na, jnp.float32), rest)

    def observe(self, row: LeggedRow, state: LeggedState) -> tuple[LeggedState, jax.Array]:
        """Read the sensors, with their faults, and build the policy's observation."""
        now = self.situation(row, state.step, state.qpos)
        command = self.goal.command(row.targets, now)
        if row.steering:
            command = row.steering.steered(command, now.yaw)
        lines = state.lines
        qpos = state.qpos
        qvel = state.qvel
        if row.faults and lines:
            qpos, qvel = faults.late_state(row.faults, lines, self.actuated.timestep, self.plant.substeps)
        true = self.at_imu(row, qpos, qvel, command)
        signals = self.deceived(true)
        if row.faults and lines:
            lines, signals = faults.distort(row.faults, lines, signals)
        scans, scanned = self._scanned(row, state)
        outside = list(self._outside_terms(row, state, signals, self._believed_base(qpos, true, signals), scanned))
        memory, obs = pipeline.observe(self.layout, row.pipeline, state.memory, signals, outside)
        return state._replace(command=command, measured=signals.joint_pos, memory=memory, lines=lines, scans=scans), obs

    def act(self, row: LeggedRow, state: LeggedState, action: jax.Array) -> tuple[LeggedState, Inputs]:
        """Turn the policy's action into targets for the drives, and add the pushes that are due."""
        plant = self.plant
        action = jnp.where(row.action_gain == 0, 0, action)
        memory, target = pipeline.actuate(row.pipeline, state.memory, action, state.measured)
        bad_action = ~jnp.all(jnp.abs(target) < _LARGEST_TARGET)
        target = jnp.where(bad_action, state.target, target)
        target = row.segments.hold(state.step, self.dt, target)
        lines = state.lines
        if row.faults and lines:
            lines, ctrl = faults.deliver(row.faults, lines, target, self.actuated.timestep, plant.substeps)
        else:
            ctrl = jnp.tile(target, (plant.substeps, 1))
        yaw = self.situation(row, state.step, state.qpos).yaw
        force, kick = row.pushes.at(state.step, yaw, plant.model.nbody)
        first = self.actuated.robot.base_dof
        inputs = Inputs(ctrl, force, jnp.pad(kick, (first, plant.model.nv - first - 3)))
        return state._replace(memory=memory, target=target, lines=lines, bad_action=bad_action), inputs

    def advance(self, row: LeggedRow, state: LeggedState, output: StepOutput) -> tuple[LeggedState, Info]:
        """Measure the control step. The reward is 1 for a step upright, and a diverged trial keeps its last state."""
        qpos = output.qpos[-1]
        qvel = output.qvel[-1]
        sensed = self.actuated.sensed
        now = self.situation(row, state.step, qpos)
        signals = self.signals(row, qpos, qvel, state.command)
        sample = Sample(
            command=state.command,
            velocity=jnp.append(signals.lin_vel[:2], signals.ang_vel[2]),
            torque=output.effort[:, self.actuated.robot.dof_index],
            action=state.memory.actions[0],
            target=state.target,
            positioned=~self.actuated.robot.wheels,
            joint_vel=signals.joint_vel,
            touching=output.sensors[sensed:] > 0,
            pushed=row.pushes.speed_at(state.step),
            arrived=self.goal.arrived(row.targets, now),
        )
        judged = is_judged(row.segments, row.pushes, state.step, self.dt)
        lines = state.lines
        if row.faults and lines:
            lines = faults.record(row.faults, lines, output.qpos, output.qvel, self.actuated.timestep)
        tracking = state.tracking
        if isinstance(self.goal, ReferenceMotion):
            assert tracking
            beside = self.beside_clip(row, state.step + 1, qpos)
            tracking = measure(tracking, beside, now, signals, self.dt)
            fell = now.posture.fallen_from(beside.posture)
            danger = now.posture.danger_beside(beside.posture)
        else:
            fell = self.goal.failed(row.targets, now)
            danger = now.posture.danger
        headway = state.headway
        if headway:
            robot = self.actuated.robot
            motion = jnp.stack([state.command, qvel[robot.base_dof : robot.base_dof + 3]])
            headway = crossing.measure(headway, robot, self.ground(row), self.track, now, motion, self.dt)
        moved = state._replace(
            headway=headway,
            danger=state.danger + danger**DANGER_POWER,
            step=state.step + 1,
            qpos=qpos,
            qvel=qvel,
            fell=fell | state.bad_action,
            lines=lines,
            metrics=state.metrics.add(sample, row.torque_bounds, now.segment, judged, self.dt),
            sensors=output.sensors[:sensed] if sensed else None,
            tracking=tracking,
        )
        diverged = output.diverged | has_run_away(qvel)
        state = select(diverged, state._replace(diverged=diverged), moved)
        failed = state.fell | state.diverged
        is_over = state.step >= row.steps
        if state.headway and row.ends_across is not None:
            is_over |= row.ends_across & state.headway.is_decided
        return state, Info(1 - failed.astype(jnp.float32), failed, ~failed & is_over)
