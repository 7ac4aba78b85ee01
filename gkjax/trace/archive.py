"""Getting arrays and a manifest out of a file, without running code from it or unpacking more than the limit."""

import json
import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Annotated, Any

import numpy as np
from numpy.lib import format as npy
from pydantic import Field

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import MIB, existing_file, read_bytes
from gkjax.core.schema import Record, validate
from gkjax.recorder import journal

MAX_BYTES = 512 * MIB  # of the file, and of all its arrays once unpacked
MAX_ARRAYS = 1024
MAX_MANIFEST_BYTES = 4 * MIB
# What zipfile and NumPy raise for a damaged archive.
_DAMAGE = (zipfile.BadZipFile, zlib.error, TokenError, EOFError, OSError, ValueError, RuntimeError, SyntaxError)


class _Journal(Record):
    """The first line of a journal, apart from its schema."""

    manifest: dict[str, Any]
    widths: Annotated[dict[str, Annotated[int, Field(ge=1, le=2**20)]], Field(min_length=1)]


def parse_json(text: str | bytes, where: object) -> dict[str, Any]:
    """Parse a manifest, which must be one JSON object. `where` names its file in a refusal."""
    if len(text) > MAX_MANIFEST_BYTES:
        raise InvalidInput(f"{where}: over the {MAX_MANIFEST_BYTES // MIB} MiB limit for a manifest; shorten it")
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{where}: not JSON ({error}); write the manifest with json.dumps") from None
    if not isinstance(data, dict):
        raise InvalidInput(f"{where}: should be a JSON object, with the manifest's keys")
    return data


def read_archive(path: Path, what: str = "trace") -> dict[str, np.ndarray]:
    """Return the arrays of an `.npz` file by name. `what` is the key that named it.

    Raises:
        InvalidInput: The file is damaged, is over a limit, or holds a pickled array.
    """
    try:
        with zipfile.ZipFile(existing_file(path, what, MAX_BYTES)) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            _check_limits(members, path)
            arrays = {}
            for member in members:
                name = member.filename.removesuffix(".npy")
                arrays[name] = _read_member(archive, member, f"{path}: {name}")
            return arrays
    except _DAMAGE as error:
        raise InvalidInput(f"{path}: truncated, or not an .npz archive ({error}); copy or record it again") from None


def _check_limits(members: list[zipfile.ZipInfo], path: Path) -> None:
    size = sum(member.file_size for member in members)
    if size > MAX_BYTES:
        raise InvalidInput(
            f"{path}: unpacks to {size / MIB:.0f} MiB, over the {MAX_BYTES // MIB} MiB limit for an archive; "
            "record a shorter one"
        )
    if len(members) > MAX_ARRAYS:
        raise InvalidInput(f"{path}: {len(members)} arrays, over the limit of {MAX_ARRAYS}; stack the rows")


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, where: str) -> np.ndarray:
    """Read one array. Its header is checked first, because NumPy allocates whatever shape a header claims."""
    with archive.open(member) as stream:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if dtype.hasobject:
            raise InvalidInput(
                f"{where}: a pickled array, which is never loaded; NumPy writes one for ragged rows or a dict, "
                "so save rows of one length as numbers, and the manifest as JSON text"
            )
        claimed_bytes = math.prod(max(size, 1) for size in shape) * max(dtype.itemsize, 1)
        if claimed_bytes > member.file_size:
            raise InvalidInput(f"{where}: truncated, with fewer values than its shape {shape}; record it again")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def is_journal(path: Path) -> bool:
    """Return whether a file begins as a recorder's journal does. A file that cannot be read is refused."""
    try:
        with existing_file(path, "trace", MAX_BYTES).open("rb") as stream:
            return stream.read(len(journal.MAGIC)) == journal.MAGIC
    except OSError as error:
        raise InvalidInput(f"{path}: cannot read the trace file ({error.strerror})") from None


def read_journal(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the arrays of a journal's whole rows by name, and its manifest."""
    first_line, _, records = read_bytes(path, "trace", MAX_BYTES).partition(b"\n")
    data = parse_json(first_line, path)
    schema = data.pop("schema")
    if schema != journal.SCHEMA:
        raise Unsupported(f"{path}: schema: this gkjax reads {journal.SCHEMA}, not {schema}; upgrade gkjax")
    header = validate(_Journal, data, path)
    return journal.unpack(records, header.widths), header.manifest
