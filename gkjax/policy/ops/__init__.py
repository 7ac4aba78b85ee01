"""The ONNX operators that gkjax implements. Importing each module registers its operators in `OPS`.

To add an operator, write its function in one of these modules, and add its name to `limits.OPERATORS`. The tests then
run the ONNX standard's own cases for it. Parameters keep the names that the standard gives to attributes.
"""

from gkjax.policy.ops import arithmetic, layers, recurrent, tensors  # noqa: F401
from gkjax.policy.ops.registry import OPS, OnnxOperator

__all__ = ["OPS", "OnnxOperator"]
