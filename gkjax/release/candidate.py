"""The policy under test, from a file of any kind or from Python, checked against the environment's spaces."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gkjax.core.errors import InvalidInput
from gkjax.core.files import sha256
from gkjax.policy import Policy, load_policy
from gkjax.policy.callback import Callback
from gkjax.policy.sb3 import FAMILIES, is_sb3, load_sb3
from gkjax.policy.spaces import Spaces
from gkjax.policy.vec_normalize import normalised
from gkjax.rollout.runner import Agent

PolicySource = Path | Policy | Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class PolicyUnderTest:
    """A battery's candidate or baseline."""

    policy: Policy
    inputs: dict[str, dict[str, str]]  # the path and hash of each file that was read
    digest: tuple[str, ...] | None  # None for a policy from Python, whose code has no hash
    callback: Callback | None  # for a Python function, which has no gradient
    algorithms: tuple[str, ...]  # those that may have written the file, where it says

    @cached_property
    def agent(self) -> Agent:
        """The policy as the evaluator runs it."""
        key = " ".join(self.digest) if self.digest else None
        return Agent(self.policy, key, self.callback.check if self.callback else None)


def load_candidate(
    source: PolicySource,
    vecnormalize: Path | None,
    spaces: Spaces,
    env: str,
    role: str,
    widths: Mapping[str, int] | None = None,
    encoder: Path | None = None,
) -> PolicyUnderTest:
    """Load a policy, or refuse one that does not fit the environment.

    Args:
        source: A file, a loaded policy, or a Python function from an observation to an action.
        vecnormalize: The observation statistics that it was trained with.
        spaces: The environment's spaces.
        env: The environment's name, for a message.
        role: The key that named the policy, which is `policy` or `baseline`.
        widths: The name and the width of each input, where a contract gives the policy several.
        encoder: The encoder of a policy that comes in two files, if it does not lie beside the policy.
    """
    if encoder and (not isinstance(source, Path) or is_sb3(source)):
        raise InvalidInput("encoder: it goes with an ONNX or TorchScript file as the policy; remove it")
    callback = None
    algorithms: tuple[str, ...] = ()
    difference = None
    if isinstance(source, Policy):
        policy = source
    elif callable(source):
        callback = Callback(source, spaces)
        policy = callback.policy()
    elif is_sb3(source):
        policy, settings = load_sb3(source)
        algorithms = FAMILIES[settings.family]
        difference = settings.spaces.difference(spaces)
    else:
        policy = load_policy(source, widths, encoder=encoder)
    if not difference and (policy.obs_width, policy.action_width) != (spaces.obs_width, spaces.action.width):
        difference = (
            f"{role}: {policy.obs_width} observations and {policy.action_width} actions "
            f"are not the {spaces.obs_width} and {spaces.action.width}"
        )
    if difference:
        raise InvalidInput(f"{policy.name}: {difference} of {env}; give a policy that was trained on it")
    files = {f"{role}:{file.name}" if index else role: file for index, file in enumerate(policy.files)}
    if vecnormalize:
        policy = normalised(policy, vecnormalize, spaces)
        files[f"{role}_vecnormalize"] = vecnormalize
    inputs = {name: {"path": str(file.absolute()), "sha256": sha256(file)} for name, file in files.items()}
    digest = tuple(file["sha256"] for file in inputs.values()) if isinstance(source, Path) else None
    return PolicyUnderTest(policy, inputs, digest, callback, algorithms)
