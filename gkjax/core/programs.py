"""How gkjax compiles JAX programs, and where it runs them.

A program is compiled once and kept on disk. XLA's own cache saves the compilation, but not the seconds of Python
tracing before it, so the traced program is stored too.
"""

import contextlib
import hashlib
import importlib
import os
import pickle
import sys
import threading
import types
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gkjax.core.caching import cached_bytes, source_digest
from gkjax.core.errors import InvalidInput
from gkjax.core.files import MIB, cache_dir, write_text

T = TypeVar("T")

_LIBRARIES = ("jax", "jaxlib", "mujoco", "mujoco-mjx", "numpy")
_VERSIONED_MODULES = {"gkjax", "jax", "jaxlib", "mujoco", "numpy", *sys.stdlib_module_names} - {"__main__"}
_BY_LANE = PartitionSpec("lanes")
_WHOLE = PartitionSpec()
_USABLE_MEMORY = 0.8  # of a device's memory; the rest is for the controller and the compiler
_ZSTANDARD = b"\x28\xb5\x2f\xfd"  # how its streams begin
_GIB = 1024 * MIB
_ONE_THREAD = {"xla_cpu_multi_thread_eigen": False, "xla_disable_hlo_passes": "cpu-parallel-task-assigner"}


def _is_whole(entry: bytes) -> bool:
    """Say whether one of JAX's entries, which it compresses with zlib or with Zstandard, can be read to its end."""
    library = "zlib"
    if entry.startswith(_ZSTANDARD):
        library = "compression.zstd" if sys.version_info >= (3, 14) else "zstandard"
    try:
        importlib.import_module(library).decompress(entry)
    except Exception:  # each library has an error of its own
        return False
    return True


def remove_damaged_entries(folder: Path) -> None:
    """Remove the entries of JAX's cache that were cut short, about which JAX would warn at every run and do nothing.

    An index lists the entries that were found whole, so each is read only once.
    """
    index = folder / "checked.txt"
    known = set(index.read_text(errors="replace").split()) if index.exists() else set()
    whole = set()
    for entry in folder.glob("*-cache"):
        with contextlib.suppress(FileNotFoundError):  # another run may have removed it
            status = entry.stat()
            state = f"{entry.name}:{status.st_size}:{status.st_mtime_ns}"
            if state in known or _is_whole(entry.read_bytes()):
                whole.add(state)
            else:
                entry.unlink()
    if whole != known:
        with contextlib.suppress(InvalidInput):
            write_text(index, "\n".join(sorted(whole)))


def use_disk_cache() -> None:
    """Keep compiled programs between runs, unless the host program has set JAX's cache itself."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = cache_dir() / "xla"
    with contextlib.suppress(OSError):  # with no cache, runs are slower and no different
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
        remove_damaged_entries(folder)


def storable(*classes: Any) -> None:
    """Register the NamedTuples that a stored program returns, so that JAX can write and read them."""
    for named_tuple in classes:
        name = f"{named_tuple.__module__}.{named_tuple.__name__}"
        jax.export.register_namedtuple_serialization(named_tuple, serialized_name=name)


class _Fingerprint(pickle.Pickler):
    """Hashes all that an object holds. Pickling visits every part, so nothing is left out. The bytes are never loaded.

    An object that cannot be pickled may offer a stand-in as its `fingerprinted_by`.
    """

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        super().__init__(types.SimpleNamespace(write=self.hash.update), pickle.HIGHEST_PROTOCOL)
        self.fast = True  # so that equal values give equal bytes, whether or not they are one object

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, type | types.FunctionType):
            if value.__module__.partition(".")[0] not in _VERSIONED_MODULES:
                raise pickle.PicklingError("a user's code may have changed")
            return None
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        return getattr(value, "fingerprinted_by", None)


def _program_key(origin: Any, args: Any, platform: str) -> str | None:
    """Return the name under which a traced program is stored, or None for one that cannot be recognised later."""
    settings = {name: str(value) for name, value in jax.config.values.items() if "cache" not in name}
    shapes = [str(jax.typeof(leaf)) for leaf in jax.tree.leaves(args)]
    versions = [metadata.version(name) for name in _LIBRARIES]
    fingerprint = _Fingerprint()
    try:
        fingerprint.dump((origin, str(jax.tree.structure(args)), shapes, platform, settings, source_digest(), versions))
    except (pickle.PicklingError, AttributeError, TypeError, ValueError):  # it holds a closure or a live resource
        return None
    return fingerprint.hash.hexdigest()


def traced_before(function: Callable[..., Any], origin: Any, args: Any, platform: str) -> Callable[..., Any]:
    """Return `function` for arguments like `args`, in a form that does not run its Python again in later processes.

    Args:
        function: A function that JAX can trace.
        origin: An object that holds everything which `function` depends on. The stored program is keyed on it.
        args: An example of the arguments.
        platform: JAX's name for the kind of device, such as `cpu`.
    """
    key = _program_key(origin, args, platform)
    if key is None:
        return function

    def export() -> bytes:
        leaves, structure = jax.tree.flatten(args)
        flat = jax.jit(lambda *given: function(*jax.tree.unflatten(structure, given)))
        shapes = [jax.ShapeDtypeStruct(kind.shape, kind.dtype) for kind in map(jax.typeof, leaves)]
        return bytes(jax.export.export(flat, platforms=[platform])(*shapes).serialize())

    exported = jax.export.deserialize(bytearray(cached_bytes("traced", key, export)))
    return lambda *given: exported.call(*jax.tree.leaves(given))


def _quick_compiler_options() -> dict[str, Any]:
    has_older_generator = metadata.version("jaxlib").startswith("0.10.")
    return {"xla_cpu_use_fusion_emitters": False} if has_older_generator else {}


class Program:
    """`jax.jit(function)` for arguments of one shape, compiled by whichever thread calls it first.

    On a CPU it runs on one thread, because whole chunks of trials share the cores better than XLA's thread pool does.

    Args:
        function: A function that JAX can trace.
        device: Where the program runs.
        origin: An object that holds everything which `function` depends on. With it, later runs need not trace.
        quick: Use XLA's older code generator for a CPU, where there is one. It compiles a third sooner.
        options: Further arguments for `jax.jit`.
    """

    def __init__(
        self, function: Callable[..., Any], device: Any, origin: Any = None, quick: bool = False, **options: Any
    ) -> None:
        self._quick = quick
        self._function = function
        self._origin = origin
        self._device = device
        self._options = options
        self._lock = threading.Lock()
        self._jitted: Any = None
        self._compiled: dict[Any, Any] = {}  # by device

    @property
    def compiled(self) -> Any:
        """The compiled program on its own device, once it has run there."""
        return self._compiled.get(self._device)

    def __call__(self, *args: Any) -> Any:
        """Run the program, and compile it first if this is its first call."""
        return self.run_on(self._device, *args)

    def run_on(self, device: Any, *args: Any) -> Any:
        """Run the program on any device of its kind. Later devices wait for the first, and then find it on disk."""
        if device not in self._compiled:
            with jax.default_device(device):
                with self._lock:
                    if not self._compiled:
                        self._jitted = self._jit(args)
                        self._compiled[device] = self._jitted.lower(*args).compile()
                if device not in self._compiled:
                    self._compiled[device] = self._jitted.lower(*args).compile()
        return self._compiled[device](*args)

    def _jit(self, args: Any) -> Any:
        function = self._function
        options = dict(self._options)
        if self._device.platform == "cpu":
            options["compiler_options"] = dict(_ONE_THREAD)
            if self._quick:
                options["compiler_options"] |= _quick_compiler_options()
            if self._origin is not None:
                function = traced_before(function, self._origin, args, "cpu")
        return jax.jit(function, **options)


def host_device() -> Any:
    """Return the host's CPU. It adds that to the platforms that JAX may start, where the user has named only a GPU."""
    platforms = jax.config.values["jax_platforms"]
    if platforms and "cpu" not in platforms.split(","):
        jax.config.update("jax_platforms", f"{platforms},cpu")
    try:
        return jax.devices("cpu")[0]
    except RuntimeError as error:
        reason = str(error).splitlines()[0]
        raise InvalidInput(
            f"JAX_PLATFORMS: JAX cannot start with {platforms} and the CPU ({reason:.160}); unset it, or add ,cpu to it"
        ) from None


