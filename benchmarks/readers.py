"""Policies and configs of other projects: `python -m benchmarks.readers walks | torchscript PYTHON`."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import gkjax, print_machine, print_row
from gkjax.core.files import data_dir

H1 = {"policy": "h1_rl_gym/motion.pt", "contract": "h1_rl_gym/h1.yaml", "scene": "h1_rl_gym/scene.xml"}
SETUPS = {
    "h1_rl_gym": [f"{key}={data_dir() / name}" for key, name in H1.items()],
    "playground_g1": ["setup=playground_g1"],
    "playground_go1": ["setup=playground_go1"],
}


def walks() -> None:
    """10 s at 0.5 m/s from the noiseless start, on each engine."""
    for name, words in SETUPS.items():
        for engine in ("native", "mjx"):
            _, result = gkjax("run", *words, "seeds=1", "chunk=8", f"engine={engine}", verdicts=(0,))
            print_row(name, result["manifest"]["engine"], f"{result['summary']['distance_m']:.3f}")


def torchscript(python: str) -> None:
    """The largest difference from PyTorch over 200 steps. `python` is an interpreter with torch and rsl-rl-lib."""
    import jax

    from gkjax import load_policy

    shipped = [data_dir() / name for name in (H1["policy"], "isaac_lab/h1_policy.pt")]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([python, Path(__file__).with_name("pytorch_actions.py"), folder, *shipped], check=True)
        for path in sorted(Path(folder).glob("*.pt")):
            policy, theirs = load_policy(path), np.load(path.with_suffix(".npz"))
            step = functools.partial(policy.apply, policy.params)
            ours = jax.lax.scan(step, policy.carry, theirs["obs"])[1]
            print_row(path.stem, float(np.abs(ours - theirs["actions"]).max()), float(np.abs(ours).max()))


if __name__ == "__main__":
    print_machine()
    {"walks": walks, "torchscript": torchscript}[sys.argv[1]](*sys.argv[2:])
