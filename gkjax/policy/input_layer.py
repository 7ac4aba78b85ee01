"""What a policy does to its observation first: the normaliser, and the first layer's weights.

Both are read from the traced function, so they are found alike in every file format.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from gkjax.policy.policy import Policy

_AFFINE = {"add", "sub", "mul", "div"}
_RESHAPING = {"reshape", "squeeze", "broadcast_in_dim", "convert_element_type", "copy"}
_CLIPPING = {"max", "min"}


class InputLayer(NamedTuple):
    """Each part is None where the policy has none, or computes something else first."""

    mean: np.ndarray | None  # (obs,) of the observations in training
    std: np.ndarray | None  # (obs,)
    weights: np.ndarray | None  # (obs, units) applied after the normaliser


def input_layer(policy: Policy) -> InputLayer:
    width = policy.obs_width
    with jax.disable_jit():  # so that no operation hides inside a call
        traced = jax.make_jaxpr(policy.apply)(policy.params, policy.carry, np.zeros(width, np.float32))
    graph = traced.jaxpr
    known = dict(
        zip([*graph.constvars, *graph.invars], [*traced.consts, *jax.tree.leaves((policy.params, policy.carry))])
    )
    makers = {out: eqn for eqn in graph.eqns for out in eqn.outvars}

    def constant(var: Any) -> np.ndarray:
        """Raises KeyError for a value that depends on the observation."""
        if isinstance(var, Literal):
            return np.asarray(var.val)
        if var not in known:
            eqn = makers[var]
            if eqn.primitive.multiple_results:
                raise KeyError(var)
            known[var] = eqn.primitive.bind(*map(constant, eqn.invars), **eqn.params)
        return np.asarray(known[var])

    here, gain, shift, weights = graph.invars[-1], np.ones(width), np.zeros(width), None
    while len(readers := [eqn for eqn in graph.eqns if any(var is here for var in eqn.invars)]) == 1:
        (eqn,), name = readers, readers[0].primitive.name
        try:
            others = [constant(var) for var in eqn.invars if var is not here]
        except KeyError:
            break
        if name == "dot_general" and others and others[0].ndim == 2:
            axis = eqn.params["dimension_numbers"][0][int(eqn.invars[0] is here)][0]
            weights = np.moveaxis(others[0], axis, 0) if others[0].shape[axis] == width else None
            break
        if name not in _AFFINE | _RESHAPING | _CLIPPING or eqn.outvars[0].aval.size != width:  # type: ignore[attr-defined]
            break
        if name in _AFFINE:
            if not others or (name in ("sub", "div") and eqn.invars[0] is not here):
                break
            value = others[0].astype(float).ravel()
            factor = {"mul": value, "div": 1 / np.where(value == 0, np.nan, value)}.get(name, 1.0)
            gain, shift = gain * factor, shift * factor + {"add": value, "sub": -value}.get(name, 0.0)
        here = eqn.outvars[0]
    measured = np.all(gain > 0) and shift.any() and len(np.unique(gain)) > width / 4  # fixed scales are no statistics
    return InputLayer(-shift / gain, 1 / gain, weights) if measured else InputLayer(None, None, weights)
