"""Every use of another library's private API, so that an upgrade which moves one breaks only this module.

Each function names what it relies on, and tests/simulation/test_private_apis.py fails with that name when it moves.
JAX, MJX and Warp are imported inside the functions, because they take a second to import.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import mujoco

from gkjax.core import Array
from gkjax.core.threads import XLA_POOL

_COLLIDER_LOCK = threading.RLock()
_POOL_LOCK = threading.Lock()


def changes_constants(fields: Iterable[str]) -> bool:
    """Say whether `mj_setConst` must run after these model fields change. It reads `MjModel._setconst_inputs`."""
    return not set(fields).isdisjoint(mujoco.MjModel._setconst_inputs)


def cpu_with_one_thread() -> Any:
    """Return a new JAX device, which has one thread of its own. It calls `jaxlib.xla_client.make_cpu_client`."""
    import jax
    from jaxlib import xla_client

    jax.devices("cpu")  # JAX's own pool must have its size before the setting changes
    with _POOL_LOCK:
        before = os.environ.get(XLA_POOL)
        os.environ[XLA_POOL] = "1"
        try:
            client: Any = xla_client.make_cpu_client(asynchronous=False, num_devices=1)
            return client.devices()[0]
        finally:
            if before is None:
                del os.environ[XLA_POOL]
            else:
                os.environ[XLA_POOL] = before


def mjx_data_field(data: Any, name: str) -> Array:
    """Return a field of MJX's data by its name in MjData. MJX keeps some of them in `Data._impl`."""
    if hasattr(data._impl, name):
        return getattr(data._impl, name)
    return getattr(data, name)


@contextlib.contextmanager
def mjx_plane_collider(collide: Callable[[Any, Any], tuple[Array, Array, Array]], points: int) -> Iterator[None]:
    """Make MJX collide planes with meshes and boxes through `collide`, for steps that are traced inside this block.

    MJX has no option for that, so this edits `collision_driver._COLLISION_FUNC`, and restores it afterwards.

    Args:
        collide: Takes MJX's plane and convex geom, and gives the distance, position and frame of each contact.
        points: How many contacts it gives.
    """
    from mujoco.mjx._src import collision_convex, collision_driver
    from mujoco.mjx._src.types import GeomType

    pairs = ((GeomType.PLANE, GeomType.MESH), (GeomType.PLANE, GeomType.BOX))
    table = collision_driver._COLLISION_FUNC
    with _COLLIDER_LOCK:
        original = {pair: table[pair] for pair in pairs}
        table.update(dict.fromkeys(pairs, collision_convex.collider(ncon=points)(collide)))
        try:
            yield
        finally:
            table.update(original)


def mjx_contact_frame(normal: Array) -> Array:
    """Return the axes that MJX gives a contact with this normal. It calls `mjx._src.math.make_frame`."""
    from mujoco.mjx._src import math

    return math.make_frame(normal)


def warp_without_warnings(model: Any) -> Any:
    """Return a Warp model that prints nothing when a buffer overflows. It sets `opt._impl.warn_overflow`."""
    return model.tree_replace({"opt._impl.warn_overflow": 0})


def warp_faults(data: Any) -> tuple[Array, Array]:
    """Say whether a Warp step was unstable, and whether a buffer overflowed. It reads `Data._impl.overflow`.

    After an unstable step Warp resets the velocities, so the state alone would hide it.
    """
    from mujoco.mjx.third_party.mujoco_warp import OverflowType as Flag

    buffers = Flag.ALL & ~(Flag.BADQACC | Flag.ITERATIONS | Flag.LS_ITERATIONS)
    flags = data._impl.overflow
    return (flags & int(Flag.BADQACC)) != 0, (flags & int(buffers)) != 0
