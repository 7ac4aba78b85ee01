"""Our environments against Gymnasium's own. MJX is slow to compile, so benchmarks/gym_agreement.py checks it."""

import gymnasium
import numpy as np
import pytest

import gkjax
from gkjax.envs.gym.rules import RULES
from tests.release.agreement import differences
from tests.release.toys import PENDULUM, battery, checks

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", RULES)
def test_a_native_step_is_gymnasiums(name):
    gaps, terminations = differences(name, "native", 96)
    assert {"obs", "reward", "terminated"} < gaps.keys() and max(gaps.values()) < 1e-6
    assert terminations or name == "HalfCheetah-v5"


@pytest.mark.parametrize(
    ("name", "policy"),
    [("Hopper-v5", lambda obs: np.float32([0.25, -0.5, 0.125])), ("CartPole-v1", lambda obs: int(obs[2] > 0))],
)
def test_whole_episodes_are_gymnasiums_from_the_listed_seeds(name, policy, tmp_path):
    rows = gkjax.gate(battery(tmp_path, PENDULUM, env=name, performance={"n_max": 3}), policy).trials
    env = gymnasium.make(name, max_episode_steps=50)
    assert len({row["seed"] for row in rows}) == 3
    for row in rows:
        obs, rewards, over = env.reset(seed=row["seed"])[0], [], False
        while not over:
            obs, reward, terminated, truncated, _ = env.step(policy(obs))
            rewards, over = [*rewards, reward], terminated or truncated
        assert (row["length"], row["return"]) == (len(rewards), pytest.approx(sum(rewards), rel=1e-5))


def test_cotters_signals_are_mujocos_own(tmp_path):
    limits = dict.fromkeys(("cotter/joint_velocities", "cotter/contact_count", "cotter/contact_forces"), 1e6)
    path = battery(tmp_path, PENDULUM, env="Hopper-v5", safety={"n_episodes": 1, "limits": limits})
    result, env, seen = gkjax.gate(path, lambda obs: np.zeros(3)), gymnasium.make("Hopper-v5").unwrapped, []
    env.reset(seed=result.trials[0]["seed"])
    for _ in range(result.trials[0]["length"]):
        env.step(np.zeros(3))
        seen.append([np.abs(env.data.qvel).max(), env.data.ncon, np.linalg.norm(env.data.cfrc_ext, axis=1).max()])
    worst = [checks(result)[key]["worst"] for key in limits]
    assert [at["value"] for at in worst] == pytest.approx(np.max(seen, axis=0)) and np.max(seen, axis=0).all()
    assert [at["step"] for at in worst] == np.argmax(seen, axis=0).tolist()
