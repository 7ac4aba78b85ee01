"""PPO, on a puck whose best policy is known."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import onnxruntime
import pytest

from gkjax.envs.env import Info, TrialBatch
from gkjax.release.ppo.experience import Exploration
from gkjax.release.ppo.networks import RunningMoments
from gkjax.release.ppo.train import train
from gkjax.release.ppo.update import Experience, PpoConfig, advantages
from gkjax.sim.engines import ENGINES, EngineOptions
from gkjax.sim.plant import Inputs, ModelOverrides, Plant, State
from scripts.onnx_export import to_onnx

PUCK = """<mujoco><option timestep="0.1" gravity="0 0 0" integrator="implicitfast"/>
<worldbody><body><joint name="x" type="slide" axis="1 0 0" damping="1"/>
<geom size="0.1" mass="1e-4"/></body></worldbody>
<actuator><motor joint="x" gear="10"/></actuator></mujoco>"""
LANES, DISCOUNT = 128, 0.9


class Puck(NamedTuple):
    x: jax.Array
    action: jax.Array


class Regulator:
    """x' = x + u at a cost of x'^2 + 4 u^2, observed in awkward units and cut off after every step."""

    plant = Plant(mujoco.MjModel.from_xml_string(PUCK), 1, np.array([0]))

    def start(self, row, key):
        x, zero = jax.random.uniform(key, (1,), minval=-1), jnp.zeros(1)
        return Puck(x, zero), State(x, zero, jnp.zeros(0), zero)

    def observe(self, row, state):
        return state, 20 * state.x + 5

    def act(self, row, state, action):
        return state._replace(action=action), Inputs(action[None], jnp.zeros((2, 3)), jnp.zeros(1))

    def advance(self, row, state, reading):
        state = state._replace(x=reading.qpos[-1])
        cost = (state.x**2 + 4 * state.action**2)[0]
        return state, Info(-cost, jnp.zeros((), bool), jnp.ones((), bool))


def best_gain():
    """u = -gain * x, from the discounted Riccati equation with no end of time."""
    value = 0.0
    for _ in range(200):
        weight = 1 + DISCOUNT * value
        value = 4 * weight / (4 + weight)
    return weight / (4 + weight)


def learn(engine, threads=2, updates=200, seed=0):
    tables = [TrialBatch(np.zeros(LANES), np.zeros((LANES, 2)), ModelOverrides({}), np.ones(LANES, bool))] * 2
    config = PpoConfig(
        updates, horizon=6, hidden=(32, 32), learning_rate=3e-3, discount=DISCOUNT, initial_std=0.3, seed=seed
    )
    return train(Regulator(), tables, ENGINES[engine].make(Regulator.plant, EngineOptions(threads, LANES)), 1, config)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["native", "mjx"])
def test_ppo_finds_the_known_optimum(engine):
    """Treating the time limit as the end would give a gain of 0.2, and not 0.37."""
    trained, x = learn(engine), np.linspace(-0.8, 0.8, 9)
    policy = trained.policy()
    actions = jax.vmap(lambda obs: policy.apply(policy.params, (), obs)[1])(20 * x[:, None] + 5)[:, 0]
    assert -np.polyfit(x, actions, 1)[0] == pytest.approx(best_gain(), abs=0.03)
    np.testing.assert_allclose(actions, -best_gain() * x, atol=0.04)

    session = onnxruntime.InferenceSession(to_onnx(trained.model))
    exported = [session.run(None, {"obs": np.float32([[20 * value + 5]])})[0][0, 0] for value in x]
    np.testing.assert_allclose(exported, actions, atol=1e-5)


@pytest.mark.slow
def test_training_follows_the_seed_and_not_the_threads():
    first, again, other = (
        to_onnx(learn("native", threads, 2, seed).model) for threads, seed in ((2, 0), (1, 0), (2, 1))
    )
    assert first == again != other


def test_advantages_bootstrap_at_a_time_limit_and_not_at_a_failure():
    reward, value, following = jnp.ones(4), jnp.full(4, 2.0), jnp.array([2.0, 10, 2, 10])
    terminated, truncated = jnp.array([False, False, False, True]), jnp.array([False, True, False, False])
    experience = Experience(*[None] * 4, reward, None, terminated, truncated)
    assert advantages(experience, value, following, 0.5, 0.5).tolist() == [
        0 + 0.25 * 4,
        1 + 5 - 2,
        0 + 0.25 * -1,
        1 - 2,
    ]


def test_slow_exploration_is_standard_normal_and_remembers():
    keys = jax.random.split(jax.random.PRNGKey(0), 300)
    noise = np.asarray(jax.lax.scan(Exploration(None, None, 500, 0.5)._noise, jnp.zeros(500), keys)[1])[100:]
    assert (noise.var(), np.mean(noise[10:] * noise[:-10])) == pytest.approx((1, 0.5 * 0.97**10), abs=0.03)


def test_running_moments_equal_those_of_all_the_data():
    parts = [np.random.default_rng(size).normal(size, 3, (size, 2)) for size in (5, 40, 11)]
    moments = RunningMoments.none(2)
    for part in parts:
        moments = moments.including(part)
    np.testing.assert_allclose(
        [moments.mean, moments.var], [np.vstack(parts).mean(0), np.vstack(parts).var(0)], rtol=1e-5
    )
