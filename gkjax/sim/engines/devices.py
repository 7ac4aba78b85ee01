"""Sharing a batch among devices. Each takes one whole chunk, so a trial's bits do not depend on how many there are."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gkjax.core.errors import InvalidInput
from gkjax.core.files import MIB
from gkjax.core.programs import Program

T = TypeVar("T")
_BY_LANE, _WHOLE = PartitionSpec("lanes"), PartitionSpec()
_USABLE = 0.8  # of a device's memory; the rest is for the controller and the compiler


class Devices:
    """Arrays with a leading axis of lanes are cut evenly among `devices`."""

    def __init__(self, devices: Sequence[Any]) -> None:
        self.all = tuple(devices)
        self._mesh = Mesh(np.array(self.all), ("lanes",)) if len(self.all) > 1 else None

    def put(self, tree: T, whole: bool = False) -> T:
        """With `whole`, every device gets all of `tree`."""
        place = NamedSharding(self._mesh, _WHOLE if whole else _BY_LANE) if self._mesh else self.all[0]
        return jax.device_put(tree, place)

    def program(self, function: Callable[..., Any], arguments: int, whole: int = 0, origin: Any = None) -> Program:
        """`function` on each device's own lanes. The first `whole` of its `arguments` have no lanes."""
        if not (mesh := self._mesh):
            return Program(function, self.all[0], origin)
        specs = (_WHOLE,) * whole + (_BY_LANE,) * (arguments - whole)
        sharded = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=_BY_LANE, check_vma=False)
        places = tuple(NamedSharding(mesh, spec) for spec in specs)  # left to JAX, an empty array would be whole
        return Program(sharded, self.all[0], in_shardings=places, out_shardings=places[-1])


def _memory(device: Any) -> float:
    if limit := (device.memory_stats() or {}).get("bytes_limit"):
        return float(limit)
    return float(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")) if hasattr(os, "sysconf") else np.inf


def fitting_chunk(asked: int | None, usual: int, lane_bytes: int, device: Any, at_once: int) -> int:
    """`asked`, or else the largest power of two up to `usual` of which `at_once` chunks fit the device's memory."""
    memory = _memory(device)
    most = max(1.0, _USABLE * memory / (lane_bytes * at_once))
    if asked and asked > most:
        need = f"{asked} trials at once need about {asked * lane_bytes * at_once / MIB / 1024:.1f} GiB"
        has = f"the {device.device_kind} has {memory / MIB / 1024:.1f}"
        raise InvalidInput(f"chunk: {need}, and {has}; give at most {int(most)}")
    return asked or 1 << (int(min(usual, most)).bit_length() - 1)
