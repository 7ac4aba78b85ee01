"""The values at which each axis is tried, from near the scene's own to an extreme scaled to the robot."""

from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from gkjax.contract import Contract
from gkjax.core.errors import InvalidInput, suggest
from gkjax.envs.legged.axes import AXES
from gkjax.sim.actuators import scene_limits
from gkjax.sim.robot import Robot

RUNGS = 20
_FIRST_RUNG = 1 / 32  # of the way to the extreme


@dataclass(frozen=True)
class Ladder:
    axis: str
    nominal: float
    values: tuple[float, ...]  # ever further from nominal

    @property
    def direction(self) -> str:
        return "up" if self.values[-1] > self.nominal else "down"


def foot_contact(robot: Robot) -> tuple[float, float]:
    """The friction and time constant that act between a foot and the floor, as MuJoCo itself mixes them."""
    model, data = robot.scene.model, mujoco.MjData(robot.scene.model)
    data.qpos = robot.standing(sink=0.002)
    mujoco.mj_fwdPosition(model, data)
    contact = next(c for c in data.contact if set(c.geom) & set(robot.soles) and set(c.geom) & set(robot.floor))
    first = float(contact.solref[0])
    return float(contact.friction[0]), first if first > 0 else (-first or 1.0) ** -0.5  # negative is a stiffness


def _spans(robot: Robot, contract: Contract) -> dict[str, tuple[float, ...]]:
    """Each axis's nominal value, then its extremes. An axis that sets every joint starts from their largest."""
    model, dofs, height = robot.scene.model, robot.dof_index, robot.standing_height
    friction, softness = foot_contact(robot)
    damping, dry = float(model.dof_damping[dofs].max()), float(model.dof_frictionloss[dofs].max())
    torque = min(float(np.median(scene_limits(robot)[0][:, 1])), float(np.median(contract.kp)))
    armature = {"armature_scale": (1, 0, 24)} if model.dof_armature[dofs].any() else {"armature": (0, 0.4)}
    return {
        "friction": (friction, friction / 50),
        "contact_softness": (softness, min(softness * 15, 1)),
        "payload_kg": (0, 2 * robot.mass),
        "mass_scale": (1, 0.1, 3),
        **dict.fromkeys(("com_x_m", "com_y_m"), (0, -height, height)),
        "com_z_m": (0, min(1.5 * height, 2)),
        **armature,
        "joint_damping": (damping, damping + float(np.median(contract.kp))),
        "joint_friction": (dry, dry + torque),
        "kp_scale": (1, 0.1, 6),
        "kd_scale": (1, 0.02, 20),
        "motor_strength": (1, 0.1),
        **dict.fromkeys(("action_latency_ms", "sensor_latency_ms"), (0, 200)),
        "drop_rate": (0, 0.95),
        "sensor_noise": (0, 20),
        "gyro_bias": (0, 6),
        "imu_tilt_deg": (0, 45),
        "encoder_offset": (0, 0.6),
        "slope_deg": (0, -35, 35),
        "push_n": (0, 40 * robot.mass),
    }


def _ladder(axis: str, nominal: float, extreme: float, timestep: float) -> Ladder:
    """Rungs grow geometrically away from nominal, so a bracket is about a fifth of its distance from there."""
    share = np.geomspace(_FIRST_RUNG, 1, RUNGS)
    values = nominal * (extreme / nominal) ** share if 0 < extreme < nominal else nominal + (extreme - nominal) * share
    if axis.endswith("latency_ms"):
        values = np.round(values / (timestep * 1e3)) * timestep * 1e3
    rounded = np.clip([float(f"{value:.3g}") for value in values], *AXES[axis].allowed).tolist()
    return Ladder(axis, nominal, tuple(value for value in dict.fromkeys(rounded) if value != nominal))


def ladders(robot: Robot, contract: Contract, timestep: float, chosen: Sequence[str] | None) -> list[Ladder]:
    spans = _spans(robot, contract)
    for name in chosen or ():
        if name not in spans:
            raise InvalidInput(f"axes: margins has no axis {name}; {suggest(name, spans)}")
    every = [
        _ladder(axis, float(nominal), extreme, timestep)
        for axis, (nominal, *extremes) in spans.items()
        for extreme in extremes
        if chosen is None or axis in chosen
    ]
    return [ladder for ladder in every if ladder.values]
