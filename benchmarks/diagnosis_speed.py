"""The time and memory of `gkjax verify`, start-up and report included, on logs and on ten times their length.

python -m benchmarks.diagnosis_speed POLICY CONTRACT LOG...
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import gkjax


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
                words = ["verify", path, "--policy", options.policy, "--contract", options.contract]
                wall, cpu, memory = map(
                    statistics.median, zip(*(gkjax(*words, verdicts=(0, 1, 5))[0] for _ in range(3)))
                )
                print(f"{label}: {wall:.2f} s, {cpu:.2f} CPU s, {memory:.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
