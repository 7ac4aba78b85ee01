"""No attack leaves its budget, and what is searched for and paid is what the battery asks."""

import io

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import gkjax
from gkjax import InvalidInput
from gkjax.core.pytrees import single_precision, take
from gkjax.envs.env import Info
from gkjax.envs.scored import Gauge
from gkjax.envs.trial import Success, Trial
from gkjax.release.attacks.adversarial_env import adversary_step
from gkjax.release.attacks.budget import Budget
from gkjax.release.battery import battery_of
from gkjax.release.opening import open_battery
from gkjax.release.robustness import bracket_budget
from tests.release.toys import BIPED, SLIDER, battery, seek
from tests.support import codes

SIZE = st.floats(0, 1e9, allow_subnormal=False)


@pytest.mark.slow
@given(st.lists(st.floats(width=32), min_size=5, max_size=5), SIZE, SIZE, st.floats(0, 1, width=32))
def test_no_request_leaves_the_budget(asked, gyro, push, scale):
    budget = Budget({"gyro": gyro, "push": push}, {"gyro": 3, "push": 2})
    shifts = budget.shifts(np.float32(asked), np.float32(scale))
    assert all(float(np.abs(shifts[term]).max()) <= size for term, size in budget.sizes.items())
    assert not any(np.any(shift) for shift in budget.shifts(np.float32(asked), np.float32(0)).values())


@given(st.floats(0.01, 20), st.floats(0.01, 20))
def test_the_search_brackets_the_strongest_attacks_edge(one, other):
    edges = {"one": one, "other": other}
    holds, broken, winners = bracket_budget(list(edges), lambda name, scale: scale >= edges[name])
    if min(one, other) > 8:
        assert (holds, broken) == (8, None)
    else:
        assert 0.75 * broken <= holds < min(one, other) <= broken and min(edges, key=edges.get) in winners


def test_an_ant_that_stands_still_pays_the_adversary():
    def earned(step, reward, diverged=False):
        success, total = Success(type="min_info", key="x_position", value=1), 0
        gauges = [Gauge(i, i * reward, jnp.float32(i * step), 0.0, diverged) for i in range(5)]
        for i in range(4):
            total += adversary_step(
                success, *gauges[i : i + 2], Info(reward, jnp.bool_(False), jnp.bool_(i == 3))
            ).reward
        return total

    assert (earned(0, reward=9), earned(0.5, reward=1), earned(0, 9, diverged=True)) == (1, -2, 0)


@pytest.mark.slow
def test_a_legged_budget_of_nothing_changes_only_rounding_and_a_fault_enters_the_history(tmp_path, monkeypatch):
    """Its curve is played at 0 and at the whole budget, in one compiled program, which is not the clean run's."""
    monkeypatch.setattr("gkjax.release.robustness.bracket_budget", lambda _, breaks: (breaks("random", 0.0), None, []))
    budgets = {"gyro": 0.4, "encoder": 0.02, "command": 0.1, "push": 20, "action": 0.1}
    section = {"budgets": budgets, "n_episodes": 2, "train": False, "gradient": False}
    result = gkjax.attack(battery(tmp_path, BIPED, adversarial=section), out=tmp_path)
    clean, attacked, idle = np.reshape([row["info.distance_m"] for row in result.trials], (3, 2))
    assert np.abs(clean - idle).max() < 1e-6 and np.abs(clean - attacked).min() > 1e-3 and "ONLY_NOISE" in codes(result)

    shown = gkjax.replay(tmp_path, 3, video="none")
    arrays = np.load(io.BytesIO(shown.files["episode.npz"]))
    assert all(0.9 * size < np.abs(arrays[f"shift.{term}"]).max() <= size for term, size in budgets.items())
    sensed = 0.25 * (arrays["qvel"][:-1, 3:6] + arrays["shift.gyro"][1:])
    np.testing.assert_allclose(arrays["obs"][3:, :9], np.hstack([sensed[:-2], sensed[1:-1], sensed[2:]]), atol=1e-6)
    assert shown.summary["reproduced"]


def test_each_legged_term_is_in_its_own_unit(tmp_path):
    env = open_battery(battery_of(BIPED, tmp_path), tmp_path, None).env
    table = env.training_batch([[Trial(seed=3)]])
    row = take(single_precision(table.rows), 0)
    sizes = {"gyro": 1, "gravity": 2, "command": 3, "command_yaw": 4, "encoder": 5, "joint_speed": 6}
    shifts = {term: np.full(env.terms[term], size, np.float32) for term, size in sizes.items()}

    @jax.jit
    def step(row):
        state = env.task().start(row, table.keys[0])[0]
        change = env.observe(row, state, shifts)[1] - env.observe(row, state, {})[1]
        return change, env.act(row, state, jnp.zeros(12), {"push": np.float32([30, 40])})[1].force

    change, force = step(row)
    scaled = [[0.25] * 9, [2] * 9, [6, 6, 2] * 3, [5] * 36, [0.3] * 36, [0] * 42]  # by the contract's scales
    np.testing.assert_allclose(change, np.concatenate(scaled), atol=1e-5)
    heading = Rotation.from_quat(row.qpos[3:7], scalar_first=True)
    np.testing.assert_allclose(force.sum(axis=0), heading.apply([30, 40, 0]), atol=1e-4)


@pytest.mark.slow
def test_a_function_has_no_gradient_and_an_action_can_be_attacked(tmp_path):
    section = {"epsilon": 0.05, "attack": "action", "train": False}
    result = gkjax.attack(battery(tmp_path, SLIDER, adversarial=section), seek)
    assert result.summary["success_rate"] == {"clean": 1, "random": 1, "ppo": None, "gradient": None}
    (check,) = result.summary["checks"]  # half of uniform noise stays within 0.1 at about 0.2
    assert 0.15 <= check["breaks_at"]["budgets"]["action"] <= 0.3 and "NO_GRADIENT_ATTACK" in codes(result)


@pytest.mark.parametrize(
    ("base", "section", "message"),
    [
        (SLIDER, {"budgets": {"push": 1}}, "adversarial: push would change nothing"),
        (BIPED, {"budgets": {"base_velocity": 1}}, "adversarial: base_velocity would change nothing"),
        (SLIDER, {}, "adversarial: give either epsilon"),
        (SLIDER, {"epsilon": -1}, "adversarial.epsilon"),
        (SLIDER, {"epsilon": 1, "train": False, "timesteps": 0}, "adversarial.timesteps"),
    ],
)
def test_a_bad_budget_is_refused(base, section, message, tmp_path):
    with pytest.raises(InvalidInput, match=rf"battery\.yaml: {message}"):
        gkjax.attack(battery(tmp_path, base, adversarial=section), seek if base is SLIDER else None)
