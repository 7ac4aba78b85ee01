"""How closely the SIMD engine agrees with C MuJoCo, and where its time goes.

python -m benchmarks.simd PART...
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.healthy import HEALTHY
from benchmarks.measure import print_row, run_parts
from gkjax.core import stats
from gkjax.core.threads import usable_cores
from gkjax.envs.legged.env import LeggedEnv
from gkjax.envs.legged.setup import load_setup
from gkjax.envs.trial import Outcome, Trial, steady
from gkjax.rollout.runner import Agent, BatchRunner, Request
from gkjax.sim.engines import ENGINES, EngineOptions
from gkjax.sim.engines.simd import SimdSimulations
from gkjax.sim.engines.simd.watch import Watch

WALK = Trial(seconds=10, schedule=steady((0.5, 0, 0)))
Run = Callable[[Sequence[Trial]], list[Outcome]]


def engines(name: str, threads: int | None = None) -> dict[str, Run]:
    """Return a function for each of the two engines that runs trials on it alone, with no probe and no audit."""
    setup = load_setup(*HEALTHY[name].files)
    env = LeggedEnv(setup)
    request = Request(Agent(setup.policy))
    simd = ENGINES["simd"]
    options = EngineOptions(threads or usable_cores(), simd.chunk, block=simd.block)
    runners = {engine: BatchRunner(env, ENGINES[engine], options) for engine in ("simd", "native")}
    return {engine: lambda trials, own=runner: own.run(trials, request) for engine, runner in runners.items()}


@contextlib.contextmanager
def observing(owner: type, method: str, observe: Callable[[Any, float], None]) -> Iterator[None]:
    """Give `observe` the first argument and the CPU time of each call of a method."""
    original = getattr(owner, method)

    def timed(self: Any, first: Any, *others: Any) -> Any:
        began = time.thread_time()
        result = original(self, first, *others)
        observe(first, time.thread_time() - began)
        return result

    with mock.patch.object(owner, method, timed):
        yield


def walks() -> None:
    """Print how far each healthy policy walks in 10 s from the noiseless start, on both engines.

    A walk can be chaotic, so each figure is the mean of 16 copies whose starts differ by a tiny nudge.
    """
    print_row("policy", "native, m", "simd, m", "gap", "range of the native copies", "control steps left to C MuJoCo")
    trials = [WALK.but(noiseless=True, nudge=nudge) for nudge in range(16)]
    for name in HEALTHY:
        run = engines(name)
        handed_over: list[int] = []
        with observing(SimdSimulations, "_step_natively", lambda mask, _, own=handed_over: own.append(mask.sum())):
            outcomes = run["simd"](trials)
        ours = np.mean([outcome.distance_m for outcome in outcomes])
        copies = [outcome.distance_m for outcome in run["native"](trials)]
        exact = np.mean(copies)
        gaps = (f"{abs(ours / exact - 1):.2%}", f"{np.ptp(copies) / exact:.2%}")
        steps = sum(outcome.length for outcome in outcomes)
        print_row(name, f"{exact:.3f}", f"{ours:.3f}", *gaps, f"{sum(handed_over)}/{steps}")


def edge() -> None:
    """Print both engines' fall rates at a push that fells about half of 2,000 trials."""
    count = 2000
    print_row("policy", "push, N", "falls on simd", "natively", "95% interval of that", "ends that differ")
    for name in ("g1_rl_lab", "go2_rl_lab"):
        run = engines(name)

        def pushed(force: float, seeds: range) -> list[Trial]:
            return [WALK.but(seconds=4, seed=seed, params={"push_n": force}) for seed in seeds]

        low = 0.0
        high = 2048.0
        while high - low > 2:
            middle = (low + high) / 2
            if sum(outcome.fell for outcome in run["simd"](pushed(middle, range(count, count + 64)))) < 32:
                low = middle
            else:
                high = middle
        ours, exact = ([outcome.fell for outcome in own(pushed(high, range(count)))] for own in run.values())
        interval = (stats.lower_bound(sum(exact), count, 0.975), stats.upper_bound(sum(exact), count, 0.975))
        differing = sum(a != b for a, b in zip(ours, exact))
        print_row(name, high, sum(ours) / count, sum(exact) / count, "{:.3f} to {:.3f}".format(*interval), differing)


def profile() -> None:
    """Print the CPU microseconds of one trial's control step, by part, for 128 walks on one thread."""
    parts = {"step": (SimdSimulations, "step"), "watch": (Watch, "needs_mujoco"), "table": (LeggedEnv, "batch")}
    print_row("policy", "physics", "watching for contacts", "table of trials", "controller and loop", "all")
    for name in ("g1_rl_lab", "go2_rl_lab", "biped"):
        run = engines(name, threads=1)["simd"]
        run([WALK.but(seconds=0.1)])
        calls: dict[str, list[float]] = {part: [] for part in parts}
        with contextlib.ExitStack() as stack:
            for part, place in parts.items():
                stack.enter_context(observing(*place, lambda _, seconds, own=calls[part]: own.append(seconds)))
            began = time.process_time()
            steps = sum(outcome.length for outcome in run([WALK.but(seed=seed) for seed in range(128)]))
            total = time.process_time() - began
        spent = {part: sum(seconds) for part, seconds in calls.items()}
        rest = total - spent["step"] - spent["table"]
        times = (spent["step"] - spent["watch"], spent["watch"], spent["table"], rest, total)
        print_row(name, *(1e6 * seconds / steps for seconds in times))


if __name__ == "__main__":
    run_parts(__doc__, [walks, edge, profile])
