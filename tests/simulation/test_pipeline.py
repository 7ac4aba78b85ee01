"""The pipeline against values worked by hand, and against another harness's logs."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gkjax.contract import Naming, Source, build_contract, contract_data, load_contract, override, pipeline
from gkjax.contract.formats.own import parse_contract
from gkjax.contract.pipeline import Signals
from gkjax.core.errors import InvalidInput
from gkjax.core.pytrees import stack

BASE = {
    "joints": ["b", "a"],
    "policy_dt": 0.1,
    "default_pose": [1, 0],
    "kp": 1,
    "kd": 1,
    "action": {"scale": 2},
    "terms": {"joint_pos_rel": {"history": 2}, "joint_vel_rel": {"history": 2, "scale": 0.5}},
}


def contract(**changes):
    return override(build_contract(BASE, "test", Source.USER), {k.replace("__", "."): v for k, v in changes.items()})


def signals(step, command=(1.0, 0, 0)):
    """Joint a is at 10 + step and moves at 30 + step; joint b is 10 further in both."""
    position, zero = jnp.array([10.0, 20.0]) + step, jnp.zeros(3)
    return Signals(zero, zero, zero, position, position + 20, jnp.array(command))


def rollout(layout, arrays, actions):
    memory, rows = pipeline.init(layout), []
    for step, action in enumerate(actions):
        memory, obs = pipeline.observe(layout, arrays, memory, signals(step))
        memory, target = pipeline.actuate(arrays, memory, jnp.array(action, jnp.float32), signals(step).joint_pos)
        rows.append((obs, target))
    return [jnp.stack(column) for column in zip(*rows)]


def run(terms, actions=((0, 0),) * 3):
    return [part.tolist() for part in rollout(*pipeline.compile_contract(terms, ["a", "b"]), actions)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "step", "expected"),
    [
        ({}, 0, [19, 10, 19, 10, 20, 15, 20, 15]),
        ({}, 2, [20, 11, 21, 12, 20.5, 15.5, 21, 16]),
        ({"history__order": "newest_first"}, 2, [21, 12, 20, 11, 21, 16, 20.5, 15.5]),
        ({"history__layout": "frame_major"}, 2, [20, 11, 20.5, 15.5, 21, 12, 21, 16]),
        ({"history__frames": [0, 2]}, 2, [19, 10, 21, 12, 20, 15, 21, 16]),
        ({"history__frames": [1, 2], "history__fill": "zeros"}, 1, [0, 0, 19, 10, 0, 0, 20, 15]),
        ({"history__length": 1}, 2, [21, 12, 21, 16]),
        ({"history__fill": "zeros"}, 0, [0, 0, 19, 10, 0, 0, 20, 15]),
        ({"terms__joint_pos_rel__delay_steps": 1}, 1, [19, 10, 19, 10, 20, 15, 20.5, 15.5]),
        ({"terms__joint_pos_rel__delay_steps": 1}, 2, [19, 10, 20, 11, 20.5, 15.5, 21, 16]),
        ({"terms__joint_pos_rel__filter": 0.5}, 2, [19.5, 10.5, 20.25, 11.25, 20.5, 15.5, 21, 16]),
        ({"terms__joint_vel_rel__clip": [0, 34]}, 0, [19, 10, 19, 10, 17, 15, 17, 15]),
        ({"terms__joint_vel_rel__clip": [0, 16], "scale_first": True}, 0, [19, 10, 19, 10, 16, 15, 16, 15]),
        ({"terms__joint_vel_rel": {"clip": [0, 34], "scale": -1}}, 0, [19, 10, 19, 10, -34, -30, -34, -30]),
    ],
)
def test_observations(changes, step, expected):
    assert run(contract(**changes))[0][step] == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [[4, 3], [8, 7]]),
        ({"action__delay_steps": 1}, [[0, 1], [4, 3]]),
        ({"action__filter": 0.5}, [[2, 2], [5, 4.5]]),
        ({"action__raw_clip": [-2, 2]}, [[4, 3], [4, 5]]),
        ({"action__clip": [0, 3.5]}, [[3.5, 3], [3.5, 3.5]]),
        ({"action__relative": True}, [[14, 22], [19, 27]]),
    ],
)
def test_targets(changes, expected):
    assert run(contract(**changes), [(1, 2), (3, 4)])[1] == expected


def first_observation(terms, state):
    written = contract_data(build_contract(BASE | {"terms": terms}, "test", Source.USER))
    layout, arrays = pipeline.compile_contract(parse_contract(written, "test", Naming()))
    return pipeline.observe(layout, arrays, pipeline.init(layout), state)[1]


def test_euler_angles_and_parts_of_the_command():
    gravity = Rotation.from_euler("ZYX", [2.0, -0.4, 0.3]).inv().apply([0, 0, -1])
    terms = {
        "turn": {"kind": "command_part", "axes": "wz", "scale": 2},
        "base_roll_pitch": None,
        "command_part": {"axes": ["vy", "vx"]},
    }
    obs = first_observation(terms, signals(0, (1.0, 2, 3))._replace(gravity=jnp.array(gravity)))
    np.testing.assert_allclose(obs, [6, 0.3, -0.4, 2, 1], atol=1e-6)


def test_a_clock_that_stands_at_a_phase():
    terms = {"gait_phase": {"period": 0.4, "phases": [0, 0.5], "zero_below": 0.1, "stand_phase": 0.5}}
    np.testing.assert_allclose(first_observation(terms, signals(0, (0.0, 0, 0))), [0, 0, -1, -1], atol=1e-6)
    np.testing.assert_allclose(first_observation(terms, signals(0)), [1, -1, 0, 0], atol=1e-6)


def test_one_length_of_history_for_the_terms_that_state_none():
    terms = {"last_action": None, "base_ang_vel": {"history": 1}}
    shared = build_contract(BASE | {"terms": terms, "history": {"length": 3}}, "test", Source.USER)
    assert shared.layout() == "last_action 2x3 + base_ang_vel 3"
    assert shared.sources["terms.last_action.history"] == Source.USER
    with pytest.raises(InvalidInput, match=r"history\.frames: it lists 3 frames"):
        build_contract(BASE | {"history": {"frames": [0, 2, 4]}}, "test", Source.USER)


def test_last_action_and_the_clock():
    terms = {"last_action": None, "gait_phase": {"period": 0.4, "zero_below": 0.1}}
    clocked = build_contract(BASE | {"terms": terms}, "test", Source.USER)
    np.testing.assert_allclose(run(clocked, [(1, 2), (3, 4)])[0], [[0, 0, 1, 0], [1, 2, 0, -1]], atol=1e-6)
    layout, arrays = pipeline.compile_contract(clocked)
    assert not pipeline.observe(layout, arrays, pipeline.init(layout), signals(0, (0.05, 0, 0)))[1].any()


def test_contracts_that_differ_in_maps_and_numbers_run_in_one_batch():
    reordered = BASE | {"terms": dict(reversed(BASE["terms"].items()))}
    variants = [contract(), contract(joints=["a", "b"]), contract(history__layout="frame_major", action__scale=3)]
    variants.append(build_contract(reordered, "test", Source.USER))
    layouts, arrays = zip(*(pipeline.compile_contract(variant, ["a", "b"]) for variant in variants))
    assert len(set(layouts)) == 1
    actions = [(1, 2), (3, 4)]
    obs, targets = jax.jit(jax.vmap(lambda own: rollout(layouts[0], own, actions)))(stack(arrays))
    assert [[o.tolist(), t.tolist()] for o, t in zip(obs, targets)] == [run(variant, actions) for variant in variants]
    assert len({own.tobytes() for own in np.asarray(obs)}) == len(variants)


@pytest.mark.parametrize(("log", "policy"), [("log00", "g1_rl_lab"), ("log01", "g1_rl_mjlab")])
def test_it_rebuilds_a_clean_log_from_another_harness(data, log, policy):
    rows = dict(np.load(data / "harness_logs" / f"{log}.npz"))
    names = json.loads(str(rows["meta"]))["state_layout"]["joint_names"]
    layout, arrays = pipeline.compile_contract(load_contract(data / policy / "deploy.yaml", Naming("g1")), names)
    gravity = Rotation.from_quat(rows["qpos"][:, 3:7], scalar_first=True).inv().apply([0, 0, -1])
    qpos, qvel = rows["qpos"], rows["qvel"]
    recorded = Signals(qvel[:, :3], qvel[:, 3:6], gravity, qpos[:, 7:], qvel[:, 6:], rows["command"])

    def step(memory, row):
        now, action, reset = row
        memory = jax.tree.map(lambda fresh, old: jnp.where(reset, fresh, old), pipeline.init(layout), memory)
        memory, obs = pipeline.observe(layout, arrays, memory, now)
        memory, target = pipeline.actuate(arrays, memory, action, now.joint_pos)
        return memory, (obs, target)

    _, (obs, target) = jax.lax.scan(step, pipeline.init(layout), (recorded, rows["action"], rows["reset"]))
    np.testing.assert_allclose(obs, rows["obs"], atol=1e-5)
    np.testing.assert_allclose(target, rows["target"], atol=1e-5)
