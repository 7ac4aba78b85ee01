"""Traced programs, kept on disk. XLA's own cache saves the compilation, but not the seconds of Python before it."""

import contextlib
import functools
import hashlib
import pickle
import sys
import types
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import mujoco

from gkjax.errors import InvalidInput
from gkjax.files import cache_dir, replacing
from gkjax.physics.scene import Scene

_VERSIONED = {"gkjax", "jax", "jaxlib", "mujoco", "numpy", *sys.stdlib_module_names} - {"__main__"}
_CHECKSUM_BYTES = 32


def storable(*classes: Any) -> None:
    """Name the NamedTuples that such programs return."""
    for own in classes:
        jax.export.register_namedtuple_serialization(own, serialized_name=f"{own.__module__}.{own.__name__}")


@functools.cache
def _code() -> list[Any]:
    sources = b"".join(file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py")))
    return [hashlib.sha256(sources).digest(), *map(metadata.version, ("jax", "jaxlib", "mujoco-mjx", "numpy"))]


class _Fingerprint(pickle.Pickler):
    """Pickling visits all that an object holds, so nothing can be left out of the key. The bytes are only hashed."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        super().__init__(types.SimpleNamespace(write=self.hash.update), pickle.HIGHEST_PROTOCOL)
        self.fast = True  # so that equal values give equal bytes, whether or not they are one object

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, type | types.FunctionType) and value.__module__.partition(".")[0] not in _VERSIONED:
            raise pickle.PicklingError("a user's code may have changed")
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        return value.model if isinstance(value, Scene) else None


def _key(origin: Any, args: Any, platform: str) -> str | None:
    settings = {name: str(value) for name, value in jax.config.values.items() if "cache" not in name}
    shapes = [str(jax.tree.structure(args)), *(str(jax.typeof(leaf)) for leaf in jax.tree.leaves(args))]
    try:
        (fingerprint := _Fingerprint()).dump((origin, shapes, platform, settings, _code(), mujoco.__version__))
    except (pickle.PicklingError, AttributeError, TypeError, ValueError):  # it holds a closure or a live resource
        return None
    return fingerprint.hash.hexdigest()


def _read(file: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        content = file.read_bytes()
        if content[:_CHECKSUM_BYTES] == hashlib.sha256(program := content[_CHECKSUM_BYTES:]).digest():
            return program
    return None


def traced_before(function: Callable[..., Any], origin: Any, args: Any, platform: str) -> Callable[..., Any]:
    """`function` for arguments like `args`, without running its Python again. `origin` holds all that it depends on."""
    if (key := _key(origin, args, platform)) is None:
        return function
    if (program := _read(file := cache_dir() / "traced" / key)) is None:
        leaves, tree = jax.tree.flatten(args)
        flat = jax.jit(lambda *given: function(*jax.tree.unflatten(tree, given)))
        shapes = [jax.ShapeDtypeStruct(own.shape, own.dtype) for own in map(jax.typeof, leaves)]
        program = bytes(jax.export.export(flat, platforms=[platform])(*shapes).serialize())
        with contextlib.suppress(InvalidInput), replacing(file) as scratch:  # with no cache, runs are only slower
            scratch.write_bytes(hashlib.sha256(program).digest() + program)
    exported = jax.export.deserialize(bytearray(program))
    return lambda *given: exported.call(*jax.tree.leaves(given))
