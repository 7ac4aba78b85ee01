"""The bundled biped's training tasks: the legged task with random kicks, and a reward to walk, climb or dance."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import Signals
from gkjax.core import rotations
from gkjax.core.pytrees import single_precision, stack
from gkjax.envs.env import Info
from gkjax.envs.legged.clip_poses import clip_start
from gkjax.envs.legged.env import LeggedEnv, LeggedShape
from gkjax.envs.legged.table import LeggedRow
from gkjax.envs.legged.task import LeggedState, LeggedTask
from gkjax.envs.trial import Trial
from gkjax.motion.playback import Playback
from gkjax.sim.plant import Inputs, Plant, State, StepOutput

KNEE_LIFT = 0.6  # rad of extra bend at the top of a swing
UNDERFOOT = np.outer([-0.1, 0.1, 0.2, 0.3], [1, 0, 0])  # m from the base, where the ground decides a swing
SMOOTHING = 0.08  # of the velocity that is compared with the command, so that sway within a stride is free


class Walk(NamedTuple):
    legged: LeggedState
    goal: jax.Array  # (segments, 3)
    kick: jax.Array  # (pushes, 3)
    velocity: jax.Array  # (3,) smoothed
    jerk: jax.Array  # () the squared change of the latest action


@dataclass(frozen=True, eq=False)
class WalkTask:
    inner: LeggedTask
    contract: Contract

    @property
    def plant(self) -> Plant:
        return self.inner.plant

    def _row(self, row: LeggedRow, walk: Walk) -> LeggedRow:
        return row._replace(targets=walk.goal, pushes=row.pushes._replace(kick=walk.kick))

    def _joints(self, part: str) -> np.ndarray:
        """The left joint's index, then the right's."""
        return np.array([self.contract.joints.index(f"{side}_{part}_joint") for side in ("left", "right")])

    def _signals(self, row: LeggedRow, state: LeggedState) -> Signals:
        return self.inner.signals(row, state.qpos, state.qvel, state.command)

    def start(self, row: LeggedRow, key: jax.Array) -> tuple[Walk, State]:
        """Each axis is commanded 60% of the time, so single-axis commands and standing are common."""
        key, use = jax.random.split(key)
        segments, joints = len(row.targets), self.inner.actuated.robot.qpos_index
        draws = jax.random.uniform(use, (4, max(segments, len(joints)), 3))
        low, high = np.array(self.contract.commands.limits.rows).T
        goal = (low + (high - low) * draws[0, :segments]) * (draws[1, :segments] < 0.6)
        goal *= jnp.linalg.norm(goal, axis=1, keepdims=True) >= self.contract.commands.stand_threshold
        kick = self.contract.training.kick_mps * (2 * draws[2, : len(row.pushes.kick)] - 1) * np.array([1, 1, 0])
        qpos = row.qpos.at[joints].add(0.1 * (draws[3, : len(joints), 0] - 0.5))
        legged, physics = self.inner.start(row._replace(qpos=qpos), key)
        return Walk(legged, goal, kick, jnp.zeros(3), jnp.zeros(())), physics

    def observe(self, row: LeggedRow, walk: Walk) -> tuple[Walk, jax.Array]:
        legged, obs = self.inner.observe(self._row(row, walk), walk.legged)
        return walk._replace(legged=legged), obs

    def act(self, row: LeggedRow, walk: Walk, action: jax.Array) -> tuple[Walk, Inputs]:
        legged, inputs = self.inner.act(self._row(row, walk), walk.legged, action)
        return walk._replace(legged=legged, jerk=jnp.sum((action - walk.legged.memory.actions[0]) ** 2)), inputs

    def advance(self, row: LeggedRow, walk: Walk, reading: StepOutput) -> tuple[Walk, Info]:
        legged, info = self.inner.advance(self._row(row, walk), walk.legged, reading)
        now = self._signals(row, legged)
        velocity = jnp.append(now.lin_vel[:2], now.ang_vel[2])
        walk = walk._replace(legged=legged, velocity=walk.velocity + SMOOTHING * (velocity - walk.velocity))
        reward = self._tracking(now, velocity, walk) + self._gait(row, now, legged) - self._cost(row, now, walk)
        return walk, info._replace(reward=jnp.where(info.terminated, 0, 0.03 * jnp.maximum(reward, 0)))

    def view(self, row: LeggedRow, walk: Walk, obs: jax.Array) -> jax.Array:
        """The critic sees the newest frame and the true velocities, height and contacts."""
        state = walk.legged
        height = self.inner.situation(row, state.step, state.qpos).posture.height
        extra = (self._signals(row, state).lin_vel, walk.velocity, height[None], self._feet(state))
        return jnp.concatenate([state.memory.frames[0], *extra])

    def _feet(self, state: LeggedState) -> jax.Array:
        return state.metrics.touching.reshape(2, -1).any(axis=1)

    def _tracking(self, now: Signals, velocity: jax.Array, walk: Walk) -> jax.Array:
        rough, fine = (velocity - now.command) ** 2, (walk.velocity - now.command) ** 2
        planar = jnp.exp(-rough[:2].sum() / 0.25) + 1.2 * jnp.exp(-jnp.sqrt(fine[:2].sum()) / 0.15)
        return planar + 0.5 * jnp.exp(-rough[2] / 0.4) + 0.7 * jnp.exp(-jnp.sqrt(fine[2]) / 0.2)

    def _knee_lift(self, row: LeggedRow, state: LeggedState) -> jax.Array | float:
        return KNEE_LIFT

    def _gait(self, row: LeggedRow, now: Signals, state: LeggedState) -> jax.Array:
        """Each foot swings in its half of the clock. With no command, both stay down."""
        angle = 2 * jnp.pi * state.step * self.contract.policy_dt / self.contract.terms["gait_phase"].period
        swing = jnp.maximum(jnp.sin(angle) * np.array([1, -1]), 0) * now.command.any()
        lift = self._knee_lift(row, state)
        knees = (now.joint_pos - row.pipeline.default_pose)[self._joints("knee")]
        on_time = self._feet(state) == (swing < 0.3)
        return 0.8 * on_time.all() + 0.3 * on_time.mean() + 0.7 * jnp.exp(-jnp.sum((knees - lift * swing) ** 2) / 0.1)

    def _cost(self, row: LeggedRow, now: Signals, walk: Walk) -> jax.Array:
        away = (now.joint_pos - row.pipeline.default_pose) ** 2
        posture = 3 * away[self._joints("hip_yaw")].sum() + 2 * away[self._joints("hip_roll")].sum()
        wobble = 8 * jnp.sum(now.gravity[:2] ** 2) + 0.04 * jnp.sum(now.ang_vel[:2] ** 2) + now.lin_vel[2] ** 2
        return posture + 0.2 * away.sum() + wobble + 0.03 * walk.jerk


@dataclass(frozen=True, eq=False)
class ClimbTask(WalkTask):
    """The walk, over generated terrain. It is to lift its feet only where it must, which takes the height scan."""

    def start(self, row: LeggedRow, key: jax.Array) -> tuple[Walk, State]:
        """An environment that is steered walks forward. The others have a level floor, and keep every command."""
        walk, physics = super().start(row, key)
        forward = jax.random.uniform(jax.random.fold_in(key, 1), minval=0.35, maxval=0.8) * np.array([1, 0, 0])
        return walk._replace(goal=jnp.where(row.steering.gain > 0, forward, walk.goal)), physics

    def _knee_lift(self, row: LeggedRow, state: LeggedState) -> jax.Array:
        now = self.inner.situation(row, state.step, state.qpos)
        heights = self.inner.ground(row).height(now.position + rotations.turn(jnp.asarray(UNDERFOOT), now.yaw))
        return KNEE_LIFT + jnp.minimum(10 * (heights.max() - heights[0]), 0.6)

    def _cost(self, row: LeggedRow, now: Signals, walk: Walk) -> jax.Array:
        return 0.6 * super()._cost(row, now, walk) - 0.5


class Dance(NamedTuple):
    legged: LeggedState
    playback: Playback
    kick: jax.Array  # (pushes, 3)
    jerk: jax.Array  # () the squared change of the latest action


@dataclass(frozen=True, eq=False)
class DanceTask:
    """Each episode starts on the clip at a random frame, as BeyondMimic's do, and ends with the clip."""

    inner: LeggedTask
    kick_mps: float
    starts: tuple[np.ndarray, np.ndarray, Playback]  # the qpos, the qvel and the playback for each frame

    @classmethod
    def of(cls, env: LeggedEnv, shape: LeggedShape) -> "DanceTask":
        robot = env.robot
        frames = range(env.reference.clip.frames - 1)
        starts = [clip_start(robot, env.reference, Trial(), frame, robot.standing(), 0)[:3] for frame in frames]
        return cls(env.task(shape), env.contract.training.kick_mps, single_precision(stack(starts)))

    @property
    def plant(self) -> Plant:
        return self.inner.plant

    def _row(self, row: LeggedRow, dance: Dance) -> LeggedRow:
        playback = dance.playback
        steps = (playback.last - playback.first) / playback.frames_per_step
        return row._replace(targets=playback, steps=steps, pushes=row.pushes._replace(kick=dance.kick))

    def start(self, row: LeggedRow, key: jax.Array) -> tuple[Dance, State]:
        """One start in ten is at the beginning, where deployment starts. The heading is a little off the clip's."""
        key, use = jax.random.split(key)
        joints = self.inner.actuated.robot.qpos_index
        draws = jax.random.uniform(use, (3, len(joints), 3), minval=-1)
        frame = (jnp.maximum(0.55 * draws[0, 0, 0] + 0.45, 0) * len(self.starts[0])).astype(int)
        qpos, qvel, playback = jax.tree.map(lambda values: jnp.asarray(values)[frame], self.starts)
        quat = rotations.compose(rotations.from_yaw(0.25 * draws[0, 0, 1]), qpos[3:7])
        qpos = qpos.at[joints].add(0.05 * draws[1, :, 0]).at[3:7].set(quat).at[2].add(0.005)
        kick = self.kick_mps * draws[2, : len(row.pushes.kick)] * np.array([1, 1, 0])
        legged, physics = self.inner.start(row._replace(qpos=qpos, qvel=qvel, targets=playback), key)
        return Dance(legged, playback, kick, jnp.zeros(())), physics

    def observe(self, row: LeggedRow, dance: Dance) -> tuple[Dance, jax.Array]:
        legged, obs = self.inner.observe(self._row(row, dance), dance.legged)
        return dance._replace(legged=legged), obs

    def act(self, row: LeggedRow, dance: Dance, action: jax.Array) -> tuple[Dance, Inputs]:
        legged, inputs = self.inner.act(self._row(row, dance), dance.legged, action)
        return dance._replace(legged=legged, jerk=jnp.sum((action - dance.legged.memory.actions[0]) ** 2)), inputs

    def advance(self, row: LeggedRow, dance: Dance, reading: StepOutput) -> tuple[Dance, Info]:
        row = self._row(row, dance)
        legged, info = self.inner.advance(row, dance.legged, reading)
        beside = self.inner.beside_clip(row, legged.step, legged.qpos)
        now = self.inner.signals(row, legged.qpos, legged.qvel, legged.command)
        turned = rotations.compose(rotations.inverse(beside.base.quat), legged.qpos[3:7])
        reward = (
            1.5 * jnp.exp(-jnp.sqrt(jnp.mean((now.joint_pos - beside.joint_pos) ** 2)) / 0.15)
            + jnp.exp(-beside.errors.body / 0.06)
            + jnp.exp(-2 * jnp.linalg.norm(turned[1:]) / 0.25)
            + 0.5 * jnp.exp(-jnp.mean((now.joint_vel - beside.joint_vel) ** 2) / 2)
            + 0.5
            - 0.1 * dance.jerk
        )
        reward = jnp.where(info.terminated, 0, 0.03 * jnp.maximum(reward, 0))
        return dance._replace(legged=legged), info._replace(reward=reward)

    def view(self, row: LeggedRow, dance: Dance, obs: jax.Array) -> jax.Array:
        """The critic also sees the true velocity and height."""
        state = dance.legged
        velocity = self.inner.signals(row, state.qpos, state.qvel, state.command).lin_vel
        return jnp.concatenate([obs, velocity, state.qpos[2:3]])
