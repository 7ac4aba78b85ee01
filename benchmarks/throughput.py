"""Simulated seconds per CPU second on the G1: both engines, bare MuJoCo, and gaitkeeper, side by side.

    gkjax fetch && python -m benchmarks.throughput

Every rate leaves start-up and compilation out. The contenders take turns, because a shared machine's speed
drifts, and each figure is the median over the turns.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from mujoco.batch import Batch

from benchmarks.measure import G1, gaitkeeper, print_machine, print_row
from gkjax.core.threads import usable_cores
from gkjax.envs.legged.setup import load_setup
from gkjax.envs.trial import Trial, steady
from gkjax.rollout.evaluator import EngineChoice, Evaluator
from gkjax.rollout.recording import record
from gkjax.rollout.runner import Agent
from gkjax.sim.engines import EngineOptions
from gkjax.studies.stability import LinearizedPlant

Rate = tuple[float, float]  # simulated s per CPU s, and per wall s


def timed(simulated_s: float, work: Callable[[], object]) -> Rate:
    cpu, wall = time.process_time(), time.monotonic()
    work()
    return simulated_s / (time.process_time() - cpu), simulated_s / (time.monotonic() - wall)


def engine_rate(evaluator: Evaluator, trial: Trial, count: int) -> Callable[[], Rate]:
    uncached = Agent(evaluator.agent.policy, key=None)
    evaluator.run([trial.but(seconds=0.02)], "", agent=uncached)
    return partial(timed, count * trial.seconds, partial(evaluator.run, [trial] * count, "", agent=uncached))


def limit_rate(evaluator: Evaluator, trial: Trial, count: int, threads: int) -> Callable[[], Rate]:
    """The same tuned model through the same motion, with recorded targets and nothing else to do."""
    (outcome, path), on = record(evaluator, trial), LinearizedPlant.of(evaluator, trial)
    batch = Batch(on.model, count, threads)

    def work() -> None:
        batch.reset()
        batch.qpos = path.qpos[0]
        for target in path.target:
            batch.ctrl = target
            batch.step(nstep=on.actuated.plant.substeps)
        if not np.allclose(batch.qpos[0, :2], outcome.displacement, atol=1e-3):
            raise AssertionError("bare stepping left the recorded motion")

    return partial(timed, count * trial.seconds, work)


def peer_rate() -> Rate:
    """A long run less a short one, which takes its start-up out."""
    short, long = (gaitkeeper("run", "--command", "0.5,0,0", "--seconds", seconds) for seconds in (2, 42))
    return 40 / (long.cpu_s - short.cpu_s), 40 / (long.wall_s - short.wall_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=256)
    parser.add_argument("--mjx-trials", type=int, default=64, help="0 leaves MJX out; use thousands on a GPU")
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--turns", type=int, default=5)
    args = parser.parse_args()

    subject, options = load_setup(*G1.values()), EngineOptions(usable_cores())
    trial, native = (
        Trial(seconds=args.seconds, schedule=steady((0.5, 0, 0)), noiseless=True),
        Evaluator.of_setup(subject, EngineChoice("native", options)),
    )
    contenders = {
        "bare mujoco.batch (the limit)": limit_rate(native, trial, args.trials, options.threads),
        "gkjax, native": engine_rate(native, trial, args.trials),
        "gaitkeeper run": peer_rate,
    }
    if args.mjx_trials:
        lowered = Evaluator.of_setup(subject, EngineChoice("mjx", options))
        rate = engine_rate(lowered, trial, args.mjx_trials)
        contenders[f"gkjax, {lowered.manifest()['engine']} on {lowered.manifest()['device']}"] = rate
    turns = [[rate() for rate in contenders.values()] for _ in range(args.turns)]

    print_machine()
    print_row("", "simulated s per CPU s", "per wall s", "of the limit", "of native", "times gaitkeeper")
    for index, name in enumerate(contenders):
        rates = [statistics.median(turn[index][kind] for turn in turns) for kind in (0, 1)]
        limit, own, peer = (statistics.median(turn[index][0] / turn[other][0] for turn in turns) for other in range(3))
        print_row(name, *rates, f"{limit:.0%}", f"{own:.0%}", peer)


if __name__ == "__main__":
    main()
