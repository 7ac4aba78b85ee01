"""A trained adversary as a file: an .npz of its weights, with its description as JSON and a checksum over both."""

import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.schema import Count, NonNegative, Record, validate
from gkjax.trace.archive import parse_json, read_archive

SCHEMA = "gkjax/adversary/v1"
FILE = "adversary.npz"  # in a result's folder
FEWEST_STEPS = 16_384  # before these an adversary is little more than noise
Weights = Mapping[str, np.ndarray]  # `mean` and `var` of the input, then `kernel0`, `bias0` and so on


class TrainingRecord(Record):
    """How long an adversary trained, and why it stopped."""

    steps: Count
    seconds: NonNegative
    stopped: Literal["won", "timesteps", "max_seconds"]

    @property
    def cut_short(self) -> bool:
        """Whether time ran out before the adversary could learn anything."""
        return self.stopped == "max_seconds" and self.steps < FEWEST_STEPS


class Description(Record):
    """What an adversary was trained against, and for how long."""

    arena: str
    victim: str
    budgets: dict[str, NonNegative]
    key: str | None  # the hash of all that it was trained for; None where the victim has no hash
    training: TrainingRecord


class Adversary(NamedTuple):
    """A trained adversary, as its file holds it."""

    weights: Weights
    about: Description


def checksum(arrays: Weights) -> str:
    """Return a hash of the arrays' names, shapes and values."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def to_bytes(adversary: Adversary) -> bytes:
    """Return the content of an adversary's file."""
    arrays: dict[str, Any] = {"meta": np.array(json.dumps({"schema": SCHEMA} | adversary.about.model_dump()))}
    arrays |= adversary.weights
    stream = io.BytesIO()
    np.savez(stream, sha256=checksum(arrays), **arrays)
    return stream.getvalue()


def _is_network(weights: Weights) -> bool:
    layers = [(weights.get(f"kernel{i}"), weights.get(f"bias{i}")) for i in range(len(weights) // 2 - 1)]
    if not layers or len(weights) % 2 or not {"mean", "var"} <= weights.keys():
        return False
    width = weights["mean"].shape
    if len(width) != 1 or weights["var"].shape != width:
        return False
    for kernel, bias in layers:
        if kernel is None or bias is None or bias.ndim != 1 or kernel.shape != width + bias.shape:
            return False
        width = bias.shape
    return all(array.dtype == np.float32 and np.isfinite(array).all() for array in weights.values())


def read_adversary(path: Path) -> Adversary:
    """Read an adversary's file, or refuse one that is damaged or of another version."""
    try:
        arrays = read_archive(path)
        meta = parse_json(str(arrays.get("meta")), path)
    except InvalidInput:
        raise InvalidInput(f"{path}: not a whole archive of an adversary") from None
    schema = meta.pop("schema", None)
    if schema != SCHEMA:
        refusal = Unsupported if str(schema).startswith("gkjax/adversary/") else InvalidInput
        raise refusal(f"{path}: schema: this gkjax reads {SCHEMA}, not {schema!s:.60}")
    if str(arrays.pop("sha256", None)) != checksum(arrays):
        raise InvalidInput(f"{path}: sha256: its content has changed since it was written")
    del arrays["meta"]
    if not _is_network(arrays):
        raise InvalidInput(f"{path}: its arrays are not the layers of a network")
    return Adversary(arrays, validate(Description, meta, path))
