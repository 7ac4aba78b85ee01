"""Wall time and memory of whole commands, start-up included, with the compilation cache warm.

gkjax fetch && python -m benchmarks.commands PART...
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from unittest import mock

from benchmarks.measure import G1, GKJAX, Cost, gaitkeeper, gkjax, measure, print_machine, print_row
from benchmarks.throughput import engine_rate, limit_rate
from gkjax.core import stats
from gkjax.core.files import data_dir
from gkjax.core.threads import usable_cores
from gkjax.envs.legged.setup import load_setup
from gkjax.envs.trial import Trial, steady
from gkjax.rollout.evaluator import EngineChoice, Evaluator
from gkjax.sim.engines import EngineOptions
from gkjax.studies.margins.ladders import CLEAN_RUN, RATE, Criterion

_FIRST_STEP = """
import os, sys, gkjax
class Watch(gkjax.Progress):
    def start(self, label, total): self.on_mjx = "MJX" in label
    def advance(self, amount): self.on_mjx and os._exit(0)
gkjax.run(*sys.argv[1:], engine="mjx", progress=Watch())
"""


def envelope() -> None:
    (before, _), peer, (after, _) = gkjax("envelope", "setup=g1"), gaitkeeper("envelope"), gkjax("envelope", "setup=g1")
    print_row("envelope, wall s", "gkjax, first run", before.wall_s, "again", after.wall_s, "gaitkeeper", peer.wall_s)
    print_row("gaitkeeper's time over gkjax's", peer.wall_s / after.wall_s)


def margins() -> None:
    """Then both ends of every bracket again, on seeds that the search never saw."""
    cost, result = gkjax("margins", "setup=g1")
    summary = result["summary"]
    print_row("margins, wall s", cost.wall_s, "trials", summary["trials"], "brackets", len(summary["margins"]))
    evaluator = Evaluator.of_setup(load_setup(*G1.values()), EngineChoice("native", EngineOptions(usable_cores())))
    fresh = Criterion(Trial(seconds=summary["run_seconds"], schedule=steady((0.5, 0, 0))), seed=1, followed=(0,))
    ends = [(row, end) for row in summary["margins"] for end in ("inner", "outer") if row[end]]
    trials = [trial for row, end in ends for trial in fresh.trials({row["axis"]: row[end]["value"]}, CLEAN_RUN)]
    outcomes, contradicted = evaluator.run(trials, ""), 0
    for index, (row, end) in enumerate(ends):
        failures = sum(map(fresh.fails, outcomes[index * CLEAN_RUN : (index + 1) * CLEAN_RUN]))
        low, high = stats.lower_bound(failures, CLEAN_RUN), stats.upper_bound(failures, CLEAN_RUN)
        if low > RATE if end == "inner" else high < RATE:
            contradicted += 1
            print_row("contradicted", row["axis"], end, row[end]["value"], f"{failures}/{CLEAN_RUN}")
    print_row("ends tried on fresh seeds", len(ends), "contradicted", contradicted)


def doctor() -> None:
    before = data_dir() / "g1_retrained/deploy.before_fix.yaml"
    for words in ([], [f"policy={before.with_name('policy.onnx')}", f"contract={before}"]):
        cost, result = gkjax("doctor", "setup=g1", *words)
        print_row("doctor, wall s", cost.wall_s, "CPU s", cost.cpu_s, result["headline"][:100])


def growth() -> None:
    small, large = (gkjax("run", "setup=g1", f"seeds={seeds}", "seconds=0.5")[0] for seeds in (1000, 10_000))
    for name, before, after in zip(Cost._fields, small, large):
        print_row(f"1,000 and 10,000 trials, {name}", round(before, 1), round(after, 1), after / before)


def cores() -> None:
    """The second core's gain, without start-up, beside that of bare MuJoCo, which is all that this machine offers."""
    subject, trial = load_setup(*G1.values()), Trial(seconds=1, schedule=steady((0.5, 0, 0)), noiseless=True)
    labs = [Evaluator.of_setup(subject, EngineChoice("native", EngineOptions(threads))) for threads in (1, 2)]
    rates = [engine_rate(evaluator, trial, 256) for evaluator in labs] + [
        limit_rate(labs[0], trial, 256, n) for n in (1, 2)
    ]
    turns = [[rate()[1] for rate in rates] for _ in range(3)]
    for name, first in (("gkjax", 0), ("bare mujoco.batch", 2)):
        gains = [turn[first + 1] / turn[first] for turn in turns]
        print_row(f"{name}, two cores over one", statistics.median(gains), "of", *gains)


def startup() -> None:
    """Each is the median of five."""
    print_row("--help, wall s", statistics.median(measure([*GKJAX, "--help"]).wall_s for _ in range(5)))
    for words in (["inspect", f"contract={G1['contract']}"], ["inspect", "setup=g1"], ["run", "setup=g1", "seeds=1"]):
        print_row(f"{' '.join(words)[:30]}, wall s", statistics.median(gkjax(*words)[0].wall_s for _ in range(5)))


def compiling() -> None:
    for _ in range(2):  # the first fills the cache
        began = time.monotonic()
        subprocess.run([sys.executable, "-c", _FIRST_STEP, *G1.values()], check=True)
        print_row("s to the first MJX step", time.monotonic() - began)
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, GKJAX_CACHE=empty):
        print_row("demo with an empty cache, wall s", gkjax("demo")[0].wall_s)


def biped() -> None:
    """1,024 seeds walk for 10 s, and then each kind of command is tracked."""
    for engine in ("native", "mjx"):
        for command, seeds in (("[0.5,0,0]", 1024), ("[0,0.25,0]", 64), ("[0,0,0.6]", 64)):
            _, result = gkjax("run", "setup=biped", f"engine={engine}", f"command={command}", f"seeds={seeds}")
            summary, manifest = result["summary"], result["manifest"]
            achieved = [round(row["achieved"], 3) for row in summary["tracking"].values()]
            failures = max(summary["falls"] + summary["diverged"], manifest["replayed_natively"])
            print_row(manifest["engine"], command, f"{failures}/{seeds} fail", achieved)


def main() -> None:
    parts = {part.__name__: part for part in (envelope, margins, doctor, growth, cores, startup, compiling, biped)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    names = parser.parse_args().parts
    print_machine()
    for name in names:
        parts[name]()


if __name__ == "__main__":
    main()
