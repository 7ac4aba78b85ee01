"""A Stable-Baselines3 zip as a JAX function that gives its deterministic action. It is read without PyTorch.

The zip's member `data` is JSON that describes the policy. Its `:serialized:` fields are pickles, and are never decoded:
classes and spaces are read from the text that stands beside them. The member `policy.pth` holds the weights.
"""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core.errors import InvalidInput, Unsupported, errors_about
from gkjax.core.files import PathLike, existing_file, read_bytes
from gkjax.policy.limits import MAX_FILE_BYTES, bounded
from gkjax.policy.pickles import PickledObject
from gkjax.policy.policy import Carry, Policy
from gkjax.policy.spaces import Part, Spaces
from gkjax.policy.torch_archive import MAX_PICKLE_BYTES, BoundedZip, TorchArchive

# The algorithms whose policies each of the library's modules `stable_baselines3.FAMILY.policies` holds.
FAMILIES = {"common": ("PPO", "A2C"), "sac": ("SAC",), "td3": ("TD3", "DDPG")}
# The modules of each family's actor, from the observation to the action.
_ACTOR_MODULES = {
    "common": ("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"),
    "sac": ("actor.latent_pi", "actor.mu"),
    "td3": ("actor.mu",),
}
_NOT_THE_ACTOR = ("log_std", "value_net.", "mlp_extractor.value_net.", "critic", "actor_target.", "actor.log_std")
_PLAIN_EXTRACTORS = (None, "FlattenExtractor", "CombinedExtractor")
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
_SAC_DEFAULT_MEAN_CLIP = 2.0
# An optimiser's learning rate may be pickled as a NumPy scalar.
_NUMPY_SCALARS = dict.fromkeys(("numpy.*.multiarray.scalar", "numpy.dtype", "_codecs.encode"), PickledObject)

_LIBRARY_CLASS = re.compile(r"<class '(?:torch\.nn|stable_baselines3|gym|gymnasium)\.[\w.]*?(\w+)'>")
# One entry of a printed Dict space, such as `'goal': Box(-inf, inf, (3,), float64)`. The groups are the key, the kind,
# the first arguments, the shape and the type.
_DICT_ENTRY = re.compile(r"'([^']{0,200})'[:,] (\w+)\(([^()]*)(?:\(([\d, ]*)\), (\w+))?")
_EXPORT_INSTEAD = "export the policy to ONNX instead"

_Layer = tuple[np.ndarray, np.ndarray]  # the matrix as (inputs, outputs), and the bias


class Sb3Settings(NamedTuple):
    """What a Stable-Baselines3 zip says of its policy, beside the weights.

    Attributes:
        family: A key of `FAMILIES`.
        spaces: The observation space and the action space.
        activation: The name of the activation's class in `torch.nn`.
        squashed: Whether the network's output goes through tanh and is then stretched over the action space.
        mean_clip: The bound on SAC's mean under state-dependent exploration, or 0 for none.
    """

    family: str
    spaces: Spaces
    activation: str
    squashed: bool
    mean_clip: float


def _class_name(text: Any) -> str | None:
    """Return `ReLU` for `<class 'torch.nn.modules.activation.ReLU'>`. A class of the user's keeps its whole text."""
    if text is None:
        return None
    match = _LIBRARY_CLASS.fullmatch(str(text))
    return match[1] if match else f"{text!s:.80}"


def _part(kind: str | None, shape: Any, choices: Any, dtype: Any, field: str, key: str | None = None) -> Part:
    if kind == "Discrete":
        return Part(bounded([int(choices)]), discrete=True, key=key)
    if kind != "Box":
        raise Unsupported(f"{field}: {kind} is not read; {_EXPORT_INSTEAD}")
    if dtype == "uint8" and len(shape) == 3:
        raise Unsupported(f"{field}: an image is not read; {_EXPORT_INSTEAD}")
    return Part(bounded(shape), discrete=False, key=key)


def _parts(data: dict[str, Any], field: str) -> tuple[Part, ...]:
    space = data[field]
    kind = _class_name(space[":type:"])
    if kind != "Dict":
        return (_part(kind, space.get("_shape", space.get("shape")), space.get("n"), space.get("dtype"), field),)
    parts = []
    for key, entry_kind, arguments, shape, dtype in _DICT_ENTRY.findall(space["spaces"]):
        parts.append(_part(entry_kind, re.findall(r"\d+", shape), arguments.partition(",")[0], dtype, field, key))
    return tuple(parts)


def _printed_array(text: Any, width: int) -> np.ndarray:
    numbers = re.sub(r"[][,]", " ", str(text)).split()
    return np.array(numbers, np.float32).reshape(width)


def _spaces(data: dict[str, Any]) -> Spaces:
    observation = _parts(data, "observation_space")
    (action,) = _parts(data, "action_space")
    if action.discrete:
        return Spaces.unbounded(observation, action)
    low = _printed_array(data["action_space"]["low"], action.width)
    high = _printed_array(data["action_space"]["high"], action.width)
    return Spaces(observation, action, low, high)


