"""The entry point for policy files."""

from collections.abc import Mapping

from gkjax.core.files import PathLike
from gkjax.policy.policy import Policy


def load_policy(path: PathLike, inputs: Mapping[str, int] | None = None) -> Policy:
    """The ONNX or TorchScript policy at `path` as a JAX function, checked against onnxruntime. Runs none of its code.

    For a policy with several observation inputs, `inputs` gives the name and width of each, in the order in which
    the one observation holds them.

    Raises `InvalidInput` for a damaged or oversized file and `Unsupported` for one it cannot represent.
    """
    # Imported here so that a process that needs only onnxruntime does not pay for JAX.
    from gkjax.policy.convert import convert_onnx

    return convert_onnx(path, inputs)
