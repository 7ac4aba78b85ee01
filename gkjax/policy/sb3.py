"""A Stable-Baselines3 zip as a JAX function: its deterministic action, read without PyTorch."""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import PathLike, existing_file, read_bytes
from gkjax.policy.limits import MAX_FILE_BYTES, bounded
from gkjax.policy.pickles import Instance
from gkjax.policy.policy import Carry, Policy
from gkjax.policy.spaces import Part, Spaces
from gkjax.policy.torch_archive import MAX_PICKLE_BYTES, TorchArchive, Zip

FAMILIES = {"common": ("PPO", "A2C"), "sac": ("SAC",), "td3": ("TD3", "DDPG")}
_EXTRACTORS = (None, "FlattenExtractor", "CombinedExtractor")
_DICT_ENTRY = re.compile(r"'([^']{0,200})'[:,] (\w+)\(([^()]*)(?:\(([\d, ]*)\), (\w+))?")
_EXPORT = "export the policy to ONNX instead"


class Settings(NamedTuple):
    family: str  # a key of FAMILIES
    spaces: Spaces
    activation: str  # the name of a class of torch.nn
    squashed: bool  # the network's output goes through tanh, and is stretched over the action space
    mean_clip: float  # on SAC's mean under state-dependent exploration; 0 for none


def _class_name(text: Any) -> str | None:
    """`ReLU` from `<class 'torch.nn.modules.activation.ReLU'>`. A class of the user's own keeps its whole text."""
    known = re.fullmatch(r"<class '(?:torch\.nn|stable_baselines3|gym|gymnasium)\.[\w.]*?(\w+)'>", str(text))
    return None if text is None else known[1] if known else f"{text!s:.80}"


def _part(kind: str | None, shape: Any, choices: Any, dtype: Any, field: str, key: str | None = None) -> Part:
    if kind == "Discrete":
        return Part(bounded([int(choices)]), True, key)
    if kind != "Box" or (dtype == "uint8" and len(shape) == 3):
        raise Unsupported(f"{field}: {'an image' if kind == 'Box' else kind} is not read; {_EXPORT}")
    return Part(bounded(shape), False, key)


def _parts(space: dict[str, Any], field: str) -> tuple[Part, ...]:
    kind = _class_name(space[":type:"])
    if kind != "Dict":
        return (_part(kind, space.get("_shape", space.get("shape")), space.get("n"), space.get("dtype"), field),)
    return tuple(
        _part(kind, re.findall(r"\d+", shape), first.partition(",")[0], dtype, field, key)
        for key, kind, first, shape, dtype in _DICT_ENTRY.findall(space["spaces"])
    )


def _spaces(data: dict[str, Any]) -> Spaces:
    observation, (action,) = (
        _parts(data["observation_space"], "observation_space"),
        _parts(data["action_space"], "action_space"),
    )
    if action.discrete:
        return Spaces.unbounded(observation, action)
    printed = (re.sub(r"[][,]", " ", str(data["action_space"][side])).split() for side in ("low", "high"))
    low, high = (np.array(numbers, np.float32).reshape(action.width) for numbers in printed)
    return Spaces(observation, action, low, high)


def _settings(data: dict[str, Any]) -> Settings:
    module, options = data["policy_class"]["__module__"], data.get("policy_kwargs") or {}
    family = next((name for name in FAMILIES if module == f"stable_baselines3.{name}.policies"), None)
    if family is None:
        raise Unsupported(f"policy_class: {module!s:.80} is none of PPO, A2C, SAC, TD3 and DDPG; {_EXPORT}")
    if (extractor := _class_name(options.get("features_extractor_class"))) not in _EXTRACTORS:
        raise Unsupported(f"features_extractor_class: {extractor} is code of its own; {_EXPORT}")
    on_policy = family == "common"
    return Settings(
        family=family,
        spaces=_spaces(data),
        activation=_class_name(options.get("activation_fn")) or ("Tanh" if on_policy else "ReLU"),
        squashed=not on_policy or options.get("squash_output") is True,
        mean_clip=float(options.get("clip_mean", 2.0)) if family == "sac" and options.get("use_sde") else 0.0,
    )


def read_settings(text: bytes, origin: object) -> Settings:
    try:
        return _settings(json.loads(text))
    except (InvalidInput, Unsupported) as error:
        raise type(error)(f"{origin}: {error}") from None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError) as error:
        cause = f"{type(error).__name__}: {error!s:.80}"
        raise InvalidInput(f"{origin}: data: not as Stable-Baselines3 writes it ({cause}); save it again") from None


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
