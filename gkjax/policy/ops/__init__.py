"""The supported ONNX operators. Importing each module registers its operators in `OPS`."""

from gkjax.policy.ops import activations, arithmetic, layers, recurrent, reductions, tensors  # noqa: F401
from gkjax.policy.ops.registry import OPS, Op

__all__ = ["OPS", "Op"]
