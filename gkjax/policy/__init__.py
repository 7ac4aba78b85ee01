"""Policy files in, pure JAX functions out. Importing this package imports neither JAX nor ONNX."""

from gkjax.policy.load import load_policy
from gkjax.policy.policy import Carry, Policy

__all__ = ["Carry", "Policy", "load_policy"]
