"""Each private API of another library that gkjax relies on is still where it was. A failure here names it."""

import os

import jax
import mujoco
import numpy as np
import pytest
from mujoco import mjx

from gkjax.sim import private_apis

BALL = mujoco.MjModel.from_xml_string(
    '<mujoco><worldbody><body><freejoint/><geom size=".1"/></body></worldbody></mujoco>'
)


def test_mjmodel_setconst_inputs():
    assert private_apis.changes_constants(["body_mass"]) and not private_apis.changes_constants(["geom_friction"])


def test_xla_client_make_cpu_client(monkeypatch):
    jax.devices()
    monkeypatch.setenv("PJRT_NPROC", "5")
    core = private_apis.cpu_with_one_thread()
    doubled = 2 * jax.device_put(np.float32([1, 2]), core)
    assert doubled.tolist() == [2, 4] and doubled.devices() == {core} and core not in jax.devices()
    assert os.environ["PJRT_NPROC"] == "5"


def test_mjx_data_impl():
    data = mjx.make_data(BALL, impl="jax")
    assert private_apis.mjx_data_field(data, "cfrc_ext").shape == (2, 6)
    assert private_apis.mjx_data_field(data, "qpos").shape == (7,)


def test_mjx_collision_func_table():
    from mujoco.mjx._src import collision_driver

    before = dict(collision_driver._COLLISION_FUNC)
    with private_apis.mjx_plane_collider(lambda plane, mesh: None, 4):
        assert sum(collision_driver._COLLISION_FUNC[pair] is not own for pair, own in before.items()) == 2
    assert before == collision_driver._COLLISION_FUNC


def test_mjx_math_make_frame():
    frame = jax.jit(private_apis.mjx_contact_frame)(np.float32([0, 0, 1]))
    np.testing.assert_allclose(frame @ frame.T, np.eye(3), atol=1e-6)
    np.testing.assert_array_equal(frame[0], [0, 0, 1])


def test_warp_overflow_flags():
    pytest.importorskip("warp", reason="needs the warp extra")
    private_apis.warp_without_warnings(mjx.put_model(BALL, impl="warp"))
    assert not any(np.any(flag) for flag in private_apis.warp_faults(mjx.make_data(BALL, impl="warp")))
