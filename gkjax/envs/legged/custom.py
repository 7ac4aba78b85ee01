"""Observation terms that are the user's own JAX functions."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gkjax.contract import Contract
from gkjax.core.errors import InvalidInput


class TermInput(NamedTuple):
    """What a term's function is given: one robot at one policy step. Sensor faults reach the first five."""

    lin_vel: jax.Array  # (3,) m/s, in the IMU's frame
    ang_vel: jax.Array  # (3,) rad/s, likewise
    gravity: jax.Array  # (3,) unit vector, likewise
    joint_pos: jax.Array  # (joints,) rad, in the order of the contract's joints
    joint_vel: jax.Array  # (joints,) rad/s
    command: jax.Array  # (3,) vx, vy, wz
    last_action: jax.Array  # (actions,)
    time: jax.Array  # () s since the start
    base_pos: jax.Array  # (3,) m, in the world
    base_quat: jax.Array  # (4,) wxyz


TermFunction = Callable[[TermInput], Any]


def check_function(functions: Mapping[str, TermFunction], contract: Contract, name: str, origin: object) -> None:
    """Refuse a custom term whose function is missing, cannot be traced, or has another width."""
    if name not in functions:
        raise InvalidInput(f"{origin}: terms.{name}: it is your own function; add functions.{name}=file.py:function")
    joints, actions = (len(contract.joints),), (len(contract.action_joints),)
    shapes = ((3,), (3,), (3,), joints, joints, (3,), actions, (), (3,), (4,))
    given = TermInput._make(jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes)
    try:
        size = jax.eval_shape(lambda state: jnp.asarray(functions[name](state), jnp.float32), given).size
    except Exception as error:  # the user's function can raise anything
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise InvalidInput(f"functions.{name}: JAX cannot trace it ({cause}); write it with jax.numpy") from error
    if size != (width := contract.terms[name].width):
        raise InvalidInput(
            f"functions.{name}: it gives {size} values, and {origin} has a width of {width}; correct one"
        )