class Devices:
    """The devices that share a batch. An array with a leading axis of lanes is cut evenly among them."""

    def __init__(self, devices: Sequence[Any]) -> None:
        self.all = tuple(devices)
        self.first = self.all[0]
        self._mesh = Mesh(np.array(self.all), ("lanes",)) if len(self.all) > 1 else None

    @classmethod
    def cpu(cls) -> "Devices":
        """Return the host's CPU alone."""
        return cls([host_device()])

    def put(self, tree: T, whole: bool = False) -> T:
        """Copy a pytree to the devices. Each gets its own lanes, or with `whole` all of the pytree."""
        if self._mesh is None:
            return jax.device_put(tree, self.first)
        return jax.device_put(tree, NamedSharding(self._mesh, _WHOLE if whole else _BY_LANE))

    def program(self, function: Callable[..., Any], arguments: int, whole: int = 0, origin: Any = None) -> Program:
        """Return a program that runs `function` on each device's own lanes.

        Args:
            function: A function of arrays that have a leading axis of lanes.
            arguments: How many arguments it takes.
            whole: How many of the first arguments have no lanes, and go to every device whole.
            origin: As for `Program`.
        """
        mesh = self._mesh
        if mesh is None:
            return Program(function, self.first, origin)
        specs = (_WHOLE,) * whole + (_BY_LANE,) * (arguments - whole)
        sharded = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=_BY_LANE, check_vma=False)
        places = tuple(NamedSharding(mesh, spec) for spec in specs)  # left to JAX, an empty array would go whole
        return Program(sharded, self.first, in_shardings=places, out_shardings=places[-1])


def _memory_bytes(device: Any) -> float:
    limit = (device.memory_stats() or {}).get("bytes_limit")
    if limit:
        return float(limit)
    if hasattr(os, "sysconf"):
        return float(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return np.inf


def fitting_chunk(asked: int | None, usual: int, lane_bytes: int, device: Any, at_once: int) -> int:
    """Return a number of trials in a chunk such that `at_once` chunks fit the device's memory.

    That is `asked` where the user asked for one, and otherwise the largest power of two up to `usual`.
    """
    memory = _memory_bytes(device)
    most = max(1.0, _USABLE_MEMORY * memory / (lane_bytes * at_once))
    if asked and asked > most:
        raise InvalidInput(
            f"chunk: {asked} trials at once need about {asked * lane_bytes * at_once / _GIB:.1f} GiB, "
            f"and the {device.device_kind} has {memory / _GIB:.1f}; give at most {int(most)}"
        )
    return asked or 1 << (int(min(usual, most)).bit_length() - 1)
