"""Which policies load: how large they may be, and which opsets and operators convert.

Sizes are checked before anything of that size is allocated. This module imports no JAX, so that `inspect` is quick.
"""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import MAX_POLICY_BYTES

if TYPE_CHECKING:
    import onnx

MAX_FILE_BYTES = MAX_POLICY_BYTES
MAX_NODES = 20_000
MAX_TENSOR_VALUES = 2**26
MAX_TOTAL_VALUES = 2**28

OPSETS = range(11, 30)
STANDARD_DOMAINS = ("", "ai.onnx")
_OPERATOR_NAMES = """
Abs Acos Add And ArgMax ArgMin Asin Atan BatchNormalization Cast CastLike Ceil Celu Clip Concat Constant
ConstantOfShape Conv Cos Div Dropout Elu Equal Erf Exp Expand Flatten Floor GRU Gather GatherElements GatherND Gelu
Gemm Greater GreaterOrEqual HardSigmoid HardSwish Identity IsNaN LSTM LayerNormalization LeakyRelu Less LessOrEqual
Log LogSoftmax MatMul Max Mean Min Mish Mod Mul Neg NonZero Not Or PRelu Pad Pow RMSNormalization RNN Range Reciprocal
ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Round Selu Shape
Sigmoid Sign Sin Size Slice Softmax Softplus Softsign Split Sqrt Squeeze Sub Sum Swish Tan Tanh Tile Transpose
Unsqueeze Where Xor
"""
OPERATORS = frozenset(_OPERATOR_NAMES.split())  # a test checks that these are the ones that `ops` registers


def bounded(shape: Iterable[int], what: str = "a tensor") -> tuple[int, ...]:
    """Return a shape as Python integers, or refuse it if a tensor of that shape would be over the limit."""
    dims = tuple(int(dim) for dim in shape)
    if any(dim < 0 for dim in dims):
        raise InvalidInput(f"{what} has the negative shape {dims}; export the policy again")
    if math.prod(max(dim, 1) for dim in dims) > MAX_TENSOR_VALUES:
        raise InvalidInput(
            f"{what} of shape {dims} is over the limit of {MAX_TENSOR_VALUES:,} values; export a smaller policy"
        )
    return dims


def check_supported(model: "onnx.ModelProto") -> int:
    """Refuse a model whose opset or operators do not convert, and return its opset."""
    opset = next((entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS), None)
    if opset is None or opset not in OPSETS:
        raise Unsupported(f"opset {opset} is not supported; export with an opset from {OPSETS[0]} to {OPSETS[-1]}")

    used = set()
    for node in model.graph.node:
        used.add(node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}::{node.op_type}")
    unknown = sorted(used - OPERATORS)
    if unknown:
        raise Unsupported(
            f"unsupported operators: {', '.join(unknown)}; export the deterministic policy with only "
            "the operators listed in docs/policies.md"
        )
    return opset
