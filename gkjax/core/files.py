"""Reading and writing users' files, with one-line refusals and no half-written output."""

import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from gkjax.core.errors import InvalidInput

PathLike = str | os.PathLike[str]
MIB = 2**20
MAX_POLICY_BYTES = 512 * MIB


def existing_file(path: PathLike, what: str, limit: int) -> Path:
    """Check that a path leads to a regular file that is not too large, and return it with `~` expanded.

    Args:
        path: The path as the user gave it.
        what: What the file should be, such as "policy", for the message of a refusal.
        limit: The largest size allowed, in bytes.
    """
    file = Path(path).expanduser()
    try:
        size = file.stat().st_size
    except FileNotFoundError:
        raise InvalidInput(f"{file}: {what} file not found; check the path") from None
    except (OSError, ValueError) as error:
        raise InvalidInput(f"{file}: cannot open the {what} file ({error})") from None
    if not file.is_file():
        raise InvalidInput(f"{file}: not a file; give the {what} file itself")
    if size > limit:
        raise InvalidInput(f"{file}: {size / MIB:.1f} MiB is over the {limit // MIB} MiB limit for a {what}")
    return file


def read_bytes(path: PathLike, what: str, limit: int) -> bytes:
    """Return the whole content of a file. The arguments are those of `existing_file`."""
    file = existing_file(path, what, limit)
    try:
        return file.read_bytes()
    except OSError as error:
        raise InvalidInput(f"{file}: cannot read the {what} file ({error.strerror})") from None


def sha256(path: PathLike) -> str:
    """Return the SHA-256 of a file's content, in hexadecimal."""
    with Path(path).expanduser().open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path to write to, and move it to `path` if the block raises nothing.

    A reader of `path` therefore sees either the old file or the whole new one. Missing folders are created.
    """
    scratch = path.with_name(f".{os.getpid()}.{threading.get_ident()}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InvalidInput(f"{path}: cannot write ({error.strerror}); choose another folder") from None


def write_text(path: Path, text: str) -> None:
    """Write `text` as UTF-8 with its line endings unchanged. A failed write leaves the old file as it was."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def check_writable(folder: Path) -> None:
    """Refuse an output folder that cannot be created or written to. Call it before the work, so that none is lost."""
    target = folder.absolute()
    existing = next(path for path in (target, *target.parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InvalidInput(f"{folder}: out: {existing} is not a folder that can be written to; choose another")


def cache_dir() -> Path:
    """Return the folder for compiled programs and adversaries: `GKJAX_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("GKJAX_CACHE") or platformdirs.user_cache_dir("gkjax")).expanduser()


def data_dir() -> Path:
    """Return the folder for fetched policies and scenes: `GKJAX_DATA`, or else the user's data folder."""
    return Path(os.environ.get("GKJAX_DATA") or platformdirs.user_data_dir("gkjax")).expanduser()


def conf_dir() -> Path:
    """Return the folder of the shipped configs. It is inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    if (package / "conf").is_dir():
        return package / "conf"
    return package.parent / "conf"
