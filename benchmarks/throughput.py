"""Simulated seconds per CPU second: each engine, bare MuJoCo and gaitkeeper, side by side.

    gkjax fetch && python -m benchmarks.throughput [POLICY...]

A rate includes the policy, the metrics and the audit, and leaves out start-up and compilation. The contenders take
turns, because a shared machine's speed drifts, and each figure is the median over the turns.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from mujoco.batch import Batch

from benchmarks.healthy import HEALTHY, Healthy
from benchmarks.measure import measure, peer_program, print_machine, print_row
from gkjax.core.threads import usable_cores
from gkjax.envs.legged.setup import PolicySetup, load_setup
from gkjax.envs.trial import Trial, steady
from gkjax.rollout.cache import TrialCache
from gkjax.rollout.evaluator import EngineChoice, Evaluator
from gkjax.rollout.recording import record
from gkjax.sim.engines import EngineOptions
from gkjax.studies.stability import LinearizedPlant

WALK = Trial(seconds=10, schedule=steady((0.5, 0, 0)))


class Rate(NamedTuple):
    """Simulated seconds for each second."""

    cpu: float
    wall: float


def timed(work: Callable[[], float]) -> Rate:
    """Time a function that returns how many seconds it simulated."""
    cpu = time.process_time()
    wall = time.monotonic()
    simulated_s = work()
    return Rate(simulated_s / (time.process_time() - cpu), simulated_s / (time.monotonic() - wall))


def evaluator_on(setup: PolicySetup, engine: str, threads: int | None = None, chunk: int | None = None) -> Evaluator:
    """Return an evaluator on this engine."""
    return Evaluator.of_setup(setup, EngineChoice(engine, EngineOptions(threads or usable_cores(), chunk)))


def engine_rate(evaluator: Evaluator, trial: Trial, count: int) -> Callable[[], Rate]:
    """Compile for a trial, and return a function that times so many seeds of it with their audit."""

    def work(trials: list[Trial]) -> float:
        evaluator.cache = TrialCache()
        outcomes = evaluator.audited(partial(evaluator.run, trials, "Running"))
        assert {outcome.engine for outcome in outcomes} == {evaluator.engine.name}, "the engine fell back"
        return sum(outcome.seconds for outcome in outcomes)

    work([trial.but(seconds=0.02)])
    return partial(timed, partial(work, [trial.but(seed=seed) for seed in range(count)]))


def limit_rate(evaluator: Evaluator, trial: Trial, count: int, threads: int) -> Callable[[], Rate]:
    """Return a function that times bare MuJoCo through the trial's motion, with recorded targets and nothing else."""
    trial = trial.but(seconds=1, noiseless=True)  # with no feedback the robot would soon leave the motion
    outcome, path = record(evaluator, trial)
    linearized = LinearizedPlant.of(evaluator, trial)
    batch = Batch(linearized.model, count, threads)

    def work() -> float:
        batch.reset()
        batch.qpos = path.qpos[0]
        for target in path.target:
            batch.ctrl = target
            batch.step(nstep=linearized.actuated.plant.substeps)
        moved = batch.qpos[0, :2] - path.qpos[0, :2]
        assert np.allclose(moved, outcome.displacement, atol=1e-3), "bare stepping left the recorded motion"
        return count * trial.seconds

    return partial(timed, work)


def peer_rate(healthy: Healthy) -> Rate:
    """Time a long run of gaitkeeper less a short one, which takes its start-up out."""
    line = [peer_program(), "run", "--deploy", healthy.contract, "--onnx", healthy.policy, "--mjcf", healthy.scene]
    short, long = (measure([*line, "--command", "0.5,0,0", "--seconds", seconds]) for seconds in (2, 62))
    return Rate(60 / (long.cpu_s - short.cpu_s), 60 / (long.wall_s - short.wall_s))


def compare(name: str, args: argparse.Namespace) -> None:
    """Print the rows of one policy."""
    healthy = HEALTHY[name]
    setup = load_setup(*healthy.files)
    native = evaluator_on(setup, "native")
    contenders = {
        "native": engine_rate(native, WALK, args.native_trials),
        "simd": engine_rate(evaluator_on(setup, "simd"), WALK, args.trials),
        "bare mujoco.batch": limit_rate(native, WALK, 128, usable_cores()),
    }
    if args.mjx_trials:
        contenders["mjx"] = engine_rate(evaluator_on(setup, "mjx"), WALK.but(seconds=1), args.mjx_trials)
    if name == "g1_rl_lab":  # gaitkeeper takes every deploy.yaml for a G1's
        contenders["gaitkeeper"] = partial(peer_rate, healthy)
    turns = [{contender: rate() for contender, rate in contenders.items()} for _ in range(args.turns)]
    for contender in contenders:
        rates = map(statistics.median, zip(*(turn[contender] for turn in turns)))
        print_row(
            name, contender, *rates, statistics.median(turn[contender].cpu / turn["native"].cpu for turn in turns)
        )


def main() -> None:
    """Compare the engines on the policies that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("policies", nargs="*", default=["g1_rl_lab"], help=", ".join(HEALTHY))
    parser.add_argument("--trials", type=int, default=1024, help="of 10 s, on the SIMD engine")
    parser.add_argument("--native-trials", type=int, default=128, help="of 10 s")
    parser.add_argument("--mjx-trials", type=int, default=64, help="of 1 s; 0 leaves MJX out")
    parser.add_argument("--turns", type=int, default=3)
    args = parser.parse_args()
    print_machine()
    print_row("policy", "engine", "simulated s per CPU s", "per wall s", "times native, per CPU s")
    for name in args.policies:
        compare(name, args)


if __name__ == "__main__":
    main()
