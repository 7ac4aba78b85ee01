"""Saying what a file is, when it is not what a key asked for.

A loader that cannot read a file asks here before it calls the file damaged. A sound file of another kind is then named
for what it is, with the next step.
"""

import re
from typing import NamedTuple

HEAD_BYTES = 4096  # how much of a file's start is looked at

_PICKLE_START = re.compile(rb"\x80[\x02-\x05]")
_JAX_MODULES = re.compile(rb"brax|flax|jax\._src|jaxlib")
_TABLE_SEPARATORS = ",;\t"
_LEAST_TABLE_COLUMNS = 3


class FileKind(NamedTuple):
    """What a file is.

    Attributes:
        name: Such as "an MCAP recording".
        next_step: How to get from such a file to one that gkjax uses, or which key takes it.
    """

    name: str
    next_step: str


_LOG_STEP = "it holds a log, so see docs/traces.md"
_SCENE_STEP = "it describes a robot, so give it as scene="
_EXPORT_STEP = "load it in the code that trained it, and export the policy to ONNX"

_BY_FIRST_BYTES = {
    b"version https://git-lfs": FileKind("a Git LFS pointer", "run `git lfs pull` to get the file itself"),
    b"\x89MCAP": FileKind("an MCAP recording", _LOG_STEP),
    b"#ROSBAG": FileKind("a ROS 1 bag", _LOG_STEP),
    b"SQLite format 3": FileKind("an SQLite database, such as a ROS 2 bag", _LOG_STEP),
    b"PAR1": FileKind("a Parquet table", _LOG_STEP),
    b"\x93NUMPY": FileKind("a single NumPy array", "save all the arrays of a trace in one .npz, as in docs/traces.md"),
    b"\x89HDF": FileKind("an HDF5 file", "export a policy in it to ONNX, or convert a log as in docs/traces.md"),
    b"\x1f\x8b": FileKind("a gzip archive", "unpack it"),
    b"PXR-USDC": FileKind("a USD stage", "give the robot's MJCF or URDF as scene="),
    b"#usda": FileKind("a USD stage", "give the robot's MJCF or URDF as scene="),
}
_BY_XML_TAG = {
    "<mujoco": FileKind("an MJCF model", _SCENE_STEP),
    "<robot": FileKind("a URDF model", _SCENE_STEP),
    "<html": FileKind("a web page", "download the raw file, and not the page that shows it"),
}
_JAX_PICKLE = FileKind("a pickle of JAX parameters, as Brax and Flax save them", _EXPORT_STEP)
_PICKLE = FileKind("a Python pickle, which gkjax never runs", _EXPORT_STEP)
_TABLE = FileKind("a CSV table", "it may be a log (docs/traces.md), commands (schedule=) or a clip (motion=)")


def _is_table(text: str) -> bool:
    """Return whether the first two lines have the same, not small, number of cells."""
    lines = text.splitlines()[:2]
    if len(lines) < 2 or any(": " in line or line.startswith("#") for line in lines):  # those are YAML
        return False
    for separator in _TABLE_SEPARATORS:
        first, second = (line.count(separator) + 1 for line in lines)
        is_cut_short = len(text) >= HEAD_BYTES // 2 and text.count("\n") < 2  # its rows are longer than the head
        if first >= _LEAST_TABLE_COLUMNS and (first == second or is_cut_short):
            return True
    return False


def file_kind(content: bytes) -> FileKind | None:
    """Recognise a file by its start, or return None. ONNX files, zip archives and YAML are left to their loaders."""
    head = content[:HEAD_BYTES]
    for start, kind in _BY_FIRST_BYTES.items():
        if head.startswith(start):
            return kind
    if _PICKLE_START.match(head):
        return _JAX_PICKLE if _JAX_MODULES.search(head) else _PICKLE

    text = head.decode("utf-8-sig", errors="replace")
    if not re.sub(r"\s", "", text).isprintable():
        return None
    if text.lstrip().startswith("<"):
        return next((kind for tag, kind in _BY_XML_TAG.items() if tag in text.lower()), None)
    return _TABLE if _is_table(text) else None


def wrong_kind(content: bytes, wanted: str) -> str | None:
    """Word the refusal of a file that is of another kind than `wanted`, such as "a policy", or return None."""
    kind = file_kind(content)
    return None if kind is None else f"{kind.name}, and not {wanted}; {kind.next_step}"
