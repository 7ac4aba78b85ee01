"""Choosing an engine by name."""

import jax

from gkjax.errors import Unsupported
from gkjax.physics.engine import Engine, EngineOptions, Plant
from gkjax.physics.native import NativeEngine


def resolve_engine(name: str) -> str:
    """`auto` is MJX where JAX has an accelerator, and native, the faster one, on a CPU."""
    if name == "warp":
        raise Unsupported("engine: warp is not available in this release; use engine=mjx or engine=native")
    if name == "auto":
        return "native" if jax.default_backend() == "cpu" else "mjx"
    return name


def make_engine(name: str, plant: Plant, options: EngineOptions) -> Engine:
    if name == "native":
        return NativeEngine(plant, options)
    from gkjax.physics.mjx_engine import MjxEngine  # MJX takes a second to import

    return MjxEngine(plant, options)
