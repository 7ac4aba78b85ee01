"""The text entries that an ONNX file can carry, and the draft of a policy whose entries are in no known format."""

import math
import zipfile
from pathlib import Path
from typing import Any

from gkjax.contract.draft import ContractDraft, blank_draft
from gkjax.contract.formats.common import ConfigFormat
from gkjax.contract.model import Source
from gkjax.contract.naming import Naming
from gkjax.core.errors import InvalidInput
from gkjax.core.files import MAX_POLICY_BYTES, PathLike, existing_file, read_bytes

MAX_ENTRY_CHARACTERS = 2**16

# How each kind of policy file begins. YAML allows neither.
_ONNX_START = b"\x08"  # the tag of the IR version
_ZIP_START = b"PK\x03\x04"


def read_metadata(path: PathLike, what: str) -> dict[str, str] | None:
    """Return the metadata of a policy file, or None if the file is not a policy. TorchScript has no entries.

    Args:
        path: The file.
        what: The key that named it, for a refusal.
    """
    try:
        with existing_file(path, what, MAX_POLICY_BYTES).open("rb") as stream:
            start = stream.read(len(_ZIP_START))
            members = zipfile.ZipFile(stream).namelist() if start == _ZIP_START else []
    except (OSError, zipfile.BadZipFile, ValueError, NotImplementedError):
        return None  # whoever reads the file next says what is wrong with it
    if start.startswith(_ONNX_START):
        return _onnx_entries(path, what)
    is_torchscript = any(name.endswith("/constants.pkl") for name in members)
    return {} if is_torchscript else None


def _onnx_model(path: PathLike, what: str) -> Any:
    # Imported here so that reading a YAML config does not pay for ONNX.
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        return onnx.load_model_from_string(read_bytes(path, what, MAX_POLICY_BYTES))
    except (DecodeError, UnicodeDecodeError):
        raise InvalidInput(f"{Path(path)}: not an ONNX model, or a truncated one; copy or export it again") from None


def input_width(policy: PathLike) -> int | None:
    """Return how many values an ONNX policy with one input takes, or None for any other policy."""
    if not read_bytes(policy, "policy", MAX_POLICY_BYTES).startswith(_ONNX_START):
        return None
    inputs = _onnx_model(policy, "policy").graph.input
    if len(inputs) != 1:
        return None
    dims = [dim.dim_value for dim in inputs[0].type.tensor_type.shape.dim]
    return math.prod(max(dim, 1) for dim in dims) if dims and dims[-1] > 0 else None


def output_names(policy: PathLike) -> list[str]:
    """Return the names of an ONNX policy's outputs."""
    return [value.name for value in _onnx_model(policy, "policy").graph.output]


def _onnx_entries(path: PathLike, what: str) -> dict[str, str]:
    entries: dict[str, str] = {}
    for entry in _onnx_model(path, what).metadata_props:
        if not isinstance(entry.key, str) or not isinstance(entry.value, str):  # it is bytes where it is not UTF-8
            continue
        if entries.get(entry.key, entry.value) != entry.value:
            raise InvalidInput(f"{path}: metadata {entry.key:.80}: given twice; export the policy again")
        entries[entry.key] = entry.value
    return entries


def entry_text(entries: dict[str, str], key: str, origin: object) -> str:
    """Return the text of one entry, or refuse it if it is too long to parse."""
    if len(entries[key]) > MAX_ENTRY_CHARACTERS:
        raise InvalidInput(
            f"{origin}: {key}: over the limit of {MAX_ENTRY_CHARACTERS} characters; export the policy again"
        )
    return entries[key]


def _read(entries: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    """Everything is a gap, except for the joints where the user or a scene names them."""
    joints = list(naming.order or naming.joints)
    fields = {"joints": joints} if joints else {}
    source = naming.order_source if naming.order else Source.INFERRED
    why = "the policy holds no metadata that gkjax reads, so they are in its training code"
    return blank_draft(origin, why, fields, {"joints": source})


FORMAT = ConfigFormat("a policy with no metadata", lambda _: True, _read)
