"""How many threads may work at once, and running jobs on them."""

import os
import re
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

XLA_POOL = "PJRT_NPROC"  # the size of XLA's thread pool on a CPU, which JAX reads once as it starts


def usable_cores() -> int:
    """Return how many cores this process may use. Not every Slurm cluster binds a job to the cores that it gave."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    given = os.environ.get("SLURM_CPUS_PER_TASK", "")
    if given.isdecimal():
        return max(1, min(cores, int(given)))
    return cores


def _simulated_devices() -> int:
    """Return how many CPU devices JAX has been asked to show."""
    flag = re.search(r"host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", ""))
    count = flag[1] if flag else os.environ.get("JAX_NUM_CPU_DEVICES", "")
    return int(count) if count.isdecimal() else 1


def reserve_spare_thread() -> None:
    """Give XLA one thread more than there are cores, so that `xla_workers` can use every core.

    It has no effect once JAX is imported, so a program calls it first.
    """
    if "jax" not in sys.modules:
        os.environ.setdefault(XLA_POOL, str(max(usable_cores(), _simulated_devices()) + 1))


def xla_workers(threads: int) -> int:
    """Return how many programs with batched linear algebra may run at once on a CPU.

    Each holds a thread of XLA's pool while its Cholesky factorisations wait for that same pool. With no thread left
    over, they would wait for ever.
    """
    size = os.environ.get(XLA_POOL) or os.environ.get("NPROC") or ""
    pool = int(size) if size.isdecimal() else usable_cores()
    return max(1, min(threads, pool - 1))


class Pool:
    """Runs jobs on threads, and stops them all when one fails. MuJoCo and XLA both release the GIL."""

    def __init__(self) -> None:
        self._stopping = threading.Event()

    def checkpoint(self) -> None:
        """End the calling job if another has failed or the user has pressed Ctrl-C. Jobs call this often."""
        if self._stopping.is_set():
            raise CancelledError

    def run(self, jobs: Sequence[Callable[[], None]], workers: int) -> None:
        """Run the jobs in order, at most `workers` at a time, and raise the first error that any of them raises."""
        self._stopping.clear()
        executor = ThreadPoolExecutor(workers)
        try:
            finished, _ = wait([executor.submit(job) for job in jobs], return_when=FIRST_EXCEPTION)
            for job in finished:
                job.result()
        finally:
            self._stopping.set()
            executor.shutdown(cancel_futures=True)
            self._stopping.clear()
