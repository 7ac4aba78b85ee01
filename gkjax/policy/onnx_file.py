"""Reading an ONNX file with its external weights, or a TorchScript archive, into one checked, self-contained model."""

import io
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import TensorProto, numpy_helper

from gkjax.core.errors import InvalidInput, Unsupported, errors_about
from gkjax.core.file_kinds import wrong_kind
from gkjax.core.files import MIB, PathLike, existing_file, read_bytes
from gkjax.policy.limits import MAX_FILE_BYTES, MAX_NODES, bounded
from gkjax.policy.torchscript import translate

_NUMPY_TYPES = ("f2", "f4", "f8", "bool", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
# The element types that load, by ONNX's code for each.
DTYPES: dict[int, np.dtype] = {
    onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)): np.dtype(name) for name in _NUMPY_TYPES
}
_GET_IT_AGAIN = "copy or export the policy again"


def dtype_of(code: int) -> np.dtype:
    """Return the NumPy type for an ONNX element type, or refuse one that has none."""
    if code not in DTYPES:
        name = TensorProto.DataType.Name(code) if code in TensorProto.DataType.values() else code
        raise Unsupported(f"element type {name} is not supported; export the policy in float32")
    return DTYPES[code]


def read_model(path: PathLike, what: str = "policy") -> tuple[onnx.ModelProto, tuple[Path, ...]]:
    """Read a policy file, and check the size and the values of its tensors. `what` is the key that named it.

    Returns:
        The model with its external weights copied in, and the files that were read, with the model's own first.
    """
    content = read_bytes(path, what, MAX_FILE_BYTES)
    file = Path(path).expanduser()
    files = [file]
    total_bytes = len(content)
    with errors_about(file):
        model = _parse(content)
        for label, tensor in _tensors(model.graph):
            size = math.prod(bounded(tensor.dims, f"tensor {label}")) * dtype_of(tensor.data_type).itemsize
            if tensor.data_location == TensorProto.EXTERNAL:
                total_bytes += size
                if total_bytes > MAX_FILE_BYTES:
                    raise InvalidInput(
                        f"its weights are over the {MAX_FILE_BYTES // MIB} MiB limit; export a smaller policy"
                    )
                files.append(_copy_external_data(tensor, size, file.parent))
            _check_values(label, tensor)
    return model, tuple(dict.fromkeys(files))


def _parse(content: bytes) -> onnx.ModelProto:
    if not content:
        raise InvalidInput(f"the file is empty; {_GET_IT_AGAIN}")
    if content.startswith(b"PK\x03\x04"):
        return _from_archive(content)
    other_kind = wrong_kind(content, "an ONNX or TorchScript policy")
    if other_kind:
        raise InvalidInput(other_kind)
    try:
        model = onnx.load_model_from_string(content)
    except (DecodeError, UnicodeDecodeError):
        raise InvalidInput(f"not an ONNX model, or a truncated one; {_GET_IT_AGAIN}") from None
    if not (model.graph.output and model.opset_import):
        raise InvalidInput(f"not an ONNX model, or a truncated one (no outputs or no opset); {_GET_IT_AGAIN}")
    if len(model.graph.node) > MAX_NODES:
        raise InvalidInput(
            f"{len(model.graph.node):,} nodes are over the limit of {MAX_NODES:,}; export a smaller policy"
        )
    if model.graph.sparse_initializer:
        raise Unsupported("sparse weights are not supported; export them as dense tensors")
    if not all(isinstance(text, str) for text in _texts(model)):
        raise InvalidInput(f"a name in the model is not UTF-8 text; {_GET_IT_AGAIN}")
    return model


def _texts(model: onnx.ModelProto) -> Iterator[str | bytes]:
    """Yield the model's names and metadata. Protobuf hands back bytes for a string that is not valid UTF-8."""
    for value in (*model.graph.input, *model.graph.output):
        yield value.name
    for node in model.graph.node:
        yield from (node.op_type, node.domain, *node.input, *node.output)
        yield from (attribute.name for attribute in node.attribute)
    for entry in model.metadata_props:
        yield from (entry.key, entry.value)


def _from_archive(content: bytes) -> onnx.ModelProto:
    """Tell PyTorch's archives apart by the names of their members, and translate one that is TorchScript."""
    try:
        members = zipfile.ZipFile(io.BytesIO(content)).namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise InvalidInput(f"a damaged zip archive, not an ONNX model; {_GET_IT_AGAIN}") from None
    names = {member.rpartition("/")[2] for member in members}
    if "policy.pth" in names:
        raise Unsupported(
            "a Stable-Baselines3 archive, and gkjax reads ONNX; wrap model.policy in a module that returns "
            'the deterministic action and export it with torch.onnx.export(module, obs, "policy.onnx")'
        )
    if "constants.pkl" in names:
        return translate(content)
    if "data.pkl" in names:
        raise Unsupported(
            "a PyTorch checkpoint, which holds no network; load it into its network and export that with "
            'torch.onnx.export(module, obs, "policy.onnx")'
        )
    if names and all(name.endswith(".npy") for name in names):
        raise InvalidInput("a NumPy archive, such as a trace, and not a policy; give the policy's .onnx or .pt file")
    raise InvalidInput("a zip archive, not an ONNX model; unpack it and give the .onnx file")


def _tensors(graph: onnx.GraphProto) -> Iterator[tuple[str, TensorProto]]:
    """Yield each stored tensor with a name for it. Some are initializers, and some are attributes of nodes."""
    for tensor in graph.initializer:
        yield tensor.name, tensor
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield "/".join(node.output), attribute.t


def _copy_external_data(tensor: TensorProto, size: int, folder: Path) -> Path:
    """Copy a tensor's `size` bytes of external data into it, and return the file that held them."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    try:
        file = folder / entries["location"]
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", size))
        is_inside = file.resolve().is_relative_to(folder.resolve())
    except (KeyError, TypeError, ValueError, OSError, RuntimeError):
        raise InvalidInput(f"tensor {tensor.name} has a malformed external-data entry; {_GET_IT_AGAIN}") from None
    if not is_inside:
        raise InvalidInput(
            f"external weights {entries['location']} lie outside the model's folder; "
            "keep them beside the model as a plain file"
        )
    if offset < 0 or length != size:
        raise InvalidInput(f"the external data of tensor {tensor.name} does not fit its shape; {_GET_IT_AGAIN}")
    if offset + size > existing_file(file, "weights", MAX_FILE_BYTES).stat().st_size:
        raise InvalidInput(f"external weights {file} are truncated; {_GET_IT_AGAIN}")
    try:
        with file.open("rb") as stream:
            stream.seek(offset)
            tensor.raw_data = stream.read(size)
    except OSError as error:
        raise InvalidInput(f"cannot read external weights {file} ({error.strerror})") from None
    tensor.data_location = TensorProto.DEFAULT
    del tensor.external_data[:]
    return file


def _check_values(label: str, tensor: TensorProto) -> None:
    """Refuse NaN. Infinities pass, since exporters use them for the open ends of clips and for masks."""
    try:
        values = numpy_helper.to_array(tensor)
    except (ValueError, TypeError):
        raise InvalidInput(f"the data of tensor {label} does not fit its shape; {_GET_IT_AGAIN}") from None
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise InvalidInput(f"tensor {label} holds NaN; export a checkpoint from before training diverged")
