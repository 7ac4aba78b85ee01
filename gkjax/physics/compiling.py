"""How gkjax compiles JAX programs: once, cached on disk, and on one thread each on a CPU."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from gkjax.files import cache_dir
from gkjax.physics.traced import traced_before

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
