"""The opsets and operators that convert. Known without importing JAX, so that `inspect` is quick."""

import onnx

from gkjax.core.errors import Unsupported

OPSETS = range(11, 21)
STANDARD_DOMAINS = ("", "ai.onnx")
_NAMES = """
Abs Acos Add And ArgMax ArgMin Asin Atan BatchNormalization Cast CastLike Ceil Celu Clip Concat Constant
ConstantOfShape Conv Cos Div Dropout Elu Equal Erf Exp Expand Flatten Floor GRU Gather GatherElements GatherND Gelu
Gemm Greater GreaterOrEqual HardSigmoid HardSwish Identity IsNaN LSTM LayerNormalization LeakyRelu Less LessOrEqual
Log LogSoftmax MatMul Max Mean Min Mish Mod Mul Neg NonZero Not Or PRelu Pad Pow RNN Range Reciprocal ReduceL1
ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Round Selu Shape Sigmoid
Sign Sin Size Slice Softmax Softplus Softsign Split Sqrt Squeeze Sub Sum Tan Tanh Tile Transpose Unsqueeze Where Xor
"""
OPERATORS = frozenset(_NAMES.split())  # a test holds this to the operators that `ops` registers


def _opset(model: onnx.ModelProto) -> int:
    version = next((entry.version for entry in model.opset_import if entry.domain in STANDARD_DOMAINS), None)
    if version is None or version not in OPSETS:
        raise Unsupported(f"opset {version} is not supported; export with an opset from {OPSETS[0]} to {OPSETS[-1]}")
    return version


def _check_operators(graph: onnx.GraphProto) -> None:
    names = {n.op_type if n.domain in STANDARD_DOMAINS else f"{n.domain}::{n.op_type}" for n in graph.node}
    if unknown := sorted(names - OPERATORS):
        raise Unsupported(
            f"unsupported operators: {', '.join(unknown)}; export the deterministic policy with only "
            "the operators listed in docs/policies.md"
        )


def check_supported(model: onnx.ModelProto) -> int:
    """Gives the model's opset."""
    opset = _opset(model)
    _check_operators(model.graph)
    return opset
