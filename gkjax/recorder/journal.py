"""The file that a recording grows in: a line of JSON, then one float64 record for each row.

Rows only ever go on the end, so whatever a crash leaves is a valid journal up to its last whole row.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

SCHEMA = "gkjax/journal/v1"
SUFFIX = ".part"
MAGIC = b'{"schema": "gkjax/journal/'
NUMBER = np.dtype("<f8")
_STORED_AS = {"reset": bool, "episode_step": np.int64}


def header(manifest: Mapping[str, Any], widths: Mapping[str, int]) -> bytes:
    return json.dumps({"schema": SCHEMA, "manifest": manifest, "widths": widths}, allow_nan=False).encode() + b"\n"


def _physics_steps(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A record holds all the physics steps of its row side by side, and the trace one in each row."""
    if not arrays.keys() >= {"p/qpos", "p/qvel", "qpos", "qvel", "target"}:
        return {}
    rows, count = len(arrays["qpos"]), arrays["p/qpos"].shape[1] // arrays["qpos"].shape[1]
    if any(arrays[f"p/{name}"].shape[1] != count * arrays[name].shape[1] for name in ("qpos", "qvel")):
        return {}
    states = {f"p/{name}": arrays[f"p/{name}"].reshape(-1, arrays[name].shape[1]) for name in ("qpos", "qvel")}
    step, substep = np.divmod(np.arange(rows * count), count)
    return states | {"p/ctrl": arrays["target"][step], "p/step": step, "p/substep": substep}


def unpack(records: bytes, widths: Mapping[str, int]) -> dict[str, np.ndarray]:
    """The arrays of the whole rows in `records`."""
    width = sum(widths.values())
    rows = len(records) // (width * NUMBER.itemsize)
    table = np.frombuffer(records, NUMBER, rows * width).reshape(rows, width)
    parts = zip(widths, np.split(table, np.cumsum(list(widths.values()))[:-1], axis=1))
    arrays = {name: part[:, 0].astype(_STORED_AS[name]) if name in _STORED_AS else part for name, part in parts}
    return arrays | _physics_steps(arrays)
