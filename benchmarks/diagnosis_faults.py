"""How often `verify` names random faults exactly. From the root: python -m benchmarks.diagnosis_faults"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from tests.diagnosis.faults import attempt


def main() -> None:
    """Print each draw that is not named exactly, and then the counts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=20_000, help="the first seed")
    parser.add_argument("--draws", type=int, default=500)
    options = parser.parse_args()
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.first, options.first + options.draws):
            outcome, labels, result = attempt(seed, Path(folder))
            counts[outcome] += 1
            if outcome != "exact":
                print(f"seed {seed}: {outcome}, {result.verdict}; injected {sorted(labels)}", flush=True)
                for cause in result.causes:
                    print(f"    {cause.pattern}: {cause.message}")
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in ("exact", "abstained", "misnamed")))


if __name__ == "__main__":
    main()
