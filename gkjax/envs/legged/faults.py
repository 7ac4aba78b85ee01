"""Imperfect hardware between the robot and the pipeline: latency, lost commands, noise and bias."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.contract.pipeline import Signals, push
from gkjax.core import Array, rotations

MAX_LATENCY_S = 0.2

# The half-width of uniform noise at level 1: the usual training noise of Isaac Lab's and mjlab's velocity tasks.
_NOISE = {"lin_vel": 0.1, "ang_vel": 0.2, "gravity": 0.05, "joint_pos": 0.01, "joint_vel": 1.5}


class Faults(NamedTuple):
    """How one trial's hardware is imperfect."""

    action_latency: Array  # () s, rounded to a physics step
    sensor_latency: Array  # () s, rounded likewise
    drop_rate: Array  # () the chance that a command is lost, so that the previous one is held
    noise: Array  # () in multiples of the usual training noise
    gyro_bias: Array  # (3,) rad/s
    imu_mount: Array  # (4,) the IMU's orientation in the base
    encoder_offset: Array  # (joints,) rad, added to what each encoder reads
    drive_delay: Array  # (joints,) s, of the scene's own actuators; it adds to `action_latency`


def flawless(drive_delay: np.ndarray) -> Faults:
    """Return the faults of hardware that is perfect but for the delay of each joint's drive."""
    return Faults(0.0, 0.0, 0.0, 0.0, np.zeros(3), np.array([1.0, 0, 0, 0]), np.zeros(len(drive_delay)), drive_delay)


class DelayLines(NamedTuple):
    """The targets and states that are still in transit, with the newest first."""

    key: jax.Array
    targets: jax.Array  # (control steps, joints)
    qpos: jax.Array  # (control steps, nq) at the one physics step of each that the policy will be shown
    qvel: jax.Array  # (control steps, nv) likewise


def at_start(key: jax.Array, qpos: Array, qvel: Array, pose: Array, timestep: float, substeps: int) -> DelayLines:
    """Return the delay lines of a robot that has long had this state, with `pose` as its target."""
    steps = math.ceil(MAX_LATENCY_S / timestep) + 1
    states = math.ceil(steps / substeps)
    return DelayLines(
        key=key,
        targets=jnp.tile(pose, (math.ceil(2 * steps / substeps) + 1, 1)),  # for both of their delays
        qpos=jnp.tile(qpos, (states, 1)),
        qvel=jnp.tile(qvel, (states, 1)),
    )


def _in_steps(latency: jax.Array, timestep: float) -> jax.Array:
    return jnp.round(latency / timestep).astype(jnp.int32)


def record(faults: Faults, lines: DelayLines, qpos: jax.Array, qvel: jax.Array, timestep: float) -> DelayLines:
    """Return the lines after a control step, whose physics steps gave `qpos` and `qvel` with the oldest first."""
    substeps = len(qpos)
    shown = substeps - 1 - _in_steps(faults.sensor_latency, timestep) % substeps
    return lines._replace(qpos=push(lines.qpos, qpos[shown]), qvel=push(lines.qvel, qvel[shown]))


def late_state(faults: Faults, lines: DelayLines, timestep: float, substeps: int) -> tuple[jax.Array, jax.Array]:
    """Return the qpos and qvel that reach the policy now, after the sensors' latency."""
    age = _in_steps(faults.sensor_latency, timestep) // substeps
    return lines.qpos[age], lines.qvel[age]


def distort(faults: Faults, lines: DelayLines, signals: Signals) -> tuple[DelayLines, Signals]:
    """Return what the sensors report for the true `signals`."""
    signals = signals._replace(
        ang_vel=rotations.unrotate(faults.imu_mount, signals.ang_vel) + faults.gyro_bias,
        gravity=rotations.unrotate(faults.imu_mount, signals.gravity),
        joint_pos=signals.joint_pos + faults.encoder_offset,
    )
    key, noise_key = jax.random.split(lines.key)
    ends = np.cumsum([len(getattr(signals, name)) for name in _NOISE])
    draws = jnp.split(jax.random.uniform(noise_key, (int(ends[-1]),), jnp.float32, -1, 1), ends[:-1])
    noisy = {name: getattr(signals, name) + faults.noise * _NOISE[name] * draw for name, draw in zip(_NOISE, draws)}
    return lines._replace(key=key), signals._replace(**noisy)


def deliver(
    faults: Faults, lines: DelayLines, target: jax.Array, timestep: float, substeps: int
) -> tuple[DelayLines, jax.Array]:
    """Send a target to the drives, and return the true angle `(substeps, joints)` that each drive then aims at.

    A drive trusts its own encoder, so an encoder's offset moves the joint the other way.
    """
    key, loss_key = jax.random.split(lines.key)
    lost = jax.random.uniform(loss_key) < faults.drop_rate
    targets = push(lines.targets, jnp.where(lost, lines.targets[0], target))
    latency = _in_steps(faults.action_latency + faults.drive_delay, timestep)
    age = -((jnp.arange(substeps)[:, None] - latency) // substeps)
    return lines._replace(key=key, targets=targets), jnp.take_along_axis(targets, age, axis=0) - faults.encoder_offset
