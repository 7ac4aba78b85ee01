"""What a policy does to its observation first: its normaliser, and the weights of its first dense layer.

`repair` takes these as hints of what each column was in training. They are read from the function as JAX traces it, so
they are found in the same way for every file format.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from gkjax.policy.policy import Policy

# The primitives that a normaliser is made of.
_AFFINE = {"add", "sub", "mul", "div"}
_RESHAPING = {"reshape", "squeeze", "broadcast_in_dim", "convert_element_type", "copy"}
_CLIPPING = {"max", "min"}
# Measured statistics differ from column to column, while scales that someone chose have few distinct values.
_LEAST_SHARE_OF_DISTINCT_GAINS = 0.25


class InputLayer(NamedTuple):
    """The start of a policy's network. Each part is None if the policy has none, or computes something else first."""

    mean: np.ndarray | None  # (obs,) of the observations in training
    std: np.ndarray | None  # (obs,) their standard deviation
    weights: np.ndarray | None  # (obs, units) of the dense layer after the normaliser


class _TracedPolicy:
    """A policy's equations, in which a value can be looked up or computed if it does not depend on the observation."""

    def __init__(self, policy: Policy) -> None:
        with jax.disable_jit():  # so that no operation hides inside a call
            traced = jax.make_jaxpr(policy.apply)(policy.params, policy.carry, np.zeros(policy.obs_width, np.float32))
        jaxpr = traced.jaxpr
        self.observation = jaxpr.invars[-1]
        self._equations = jaxpr.eqns
        self._producers = {output: equation for equation in jaxpr.eqns for output in equation.outvars}
        arguments = jax.tree.leaves((policy.params, policy.carry))
        self._known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*traced.consts, *arguments]))

    def only_reader(self, variable: Any) -> Any:
        """Return the equation that reads a variable, or None unless there is exactly one."""
        readers = [equation for equation in self._equations if any(each is variable for each in equation.invars)]
        return readers[0] if len(readers) == 1 else None

    def other_operands(self, equation: Any, variable: Any) -> list[np.ndarray] | None:
        """Return the values of an equation's other operands, or None if one depends on the observation."""
        try:
            return [self._constant(operand) for operand in equation.invars if operand is not variable]
        except KeyError:
            return None

    def _constant(self, variable: Any) -> np.ndarray:
        """Compute a variable. This raises a KeyError if it depends on the observation."""
        if isinstance(variable, Literal):
            return np.asarray(variable.val)
        if variable not in self._known:
            equation = self._producers[variable]
            if equation.primitive.multiple_results:
                raise KeyError(variable)
            operands = [self._constant(operand) for operand in equation.invars]
            self._known[variable] = equation.primitive.bind(*operands, **equation.params)
        return np.asarray(self._known[variable])


def _dense_weights(equation: Any, variable: Any, matrix: np.ndarray, width: int) -> np.ndarray | None:
    """Return the matrix of a product with the observation as (obs, units), whichever side it is on."""
    (left_axes, right_axes), _ = equation.params["dimension_numbers"]
    axis = right_axes[0] if equation.invars[0] is variable else left_axes[0]
    return np.moveaxis(matrix, axis, 0) if matrix.shape[axis] == width else None


def _compose(name: str, value: np.ndarray, gain: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the gain and the shift of `gain * obs + shift` after one more arithmetic step with a constant."""
    if name == "add":
        return gain, shift + value
    if name == "sub":
        return gain, shift - value
    factor = value if name == "mul" else 1 / np.where(value == 0, np.nan, value)
    return gain * factor, shift * factor


def input_layer(policy: Policy) -> InputLayer:
    """Follow the observation through the policy for as long as it is only shifted, scaled, clipped or reshaped."""
    traced = _TracedPolicy(policy)
    width = policy.obs_width
    variable = traced.observation
    gain = np.ones(width)
    shift = np.zeros(width)
    weights = None
    while True:
        equation = traced.only_reader(variable)
        operands = None if equation is None else traced.other_operands(equation, variable)
        if operands is None:
            break
        name = equation.primitive.name
        if name == "dot_general" and operands and operands[0].ndim == 2:
            weights = _dense_weights(equation, variable, operands[0], width)
            break
        if name not in _AFFINE | _RESHAPING | _CLIPPING or equation.outvars[0].aval.size != width:
            break
        if name in _AFFINE:
            is_reversed = name in ("sub", "div") and equation.invars[0] is not variable
            if is_reversed or not operands:
                break
            gain, shift = _compose(name, operands[0].astype(float).ravel(), gain, shift)
        variable = equation.outvars[0]

    is_varied = len(np.unique(gain)) > _LEAST_SHARE_OF_DISTINCT_GAINS * width
    if np.all(gain > 0) and shift.any() and is_varied:
        return InputLayer(mean=-shift / gain, std=1 / gain, weights=weights)
    return InputLayer(mean=None, std=None, weights=weights)
