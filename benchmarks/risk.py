"""Rare failures: the interval's coverage on known answers, `risk` against plain sampling, and a million trials.

    python -m benchmarks.risk known|biped|g1|million [--seed N] [--plain TRIALS]

The G1 needs the third-party files in GKJAX_DATA.
"""

import argparse
import csv
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import gkjax
from benchmarks.logs import ROBOTS
from gkjax.core.files import data_dir
from tests.risk import problems
from tests.support import BIPED

STUDIES = {
    "biped": (
        BIPED,
        {"friction": (0.3, 1.2), "action_latency_ms": (0, 20), "mass_scale": (0.9, 1.2), "kick_mps": (0, 0.62)},
    ),
    "g1": (
        tuple(data_dir() / name for name in ROBOTS["g1"]),
        {"friction": (0.23, 1.2), "action_latency_ms": (0, 30), "motor_strength": (0.7, 1.1), "kick_mps": (0, 0.85)},
    ),
}
SHARDS = 10


def known(seed: int, plain: int) -> None:
    for name in problems.PROBLEMS:
        estimates = [problems.estimate(name, own) for own in range(seed, seed + 100)]
        given = [own for own in estimates if own.probability]
        covered = sum(own.ci95[0] <= problems.ANSWER <= own.ci95[1] for own in given)
        trials = np.median([own.trials for own in estimates])
        print(f"{name}: {len(given)} estimates, of which {covered} cover the answer; {trials:.0f} trials", flush=True)


def against_plain(robot: str, seed: int, plain: int) -> None:
    files, ranges = STUDIES[robot]
    keys = {"vary": ranges, "failure": "fall", "seconds": 1.5}
    for own in ({"seed": seed}, {"seed": seed + 1, "method": "plain", "max_trials": plain, "precision": 0})[
        : 1 + bool(plain)
    ]:
        began = time.monotonic()
        result = gkjax.risk(*files, **keys, **own)
        summary = result.summary
        low, high = summary["ci95"]
        print(
            f"{summary['method']} on {result.manifest['engine']}: {summary['failure_probability']} "
            f"({low:.3g} to {high:.3g}), {summary['trials']} trials, {time.monotonic() - began:.0f} s",
            *(finding.message for finding in result.findings if finding.code == "WAY_TO_FAIL"),
            sep="\n  ",
            flush=True,
        )


def _finish(process: subprocess.Popen[bytes], what: str, began: float) -> None:
    _, status, usage = os.wait4(process.pid, 0)
    print(
        f"{what}: status {status} after {time.monotonic() - began:.0f} s, peak {usage.ru_maxrss / 2**20:.2f} GiB",
        flush=True,
    )


def million(seed: int, plain: int) -> None:
    """Short trials, since it is their number that is measured. The sweep is killed once, and started again."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "shards"
        start = partial(subprocess.Popen, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        keys = [
            "setup=biped",
            f"seeds={plain}",
            "seconds=0.1",
            f"seed={seed}",
            f"shards={SHARDS}",
            f"shard=range({SHARDS})",
        ]
        sweep = [sys.executable, "-m", "gkjax", "run", "-m", *keys, f"out={out}"]
        began = time.monotonic()
        process = start(sweep)
        while len(list(out.glob("0/chunks/*/*.npz"))) < plain / SHARDS / 256:
            time.sleep(1)
        process.send_signal(signal.SIGKILL)
        _finish(process, "killed", began)
        _finish(start(sweep), "the sweep again", began)
        resumed = [
            own["message"]
            for own in json.loads((out / "0/result.json").read_text())["findings"]
            if own["code"] == "RESUMED"
        ]
        merged = Path(scratch) / "merged"
        _finish(
            start([sys.executable, "-m", "gkjax", "merge", str(out), f"out={merged}"]), "the merge", time.monotonic()
        )
        with (merged / "trials.csv").open() as stream:
            seeds = len({row["seed"] for row in csv.DictReader(stream)})
        print(*resumed, json.loads((merged / "result.json").read_text())["headline"], sep="\n")
        print(f"{seeds} seeds in trials.csv; report.html has {(merged / 'report.html').stat().st_size / 1e6:.2f} MB")


def main() -> None:
    parts = {"known": known, "million": million} | {robot: partial(against_plain, robot) for robot in STUDIES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plain", type=int, help="how many plain trials: 200,000, or a million for that part")
    args = parser.parse_args()
    usual = 1_000_000 if args.part == "million" else 200_000
    parts[args.part](args.seed, usual if args.plain is None else args.plain)


if __name__ == "__main__":
    main()
