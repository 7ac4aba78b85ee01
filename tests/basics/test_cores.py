import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

FACTORISE = """
from gkjax.core import threads as cores
{setup}
from concurrent.futures import ThreadPoolExecutor
import jax, numpy as np
from gkjax.core.programs import Program

def twice(a, factor=jax.numpy.linalg.cholesky):
    return jax.lax.fori_loop(0, 5, lambda i, x: x + factor(a + i) + factor(a + 2 * i), a)

program, matrices = Program(twice, jax.devices("cpu")[0]), np.tile(np.eye(35, dtype="f"), (64, 1, 1))
with ThreadPoolExecutor(workers := cores.xla_workers(cores.usable_cores())) as pool:
    list(pool.map(lambda _: np.asarray(program(matrices)), range(100)))
print(cores.usable_cores() - workers)
"""


@pytest.mark.parametrize(("setup", "idle"), [("", (0, 1)), ("cores.reserve_spare_thread()", (0,))])
def test_batched_factorisations_on_every_worker_do_not_deadlock(setup, idle):
    code = FACTORISE.format(setup=setup)
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, timeout=300)
    assert int(done.stdout) in idle
