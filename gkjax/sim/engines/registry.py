"""Choosing an engine by name, and what there is to say about the choice afterwards."""

from collections.abc import Iterable

import jax

from gkjax.core.result import Finding
from gkjax.sim.engines.native import NativeEngine
from gkjax.sim.plant import Engine, EngineOptions, Plant

TITLES = {"mjx": "MJX", "warp": "Warp"}  # the engines that the native one checks


def resolve_engine(name: str) -> str:
    """`auto` is MJX where JAX has an accelerator, and native, the faster one, on a CPU."""
    if name == "auto":
        return "native" if jax.default_backend() == "cpu" else "mjx"
    return name


def make_engine(name: str, plant: Plant, options: EngineOptions) -> Engine:
    if name == "native":
        return NativeEngine(plant, options)
    from gkjax.sim.engines.mjx import MjxEngine  # MJX takes a second to import
    from gkjax.sim.engines.warp import WarpEngine

    return (WarpEngine if name == "warp" else MjxEngine)(plant, options)


def engine_findings(name: str, options: EngineOptions, engines: Iterable[Engine]) -> list[Finding]:
    found = []
    if options.iterations and name not in TITLES:
        found.append(Finding("KEY_UNUSED", f"solver_iterations tunes MJX and Warp, and the {name} engine ran"))
    if options.contacts and name != "warp":
        found.append(Finding("KEY_UNUSED", f"max_contacts tunes Warp, and the {name} engine ran"))
    if count := sum(engine.overflowed for engine in engines):
        text = f"Warp's contact buffer overflowed in {count} trials, which ran natively instead; raise max_contacts"
        found.append(Finding("CONTACT_OVERFLOW", text))
    return found
