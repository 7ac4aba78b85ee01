"""Observation statistics: the pickle that Stable-Baselines3's VecNormalize saves, or the same numbers as YAML."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field

from gkjax.core.errors import InvalidInput
from gkjax.core.files import PathLike, read_bytes
from gkjax.core.schema import NonNegative, Number, Positive, Record, validate
from gkjax.core.yaml_io import read_yaml
from gkjax.policy.pickles import PickledObject, StandIn, unpickle
from gkjax.policy.policy import Carry, Policy
from gkjax.policy.spaces import Spaces
from gkjax.policy.torch_archive import MAX_PICKLE_BYTES

_PICKLE_START = b"\x80"
_PICKLED_CLASSES = (
    "stable_baselines3.common.vec_env.vec_normalize.VecNormalize",
    "stable_baselines3.common.running_mean_std.RunningMeanStd",
    "gymnasium.spaces.*",
    "gym.spaces.*",
    "numpy.random.*",
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.*.multiarray.scalar",
    "numpy.*.multiarray._reconstruct",
    "numpy.*.numeric._frombuffer",
)
_STAND_INS: dict[str, StandIn] = {
    **dict.fromkeys(_PICKLED_CLASSES, PickledObject),
    "collections.OrderedDict": lambda _, args: {},
}


class _Moments(Record):
    mean: tuple[Number, ...]
    var: tuple[NonNegative, ...]


class _Statistics(Record):
    """A Box has `mean` and `var`. For a Dict, `keys` holds them for each key that is normalised."""

    mean: tuple[Number, ...] = ()
    var: tuple[NonNegative, ...] = ()
    keys: dict[str, _Moments] = Field(default_factory=dict)
    clip_obs: Positive = 10.0
    epsilon: NonNegative = 1e-8


def _numbers(array: PickledObject) -> list[float]:
    """Return the values of a pickled NumPy array. Pickle's protocol 5 stores one in another way than earlier ones."""
    if array.name.endswith("_frombuffer"):
        content, dtype = array.args[:2]
    else:
        dtype = array.state[2]
        content = array.state[4]
    return np.frombuffer(content, {"f4": "<f4", "f8": "<f8"}[dtype.args[0]]).tolist()


def _moments(running_mean_std: PickledObject) -> dict[str, Any]:
    return {name: _numbers(running_mean_std.state[name]) for name in ("mean", "var")}


def _from_pickle(data: bytes, path: PathLike) -> dict[str, Any]:
    """Return the statistics in a pickled VecNormalize, laid out as in the YAML form."""
    try:
        state = unpickle(data, path, _STAND_INS).state
        if not state["norm_obs"]:
            raise InvalidInput(f"{path}: norm_obs: this VecNormalize left observations alone; remove vecnormalize")
        running = state["obs_rms"]
        if isinstance(running, dict):
            statistics: dict[str, Any] = {"keys": {key: _moments(value) for key, value in running.items()}}
        else:
            statistics = _moments(running)
        return statistics | {"clip_obs": state["clip_obs"], "epsilon": state["epsilon"]}
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InvalidInput(f"{path}: not what VecNormalize.save writes; give that, or mean and var as YAML") from None


def _read_statistics(path: PathLike) -> _Statistics:
    content = read_bytes(path, "vecnormalize", MAX_PICKLE_BYTES)
    data = _from_pickle(content, path) if content.startswith(_PICKLE_START) else read_yaml(path, "vecnormalize")
    statistics = validate(_Statistics, data, path)
    if statistics.keys and (statistics.mean or statistics.var):
        raise InvalidInput(f"{path}: keys: give either keys, or mean and var")
    return statistics


def normalised(policy: Policy, path: PathLike, spaces: Spaces) -> Policy:
    """Return a policy that first normalises and clips its observation by the statistics in a file, as in training."""
    statistics = _read_statistics(path)
    mean = np.zeros(spaces.obs_width, np.float32)
    std = np.ones(spaces.obs_width, np.float32)
    clip = np.full(spaces.obs_width, np.inf, np.float32)
    moments_by_key: dict[Any, Any] = statistics.keys or {None: statistics}
    for key, moments in moments_by_key.items():
        columns = spaces.slices.get(key, slice(0))
        width = len(mean[columns])
        if not width or len(moments.mean) != width or len(moments.var) != width:
            raise InvalidInput(
                f"{path}: {key or 'mean'}: does not fit the observation, {spaces.describe_observation()}; "
                "give the policy's own"
            )
        mean[columns] = moments.mean
        std[columns] = np.sqrt(np.add(moments.var, statistics.epsilon))
        clip[columns] = statistics.clip_obs
    if not std.all():
        raise InvalidInput(f"{path}: epsilon: a variance is 0, so it must be above 0")

    def apply(params: Any, carry: Carry, obs: jax.Array) -> tuple[Carry, jax.Array]:
        return policy.apply(params, carry, jnp.clip((obs - mean) / std, -clip, clip))

    return dataclasses.replace(policy, apply=apply)
