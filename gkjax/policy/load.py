"""The entry point for policy files."""

from collections.abc import Mapping
from pathlib import Path

from gkjax.core.errors import errors_about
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


def policy_widths(path: PathLike, inputs: Mapping[str, int] | None = None) -> tuple[int, int]:
    """Of the observation and the action. Only a file whose output shape cannot be inferred is converted, with JAX."""
    from gkjax.policy.interface import prepare, stated_width, with_shapes
    from gkjax.policy.onnx_file import read_model
    from gkjax.policy.supported import check_supported

    model, _ = read_model(path)
    with errors_about(Path(path).expanduser()):
        interface = prepare(model, inputs)
        check_supported(model)
        if width := stated_width(model, interface) or stated_width(with_shapes(model), interface):
            return interface.obs_width, width
    return interface.obs_width, load_policy(path, inputs).action_width
