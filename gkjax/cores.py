"""How many threads may work at once."""

import os
import sys

_XLA_POOL = "PJRT_NPROC"  # the size of XLA's CPU thread pool, read once as JAX starts


def usable_cores() -> int:
    """Not every Slurm cluster binds a job to the cores that it was given."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    given = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return max(1, min(cores, int(given))) if given.isdecimal() else cores


def reserve_spare_thread() -> None:
    """Let MJX use every core. It has no effect once JAX is imported, so a program calls it first."""
    if "jax" not in sys.modules:
        os.environ.setdefault(_XLA_POOL, str(usable_cores() + 1))


def mjx_workers(threads: int) -> int:
    """How many MJX programs may run at once on a CPU.

    Each holds a thread of XLA's pool while its batched Cholesky factorisations wait for that same pool.
    With no thread left over, they would wait for ever.
    """
    size = os.environ.get(_XLA_POOL) or os.environ.get("NPROC") or ""
    return max(1, min(threads, (int(size) if size.isdecimal() else usable_cores()) - 1))
