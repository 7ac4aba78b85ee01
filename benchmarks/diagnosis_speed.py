"""The time and memory of `gkjax verify`, start-up and report included, on logs and on ten times their length.

python -m benchmarks.diagnosis_speed POLICY CONTRACT LOG...
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import gkjax


def ten_times_as_long(log: Path, copy: Path) -> Path:
    """Write a copy of a log with its rows repeated ten times, and return the copy's path."""
    with np.load(log) as arrays:
        repeated = {name: np.concatenate([array] * 10) if array.ndim else array for name, array in arrays.items()}
    np.savez_compressed(copy, **repeated)
    return copy


def main() -> None:
    """Print the median of three runs for each log, and for its longer copy."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy")
    parser.add_argument("contract")
    parser.add_argument("logs", nargs="+", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for log in options.logs:
            longer = ten_times_as_long(log, Path(folder) / "longer.npz")
            for label, path in ((log.name, log), (f"{log.name} x10", longer)):
                words = ["verify", path, "--policy", options.policy, "--contract", options.contract]
                costs = [gkjax(*words, verdicts=(0, 1, 5))[0] for _ in range(3)]
                wall, cpu, memory = map(statistics.median, zip(*costs))
                print(f"{label}: {wall:.2f} s, {cpu:.2f} CPU s, {memory:.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
