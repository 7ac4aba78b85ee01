"""The journal: the file that a recording grows in until the recorder is closed.

Its first line is JSON, with the manifest and the width of each array. One record of float64 numbers follows for each
row, with the arrays side by side. Rows are only ever appended, so whatever a crash leaves is a valid journal up to
its last whole row.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

SCHEMA = "gkjax/journal/v1"
SUFFIX = ".part"
MAGIC = b'{"schema": "gkjax/journal/'
NUMBER = np.dtype("<f8")
_SCALAR_TYPES = {"reset": bool, "episode_step": np.int64}


def header(manifest: Mapping[str, Any], widths: Mapping[str, int]) -> bytes:
    """Return a journal's first line. `widths` says how many numbers each array has in a record, in their order."""
    line = json.dumps({"schema": SCHEMA, "manifest": manifest, "widths": widths}, allow_nan=False)
    return line.encode() + b"\n"


def unpack(records: bytes, widths: Mapping[str, int]) -> dict[str, np.ndarray]:
    """Return the arrays of a trace from what follows a journal's first line. A last row that is cut is left out."""
    record_width = sum(widths.values())
    rows = len(records) // (record_width * NUMBER.itemsize)
    table = np.frombuffer(records, NUMBER, rows * record_width).reshape(rows, record_width)

    arrays = {}
    start = 0
    for name, width in widths.items():
        if name in _SCALAR_TYPES:
            arrays[name] = table[:, start].astype(_SCALAR_TYPES[name])
        else:
            arrays[name] = table[:, start : start + width]
        start += width
    return arrays | _physics_steps(arrays)


def _physics_steps(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Give each physics step a row of its own. A record holds all those of its policy step side by side."""
    if not arrays.keys() >= {"p/qpos", "p/qvel", "qpos", "qvel", "target"}:
        return {}
    rows, qpos_width = arrays["qpos"].shape
    qvel_width = arrays["qvel"].shape[1]
    substeps = arrays["p/qpos"].shape[1] // qpos_width
    if arrays["p/qpos"].shape[1] != substeps * qpos_width or arrays["p/qvel"].shape[1] != substeps * qvel_width:
        return {}

    step, substep = np.divmod(np.arange(rows * substeps), substeps)
    return {
        "p/qpos": arrays["p/qpos"].reshape(-1, qpos_width),
        "p/qvel": arrays["p/qvel"].reshape(-1, qvel_width),
        "p/ctrl": arrays["target"][step],
        "p/step": step,
        "p/substep": substep,
    }
