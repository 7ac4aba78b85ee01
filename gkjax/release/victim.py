"""The policy under test, from a file of any kind or from Python, checked against the arena's spaces."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gkjax.core.errors import InvalidInput
from gkjax.core.files import sha256
from gkjax.policy import Policy, load_policy
from gkjax.policy.callback import Callback
from gkjax.policy.sb3 import FAMILIES, is_sb3, load_sb3
from gkjax.policy.spaces import Spaces
from gkjax.policy.vec_normalize import normalised

Source = Path | Policy | Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class Victim:
    policy: Policy
    inputs: dict[str, dict[str, str]]  # the path and hash of each file that was read
    digest: tuple[str, ...] | None  # None for a policy from Python, whose code has no hash
    callback: Callback | None  # for a Python function, which has no gradient
    algorithms: tuple[str, ...]  # those that may have written the file, where it says


def load_victim(source: Source, vecnormalize: Path | None, spaces: Spaces, arena: str, role: str) -> Victim:
    """`role` is the key that named the policy."""
    callback, algorithms, difference = None, tuple[str, ...](), None
    if isinstance(source, Policy):
        policy = source
    elif callable(source):
        policy = (callback := Callback(source, spaces)).policy()
    elif is_sb3(source):
        policy, settings = load_sb3(source)
        algorithms, difference = FAMILIES[settings.family], settings.spaces.difference(spaces)
    else:
        policy = load_policy(source)
    own, wanted = (policy.obs_width, policy.action_width), (spaces.obs_width, spaces.action.width)
    if not difference and own != wanted:
        difference = "{}: {} observations and {} actions are not the {} and {}".format(role, *own, *wanted)
    if difference:
        raise InvalidInput(f"{policy.name}: {difference} of {arena}; give a policy that was trained on it")
    files = {f"{role}:{file.name}" if index else role: file for index, file in enumerate(policy.files)}
    if vecnormalize:
        policy, files[f"{role}_vecnormalize"] = normalised(policy, vecnormalize, spaces), vecnormalize
    inputs = {name: {"path": str(file.absolute()), "sha256": sha256(file)} for name, file in files.items()}
    digest = tuple(file["sha256"] for file in inputs.values()) if isinstance(source, Path) else None
    return Victim(policy, inputs, digest, callback, algorithms)
