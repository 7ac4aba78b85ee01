"""Traced programs, kept on disk. XLA's own cache saves the compilation, but not the seconds of Python before it."""

import contextlib
import functools
import hashlib
import pickle
import sys
import threading
import types
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import mujoco

from gkjax.core.errors import InvalidInput
from gkjax.core.files import cache_dir, replacing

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
        return getattr(value, "fingerprinted_by", None) if not isinstance(value, type) else None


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


T = TypeVar("T")


def use_disk_cache() -> None:
    """Keep compiled programs between runs, unless the host program has set JAX's cache itself."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError):  # with no cache, runs are slower and no different
            (folder := cache_dir() / "xla").mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def cpu_options(device: Any) -> dict[str, Any] | None:
    """Compiler options that keep a CPU program on one thread.

    Whole chunks share the cores better than XLA's thread pool does, and `cores.mjx_workers` counts on it.
    """
    return {"xla_cpu_multi_thread_eigen": False} if device.platform == "cpu" else None


class Program:
    """`jax.jit(function)` for arguments of one shape, compiled by whichever thread calls it first.

    With an `origin`, which holds all that `function` depends on, later runs need not trace it.
    """

    def __init__(self, function: Callable[..., Any], device: Any, origin: Any = None, **options: Any) -> None:
        self._function, self._origin = function, origin
        self._options: dict[str, Any] = options | {"compiler_options": cpu_options(device)}
        self._device, self._lock = device, threading.Lock()
        self._compiled: Callable[..., Any] | None = None

    def __call__(self, *args: Any) -> Any:
        if self._compiled is None:
            with self._lock, jax.default_device(self._device):
                self._compiled = self._compiled or self._compile(args)
        return self._compiled(*args)

    def _compile(self, args: Any) -> Callable[..., Any]:
        function = self._function
        if self._origin is not None and self._device.platform == "cpu":
            function = traced_before(function, self._origin, args, "cpu")
        return jax.jit(function, **self._options).lower(*args).compile()


def select(condition: Any, chosen: T, otherwise: T) -> T:
    """`jnp.where` over two pytrees, for a scalar condition."""
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), chosen, otherwise)
