"""How many threads may work at once."""

import os
import re
import sys

_XLA_POOL = "PJRT_NPROC"  # the size of XLA's CPU thread pool, read once as JAX starts


def usable_cores() -> int:
    """Not every Slurm cluster binds a job to the cores that it was given."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    given = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return max(1, min(cores, int(given))) if given.isdecimal() else cores


def _simulated_devices() -> int:
    """How many CPU devices JAX has been asked to show."""
    flag = re.search(r"host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", ""))
    count = flag[1] if flag else os.environ.get("JAX_NUM_CPU_DEVICES", "")
    return int(count) if count.isdecimal() else 1


def reserve_spare_thread() -> None:
    """Let MJX use every core. It has no effect once JAX is imported, so a program calls it first."""
    if "jax" not in sys.modules:
        os.environ.setdefault(_XLA_POOL, str(max(usable_cores(), _simulated_devices()) + 1))


def mjx_workers(threads: int) -> int:
    """How many MJX programs may run at once on a CPU.

    Each holds a thread of XLA's pool while its batched Cholesky factorisations wait for that same pool.
    With no thread left over, they would wait for ever.
    """
    size = os.environ.get(_XLA_POOL) or os.environ.get("NPROC") or ""
    return max(1, min(threads, (int(size) if size.isdecimal() else usable_cores()) - 1))
