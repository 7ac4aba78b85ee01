"""A registered Gymnasium environment as an arena. Every episode starts from Gymnasium's own `reset(seed=...)`."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import metadata
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from gkjax.core import Array
from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.result import Finding
from gkjax.envs.gym import registry
from gkjax.envs.gym.rules import RULES, Rules
from gkjax.envs.gym.task import Gym, GymTask, Start
from gkjax.envs.scored import Case, Episode, Gauge, Shifts, Success
from gkjax.rollout.loop import Step, TrialBatch, stack, take
from gkjax.sim.engines.registry import make_engine
from gkjax.sim.film import Stage
from gkjax.sim.plant import Engine, EngineOptions, Inputs, ModelOverrides, Plant, State
from gkjax.sim.scene import silence_mujoco

_MJX_ITERATIONS = 10  # these scenes have many contacts, and steps of up to 20 ms


def _own_rules(spec: Any) -> Rules | None:
    """None for an id that has been registered again with other code or settings."""
    rules = RULES.get(spec.id)
    as_shipped = rules and spec.entry_point == f"gymnasium.envs.mujoco.{rules.entry_point}"
    return rules if as_shipped and not spec.kwargs and not spec.additional_wrappers else None


class GymArena:
    """`scalars` and `limited` map the infos that will be asked for to the fields that ask."""

    scenarios: tuple[str, ...] = ("",)
    findings: Sequence[Finding] = ()

    def __init__(
        self, name: str, success: Success, max_steps: int | None, scalars: Mapping[str, str], limited: Mapping[str, str]
    ) -> None:
        spec = registry.find_spec(name)
        if not (steps := max_steps or spec.max_episode_steps):
            raise InvalidInput(f"max_steps: {name} has no time limit of its own; add max_steps")
        silence_mujoco()
        self.name, self.success, self.max_steps = name, success, int(steps)
        self._make = partial(registry.make, spec, steps)
        self._env, self._rules = self._make(), _own_rules(spec)
        self.spaces, core = registry.spaces_of(self._env), self._env.unwrapped
        self.model = core.model if isinstance(getattr(core, "model", None), mujoco.MjModel) else None
        self.dt: float | None = getattr(core, "dt", None)
        self.stage = Stage(core.fullpath, 1, 1.0) if self._rules else None
        self.stepped_by_us = self._rules is not None
        wanted = {**scalars, **limited}
        self.task = self._own_task(self._rules, wanted) if self._rules else self._vector_task(scalars, limited)
        self.action_names: Sequence[str] = [f"action {index}" for index in range(self.spaces.action.width)]
        if self._rules:
            self.action_names = [core.model.joint(joint).name for joint in core.model.actuator_trnid[:, 0]]
        attacked = [part for part in self.spaces.observation if part.key in (None, "observation") and not part.discrete]
        self._attacked = self.spaces.slices[attacked[0].key] if attacked else slice(0)
        terms = {"observation": attacked[0].width} if attacked else {}
        self.terms: Mapping[str, int] = terms | (
            {} if self.spaces.action.discrete else {"action": self.spaces.action.width}
        )
        packages = {"gymnasium", str(spec.entry_point).partition(".")[0]} & {"gymnasium", "gymnasium_robotics"}
        self.versions: Mapping[str, str] = {package: metadata.version(package) for package in sorted(packages)}
        made = {"code": getattr(spec.entry_point, "__qualname__", spec.entry_point), "settings": repr(spec.kwargs)}
        shapes = {"observation": self.spaces.observation, "action": self.spaces.action}
        self.identity: Mapping[str, Any] = {"env": name, "max_steps": steps, **made, **shapes, **self.versions}

    def _own_task(self, rules: Rules, wanted: Mapping[str, str]) -> GymTask:
        core = self._env.unwrapped
        plant = Plant(core.model, core.frame_skip, np.arange(core.model.nu), sensing=rules.sensing(core.model))
        step, reading, keys = partial(rules.step, core.model, core.dt), take(plant.blank_reading(1), 0), []

        def list_keys(*args: Any) -> None:
            keys.extend(step(*args)[1])

        jax.eval_shape(list_keys, rules.memory(reading.sensors), self.spaces.low, reading)
        for key, field in wanted.items():
            if key not in keys:
                raise InvalidInput(f"{field}: the info of {self.name} has no {key}; {suggest(key, keys)}")
        return GymTask(plant, self.spaces, tuple(keys), self.max_steps, lambda *args: step(*args)[0])

    def _vector_task(self, scalars: Mapping[str, str], limited: Collection[str]) -> GymTask:
        """An info may first appear on a later step, so one that is missing here is not refused yet."""
        from gkjax.envs.gym.vector import vector_task

        first = self._reset(0)
        with registry.blaming(self.name, "step"):
            self._env.action_space.seed(0)
            info = self._env.step(self._env.action_space.sample())[4]
        if not np.allclose(first, self._reset(0), rtol=1e-6, atol=1e-6):
            raise InvalidInput(f"env: {self.name} starts differently from one seed; make its reset use self.np_random")
        for key, field in scalars.items():
            if np.size(info.get(key, 0)) != 1:
                raise InvalidInput(f"{field}: the info {key} of {self.name} is not one number; give another")
        return vector_task(self.spaces, list(dict.fromkeys([*scalars, *limited])), self.max_steps)

    def _reset(self, seed: int) -> np.ndarray:
        from gymnasium.spaces import flatten

        with registry.blaming(self.name, "reset"):
            return np.array(flatten(self._env.observation_space, self._env.reset(seed=seed)[0]), float)

    def _start(self, seed: int) -> Start:
        obs, sensing = self._reset(seed), self.task.plant.sensing
        if not self._rules:
            from gkjax.envs.gym.vector import seed_state

            return Start(seed_state(seed), obs, np.zeros(0))
        data = self._env.unwrapped.data
        sensors = sensing.read({name: getattr(data, name) for name in sensing.fields}) if sensing else np.zeros(0)
        return Start(State(*(getattr(data, name).copy() for name in State._fields)), obs, self._rules.memory(sensors))

    def engine(self, name: str, options: EngineOptions) -> Engine:
        if self._rules:
            return make_engine(
                name, self.task.plant, replace(options, iterations=options.iterations or _MJX_ITERATIONS)
            )
        from gkjax.envs.gym.vector import VectorEngine

        return VectorEngine(self.name, self.task, self._make, options)

    def table(self, engine: Engine, cases: Sequence[Sequence[Case]]) -> TrialBatch:
        lanes = np.minimum(np.arange(engine.lanes), len(cases) - 1)
        rows = stack([stack([self._start(case.seed) for case in lane]) for lane in cases])
        keys = np.array([(0, lane[0].seed) for lane in cases], np.uint32)
        return TrialBatch(take(rows, lanes), keys[lanes], ModelOverrides({}), np.arange(engine.lanes) < len(cases))

    def episode(self, case: Case, state: Gym, engine: str) -> Episode:
        keys, length, total = self.task.info_keys, int(state.step), float(state.total)
        info = dict(zip(keys, state.last.info.tolist()))
        peaks = dict(zip(keys, zip(state.peak.tolist(), state.peak_step.tolist())))
        success = not state.diverged and bool(
            self.success.met(length, total, info.get(self.success.key or "", math.nan))
        )
        return Episode(case, engine, success, bool(state.diverged), length, total, info, peaks)

    def commanded(self, step: Step) -> Array:
        return step.state().action

    def observe(self, row: Start, state: Gym, shifts: Shifts) -> tuple[Gym, jax.Array]:
        state, obs = self.task.observe(row, state)
        return state, obs.at[self._attacked].add(shifts["observation"]) if "observation" in shifts else obs

    def act(self, row: Start, state: Gym, action: jax.Array, shifts: Shifts) -> tuple[Gym, Inputs]:
        return self.task.act(row, state, jnp.clip(action, self.spaces.low, self.spaces.high) + shifts.get("action", 0))

    def features(self, row: Start, state: Gym) -> jax.Array:
        return jnp.append(state.last.obs, state.step / self.max_steps)

    def gauge(self, row: Start, state: Gym) -> Gauge:
        info = state.last.info[self.task.info_keys.index(self.success.key)] if self.success.key else jnp.float32(0)
        return Gauge(state.step, state.total, info, state.last.danger, state.diverged)
