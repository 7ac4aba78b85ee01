"""Logs: false and missed causes under a log's own defects, the fit's accuracy, and the cost of a long log.

    python -m benchmarks.logs healthy|faulty|go2|g1|hung|long [--seed N] [--count N]

The fits need the third-party files in GKJAX_DATA.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

import gkjax
from gkjax.core.files import data_dir
from tests.diagnosis import defects, walker
from tests.trace import unitree

ROBOTS = {
    "go2": ("go2_rl_lab/policy.onnx", "go2_rl_lab/deploy.yaml", "go2_unitree_mujoco/scene.xml"),
    "g1": ("g1_rl_lab/policy.onnx", "g1_rl_lab/deploy.yaml", "g1_unitree_mujoco/scene_29dof.xml"),
}


def graded(with_fault: bool, folder: Path, seed: int, count: int | None) -> None:
    grades = Counter[str]()
    for own in range(seed, seed + (count or 500)):
        grade, kinds, labels, result = defects.attempt(own, folder, with_fault)
        grades.update([grade, str(result.verdict)])
        if grade != "exact":
            print(own, grade, sorted(kinds), *labels, [(cause.term, cause.pattern) for cause in result.causes])
    print(dict(grades))


def walks(robot: str, folder: Path, seed: int, count: int | None) -> None:
    policy, config, scene = (data_dir() / name for name in ROBOTS[robot])
    errors = []
    covered = []
    times = []
    for own in range(seed, seed + (count or 20)):
        hidden = walker.Hidden.draw(np.random.default_rng([own, 3]))
        keys = walker.logged(folder, policy, config, scene, hidden=hidden, seed=own)
        began = time.monotonic()
        result = gkjax.fit(**keys, scene=scene, contract=config, threads=2)
        times.append(time.monotonic() - began)
        fitted = {entry["name"]: entry for entry in result.summary["parameters"]}
        errors.append([fitted[name]["value"] - truth for name, truth in vars(hidden).items()])
        errors[-1][1] /= hidden.motor_strength
        covered.append(
            [fitted[name]["ci95"][0] <= truth <= fitted[name]["ci95"][1] for name, truth in vars(hidden).items()]
        )
        widths = [np.ptp(fitted[name]["ci95"]) / 2 for name in vars(hidden)]
        print(
            own,
            *(f"{error:+.3f}/{width:.3f}" for error, width in zip(errors[-1], widths)),
            f"{times[-1]:.0f} s",
            len(fitted),
            result.manifest["engine"],
            result.verdict,
            flush=True,
        )
    for name, worst, inside in zip(vars(hidden), np.abs(errors).max(axis=0), np.sum(covered, axis=0)):
        print(f"{name}: at most {worst:.3g} off, and within its interval in {inside} of {len(errors)}")
    print(f"at most {max(times):.0f} s")


def hung(folder: Path, seed: int, count: int | None) -> None:
    logs = data_dir() / "robot_logs/go2_hung"
    result = gkjax.fit(
        logs / "motor_response.csv", data_dir() / ROBOTS["go2"][2], columns=logs / "columns.yaml", seed=seed, out=folder
    )
    print(
        result.headline, f"{result.manifest['wall_s']:.0f} s", *result.summary["parameters"], *result.findings, sep="\n"
    )


def long(folder: Path, seed: int, count: int | None) -> None:
    """Ten minutes of a G1 at 500 Hz, as a CSV and as a bag. Each is verified in a process of its own."""
    arrays = unitree.wave(29, count or 300_000, seed)
    keys = defects.save_table(folder / "log.csv", arrays, digits="%.6f")
    for path in (unitree.write_bag(folder / "bag", arrays, "unitree_hg"), keys["trace"]):
        config = data_dir() / ROBOTS["g1"][1]
        began = time.monotonic()
        words = ["verify", str(path), f"contract={config}", "robot=g1", f"out={folder / 'out'}"]
        code = subprocess.run([sys.executable, "-m", "gkjax", *words], stdout=subprocess.DEVNULL).returncode
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
        print(f"{path.name}: exit {code} in {time.monotonic() - began:.0f} s; the peak so far is {peak:.2f} GiB")


def main() -> None:
    parts = {"healthy": partial(graded, False), "faulty": partial(graded, True), "hung": hung, "long": long}
    parts |= {robot: partial(walks, robot) for robot in ROBOTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[args.part](Path(folder), args.seed, args.count)


if __name__ == "__main__":
    main()
