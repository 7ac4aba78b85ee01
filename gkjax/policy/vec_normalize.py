"""Observation statistics: the pickle that Stable-Baselines3's VecNormalize saves, or the same numbers as YAML."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core.errors import InvalidInput
from gkjax.core.files import PathLike, read_bytes
from gkjax.core.schema import NonNegative, Number, Positive, Record, validate
from gkjax.core.yaml_io import read_yaml
from gkjax.policy.pickles import Instance, StandIn, unpickle
from gkjax.policy.policy import Carry, Policy
from gkjax.policy.spaces import Spaces
from gkjax.policy.torch_archive import MAX_PICKLE_BYTES

_NAMES = (
    "stable_baselines3.common.vec_env.vec_normalize.VecNormalize",
    "stable_baselines3.common.running_mean_std.RunningMeanStd",
    *("gymnasium.spaces.*", "gym.spaces.*", "numpy.random.*", "collections.OrderedDict"),
    *("numpy.dtype", "numpy.ndarray", "numpy.*.multiarray.scalar", "numpy.*.multiarray._reconstruct"),
    "numpy.*.numeric._frombuffer",
)
_STAND_INS: dict[str, StandIn] = dict.fromkeys(_NAMES, Instance) | {"collections.OrderedDict": lambda _, args: {}}


class _Moments(Record):
    mean: tuple[Number, ...]
    var: tuple[NonNegative, ...]


class Statistics(Record):
    """`mean` and `var` for a Box. For a Dict, `keys` holds them for each key that is normalised."""

    mean: tuple[Number, ...] = ()
    var: tuple[NonNegative, ...] = ()
    keys: dict[str, _Moments] = {}  # noqa: RUF012
    clip_obs: Positive = 10.0
    epsilon: NonNegative = 1e-8


def _numbers(array: Instance) -> list[float]:
    content, dtype = array.args[:2] if array.name.endswith("_frombuffer") else (array.state[4], array.state[2])
    return np.frombuffer(content, {"f4": "<f4", "f8": "<f8"}[dtype.args[0]]).tolist()


def _from_pickle(data: bytes, path: PathLike) -> dict[str, Any]:
    def moments(running: Instance) -> dict[str, Any]:
        return {name: _numbers(running.state[name]) for name in ("mean", "var")}

    try:
        state = unpickle(data, path, _STAND_INS).state
        if not state["norm_obs"]:
            raise InvalidInput(f"{path}: norm_obs: this VecNormalize left observations alone; remove vecnormalize")
        running = state["obs_rms"]
        parts = {"keys": {k: moments(v) for k, v in running.items()}} if isinstance(running, dict) else moments(running)
        return parts | {name: state[name] for name in ("clip_obs", "epsilon")}
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InvalidInput(f"{path}: not what VecNormalize.save writes; give that, or mean and var as YAML") from None


def normalised(policy: Policy, path: PathLike, spaces: Spaces) -> Policy:
    """`policy` behind the statistics in the file at `path`."""
    data = read_bytes(path, "vecnormalize", MAX_PICKLE_BYTES)
    given = validate(
        Statistics, _from_pickle(data, path) if data[:1] == b"\x80" else read_yaml(path, "vecnormalize"), path
    )
    if given.keys and (given.mean or given.var):
        raise InvalidInput(f"{path}: keys: give either keys, or mean and var")
    mean, std, clip = (np.full(spaces.obs_width, value, np.float32) for value in (0, 1, np.inf))
    parts: dict[Any, Any] = given.keys or {None: given}
    for key, part in parts.items():
        where = spaces.slices.get(key, slice(0))
        if not len(part.mean) == len(part.var) == len(mean[where]) > 0:
            observed = ", ".join(map(str, spaces.observation))
            raise InvalidInput(
                f"{path}: {key or 'mean'}: does not fit the observation, {observed}; give the policy's own"
            )
        mean[where], std[where], clip[where] = part.mean, np.sqrt(np.add(part.var, given.epsilon)), given.clip_obs
    if not std.all():
        raise InvalidInput(f"{path}: epsilon: a variance is 0, so it must be above 0")

    def apply(params: Any, carry: Carry, obs: jax.Array) -> tuple[Carry, jax.Array]:
        return policy.apply(params, carry, jnp.clip((obs - mean) / std, -clip, clip))

    return dataclasses.replace(policy, apply=apply)
