"""The `data` member of a Stable-Baselines3 zip. Its `:serialized:` fields are pickles, and are never decoded."""

import json
import re
from typing import Any, NamedTuple

import numpy as np

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.policy.limits import bounded
from gkjax.policy.spaces import Part, Spaces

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
