"""The text entries of a policy file, and what to make of one whose entries are in no known format."""

import zipfile
from pathlib import Path
from typing import Any

from gkjax.contract.draft import ContractDraft, blank_draft
from gkjax.contract.model import Source
from gkjax.contract.naming import Naming
from gkjax.core.errors import InvalidInput
from gkjax.core.files import MAX_POLICY_BYTES, PathLike, existing_file, read_bytes

MAX_ENTRY = 2**16  # characters
_ONNX, _ZIP = b"\x08", b"PK\x03\x04"  # an ONNX file opens with its IR version; neither is allowed in YAML


def read_metadata(path: PathLike, what: str) -> dict[str, str] | None:
    """None for a file that is no policy. A TorchScript archive has no entries."""
    try:
        with existing_file(path, what, MAX_POLICY_BYTES).open("rb") as stream:
            start = stream.read(len(_ZIP))
            members = zipfile.ZipFile(stream).namelist() if start == _ZIP else []
    except (OSError, zipfile.BadZipFile, ValueError, NotImplementedError):
        return None  # whoever reads it next says why
    if not start.startswith(_ONNX):
        return {} if any(name.endswith("/constants.pkl") for name in members) else None
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        model = onnx.load_model_from_string(read_bytes(path, what, MAX_POLICY_BYTES))
    except (DecodeError, UnicodeDecodeError):
        raise InvalidInput(f"{Path(path)}: not an ONNX model, or a truncated one; copy or export it again") from None
    entries: dict[str, str] = {}
    for entry in model.metadata_props:
        is_text = isinstance(entry.key, str) and isinstance(entry.value, str)  # bytes, where they are not UTF-8
        if is_text and entries.setdefault(entry.key, entry.value) != entry.value:
            raise InvalidInput(f"{path}: metadata {entry.key:.80}: given twice; export the policy again")
    return entries


def entry(data: dict[str, str], key: str, origin: object) -> str:
    if len(data[key]) > MAX_ENTRY:
        raise InvalidInput(f"{origin}: {key}: over the limit of {MAX_ENTRY} characters; export the policy again")
    return data[key]


def read(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    joints = list(naming.order or naming.joints)
    source = naming.order_source if naming.order else Source.INFERRED
    why = "the policy holds no metadata that gkjax reads, so they are in its training code"
    return blank_draft(origin, why, {"joints": joints} if joints else {}, {"joints": source})
