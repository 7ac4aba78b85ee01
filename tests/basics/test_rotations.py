import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gkjax.core import rotations

TURNS = Rotation.random(50, rng=0)
QUATS = TURNS.as_quat(scalar_first=True)
VECTORS = np.random.default_rng(0).normal(size=(50, 3))


@pytest.mark.slow
@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
def test_rotations_agree_with_scipy(array):
    quats, vectors = array(QUATS), array(VECTORS)
    np.testing.assert_allclose(rotations.rotate(quats, vectors), TURNS.apply(VECTORS), atol=1e-5)
    np.testing.assert_allclose(rotations.unrotate(quats, vectors), TURNS.inv().apply(VECTORS), atol=1e-5)
    np.testing.assert_allclose(np.stack(rotations.roll_pitch_yaw(quats), 1), TURNS.as_euler("xyz"), atol=1e-4)


def test_a_quarter_turn_takes_forward_to_left():
    forward = np.array([1.0, 0, 2])
    np.testing.assert_allclose(rotations.turn(forward, np.pi / 2), (0, 1, 2), atol=1e-12)
    quarter = rotations.from_axis_angle(np.array([0.0, 0, 1]), np.pi / 2)
    np.testing.assert_allclose(rotations.rotate(quarter, forward), (0, 1, 2), atol=1e-12)
