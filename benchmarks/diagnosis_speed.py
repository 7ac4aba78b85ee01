"""The time and memory of `gkjax verify`, start-up and report included, on logs and on ten times their length.

python benchmarks/diagnosis_speed.py POLICY CONTRACT LOG...
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def measure(words: list[str]) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak MiB of one process."""
    began = time.monotonic()
    process = subprocess.Popen([sys.executable, "-m", "gkjax", "verify", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1, 5):
        raise SystemExit("verify reached no verdict")
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy")
    parser.add_argument("contract")
    parser.add_argument("logs", nargs="+", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for log in options.logs:
            with np.load(log) as arrays:
                tiled = {name: np.concatenate([a] * 10) if a.ndim else a for name, a in arrays.items()}
            np.savez_compressed(longer := Path(folder) / "longer.npz", **tiled)
            for label, path in ((log.name, log), (f"{log.name} x10", longer)):
                words = [str(path), "--policy", options.policy, "--contract", options.contract, "--out", folder]
                wall, cpu, memory = map(statistics.median, zip(*(measure(words) for _ in range(3))))
                print(f"{label}: {wall:.2f} s, {cpu:.2f} CPU s, {memory:.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
