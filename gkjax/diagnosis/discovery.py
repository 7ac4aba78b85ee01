"""Finding the policy, the config and the scene in the folder of a training run or of a repository.

A file is picked only if it is the one of its kind that fits the others. Where several do, the user is asked.
"""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from gkjax.contract.load import load_draft
from gkjax.core.errors import GkjaxError, InvalidInput
from gkjax.core.files import MAX_POLICY_BYTES, PathLike, existing_file, read_bytes
from gkjax.core.findings.scenes import some
from gkjax.policy.load import policy_widths
from gkjax.sim.scene import load_scene
from gkjax.sim.scene_files import INCLUDE_TAG, MAX_BYTES

MAX_FILES = 200_000

_SUFFIXES = {"policy": (".onnx", ".pt", ".jit"), "contract": (".yaml", ".yml"), "scene": (".xml", ".urdf")}
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__")
_CHECKPOINT = re.compile(r"model_\d+\.pt")  # rsl_rl's, of which a run has hundreds; they hold no network


class FoundFiles(NamedTuple):
    """The three files of a setup."""

    policy: Path
    contract: Path
    scene: Path


def _listing(folder: Path) -> list[Path]:
    """Return the files under a folder, without hidden folders, environments and gkjax's own results."""
    files: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _SKIPPED_FOLDERS]
        if "result.json" not in names or Path(parent) == folder:
            files += [Path(parent, name) for name in names if not _CHECKPOINT.fullmatch(name)]
        if len(files) > MAX_FILES:
            raise InvalidInput(f"{folder}: holds over {MAX_FILES} files; give the folder of one run")
    return sorted(files)


def _usable(files: Sequence[Path], check: Callable[[Path], object]) -> tuple[list[Path], list[str]]:
    """Return the files that pass a check, and why each of the others does not."""
    passing = []
    refusals = []
    for file in files:
        try:
            check(file)
            passing.append(file)
        except GkjaxError as refusal:
            refusals.append(str(refusal))
    return passing, refusals


def _only(folder: Path, key: str, passing: Sequence[Path], refusals: Sequence[str]) -> Path:
    """Return the one file that passed, or ask the user for the key."""
    if len(passing) > 1:
        raise InvalidInput(f"{folder}: {key}: there is a choice of {some(list(map(str, passing)))}; give {key}=PATH")
    if not passing:
        nearest = f" ({refusals[0]})" if refusals else ""
        raise InvalidInput(f"{folder}: {key}: found none that gkjax can use{nearest}; give {key}=PATH")
    return passing[0]


def _whole_scenes(files: Sequence[Path]) -> list[Path]:
    """Return the MJCF files that no other includes, or if there are none, the URDFs."""
    texts = {file: read_bytes(file, "scene", MAX_BYTES) for file in files if file.stat().st_size <= MAX_BYTES}
    models = {file: text for file, text in texts.items() if re.search(rb"<mujoco\b", text) and b"<robot" not in text}
    included = set()
    for file, text in models.items():
        included |= {(file.parent / os.fsdecode(name)).resolve() for name in INCLUDE_TAG.findall(text)}
    whole = [file for file in models if file.resolve() not in included]
    return whole or [file for file, text in texts.items() if b"<robot" in text]


def _nearest(files: Sequence[Path], to: Path) -> list[Path]:
    """Return the files that share the deepest folder with another."""
    depths = [len(Path(os.path.commonpath([file.absolute(), to.absolute()])).parts) for file in files]
    return [file for file, depth in zip(files, depths) if depth == max(depths)]


def find_files(folder: Path, contract: PathLike | None, scene: PathLike | None, robot: str | None) -> FoundFiles:
    """Return the policy in a folder, with its config and its scene where those are not given.

    `folder` may also be the policy itself. The other files are then looked for in the folder that holds it.
    """
    policy = None if folder.is_dir() else folder
    if policy:
        folder = existing_file(policy, "policy", MAX_POLICY_BYTES).parent
    listing = _listing(folder)
    files = {key: [file for file in listing if file.suffix.lower() in own] for key, own in _SUFFIXES.items()}
    actors = [file for file in files["policy"] if file.stem != "encoder"]
    policy = policy or _only(folder, "policy", *_usable(actors, policy_widths))
    found_scene = Path(scene) if scene else _only(folder, "scene", _whole_scenes(files["scene"]), [])
    if contract:
        return FoundFiles(policy, Path(contract), found_scene)
    naming = load_scene(found_scene).naming(robot)
    configs = [*files["contract"], policy]
    passing, refusals = _usable(configs, lambda file: load_draft(file, naming, policy=policy).complete())
    written = [file for file in passing if file != policy]  # a policy's metadata is compared with any config anyway
    refusals = sorted(refusals, key=lambda refusal: "not a config" in refusal)
    return FoundFiles(policy, _only(folder, "contract", _nearest(written or passing, policy), refusals), found_scene)
