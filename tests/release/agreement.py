"""One of our Gymnasium tasks beside Gymnasium itself, a step at a time from the same states and actions."""

import gymnasium
import jax
import numpy as np

from gkjax.core.pytrees import stack
from gkjax.envs.gym.env import GymEnv
from gkjax.envs.gym.rules import RULES
from gkjax.envs.trial import Success
from gkjax.sim.engines import ENGINES, EngineOptions
from gkjax.sim.plant import Inputs, ModelOverrides, State


def _gymnasium_steps(name, sensing, count):
    env, steps = gymnasium.make(name).unwrapped, []
    env.action_space.seed(0)
    env.reset(seed=0)
    for index in range(count):
        state = State(*(getattr(env.data, field).copy() for field in State._fields))
        sensed = sensing.read({field: getattr(env.data, field) for field in sensing.fields}) if sensing else np.zeros(0)
        obs, reward, terminated, _, info = env.step(action := env.action_space.sample())
        after = {"qpos": env.data.qpos.copy(), "qvel": env.data.qvel.copy(), "obs": obs, "reward": reward}
        steps.append((state, RULES[name].memory(sensed), action, after | {"terminated": terminated}, info))
        if terminated:
            env.reset(seed=index + 1)
    return stack(steps)


def differences(name, engine, count):
    """The largest difference in each quantity, relative where the value is over 1, and how many steps terminate."""
    env = GymEnv(name, Success(type="min_length", value=1), None, {}, {})
    task, plant = env.task(), env.task().plant
    state, memory, action, theirs, infos = _gymnasium_steps(name, plant.sensing, count)
    simulations, everyone = (
        env.make_engine(ENGINES[engine], (), EngineOptions(1, count)).open(ModelOverrides({})),
        np.ones(count, bool),
    )
    simulations.place(state, everyone)
    force, kick = np.zeros((count, plant.model.nbody, 3), np.float32), np.zeros((count, plant.model.nv), np.float32)
    reading = simulations.step(Inputs(np.repeat(action[:, None], plant.substeps, 1), force, kick), everyone)
    sensed = jax.jit(jax.vmap(task.interpret))(memory.astype(np.float32), action, reading)
    ours = sensed._asdict() | simulations.state()._asdict() | dict(zip(task.info_keys, sensed.info.T))
    theirs |= {key: infos[key] for key in task.info_keys}
    gaps = {key: np.abs(np.float64(ours[key]) - value) / np.maximum(1, np.abs(value)) for key, value in theirs.items()}
    return {key: float(gap.max()) for key, gap in gaps.items()}, int(theirs["terminated"].sum())
