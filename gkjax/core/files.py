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
    """`path`, once it is known to be a regular file of at most `limit` bytes. `what` is its key."""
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
    """The whole of a file of at most `limit` bytes."""
    file = existing_file(path, what, limit)
    try:
        return file.read_bytes()
    except OSError as error:
        raise InvalidInput(f"{file}: cannot read the {what} file ({error.strerror})") from None


def sha256(path: PathLike) -> str:
    with Path(path).expanduser().open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` only when the block ends well."""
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
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def cache_dir() -> Path:
    """Where compiled programs and adversaries are kept: `GKJAX_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("GKJAX_CACHE") or platformdirs.user_cache_dir("gkjax")).expanduser()


def data_dir() -> Path:
    """Where fetched sets are kept: `GKJAX_DATA`, or the user's data folder."""
    return Path(os.environ.get("GKJAX_DATA") or platformdirs.user_data_dir("gkjax")).expanduser()


def conf_dir() -> Path:
    """The shipped configs: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "conf" if (package / "conf").is_dir() else package.parent / "conf"


def check_writable(folder: Path) -> None:
    """Refuse an output folder before the work, and not after it."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InvalidInput(f"{folder}: out: {existing} is not a folder that can be written to; choose another")
