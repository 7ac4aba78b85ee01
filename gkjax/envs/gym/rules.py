"""The observation, reward and termination of Gymnasium's v5 MuJoCo environments, at their default settings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import jax.numpy as jnp
import mujoco
import numpy as np

from gkjax.core import Array
from gkjax.envs.gym.task import Transition
from gkjax.sim.plant import Sensing, StepOutput

_ANCHOR_FIELDS = {"qpos": "qpos", "torso": "xpos", "mass": "xipos"}
_ANCHOR_WIDTH = 4


@dataclass(frozen=True)
class GymRules:
    """The settings by which one environment differs from the others."""

    entry_point: str  # under gymnasium.envs.mujoco
    hidden: int = 0  # leading entries of qpos that are not observed: x, or x and y
    healthy: tuple[tuple[int, float, float], ...] = ()  # (entry of qpos, low, high)
    state_limit: float = math.inf  # on every velocity, and every position after the second
    speed_clip: float = math.inf  # on the observed velocities
    anchor: Literal["qpos", "torso", "mass"] | None = None  # whose progress is rewarded
    observed: tuple[str, ...] = ()  # further fields of MjData
    force_clip: float = math.inf  # on cfrc_ext
    alive: float = 1.0
    forward: float = 1.0
    control_cost: float = 0.0
    contact_cost: float = 0.0
    most_contact_cost: float = math.inf

    def _anchor_xy(self, model: mujoco.MjModel, data: Mapping[str, Array]) -> Array:
        match self.anchor:
            case "qpos":
                return data["qpos"][..., :2]
            case "torso":
                return data["xpos"][..., 1, :2]
            case _:
                share = model.body_mass[:, None] / model.body_mass.sum()
                return (share * data["xipos"]).sum(-2)[..., :2]

    def sensing(self, model: mujoco.MjModel) -> Sensing | None:
        """Return sensors for the anchor's x and y, then what rounding them to float32 loses, then the further fields.

        A velocity is a small difference of two positions, which float32 alone would blur far from the origin.
        """
        if self.anchor is None:
            return None

        def read(data: Mapping[str, Array]) -> Array:
            xy = self._anchor_xy(model, data)
            rounded = xy.astype(np.float32)
            parts = [rounded, xy - rounded]
            for name in self.observed:  # Gymnasium leaves out the base's dofs and the world body
                values = data[name][..., 6:] if name == "qfrc_actuator" else data[name][..., 1:, :]
                parts.append(values.reshape(*xy.shape[:-1], -1))
            if self.contact_cost:  # the cost counts the world body too
                parts.append(data["cfrc_ext"][..., 0, :])
            return xy.__array_namespace__().concatenate(parts, axis=-1)

        fields = (_ANCHOR_FIELDS[self.anchor], *self.observed)
        blank = mujoco.MjData(model)
        return Sensing(len(read({name: getattr(blank, name) for name in fields})), fields, read)

    def memory(self, sensors: Array) -> Array:
        """Return what the next step needs of these sensors, which is where the anchor was."""
        return sensors[:_ANCHOR_WIDTH]

    def _health(self, rest: np.ndarray, qpos: Array, qvel: Array) -> tuple[Array, Array]:
        """Say whether the state is healthy, and how far it has gone from `rest` towards the edge of health."""
        healthy = jnp.all(jnp.abs(jnp.concatenate([qpos[2:], qvel])) < self.state_limit)
        danger = jnp.zeros((), jnp.float32)
        for index, low, high in self.healthy:
            healthy &= (low < qpos[index]) & (qpos[index] < high)
            at_rest = float(rest[index])
            away = qpos[index] - at_rest
            danger = jnp.maximum(danger, away / jnp.where(away > 0, high - at_rest, low - at_rest))
        return healthy, jnp.minimum(danger, 1)

    def _progress_info(self, model: mujoco.MjModel, qpos: Array, velocity: Array) -> dict[str, Array]:
        info = {"x_position": qpos[0], "x_velocity": velocity[0]}
        if self.hidden == 2:
            info |= {"y_position": qpos[1], "y_velocity": velocity[1], "distance_from_origin": jnp.hypot(*qpos[:2])}
        elif self.healthy:
            info["z_distance_from_origin"] = qpos[1] - float(model.qpos0[1])
        return info

    def step(
        self, model: mujoco.MjModel, dt: float, memory: Array, action: Array, output: StepOutput
    ) -> tuple[Transition, list[str]]:
        """Return what Gymnasium's `step` returns, and the keys of its info."""
        qpos = output.qpos[-1]
        qvel = output.qvel[-1]
        further = output.sensors[_ANCHOR_WIDTH:]
        healthy, danger = self._health(model.qpos0, qpos, qvel)
        rewards = {}
        info = {}
        if self.alive:
            rewards["reward_survive"] = self.alive * healthy.astype(jnp.float32)
        if self.anchor:
            moved = self.memory(output.sensors) - memory
            velocity = (moved[:2] + moved[2:]) / dt
            rewards["reward_forward"] = self.forward * velocity[0]
            rewards["reward_ctrl"] = -self.control_cost * action @ action
            info = self._progress_info(model, qpos, velocity)
        if self.contact_cost:
            further = jnp.clip(further, -self.force_clip, self.force_clip)
            cost = self.contact_cost * jnp.sum(further[-6 * model.nbody :] ** 2)
            rewards["reward_contact"] = -jnp.minimum(cost, self.most_contact_cost)
            further = further[:-6]
        info |= rewards
        transition = Transition(
            obs=jnp.concatenate([qpos[self.hidden :], jnp.clip(qvel, -self.speed_clip, self.speed_clip), further]),
            reward=sum(reversed(rewards.values())),
            terminated=~healthy,
            truncated=jnp.zeros((), bool),
            info=jnp.stack(list(info.values())),
            memory=self.memory(output.sensors),
            danger=danger,
        )
        return transition, list(info)


RULES = {
    "InvertedPendulum-v5": GymRules("inverted_pendulum_v5:InvertedPendulumEnv", healthy=((1, -0.2, 0.2),)),
    "Hopper-v5": GymRules(
        "hopper_v5:HopperEnv",
        hidden=1,
        healthy=((1, 0.7, math.inf), (2, -0.2, 0.2)),
        state_limit=100,
        speed_clip=10,
        anchor="qpos",
        control_cost=1e-3,
    ),
    "Walker2d-v5": GymRules(
        "walker2d_v5:Walker2dEnv",
        hidden=1,
        healthy=((1, 0.8, 2.0), (2, -1.0, 1.0)),
        speed_clip=10,
        anchor="qpos",
        control_cost=1e-3,
    ),
    "HalfCheetah-v5": GymRules("half_cheetah_v5:HalfCheetahEnv", hidden=1, anchor="qpos", alive=0, control_cost=0.1),
    "Ant-v5": GymRules(
        "ant_v5:AntEnv",
        hidden=2,
        healthy=((2, 0.2, 1.0),),
        anchor="torso",
        observed=("cfrc_ext",),
        force_clip=1,
        control_cost=0.5,
        contact_cost=5e-4,
    ),
    "Humanoid-v5": GymRules(
        "humanoid_v5:HumanoidEnv",
        hidden=2,
        healthy=((2, 1.0, 2.0),),
        anchor="mass",
        observed=("cinert", "cvel", "qfrc_actuator", "cfrc_ext"),
        alive=5,
        forward=1.25,
        control_cost=0.1,
        contact_cost=5e-7,
        most_contact_cost=10,
    ),
}
