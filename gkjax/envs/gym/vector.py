"""Gymnasium's vector API as an engine, so that the one rollout and the one learner serve any environment."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import gymnasium
import jax.numpy as jnp
import mujoco
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from gkjax.core import Array
from gkjax.core.programs import Devices
from gkjax.envs.gym.registry import blaming
from gkjax.envs.gym.task import GymTask, Transition
from gkjax.policy.spaces import Spaces
from gkjax.sim.engines import EngineOptions
from gkjax.sim.plant import Inputs, ModelOverrides, Plant, Sensing, State, StepOutput

LANES = 16


def _largest(value: Any) -> float:
    """Return an info as one number: itself, its entry of the largest size, or NaN where it holds no number."""
    try:
        numbers = np.asarray(value, float).ravel()
        return float(numbers[np.abs(numbers).argmax()])
    except (TypeError, ValueError):
        return np.nan


def vector_task(spaces: Spaces, info_keys: Sequence[str], max_steps: int) -> GymTask:
    """Return the task for an environment that steps itself.

    Its plant has no bodies. Its sensors are the observation, the reward, the two endings and the infos.
    """
    width = spaces.obs_width

    def interpret(memory: Array, action: Array, output: StepOutput) -> Transition:
        obs, (reward, terminated, truncated), info = jnp.split(output.sensors, [width, width + 3])
        return Transition(obs, reward, terminated > 0, truncated > 0, info, memory, jnp.zeros((), jnp.float32))

    sensing = Sensing(width + 3 + len(info_keys), (), lambda data: data["sensordata"])
    plant = Plant(mujoco.MjModel.from_xml_string("<mujoco/>"), 1, np.arange(spaces.action.width), sensing=sensing)
    return GymTask(plant, spaces, tuple(info_keys), max_steps, interpret)


def seed_state(seed: int) -> State:
    """Return the state in which such an environment starts, which holds only the seed."""
    return State(np.array([seed]), *np.zeros((3, 0)))


class _Lane(gymnasium.Env):
    """One environment, made on first use, whose whole step is one vector. It rests while it is not live."""

    def __init__(self, make: Callable[[], Any], task: GymTask) -> None:
        assert task.plant.sensing
        self._make = make
        self._task = task
        self.live = False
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
            self._step_inner(action)
        return self._sensors, 0.0, False, False, {}

    def _step_inner(self, action: np.ndarray) -> None:
        env = self.inner
        space = env.action_space
        if self._seed is not None:
            env.reset(seed=self._seed)
            self._seed = None
        if self._task.spaces.action.discrete:
            obs, *ending, info = env.step(int(space.start + action.argmax()))
        else:
            obs, *ending, info = env.step(action.reshape(space.shape).astype(space.dtype))
        infos = [_largest(info.get(key)) for key in self._task.info_keys]
        flat: Any = gymnasium.spaces.flatten(env.observation_space, obs)
        self._sensors = np.concatenate([flat, [*map(float, ending), *infos]], dtype=np.float32)

    def field(self, name: str) -> np.ndarray:
        """Return a field of the MjData of an environment that is built on MuJoCo."""
        core = self.inner.unwrapped
        if name == "cfrc_ext":
            mujoco.mj_rnePostConstraint(core.model, core.data)
        return np.array(getattr(core.data, name))


class VectorSimulations:
    """A chunk of Gymnasium environments."""

    def __init__(self, engine: "VectorEngine") -> None:
        self._engine = engine
        self._output = engine.plant.blank_output(engine.lanes)
        makers = [engine.new_lane] * engine.lanes
        self._envs: Any = SyncVectorEnv(makers, copy=False, autoreset_mode=AutoresetMode.DISABLED)
        self._seeds = np.zeros((engine.lanes, 1), int)
        self.watched: Mapping[str, np.ndarray] = {}

    def place(self, state: State, mask: np.ndarray) -> None:
        """Reset the environments in `mask` with the seeds that `state` holds."""
        self._seeds[mask] = np.asarray(state.qpos)[mask]
        self._envs.reset(seed=self._seeds[:, 0].tolist(), options={"reset_mask": np.array(mask)})

    def state(self) -> State:
        """Return the seed of each environment."""
        return State(self._seeds.copy(), *np.zeros((3, len(self._seeds), 0)))

    def step(self, inputs: Inputs, live: Array) -> StepOutput:
        """Step the `live` environments. An action that is not a number ends its episode as diverged."""
        actions = np.array(inputs.ctrl)[:, 0]
        lanes = self._envs.envs
        self._output.diverged[:] = ~np.isfinite(actions).all(axis=1)
        for lane, steps in zip(lanes, np.asarray(live) & ~self._output.diverged):
            lane.live = steps
        with blaming(self._engine.name, "step"):
            self._output.sensors[:] = self._envs.step(actions)[0]
        stand_in = lanes[int(np.argmax(live))]  # a lane that rests may never have been made
        sources = [lane if lane.live else stand_in for lane in lanes]
        self.watched = {name: np.stack([lane.field(name) for lane in sources]) for name in self._engine.watched}
        return self._output

    def close(self) -> None:
        """Join the engine's idle simulations, since environments are slow to make."""
        self._engine.idle.append(self)


class VectorEngine:
    """Steps an environment with its own code, one chunk at a time, since that code need not be safe on threads."""

    skips_finished = True
    code_digest: str | None = None
    workers = 1

    def __init__(self, name: str, task: GymTask, make: Callable[[], Any], options: EngineOptions) -> None:
        self.name = name
        self.plant = task.plant
        self.lanes = options.chunk or LANES
        self.watched = options.watched
        self.new_lane = partial(_Lane, make, task)
        self.devices = Devices.cpu()
        self.overflowed = 0
        self.changes: list[str] = []
        self.idle: list[VectorSimulations] = []

    def open(self, overrides: ModelOverrides) -> VectorSimulations:
        """Return a chunk of environments."""
        return self.idle.pop() if self.idle else VectorSimulations(self)
