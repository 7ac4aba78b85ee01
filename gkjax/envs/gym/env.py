"""A registered Gymnasium environment in a battery. Every episode starts from Gymnasium's own `reset(seed=...)`."""

import math
import threading
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import partial
from importlib import metadata
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from gkjax.core import Array
from gkjax.core.caching import digest
from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.pytrees import stack, take
from gkjax.core.result import Finding
from gkjax.envs.env import TrialBatch
from gkjax.envs.gym import registry
from gkjax.envs.gym.rules import RULES, GymRules
from gkjax.envs.gym.task import GymState, GymTask, Reset
from gkjax.envs.scored import Gauge, Shifts
from gkjax.envs.trial import Outcome, Success, Trial
from gkjax.sim.engines import GYMNASIUM, Engine, EngineKind, EngineOptions
from gkjax.sim.film import Stage
from gkjax.sim.plant import Inputs, ModelOverrides, Plant, State
from gkjax.sim.scene import silence_mujoco

_SOLVER_ITERATIONS = 10  # for an engine with a budget: these scenes have many contacts, and steps of up to 20 ms
_NUDGE = 1e-3  # the standard deviation by which a nudge changes each velocity at the start


def _own_rules(spec: Any) -> GymRules | None:
    """Return the rules by which gkjax steps an environment itself, unless its id was registered with other code."""
    rules = RULES.get(spec.id)
    if rules is None or spec.kwargs or spec.additional_wrappers:
        return None
    return rules if spec.entry_point == f"gymnasium.envs.mujoco.{rules.entry_point}" else None


