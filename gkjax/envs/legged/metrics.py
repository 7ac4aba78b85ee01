"""What is measured during a trial. The figures are running sums, so memory does not grow with a trial's length."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core import Array
from gkjax.envs.trial import Segment

_AT_LIMIT = 0.999  # of a torque limit
_SMOOTHING_S = 0.5  # about one stride, so that the sway of the gait is not taken for an error
_RESPONSE_S = 0.2  # the lag with which a robot may follow a change of command


class Sample(NamedTuple):
    """What one control step adds."""

    command: Array  # (3,)
    velocity: Array  # (3,) vx, vy, wz in the base's frame
    torque: Array  # (substeps, joints)
    action: Array  # (actions,)
    target: Array  # (joints,)
    positioned: Array  # (joints,) whether the target is an angle, and not a wheel's speed
    joint_vel: Array  # (joints,)
    touching: Array  # (soles,)
    pushed: Array  # () m/s that the pushes add to the robot's speed
    arrived: Array  # (2,) as the goal says


class SegmentSums(NamedTuple):
    """Sums over the judged steps of a segment. In `Metrics` each has a leading axis of segments."""

    steps: Array  # ()
    velocity: Array  # (3,)
    saturated: Array  # (joints,) the share of each step that was spent at the torque limit
    action: Array  # (2, actions) the action and its square
    joint_speed: Array  # () the mean over the joints
    switches: Array  # () foot contacts made or broken


class Smoothed(NamedTuple):
    """Means of the smoothed command and velocity, by which a changing command is judged. Each is (3,)."""

    command: Array
    velocity: Array
    command_squared: Array
    product: Array
    error_squared: Array


class Metrics(NamedTuple):
    """Everything that has been measured in one trial so far."""

    judged: SegmentSums
    arrived: Array  # (segments, 2) whether the robot was ever at the segment's place, and there with its heading
    saturated: Array  # (joints,) as in SegmentSums, but over every step
    peak_torque: Array  # (joints,)
    target_range: Array  # (2, joints)
    touching: Array  # (soles,) at the last step
    reached: Array  # (segments,) the steps in each, judged or not
    pushed: Array  # (segments,) m/s
    jitter: Array  # (segments,) the sum of its square
    smoothed: Array  # (segments, 5, 3) the sums over those steps of the fields of `Smoothed`
    filters: Array  # (3, 3) the lagged command, the smoothed command and the smoothed velocity
    targets: Array  # (2, joints) at the last two steps, the newest first

    @classmethod
    def empty(cls, segments: int, joints: int, soles: int, actions: int) -> "Metrics":
        """Return the metrics of a trial that has not begun."""

        def zeros(*shape: int) -> jax.Array:
            return jnp.zeros(shape, jnp.float32)

        sums = SegmentSums(
            steps=zeros(segments),
            velocity=zeros(segments, 3),
            saturated=zeros(segments, joints),
            action=zeros(segments, 2, actions),
            joint_speed=zeros(segments),
            switches=zeros(segments),
        )
        return cls(
            judged=sums,
            arrived=jnp.zeros((segments, 2), bool),
            saturated=zeros(joints),
            peak_torque=zeros(joints),
            target_range=zeros(2, joints) + jnp.array([[jnp.inf], [-jnp.inf]], jnp.float32),
            touching=jnp.zeros(soles, bool),
            reached=zeros(segments),
            pushed=zeros(segments),
            jitter=zeros(segments),
            smoothed=zeros(segments, len(Smoothed._fields), 3),
            filters=zeros(3, 3),
            targets=zeros(2, joints),
        )

    def _filtered(self, sample: Sample, dt: float) -> jax.Array:
        lagged, command, velocity = self.filters
        lagged += (sample.command - lagged) * -math.expm1(-dt / _RESPONSE_S)
        share = -math.expm1(-dt / _SMOOTHING_S)
        command += (lagged - command) * share
        velocity += (sample.velocity - velocity) * share
        return jnp.stack([lagged, command, velocity])

    def add(self, sample: Sample, torque_bounds: Array, segment: Array, judged: Array, dt: float) -> "Metrics":
        """Return the metrics after one more control step, which lies in `segment` and may or may not be `judged`."""
        low, high = _AT_LIMIT * torque_bounds
        saturated = jnp.mean((sample.torque <= low) | (sample.torque >= high), axis=0, dtype=jnp.float32)
        reversal = (sample.target - 2 * self.targets[0] + self.targets[1]) / 4  # it is a, for targets of +a, -a, +a
        jitter = jnp.sum(reversal**2, where=sample.positioned) / max(sample.positioned.sum(), 1)
        filters = self._filtered(sample, dt)
        _, command, velocity = filters
        smoothed = Smoothed(command, velocity, command**2, command * velocity, (velocity - command) ** 2)
        step = SegmentSums(
            steps=jnp.float32(1),
            velocity=sample.velocity,
            saturated=saturated,
            action=jnp.stack([sample.action, sample.action**2]),
            joint_speed=jnp.abs(sample.joint_vel).mean(),
            switches=jnp.sum(sample.touching != self.touching, dtype=jnp.float32),
        )

        is_current = jnp.arange(len(self.reached)) == segment  # a mask, because XLA runs a scatter as a loop

        def add_to_segment(total: jax.Array, new: Array, counts: Array = True) -> jax.Array:
            where = jnp.expand_dims(is_current & counts, range(1, total.ndim))
            return jnp.where(where, total + new, total)

        lowest, highest = self.target_range
        return Metrics(
            judged=jax.tree.map(lambda total, new: add_to_segment(total, new, judged), self.judged, step),
            arrived=self.arrived | (is_current[:, None] & sample.arrived),
            saturated=self.saturated + saturated,
            peak_torque=jnp.maximum(self.peak_torque, jnp.abs(sample.torque).max(axis=0)),
            target_range=jnp.stack([jnp.minimum(lowest, sample.target), jnp.maximum(highest, sample.target)]),
            touching=sample.touching,
            reached=add_to_segment(self.reached, 1),
            pushed=add_to_segment(self.pushed, sample.pushed),
            jitter=add_to_segment(self.jitter, jitter, self.reached.sum() >= 2),
            smoothed=add_to_segment(self.smoothed, jnp.stack(smoothed)),
            filters=filters,
            targets=jnp.stack([sample.target, self.targets[0]]),
        )

    def segment(self, index: int, dt: float) -> Segment:
        """Turn the sums of one segment into means. The arrays must be NumPy's by now."""
        sums = self.judged
        steps = float(sums.steps[index])
        per_step = 1 / steps if steps else np.nan
        mean_action, mean_square = sums.action[index].astype(float) * per_step
        reached = float(self.reached[index])
        at_place, at_pose = self.arrived[index]
        return Segment(
            judged_s=steps * dt,
            velocity=sums.velocity[index].astype(float) * per_step,
            saturation=sums.saturated[index] * per_step,
            action_std=float(np.sqrt(np.maximum(mean_square - mean_action**2, 0)).mean()),
            joint_speed=float(sums.joint_speed[index]) * per_step,
            contact_switches=int(sums.switches[index]),
            at_place=bool(at_place),
            at_pose=bool(at_pose),
            jitter=math.sqrt(self.jitter[index] / max(reached, 1)),
            reached_s=reached * dt,
            pushed_mps=float(self.pushed[index]),
            smoothed=self.smoothed[index].astype(float) / max(reached, 1),
        )
