"""Downloading the pinned third-party files that `downloads.json` lists."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from urllib.parse import quote

from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.files import data_dir, sha256


@dataclass(frozen=True)
class PinnedFile:
    """`name` is the path inside the set's folder, and `source` the path inside the repository."""

    name: str
    source: str
    sha256: str


@dataclass(frozen=True)
class PinnedSet:
    """Files of one commit of one GitHub repository, `owner/name`."""

    repository: str
    commit: str
    files: tuple[PinnedFile, ...]


@dataclass(frozen=True)
class FetchedSets:
    """The folder of each set that `fetch` was asked for."""

    sets: dict[str, str]


def _read_registry() -> dict[str, PinnedSet]:
    text = resources.files("gkjax.api").joinpath("downloads.json").read_text(encoding="utf-8")
    return {
        name: PinnedSet(entry["repository"], entry["commit"], tuple(PinnedFile(**f) for f in entry["files"]))
        for name, entry in json.loads(text).items()
    }


SETS = _read_registry()
HOST = "https://raw.githubusercontent.com"
TIMEOUT_S = 30


def fetch_sets(
    sets: Sequence[str],
    *,
    folder: Path | None = None,
    mirror: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> dict[str, Path]:
    """Download the files that each set lacks, and return each set's folder, `<folder>/<set>`.

    `folder` defaults to `data_dir()`. Files come from `<mirror>/<repository>/<commit>/<path>`, and
    `progress` is given `<set>/<file>` before each download. A file that is there with another hash is
    left alone and refused before anything is downloaded.
    """
    for name in sets:
        if name not in SETS:
            raise InvalidInput(f"unknown set {name}; {suggest(name, SETS)}")
    if mirror is not None and not mirror.startswith(("http://", "https://")):
        raise InvalidInput(f"mirror {mirror} is not a URL; start it with http:// or https://")
    root = data_dir() if folder is None else Path(folder).expanduser()
    folders = {name: root / name for name in sets}
    missing = [(name, file) for name in folders for file in SETS[name].files if _lacks(folders[name], file)]
    for name, file in missing:
        if progress:
            progress(f"{name}/{file.name}")
        url = f"{(mirror or HOST).rstrip('/')}/{SETS[name].repository}/{SETS[name].commit}/{quote(file.source)}"
        _download(url, folders[name] / file.name, file.sha256)
    return folders


def _lacks(folder: Path, file: PinnedFile) -> bool:
    path = folder / file.name
    try:
        found = sha256(path)
    except FileNotFoundError:
        return True
    except OSError as error:
        raise InvalidInput(f"{path}: cannot read ({error.strerror}); choose another folder") from None
    if found != file.sha256:
        raise InvalidInput(f"{path}: differs from the pinned file; move or delete it, then fetch again")
    return False


def _download(url: str, path: Path, digest: str) -> None:
    """pooch writes to a scratch file and moves it into place only when its hash is right."""
    import pooch
    import requests  # type: ignore[import-untyped]

    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        downloader = pooch.HTTPDownloader(timeout=TIMEOUT_S, chunk_size=2**16)
        path.parent.mkdir(parents=True, exist_ok=True)
        pooch.retrieve(url, f"sha256:{digest}", fname=path.name, path=path.parent, downloader=downloader)
    except requests.HTTPError as error:
        raise InvalidInput(f"{path.name}: HTTP {error}; retry, or use another mirror") from None
    except requests.RequestException as error:
        raise InvalidInput(
            f"{url}: download failed ({type(error).__name__}); check the network, or use another mirror"
        ) from None
    except ValueError:
        raise InvalidInput(
            f"{url}: the download does not have the pinned sha256 and was discarded; retry, or use another mirror"
        ) from None
    except OSError as error:
        raise InvalidInput(f"{path}: cannot write ({error.strerror or error}); choose another folder") from None
    finally:
        logger.setLevel(level)
