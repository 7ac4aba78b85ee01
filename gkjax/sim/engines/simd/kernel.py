"""Compiles a traced kernel for this machine's CPU, keeps the machine code on disk, and calls it."""

import ctypes
import functools
import hashlib
import json
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from gkjax.core.caching import cached_bytes, digest, source_digest
from gkjax.core.errors import InvalidInput
from gkjax.core.pytrees import aligned_zeros
from gkjax.sim.engines.simd.assembly import PARAMETERS, Signature, write_assembly
from gkjax.sim.engines.simd.tracing import KernelTrace

_RUN = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
_LOCK = threading.Lock()
_LOADED: "weakref.WeakValueDictionary[str, Kernel]" = weakref.WeakValueDictionary()


class Target(NamedTuple):
    """A CPU to compile for."""

    cpu: str
    features: str
    width: int  # how many float32 its widest vectors hold


@functools.cache
def _host() -> Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    width = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
    return Target(llvm.get_host_cpu_name(), features.flatten(), width)


def target() -> Target:
    """Return this machine's CPU. `GKJAX_SIMD=avx2` keeps to AVX2, so that unlike machines give the same bits."""
    host = _host()
    asked = os.environ.get("GKJAX_SIMD", "")
    if not asked:
        return host
    if asked != "avx2" or "+avx2" not in host.features.split(","):
        raise InvalidInput(f"GKJAX_SIMD: this CPU cannot run {asked}; unset it, or give avx2 on a CPU that has AVX2")
    return Target("haswell", "", 8)


def _machine(cpu: Target) -> llvm.TargetMachine:
    triple = llvm.Target.from_default_triple()
    return triple.create_target_machine(cpu=cpu.cpu, features=cpu.features, opt=1, jit=True)


def _compile(trace: KernelTrace, cpu: Target) -> bytes:
    """Return the kernel's signature as one line of JSON, followed by its machine code."""
    text, signature = write_assembly(trace, cpu.width)
    return json.dumps(signature).encode() + b"\n" + _machine(cpu).emit_object(llvm.parse_assembly(text))


class Kernel:
    """Machine code that has been loaded into this process."""

    def __init__(self, stored: bytes, cpu: Target) -> None:
        header, _, code = stored.partition(b"\n")
        self.signature = Signature(*json.loads(header))
        self.digest = hashlib.sha256(stored).hexdigest()
        self._loader = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(cpu))
        self._loader.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._loader.finalize_object()
        self.run = _RUN(self._loader.get_function_address("run"))

    @staticmethod
    def of(identity: object, record: Callable[[], KernelTrace]) -> "Kernel":
        """Return the kernel that `record` traces, from the cache if it is there. It must follow from `identity`."""
        cpu = target()
        key = digest([identity, cpu, llvmlite.__version__, source_digest("sim")])
        with _LOCK:
            kernel = _LOADED.get(key) or Kernel(cached_bytes("kernels", key, lambda: _compile(record(), cpu)), cpu)
            _LOADED[key] = kernel
        return kernel


class BoundKernel:
    """A kernel with its working memory and its arrays, each of which has a row for every lane. One thread may use it.

    Args:
        kernel: The kernel.
        lanes: How many rows each array has.
        arrays: The arrays that the kernel reads and writes, by name. They are used in place.
    """

    def __init__(self, kernel: Kernel, lanes: int, arrays: Mapping[str, np.ndarray]) -> None:
        signature = kernel.signature
        self._kernel = kernel
        self._width = signature.width
        self._memory = aligned_zeros((signature.vectors, signature.width))
        self._lanes = np.zeros(lanes + signature.width, np.int64)
        self._arrays = {**arrays, PARAMETERS: np.zeros((lanes, len(signature.parameters)), np.float32)}
        self._places = np.zeros((len(signature.arrays), 2), np.uint64)
        for place, (name, double, size) in zip(self._places, signature.arrays):
            array = self._arrays[name]
            assert array.dtype == (np.float64 if double else np.float32), name
            assert len(array) == lanes and array[0].flags.c_contiguous and array[0].size % size == 0, name
            place[:] = array.ctypes.data, array.strides[0]
        self._addresses = [array.ctypes.data for array in (self._memory, self._places, self._lanes)]
        self._entries: dict[str, list[int]] = {}  # the parameters are sorted by name
        for name, index in signature.parameters:
            self._entries.setdefault(name, []).append(index)

    def set_parameters(self, values_of: Callable[[str], np.ndarray]) -> None:
        """Give the kernel its parameters. `values_of(name)` has a row for each lane, or one row for all."""
        first = 0
        for name, entries in self._entries.items():
            values = values_of(name)
            self._arrays[PARAMETERS][:, first : first + len(entries)] = values.reshape(len(values), -1)[:, entries]
            first += len(entries)

    def __call__(self, lanes: np.ndarray) -> None:
        """Run the kernel on these rows. They are packed into as few blocks as can hold them."""
        count = len(lanes)
        if count:
            self._lanes[:count] = lanes
            self._lanes[count:] = lanes[-1]  # the last block is filled with copies, which write the same results
            self._kernel.run(*self._addresses, -(-count // self._width))
