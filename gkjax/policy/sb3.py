"""A Stable-Baselines3 zip as a JAX function: its deterministic action, read without PyTorch."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import PathLike, existing_file, read_bytes
from gkjax.policy.limits import MAX_FILE_BYTES
from gkjax.policy.pickles import Instance
from gkjax.policy.policy import Carry, Policy
from gkjax.policy.sb3_settings import Settings, read_settings
from gkjax.policy.torch_archive import MAX_PICKLE_BYTES, TorchArchive, Zip

Layer = tuple[np.ndarray, np.ndarray]

_ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "Tanh": jnp.tanh,
    "ReLU": jax.nn.relu,
    "ReLU6": jax.nn.relu6,
    "LeakyReLU": jax.nn.leaky_relu,
    "ELU": jax.nn.elu,
    "SELU": jax.nn.selu,
    "GELU": partial(jax.nn.gelu, approximate=False),
    "SiLU": jax.nn.silu,
    "Mish": jax.nn.mish,
    "Sigmoid": jax.nn.sigmoid,
    "Softplus": jax.nn.softplus,
    "Identity": lambda x: x,
}
_ACTOR = {
    "common": ("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"),
    "sac": ("actor.latent_pi", "actor.mu"),
    "td3": ("actor.mu",),
}
_NOT_THE_ACTOR = ("log_std", "value_net.", "mlp_extractor.value_net.", "critic", "actor_target.", "actor.log_std")
_NUMPY_SCALARS = dict.fromkeys(
    ("numpy.*.multiarray.scalar", "numpy.dtype", "_codecs.encode"), Instance
)  # a learning rate


def is_sb3(path: PathLike) -> bool:
    """By content: any zip but a TorchScript archive."""
    file = existing_file(path, "policy", MAX_FILE_BYTES)
    data = read_bytes(file, "policy", MAX_FILE_BYTES)
    if not data.startswith(b"PK"):
        return False
    names = Zip(data, file).names
    return "policy.pth" in names or not any(name.endswith("/constants.pkl") for name in names)


def _weights(archive: Zip) -> dict[str, np.ndarray]:
    """The other pickles are read only so that a zip which would run code elsewhere is refused here too."""
    for name in archive.names:
        if name.endswith(".pth") and name != "policy.pth":
            TorchArchive(archive.read(name), f"{archive.origin}: {name}").load(stand_ins=_NUMPY_SCALARS)
    weights = TorchArchive(archive.read("policy.pth"), origin := f"{archive.origin}: policy.pth").load()
    if not isinstance(weights, dict) or not all(isinstance(value, np.ndarray) for value in weights.values()):
        raise InvalidInput(f"{origin}: not a table of weights; save the model again")
    return {str(name): value for name, value in weights.items() if not str(name).startswith(_NOT_THE_ACTOR)}


def _layers(weights: dict[str, np.ndarray], settings: Settings, origin: Path) -> list[Layer]:
    layers, width = [], settings.spaces.obs_width
    for module in _ACTOR[settings.family]:
        found = (re.fullmatch(rf"({re.escape(module)}(?:\.(\d{{1,6}}))?)\.weight", name) for name in list(weights))
        for _, name in sorted((int(match[2] or 0), match[1]) for match in found if match):
            matrix, bias = weights.pop(f"{name}.weight"), weights.pop(f"{name}.bias", None)
            if bias is None or bias.ndim != 1 or matrix.shape != (len(bias), width):
                raise Unsupported(f"{origin}: {name}: not a linear layer of {width} inputs; export the policy to ONNX")
            if not (np.isfinite(matrix).all() and np.isfinite(bias).all()):
                raise InvalidInput(f"{origin}: {name}: holds NaN or infinity; give an earlier checkpoint")
            layers.append((np.ascontiguousarray(matrix.T, np.float32), bias.astype(np.float32)))
            width = len(bias)
    if weights:
        raise Unsupported(f"{origin}: {min(weights):.80}: not part of a plain MLP; export the policy to ONNX")
    if not layers or width != settings.spaces.action.width:
        raise InvalidInput(f"{origin}: policy.pth: its last layer does not fit the action space; save the model again")
    return layers


def load_sb3(path: PathLike) -> tuple[Policy, Settings]:
    """The action is not yet clipped to its space. For a Discrete it is a score for each choice."""
    file = existing_file(path, "policy", MAX_FILE_BYTES)
    archive = Zip(read_bytes(file, "policy", MAX_FILE_BYTES), file)
    if not {"data", "policy.pth"} <= set(archive.names):
        raise InvalidInput(f"{file}: policy: has no data and policy.pth at its top; give the zip that model.save wrote")
    weights, settings = _weights(archive), read_settings(archive.read("data", MAX_PICKLE_BYTES), file)
    if settings.activation not in _ACTIVATIONS:
        raise Unsupported(f"{file}: activation_fn: {settings.activation} is not read; export the policy to ONNX")
    activation, spaces = _ACTIVATIONS[settings.activation], settings.spaces

    def apply(layers: Any, carry: Carry, x: jax.Array) -> tuple[Carry, jax.Array]:
        for index, (matrix, bias) in enumerate(layers):
            x = jnp.matmul(activation(x) if index else x, matrix, precision="highest") + bias
        if settings.mean_clip > 0:
            x = jnp.clip(x, -settings.mean_clip, settings.mean_clip)
        return carry, spaces.low + (jnp.tanh(x) + 1) / 2 * (spaces.high - spaces.low) if settings.squashed else x

    layers = _layers(weights, settings, file)
    return Policy(apply, layers, (), spaces.obs_width, spaces.action.width, str(file), files=(file,)), settings
