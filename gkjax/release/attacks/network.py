"""An adversary's weights as a policy, and from the learner's."""

from typing import Any

import jax
import numpy as np

from gkjax.policy import Policy
from gkjax.release.attacks.stored import Weights
from gkjax.release.ppo.networks import Agent, Mlp, Moments

_BOLDNESS = 2.0  # exploration reached the budget's edge, where the mean alone falls short


def weights_of(agent: Agent) -> Weights:
    layers = agent.weights["actor"]["params"]
    named = {f"{part}{i}": layers[f"Dense_{i}"][part] for i in range(len(layers)) for part in ("kernel", "bias")}
    return {name: np.asarray(array) for name, array in (named | {"mean": agent.obs.mean, "var": agent.obs.var}).items()}


def policy_of(weights: Weights) -> Policy:
    count = len(weights) // 2 - 1
    actor = Mlp(tuple(len(weights[f"bias{i}"]) for i in range(count)))

    def apply(own: Any, carry: Any, features: jax.Array) -> tuple[Any, Any]:
        layers = {f"Dense_{i}": {part: own[f"{part}{i}"] for part in ("kernel", "bias")} for i in range(count)}
        mean: Any = actor.apply({"params": layers}, Moments(own["var"][0], own["mean"], own["var"]).normalise(features))
        return carry, _BOLDNESS * mean

    return Policy(apply, dict(weights), (), len(weights["mean"]), actor.widths[-1])
