"""Gymnasium's vector API as an engine, so that the one rollout and the one learner serve any environment."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from gkjax.core import Array
from gkjax.envs.gym.registry import blaming
from gkjax.envs.gym.task import GymTask, Sensed
from gkjax.policy.spaces import Spaces
from gkjax.sim.engines.devices import Devices
from gkjax.sim.plant import EngineOptions, Inputs, ModelOverrides, Plant, Sensing, State, StepOutput

LANES = 16


def largest(value: Any) -> float:
    """An info as one number: itself, or its entry of the largest size. NaN where it holds no number."""
    try:
        numbers = np.asarray(value, float).ravel()
        return float(numbers[np.abs(numbers).argmax()])
    except (TypeError, ValueError):
        return np.nan


def vector_task(spaces: Spaces, info_keys: Sequence[str], max_steps: int) -> GymTask:
    """Its plant has no bodies. Its sensors are the observation, the reward, the two endings and the infos."""
    width = spaces.obs_width

    def sense(memory: Array, action: Array, reading: StepOutput) -> Sensed:
        obs, (reward, terminated, truncated), info = jnp.split(reading.sensors, [width, width + 3])
        return Sensed(obs, reward, terminated > 0, truncated > 0, info, memory, jnp.zeros((), jnp.float32))

    sensing = Sensing(width + 3 + len(info_keys), (), lambda data: data["sensordata"])
    plant = Plant(mujoco.MjModel.from_xml_string("<mujoco/>"), 1, np.arange(spaces.action.width), sensing=sensing)
    return GymTask(plant, spaces, tuple(info_keys), max_steps, sense)


def seed_state(seed: int) -> State:
    """All that it takes to start such an environment is the seed."""
    return State(np.array([seed]), *np.zeros((3, 0)))


class Lane(gymnasium.Env):
    """One environment, made on first use, whose whole step is one vector. It rests while it is not live."""

    def __init__(self, make: Callable[[], Any], task: GymTask) -> None:
        assert task.plant.sensing
        self._make, self._task, self.live = make, task, False
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (task.plant.sensing.width,))
        self.action_space = gymnasium.spaces.Box(-np.inf, np.inf, (task.spaces.action.width,))
        self._sensors = np.zeros(task.plant.sensing.width, np.float32)
        self._seed: int | None = None

    @cached_property
    def inner(self) -> Any:
        return self._make()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        self._seed = seed
        return self._sensors, {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self.live:
            env, space = self.inner, self.inner.action_space
            if self._seed is not None:
                env.reset(seed=self._seed)
                self._seed = None
            discrete = self._task.spaces.action.discrete
            chosen = int(space.start + action.argmax()) if discrete else action.reshape(space.shape).astype(space.dtype)
            obs, *ending, info = env.step(chosen)
            rest = [*map(float, ending), *(largest(info.get(key)) for key in self._task.info_keys)]
            flat: Any = gymnasium.spaces.flatten(env.observation_space, obs)
            self._sensors = np.concatenate([flat, rest], dtype=np.float32)
        return self._sensors, 0.0, False, False, {}

    def field(self, name: str) -> np.ndarray:
        """Of the MjData of an environment that is built on MuJoCo."""
        core = self.inner.unwrapped
        if name == "cfrc_ext":
            mujoco.mj_rnePostConstraint(core.model, core.data)
        return np.array(getattr(core.data, name))


class VectorSimulations:
    def __init__(self, engine: "VectorEngine") -> None:
        self._engine, self._reading = engine, engine.plant.blank_reading(engine.lanes)
        self._envs: Any = SyncVectorEnv(
            [engine.new_lane] * engine.lanes, copy=False, autoreset_mode=AutoresetMode.DISABLED
        )
        self._seeds = np.zeros((engine.lanes, 1), int)
        self.watched: Mapping[str, np.ndarray] = {}

    def place(self, state: State, mask: np.ndarray) -> None:
        self._seeds[mask] = np.asarray(state.qpos)[mask]
        self._envs.reset(seed=self._seeds[:, 0].tolist(), options={"reset_mask": np.array(mask)})

    def state(self) -> State:
        return State(self._seeds.copy(), *np.zeros((3, len(self._seeds), 0)))

    def step(self, inputs: Inputs, live: Array) -> StepOutput:
        actions, lanes = np.array(inputs.ctrl)[:, 0], self._envs.envs
        self._reading.diverged[:] = ~np.isfinite(actions).all(axis=1)
        for lane, steps in zip(lanes, np.asarray(live) & ~self._reading.diverged):
            lane.live = steps
        with blaming(self._engine.name, "step"):
            self._reading.sensors[:] = self._envs.step(actions)[0]
        stand_in = lanes[int(np.argmax(live))]
        self.watched = {
            name: np.stack([(lane if lane.live else stand_in).field(name) for lane in lanes])
            for name in self._engine.watched
        }
        return self._reading

    def close(self) -> None:
        self._engine.idle.append(self)


class VectorEngine:
    """It runs one chunk at a time, since an environment's code need not be safe on several threads."""

    skips_finished = True
    workers = 1

    def __init__(self, name: str, task: GymTask, make: Callable[[], Any], options: EngineOptions) -> None:
        self.name, self.plant, self.lanes, self.watched = name, task.plant, options.chunk or LANES, options.watched
        self.new_lane = partial(Lane, make, task)
        self.device = jax.devices("cpu")[0]
        self.devices, self.overflowed = Devices([self.device]), 0
        self.changes: list[str] = []
        self.idle: list[VectorSimulations] = []

    def open(self, world: ModelOverrides) -> VectorSimulations:
        return self.idle.pop() if self.idle else VectorSimulations(self)
