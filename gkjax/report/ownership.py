"""Which files gkjax may replace: only those that it wrote, and that nobody has edited since.

A report carries a checksum of itself, so it is recognised wherever it lies. The other files of a result are listed,
with their hashes, in the result.json beside them. Earlier releases wrote neither, so their reports are recognised by
how they begin, and their other files by being no newer than their result.json.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gkjax.core.files import sha256
from gkjax.core.seals import is_as_sealed

_OPENINGS = (
    rb'\{\s*"schema": "gkjax/result/',
    rb"# gkjax \w+: [A-Z_]+\n",
    rb'<\?xml.{0,80}<testsuite name="gkjax ',
    rb"<!doctype.{0,400}<title>gkjax ",
)
_UNSEALED_REPORT = re.compile(b"|".join(_OPENINGS), re.DOTALL | re.IGNORECASE)
_UNLISTED_FILES = {  # what each command wrote beside its reports, before results listed their files
    "inspect": ("contract.yaml",),
    "infer": ("contract.yaml",),
    "run": ("trace.npz",),
    **dict.fromkeys(("repair", "doctor", "demo"), ("repaired.yaml",)),
    **dict.fromkeys(("gate", "attack"), ("adversary.npz",)),
    "replay": ("trajectory.npz", "episode.npz", "replay.gif", "replay.mp4"),
}
_COPYING_S = 2.0  # a copied folder's files get their times in any order


def is_own_report(path: Path) -> bool:
    """Say whether a file is a report of gkjax's, as it was written."""
    try:
        content = path.read_bytes()
    except (OSError, ValueError):
        return False
    is_unchanged = is_as_sealed(content)
    return bool(_UNSEALED_REPORT.match(content)) if is_unchanged is None else is_unchanged


def stored_result(path: Path) -> dict[str, Any]:
    """Return what a result.json holds, or nothing if the file is missing or is something else."""
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    is_result = isinstance(data, dict) and str(data.get("schema")).startswith("gkjax/result/")
    return data if is_result else {}


def _files_of(result: Path, folder: Path) -> set[str]:
    data = stored_result(result)
    present = {file.name: file for file in folder.iterdir() if file.is_file()}
    listed = data.get("files")
    if isinstance(listed, dict):
        return {name for name, digest in listed.items() if name in present and sha256(present[name]) == digest}
    if not data.get("summary"):
        return set()
    written = result.stat().st_mtime
    slack = {"trials.csv": _COPYING_S} | dict.fromkeys(_UNLISTED_FILES.get(str(data.get("command")), ()), 0.0)
    return {name for name in slack if name in present and present[name].stat().st_mtime <= written + slack[name]}


def own_files(folder: Path, results: Iterable[Path]) -> set[str]:
    """Return the names of the files in a folder that are still as one of these result.json files has them."""
    return set().union(*(_files_of(result, folder) for result in results if result.is_file()))
