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


def unpack(records: bytes, widths: Mapping[str, int]) -> dict[str, np.ndarray]:
    """The arrays of the whole rows in `records`."""
    width = sum(widths.values())
    rows = len(records) // (width * NUMBER.itemsize)
    table = np.frombuffer(records, NUMBER, rows * width).reshape(rows, width)
    parts = zip(widths, np.split(table, np.cumsum(list(widths.values()))[:-1], axis=1))
    return {name: part[:, 0].astype(_STORED_AS[name]) if name in _STORED_AS else part for name, part in parts}