class GymEnv:
    """A Gymnasium environment as a `ScoredEnv`. The methods are described in that protocol.

    Args:
        name: The Gymnasium id.
        success: What counts as a success.
        max_steps: A time limit in place of the environment's own.
        wanted_infos: The infos that will be asked for as numbers, each with the battery's field that asks.
        limited_infos: Likewise for the infos that a safety limit bounds.
    """

    scenarios: tuple[str, ...] = ("",)

    def __init__(
        self,
        name: str,
        success: Success,
        max_steps: int | None,
        wanted_infos: Mapping[str, str],
        limited_infos: Mapping[str, str],
    ) -> None:
        spec = registry.find_spec(name)
        steps = max_steps or spec.max_episode_steps
        if not steps:
            raise InvalidInput(f"max_steps: {name} has no time limit of its own; add max_steps")
        silence_mujoco()
        self.name = name
        self.success = success
        self.max_steps = int(steps)
        self._make = partial(registry.make, spec, steps)
        self._env = self._make()
        self._env_lock = threading.Lock()  # every chunk's thread resets this one environment
        self._rules = _own_rules(spec)
        core = self._env.unwrapped
        self.spaces = registry.spaces_of(self._env)
        self.model = core.model if isinstance(getattr(core, "model", None), mujoco.MjModel) else None
        self.dt: float | None = getattr(core, "dt", None)
        self.own_engine: EngineKind | None = None
        self._stage: Stage | None = None
        self.action_names: Sequence[str]
        if self._rules:
            self._stage = Stage(core.fullpath, 1, 1.0, scene_model=core.model)
            self._task = self._own_task(self._rules, {**wanted_infos, **limited_infos})
            self.action_names = [core.model.joint(joint).name for joint in core.model.actuator_trnid[:, 0]]
        else:
            self.own_engine = GYMNASIUM
            self._task = self._vector_task(wanted_infos, limited_infos)
            self.action_names = [f"action {index}" for index in range(self.spaces.action.width)]
        self.info_keys: Sequence[str] = self._task.info_keys
        self.terms: Mapping[str, int]
        self.terms, self._attacked = self._attackable_terms()
        packages = {"gymnasium", str(spec.entry_point).partition(".")[0]} & {"gymnasium", "gymnasium_robotics"}
        self.versions: Mapping[str, str] = {package: metadata.version(package) for package in sorted(packages)}
        self.description: Mapping[str, Any] = {
            "env": name,
            "max_steps": steps,
            "code": getattr(spec.entry_point, "__qualname__", spec.entry_point),
            "settings": repr(spec.kwargs),
            "observation": self.spaces.observation,
            "action": self.spaces.action,
            **self.versions,
        }

    def _attackable_terms(self) -> tuple[dict[str, int], slice]:
        """Return the width of each term that an attack can shift, and the part of the observation that it reaches."""
        terms = {}
        attacked = slice(0)
        for part in self.spaces.observation:
            if part.key in (None, "observation") and not part.discrete:
                terms["observation"] = part.width
                attacked = self.spaces.slices[part.key]
        if not self.spaces.action.discrete:
            terms["action"] = self.spaces.action.width
        return terms, attacked

    def _own_task(self, rules: GymRules, wanted: Mapping[str, str]) -> GymTask:
        core = self._env.unwrapped
        plant = Plant(core.model, core.frame_skip, np.arange(core.model.nu), sensing=rules.sensing(core.model))
        step = partial(rules.step, core.model, core.dt)
        output = take(plant.blank_output(1), 0)
        keys: list[str] = []

        def list_keys(*args: Any) -> None:
            keys.extend(step(*args)[1])

        jax.eval_shape(list_keys, rules.memory(output.sensors), self.spaces.low, output)
        for key, field in wanted.items():
            if key not in keys:
                raise InvalidInput(f"{field}: the info of {self.name} has no {key}; {suggest(key, keys)}")
        return GymTask(plant, self.spaces, tuple(keys), self.max_steps, lambda *args: step(*args)[0])

    def _vector_task(self, wanted: Mapping[str, str], limited: Collection[str]) -> GymTask:
        """An info may first appear on a later step, so one that is missing here is not refused yet."""
        from gkjax.envs.gym.vector import vector_task

        first = self._first_observation(0)
        with registry.blaming(self.name, "step"):
            self._env.action_space.seed(0)
            info = self._env.step(self._env.action_space.sample())[4]
        if not np.allclose(first, self._first_observation(0), rtol=1e-6, atol=1e-6):
            raise InvalidInput(f"env: {self.name} starts differently from one seed; make its reset use self.np_random")
        for key, field in wanted.items():
            if np.size(info.get(key, 0)) != 1:
                raise InvalidInput(f"{field}: the info {key} of {self.name} is not one number; give another")
        return vector_task(self.spaces, list(dict.fromkeys([*wanted, *limited])), self.max_steps)

    def _first_observation(self, seed: int) -> np.ndarray:
        from gymnasium.spaces import flatten

        with registry.blaming(self.name, "reset"):
            return np.array(flatten(self._env.observation_space, self._env.reset(seed=seed)[0]), float)

    def reset(self, trial: Trial) -> Reset:
        """Return what Gymnasium's `reset` gives for the trial's seed."""
        obs = self._first_observation(trial.seed)
        if not self._rules:
            from gkjax.envs.gym.vector import seed_state

            return Reset(seed_state(trial.seed), obs, np.zeros(0))
        data = self._env.unwrapped.data
        sensing = self._task.plant.sensing
        sensors = sensing.read({name: getattr(data, name) for name in sensing.fields}) if sensing else np.zeros(0)
        physics = State(*(getattr(data, name).copy() for name in State._fields))
        if trial.nudge:
            physics.qvel[:] += trial.rng(f"nudge {trial.nudge}").normal(0, _NUDGE, len(physics.qvel))
        return Reset(physics, obs, self._rules.memory(sensors))

    def shape(self, trial: Trial) -> Hashable:
        """Return the one shape that all episodes share."""
        return ()

    def model_key(self, shape: Hashable) -> Hashable:
        """Return the same key for every trial."""
        return ()

    def controller_key(self, shape: Hashable) -> Hashable:
        """Return the same key for every trial."""
        return ()

    def task(self, shape: Any = None) -> GymTask:
        """Return the one task that all episodes share."""
        return self._task

    def make_engine(self, kind: EngineKind, shape: Hashable, options: EngineOptions) -> Engine:
        """Return one of gkjax's engines where it knows the environment's rules, and otherwise Gymnasium itself."""
        if self._rules:
            return kind.make(self._task.plant, options.but(iterations=options.iterations or _SOLVER_ITERATIONS))
        from gkjax.envs.gym.vector import VectorEngine

        return VectorEngine(self.name, self._task, self._make, options)

    def control_period(self, shape: Hashable) -> float:
        """Return the length of a control step in s, or 1 where the environment has no clock."""
        return self.dt or 1.0

    def duration(self, trial: Trial) -> float:
        """Return the time limit."""
        return self.max_steps * self.control_period(())

    def batch(self, shape: Hashable, trials: Sequence[Trial]) -> TrialBatch:
        """Return the trials as a table."""
        return self.training_batch([[trial] for trial in trials])

    def training_batch(self, starts: Sequence[Sequence[Trial]]) -> TrialBatch:
        """Return a table with one row for each lane, which holds the resets of all the lane's trials."""
        with self._env_lock:
            rows = stack([stack([self.reset(trial) for trial in lane]) for lane in starts])
        keys = np.array([(0, lane[0].seed) for lane in starts], np.uint32)
        return TrialBatch(rows, keys, ModelOverrides({}), np.ones(len(starts), bool))

    def outcome(self, shape: Hashable, trial: Trial, state: GymState, engine: str) -> Outcome:
        """Return the episode, with the largest size of each info and the step at which it came."""
        length = int(state.step)
        total = float(state.total)
        info = dict(zip(self.info_keys, state.last.info.tolist()))
        peaks = zip(self.info_keys, state.peak.tolist(), state.peak_step.tolist())
        observed = {f"peak.{key}": np.array([size, step]) for key, size, step in peaks}
        met = self.success.met(length, total, info.get(self.success.key or "", math.nan))
        return Outcome(
            trial=trial,
            engine=engine,
            status="diverged" if state.diverged else "ended",
            seconds=round(length * self.control_period(shape), 9),
            success=bool(met and not state.diverged and not state.bad_action),
            bad_action=bool(state.bad_action),
            length=length,
            total=total,
            info=info,
            observed=observed | {"path": np.array(state.path)},
        )

    def succeeds(self, outcome: Outcome) -> bool:
        """Say whether the episode met the battery's criterion."""
        return outcome.success

    def probe_trials(self, trial: Trial) -> list[Trial]:
        """Return no trials. A battery's episodes are few, so the audit replays a good share of them instead."""
        return []

    def identity(self) -> str:
        """Return a hash of the environment, the infos that are kept and the criterion."""
        versions = [metadata.version(package) for package in ("gkjax", "jax", "mujoco")]
        return digest([self.description, self.info_keys, self.success.model_dump(), versions])

    def findings(self) -> list[Finding]:
        """Return nothing, since the environment is taken as it is."""
        return []

    def manifest(self) -> dict[str, Any]:
        """Return nothing, since the battery itself is in the manifest."""
        return {}

    def stage(self, trial: Trial) -> Stage | None:
        """Return the stage on which to film an episode, if the environment is one of MuJoCo's."""
        return self._stage

    def commanded(self, state: GymState) -> Array:
        """Return the clipped action."""
        return state.action

    def observe(self, row: Reset, state: GymState, shifts: Shifts) -> tuple[GymState, jax.Array]:
        """Observe under attack. In a Dict space only the part called `observation` is shifted."""
        state, obs = self._task.observe(row, state)
        if "observation" in shifts:
            obs = obs.at[self._attacked].add(shifts["observation"])
        return state, obs

    def act(self, row: Reset, state: GymState, action: jax.Array, shifts: Shifts) -> tuple[GymState, Inputs]:
        """Act under attack. The action is clipped before it is shifted, and again after."""
        return self._task.act(row, state, jnp.clip(action, self.spaces.low, self.spaces.high) + shifts.get("action", 0))

    def features(self, row: Reset, state: GymState) -> jax.Array:
        """Return the true observation, and the share of the episode that has passed."""
        return jnp.append(state.last.obs, state.step / self.max_steps)

    def gauge(self, row: Reset, state: GymState) -> Gauge:
        """Return how the episode stands."""
        info = state.last.info[self.info_keys.index(self.success.key)] if self.success.key else jnp.float32(0)
        return Gauge(state.step, state.total, info, state.last.danger, state.diverged)
