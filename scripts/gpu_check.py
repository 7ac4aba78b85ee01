"""Test MJX and Warp against the native engine on this machine's GPU, time them, and print the table for the docs.

pip install -e '.[cuda,warp,dev]' && gkjax fetch && python -m scripts.gpu_check
"""

import argparse
import os
import subprocess
import sys

from benchmarks.measure import G1, print_machine, print_row
from benchmarks.throughput import engine_rate
from gkjax.core.files import data_dir
from gkjax.core.threads import usable_cores
from gkjax.envs.legged.setup import load_setup
from gkjax.envs.trial import Trial, steady
from gkjax.rollout.evaluator import EngineChoice, Evaluator
from gkjax.sim.engines import EngineOptions
from gkjax.sim.engines.native import LANES


def passes(engine: str, platform: str) -> bool:
    """In a process of its own, which has ended before this one takes the GPU's memory."""
    platforms = ",".join(dict.fromkeys([platform, "cpu"]))
    environment = os.environ | {"JAX_PLATFORMS": platforms, "GKJAX_DATA": str(data_dir())}
    # The tests compare bits, and a GPU's scatter-adds otherwise use atomics, whose order varies.
    environment["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_deterministic_ops=true"
    line = [sys.executable, "-m", "pytest", "-q", f"tests/simulation/test_{engine}.py"]
    return subprocess.run(line, env=environment, check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--platform", default="cuda", help="cpu tries this script without a GPU")
    parser.add_argument("--engines", nargs="+", choices=["mjx", "warp"], default=["mjx", "warp"])
    parser.add_argument("--chunks", nargs="+", type=int, default=[4096, 16384, 65536])
    parser.add_argument("--seconds", type=float, default=2.0)
    args = parser.parse_args()
    passed = {engine: passes(engine, args.platform) for engine in args.engines}

    import jax

    if jax.default_backend() != {"cuda": "gpu"}.get(args.platform, args.platform):
        sys.exit(f"JAX runs on the {jax.default_backend()}; install the cuda extra, or give --platform")
    subject, trial = load_setup(*G1.values()), Trial(seconds=args.seconds, schedule=steady((0.5, 0, 0)))
    print_machine()
    print_row("Engine", "Device", "Chunk", "Simulated s per wall s", "Parity tests")
    print_row(*["---"] * 5)
    for engine, chunk in [("native", LANES), *((engine, chunk) for engine in args.engines for chunk in args.chunks)]:
        evaluator = Evaluator.of_setup(subject, EngineChoice(engine, EngineOptions(usable_cores(), chunk)))
        _, rate = engine_rate(
            evaluator, trial, chunk * (usable_cores() if engine == "native" else jax.local_device_count())
        )()
        ran = evaluator.manifest()  # it says native where an engine failed its probe
        verdict = {True: "pass", False: "FAIL", None: ""}[passed.get(engine)]
        print_row(ran["engine"], f"{ran['devices']} x {ran['device']}", ran["chunk"], round(rate, 1), verdict)
    return 0 if all(passed.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