def _settings(data: dict[str, Any]) -> Sb3Settings:
    module = data["policy_class"]["__module__"]
    options = data.get("policy_kwargs") or {}
    family = next((name for name in FAMILIES if module == f"stable_baselines3.{name}.policies"), None)
    if family is None:
        raise Unsupported(f"policy_class: {module!s:.80} is none of PPO, A2C, SAC, TD3 and DDPG; {_EXPORT_INSTEAD}")
    extractor = _class_name(options.get("features_extractor_class"))
    if extractor not in _PLAIN_EXTRACTORS:
        raise Unsupported(f"features_extractor_class: {extractor} is code of its own; {_EXPORT_INSTEAD}")

    is_on_policy = family == "common"
    default_activation = "Tanh" if is_on_policy else "ReLU"  # the zip does not record the default
    clips_mean = family == "sac" and options.get("use_sde")
    return Sb3Settings(
        family=family,
        spaces=_spaces(data),
        activation=_class_name(options.get("activation_fn")) or default_activation,
        squashed=not is_on_policy or options.get("squash_output") is True,
        mean_clip=float(options.get("clip_mean", _SAC_DEFAULT_MEAN_CLIP)) if clips_mean else 0.0,
    )


def _read_settings(archive: BoundedZip) -> Sb3Settings:
    text = archive.read("data", MAX_PICKLE_BYTES)
    with errors_about(archive.origin):
        try:
            return _settings(json.loads(text))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError) as error:
            cause = f"{type(error).__name__}: {error!s:.80}"
            raise InvalidInput(f"data: not as Stable-Baselines3 writes it ({cause}); save it again") from None


def _actor_weights(archive: BoundedZip) -> dict[str, np.ndarray]:
    """The other pickles are read only so that a zip which would run code elsewhere is refused here too."""
    for name in archive.names:
        if name.endswith(".pth") and name != "policy.pth":
            TorchArchive(archive.read(name), f"{archive.origin}: {name}").load(stand_ins=_NUMPY_SCALARS)
    origin = f"{archive.origin}: policy.pth"
    weights = TorchArchive(archive.read("policy.pth"), origin).load()
    if not isinstance(weights, dict) or not all(isinstance(value, np.ndarray) for value in weights.values()):
        raise InvalidInput(f"{origin}: not a table of weights; save the model again")
    return {str(name): value for name, value in weights.items() if not str(name).startswith(_NOT_THE_ACTOR)}


def _layer_names(weights: dict[str, np.ndarray], module: str) -> list[str]:
    """Return the linear layers of a module in order. It is one layer itself, or a sequence of numbered ones."""
    numbered = []
    for name in weights:
        match = re.fullmatch(rf"({re.escape(module)}(?:\.(\d{{1,6}}))?)\.weight", name)
        if match:
            numbered.append((int(match[2] or 0), match[1]))
    return [name for _, name in sorted(numbered)]


def _layers(weights: dict[str, np.ndarray], settings: Sb3Settings, origin: Path) -> list[_Layer]:
    """Take the actor's layers out of `weights`. Anything that is left over means that it is not a plain MLP."""
    layers = []
    width = settings.spaces.obs_width
    for module in _ACTOR_MODULES[settings.family]:
        for name in _layer_names(weights, module):
            matrix = weights.pop(f"{name}.weight")
            bias = weights.pop(f"{name}.bias", None)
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


def is_sb3(path: PathLike) -> bool:
    """Return whether `load_sb3` is the loader for a file, which it is for any zip that is not TorchScript."""
    file = existing_file(path, "policy", MAX_FILE_BYTES)
    content = read_bytes(file, "policy", MAX_FILE_BYTES)
    if not content.startswith(b"PK"):
        return False
    names = BoundedZip(content, file).names
    return "policy.pth" in names or not any(name.endswith("/constants.pkl") for name in names)


def load_sb3(path: PathLike) -> tuple[Policy, Sb3Settings]:
    """Load the zip that `model.save` wrote.

    Returns:
        The policy and its settings. Its action is not yet clipped to the action space. For a Discrete space, the action
        is a score for each choice.
    """
    file = existing_file(path, "policy", MAX_FILE_BYTES)
    archive = BoundedZip(read_bytes(file, "policy", MAX_FILE_BYTES), file)
    if not {"data", "policy.pth"} <= set(archive.names):
        raise InvalidInput(f"{file}: policy: has no data and policy.pth at its top; give the zip that model.save wrote")
    weights = _actor_weights(archive)
    settings = _read_settings(archive)
    if settings.activation not in _ACTIVATIONS:
        raise Unsupported(f"{file}: activation_fn: {settings.activation} is not read; export the policy to ONNX")
    activation = _ACTIVATIONS[settings.activation]
    spaces = settings.spaces

    def apply(layers: Any, carry: Carry, obs: jax.Array) -> tuple[Carry, jax.Array]:
        x = obs
        for index, (matrix, bias) in enumerate(layers):
            if index > 0:
                x = activation(x)
            x = jnp.matmul(x, matrix, precision="highest") + bias
        if settings.mean_clip > 0:
            x = jnp.clip(x, -settings.mean_clip, settings.mean_clip)
        if settings.squashed:
            x = spaces.low + (jnp.tanh(x) + 1) / 2 * (spaces.high - spaces.low)
        return carry, x

    layers = _layers(weights, settings, file)
    policy = Policy(apply, layers, (), spaces.obs_width, spaces.action.width, name=str(file), files=(file,))
    return policy, settings
