"""The entry points for policy files.

The imports inside the functions are deliberate. A process that needs only a policy's widths does not pay for JAX, and
one that loads no policy does not pay for ONNX either.
"""

from collections.abc import Mapping

from gkjax.core.errors import errors_about
from gkjax.core.files import PathLike
from gkjax.policy.policy import Policy


def load_policy(path: PathLike, inputs: Mapping[str, int] | None = None, *, encoder: PathLike | None = None) -> Policy:
    """Load an ONNX or TorchScript policy as a JAX function, and check it against onnxruntime.

    No code from the file is run.

    Args:
        path: The policy's file. Its format is recognised by its content.
        inputs: For a policy with several observation inputs, the name and the width of each. The loaded policy takes
            one observation, which holds them side by side in this order.
        encoder: The file of an encoder, whose output is part of the policy's input. The names in `inputs` are then
            `encoder` for the encoder's input, and `before_latent` and `after_latent` for the rest of the policy's.

    Raises:
        InvalidInput: The file is damaged, or over a limit of size.
        Unsupported: The file is sound, but uses something that gkjax cannot convert.
    """
    from gkjax.policy.convert import convert_onnx

    return convert_onnx(path, inputs, encoder)


def policy_widths(
    path: PathLike, inputs: Mapping[str, int] | None = None, *, encoder: PathLike | None = None
) -> tuple[int, int]:
    """Return the widths of a policy's observation and action, and check that its operators are supported.

    This is much quicker than `load_policy`, whose arguments it takes. Only a file whose output shape cannot be inferred
    is converted.
    """
    from gkjax.policy.encoder import open_policy
    from gkjax.policy.interface import action_width
    from gkjax.policy.limits import check_supported

    model, interface, files = open_policy(path, inputs, encoder)
    with errors_about(files[0]):
        check_supported(model)
        width = action_width(model, interface)
    return interface.obs_width, width or load_policy(path, inputs, encoder=encoder).action_width
