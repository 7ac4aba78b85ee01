"""The legged task: the pipeline, the script and the faults, joined for one robot and one control step."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gkjax.contract import pipeline
from gkjax.contract.pipeline import Layout, Memory, Signals
from gkjax.core import rotations
from gkjax.core.programs import select
from gkjax.envs.legged import faults, imu
from gkjax.envs.legged import goals as script
from gkjax.envs.legged import metrics as tally
from gkjax.envs.legged.custom import TermFunction, TermInput
from gkjax.envs.legged.table import Row
from gkjax.envs.task import Info
from gkjax.sim.drives import ActuatedRobot
from gkjax.sim.plant import Inputs, Plant, State, StepOutput

FALL_HEIGHT = 0.6  # of the standing height
FALL_TILT = 1.0  # rad of roll or pitch
_RUNAWAY_SPEED = 1e4  # rad/s or m/s; an unstable integration passes this long before MuJoCo's own limit


class Legged(NamedTuple):
    """The task's state. Per-joint arrays are in the robot's order."""

    step: jax.Array
    qpos: jax.Array
    qvel: jax.Array
    command: jax.Array  # (3,) in the latest observation
    measured: jax.Array  # (joints,) the positions in the latest observation
    target: jax.Array  # (joints,) the latest
    fell: jax.Array
    diverged: jax.Array
    memory: Memory
    lines: faults.Lines | None
    tally: tally.Metrics
    sensors: jax.Array | None  # the scene's own, in the last physics step


@dataclass(frozen=True, eq=False)
class LeggedTask:
    rig: ActuatedRobot
    layout: Layout
    functions: Mapping[str, TermFunction] = field(default_factory=dict)  # the user's own terms

    @property
    def plant(self) -> Plant:
        return self.rig.plant

    @property
    def dt(self) -> float:
        return self.rig.timestep * self.plant.substeps

    @property
    def constants(self) -> tuple[object, ...]:
        """All that the compiled controller takes from the task. It is the same for every drive."""
        robot, model = self.rig.robot, self.plant.model
        sizes = (model.nq, model.nv, model.na, model.nbody, model.nsensordata, self.rig.sensed, self.plant.substeps)
        places = (robot.base_qpos, robot.base_dof, *robot.qpos_index, *robot.dof_index)
        return (*sizes, *places, self.rig.timestep, robot.floor_height, self.layout)

    def base(self, qpos: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The base's position and quaternion."""
        first = self.rig.robot.base_qpos
        return qpos[first : first + 3], qpos[first + 3 : first + 7]

    def _pose(self, qpos: jax.Array) -> tuple[jax.Array, jax.Array]:
        position, quat = self.base(qpos)
        return position, rotations.roll_pitch_yaw(quat)[2]

    def signals(self, row: Row, qpos: jax.Array, qvel: jax.Array, command: jax.Array) -> Signals:
        """At the floating base."""
        robot, (_, quat) = self.rig.robot, self.base(qpos)
        first = robot.base_dof  # a free joint's velocity is linear in the world, and angular in the body
        return Signals(
            lin_vel=rotations.unrotate(quat, qvel[first : first + 3]),
            ang_vel=qvel[first + 3 : first + 6],
            gravity=rotations.unrotate(quat, row.down),
            joint_pos=qpos[robot.qpos_index],
            joint_vel=qvel[robot.dof_index],
            command=command,
        )

    def _sensed(self, row: Row, qpos: jax.Array, qvel: jax.Array, command: jax.Array) -> Signals:
        signals = self.signals(row, qpos, qvel, command)
        return imu.carry(row.imu, qpos, qvel, signals) if row.imu else signals

    def _outside(self, row: Row, state: Legged, signals: Signals) -> Iterator[jax.Array]:
        for kind, name in self.layout.outside:
            if kind == "sensor" and state.sensors is not None:
                sensor = self.plant.model.sensor(name)
                yield state.sensors[sensor.adr[0] : sensor.adr[0] + sensor.dim[0]]
            else:
                own = row.pipeline.joint_index
                seen = signals._replace(joint_pos=signals.joint_pos[own], joint_vel=signals.joint_vel[own])
                given = TermInput(*seen, state.memory.actions[0], state.step * self.dt, *self.base(state.qpos))
                yield jnp.ravel(jnp.asarray(self.functions[name](given), jnp.float32))

    def start(self, row: Row, key: jax.Array) -> tuple[Legged, State]:
        model, pose = self.plant.model, row.qpos[self.rig.robot.qpos_index]
        rest, no = jnp.zeros(model.nv, jnp.float32), jnp.zeros((), bool)
        lines = faults.fill(key, row.qpos, model.nv, pose, self.rig.timestep, self.plant.substeps)
        state = Legged(
            step=jnp.zeros((), jnp.int32),
            qpos=row.qpos,
            qvel=rest,
            command=rest[:3],
            measured=pose,
            target=pose,
            fell=no,
            diverged=no,
            memory=pipeline.init(self.layout),
            lines=lines if row.faults else None,
            tally=tally.empty(
                len(row.plan.start), len(pose), model.nsensordata - self.rig.sensed, self.layout.action_width
            ),
            sensors=row.sensors,
        )
        return state, State(row.qpos, rest, jnp.zeros(model.na, jnp.float32), rest)

    def observe(self, row: Row, state: Legged) -> tuple[Legged, jax.Array]:
        command, lines = script.command(row.plan, state.step, *self._pose(state.qpos)), state.lines
        if row.faults and lines:
            late = self._sensed(row, *faults.late_state(row.faults, lines, self.rig.timestep), command)
            lines, signals = faults.distort(row.faults, lines, late)
        else:
            signals = self._sensed(row, state.qpos, state.qvel, command)
        outside = list(self._outside(row, state, signals))
        memory, obs = pipeline.observe(self.layout, row.pipeline, state.memory, signals, outside)
        return state._replace(command=command, measured=signals.joint_pos, memory=memory, lines=lines), obs

    def act(self, row: Row, state: Legged, action: jax.Array) -> tuple[Legged, Inputs]:
        plant, lines = self.plant, state.lines
        action = jnp.where(row.action_gain == 0, 0, action)
        memory, target = pipeline.actuate(row.pipeline, state.memory, action, state.measured)
        target = script.hold(row.plan, state.step, self.dt, target)
        if row.faults and lines:
            lines, ctrl = faults.deliver(row.faults, lines, target, self.rig.timestep, plant.substeps)
        else:
            ctrl = jnp.tile(target, (plant.substeps, 1))
        force, kick = script.shove(row.pushes, state.step, self._pose(state.qpos)[1], plant.model.nbody)
        first = self.rig.robot.base_dof
        inputs = Inputs(ctrl, force, jnp.pad(kick, (first, plant.model.nv - first - 3)))
        return state._replace(memory=memory, target=target, lines=lines), inputs

    def _fallen(self, row: Row, qpos: jax.Array) -> jax.Array:
        robot, (position, quat) = self.rig.robot, self.base(qpos)
        roll, pitch, _ = rotations.roll_pitch_yaw(quat)
        low = position[2] - robot.floor_height < FALL_HEIGHT * row.standing_height
        return low | (jnp.maximum(jnp.abs(roll), jnp.abs(pitch)) > FALL_TILT)

    def advance(self, row: Row, state: Legged, reading: StepOutput) -> tuple[Legged, Info]:
        """The reward is 1 for each step upright. A diverged trial keeps its last sane state."""
        qpos, qvel, step = reading.qpos[-1], reading.qvel[-1], state.step
        signals = self.signals(row, qpos, qvel, state.command)
        sample = tally.Sample(
            velocity=jnp.append(signals.lin_vel[:2], signals.ang_vel[2]),
            torque=reading.effort[:, self.rig.robot.dof_index],
            action=state.memory.actions[0],
            target=state.target,
            joint_vel=signals.joint_vel,
            touching=reading.sensors[self.rig.sensed :] > 0,
            arrived=script.arrived(row.plan, step, *self._pose(qpos)),
        )
        where = script.segment(row.plan, step), script.judged(row.plan, row.pushes, step, self.dt)
        moved = state._replace(
            step=step + 1,
            qpos=qpos,
            qvel=qvel,
            fell=self._fallen(row, qpos),
            lines=state.lines and faults.record(state.lines, reading.qpos, reading.qvel),
            tally=tally.add(state.tally, sample, row.torque_bounds, *where),
            sensors=reading.sensors[: self.rig.sensed] if self.rig.sensed else None,
        )
        diverged = reading.diverged | ~jnp.all(jnp.abs(qvel) < _RUNAWAY_SPEED)
        state = select(diverged, state._replace(diverged=diverged), moved)
        failed = state.fell | state.diverged
        return state, Info(1 - failed.astype(jnp.float32), failed, ~failed & (state.step >= row.steps))
