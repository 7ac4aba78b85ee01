"""Wall time and memory of whole commands, start-up included, with the compilation cache warm.

gkjax fetch && python -m benchmarks.commands PART...
"""

import os
import statistics
import tempfile
from typing import Any
from unittest import mock

from benchmarks.measure import G1, GKJAX, Cost, gaitkeeper, gkjax, measure, print_row, run_parts
from benchmarks.throughput import WALK, engine_rate, evaluator_on, limit_rate
from gkjax.core import stats
from gkjax.core.files import data_dir
from gkjax.envs.legged.setup import load_setup
from gkjax.studies.margins.ladders import CLEAN_RUN, RATE, Criterion


def beside_native(*words: str) -> dict[str, Any]:
    """Time a command on the G1 under `auto` and natively, after a run that warms the cache. Return its result."""
    gkjax(*words, "setup=g1")
    ours, result = gkjax(*words, "setup=g1")
    native, _ = gkjax(*words, "setup=g1", "engine=native")
    print_row(words[0], "wall s", ours.wall_s, "natively", native.wall_s, "ratio", native.wall_s / ours.wall_s)
    return result


def envelope() -> None:
    """Time `envelope` beside gaitkeeper's."""
    gkjax("envelope", "setup=g1")
    peer = gaitkeeper("envelope")
    ours, _ = gkjax("envelope", "setup=g1")
    print_row("envelope", "wall s", ours.wall_s, "gaitkeeper", peer.wall_s, "ratio", peer.wall_s / ours.wall_s)


def margins() -> None:
    """Time `margins` on both engines."""
    beside_native("margins")


def brackets() -> None:
    """Try both ends of every bracket of `margins` natively, on seeds that the search never saw."""
    summary = gkjax("margins", "setup=g1")[1]["summary"]
    fresh = Criterion(WALK.but(seconds=summary["run_seconds"]), seed=1)
    ends = [(row, end) for row in summary["margins"] for end in ("inner", "outer") if row[end]]
    native = evaluator_on(load_setup(*G1.values()), "native")
    contradicted = 0
    for row, end in ends:
        outcomes = native.run(fresh.trials({row["axis"]: row[end]["value"]}, CLEAN_RUN), "")
        failures = sum(map(fresh.fails, outcomes))
        too_many = stats.lower_bound(failures, CLEAN_RUN) > RATE
        too_few = stats.upper_bound(failures, CLEAN_RUN) < RATE
        if too_many if end == "inner" else too_few:
            contradicted += 1
            print_row("contradicted", row["axis"], end, row[end]["value"], f"{failures}/{CLEAN_RUN}")
    print_row("ends tried on fresh seeds", len(ends), "contradicted", contradicted)


def doctor() -> None:
    """Time `doctor` of the healthy G1 on both engines."""
    beside_native("doctor")


def repair() -> None:
    """Time `repair` of a G1's config with stale gains on both engines."""
    faulty = data_dir() / "g1_retrained/deploy.before_fix.yaml"
    beside_native("repair", f"policy={faulty.with_name('policy.onnx')}", f"contract={faulty}")


def growth() -> None:
    """Print how time and memory grow from 10,000 short trials to 100,000."""
    small, large = (gkjax("run", "setup=g1", f"seeds={seeds}", "seconds=0.2")[0] for seeds in (10_000, 100_000))
    for name, before, after in zip(Cost._fields, small, large):
        print_row(f"10,000 and 100,000 trials, {name}", f"{before:.0f}", f"{after:.0f}", after / before)


def cores() -> None:
    """Print the second core's gain without start-up, beside that of bare MuJoCo, which is all that a machine offers."""
    setup = load_setup(*G1.values())
    native = evaluator_on(setup, "native")
    contenders = {
        "simd": [engine_rate(evaluator_on(setup, "simd", threads), WALK.but(seconds=3), 512) for threads in (1, 2)],
        "bare mujoco.batch": [limit_rate(native, WALK, 128, threads) for threads in (1, 2)],
    }
    for name, (one, two) in contenders.items():
        gains = [two().wall / one().wall for _ in range(3)]
        print_row(f"{name}, two cores over one", statistics.median(gains), "of", *gains)


def startup() -> None:
    """Time the shortest commands, each as the median of five, and the demo with an empty cache."""
    print_row("--help, wall s", statistics.median(measure([*GKJAX, "--help"]).wall_s for _ in range(5)))
    for words in (["inspect", "setup=g1"], ["run", "setup=g1", "seeds=1"], ["run", "setup=biped", "seeds=1"]):
        print_row(f"{' '.join(words)}, wall s", statistics.median(gkjax(*words)[0].wall_s for _ in range(5)))
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, GKJAX_CACHE=empty):
        print_row("demo with an empty cache, wall s", gkjax("demo")[0].wall_s)


if __name__ == "__main__":
    run_parts(__doc__, [envelope, margins, brackets, doctor, repair, growth, cores, startup])
