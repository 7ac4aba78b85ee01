"""Terrain: the study's time and its brackets, the SIMD engine on stairs, and what the height scan is worth.

    python -m benchmarks.terrain study|engines|blind [--seed N]

The first two need the third-party files in GKJAX_DATA.
"""

import argparse
import time

import gkjax
from gkjax import example
from gkjax.core import stats
from gkjax.core.files import data_dir
from gkjax.studies.margins.ladders import CLEAN_RUN, RATE
from gkjax.studies.terrain import approaches
from tests.support import Alone, open_evaluator

FOLDER = data_dir() / "field/go2_rl_gym"
GO2S = {
    "go2_rl_gym": (FOLDER / "go2_cts_150k.pt", FOLDER / "go2.yaml", FOLDER / "flat.xml"),
    "go2_rl_lab": tuple(
        data_dir() / name
        for name in ("go2_rl_lab/policy.onnx", "go2_rl_lab/deploy.yaml", "go2_unitree_mujoco/scene.xml")
    ),
}
FRESH = 1000  # added to the base seed
ANGLE_DEG = 20
TURNS = 3  # a shared machine's speed drifts, so the engines take turns


def study(seed: int) -> None:
    """An end is contradicted if fresh native trials put the rate on the other side of 5%, at 95% confidence."""
    contradicted = []
    for name, files in GO2S.items():
        began = time.monotonic()
        result = gkjax.terrain(*files, seed=seed, threads=2)
        print(f"{name}: {time.monotonic() - began:.0f} s on {result.manifest['engine']}: {result.headline}", flush=True)
        evaluator = open_evaluator(*files)
        criterion = approaches(evaluator, None, ANGLE_DEG, seed + FRESH, {})
        for kind, level in result.summary["levels"].items():
            for end in ("passed", "failed"):
                if not level[end]:
                    continue
                counts = criterion.count(evaluator.run(criterion.trials({level["axis"]: level[end]}, CLEAN_RUN), ""))
                contradicted.append(counts.lower_bound > RATE if end == "passed" else counts.upper_bound < RATE)
                print(f"  {kind} {end} at {level[end]}: {counts.failures} of {counts.trials} fail natively", flush=True)
    print(f"{sum(contradicted)} of {len(contradicted)} ends are contradicted")


def engines(seed: int) -> None:
    """Find stairs that about half of the trials climb, and run the same fresh trials there on each engine alone."""
    evaluator = open_evaluator(*GO2S["go2_rl_gym"])
    criterion = approaches(evaluator, None, ANGLE_DEG, seed, {})
    runners = {engine: Alone(evaluator, engine, threads=1) for engine in ("simd", "native")}
    low, high = 0.1, 0.3
    from_half = {}
    for _ in range(6):
        rise = round((low + high) / 2, 3)
        counts = criterion.count(runners["simd"].run(criterion.trials({"stairs_up_m": rise}, 64)))
        low, high = (low, rise) if counts.failures > counts.trials / 2 else (rise, high)
        from_half[rise] = abs(counts.failures - counts.trials / 2)
    rise = min(from_half, key=from_half.get)
    trials = approaches(evaluator, None, ANGLE_DEG, seed + FRESH, {}).trials({"stairs_up_m": rise}, 256)
    runners["native"].run([trials[0].but(seconds=0.1)])
    for engine, runner in [*runners.items()] * TURNS:
        began = time.process_time()
        outcomes = runner.run(trials)
        speed = sum(outcome.seconds for outcome in outcomes) / (time.process_time() - began)
        crossed = len(trials) - criterion.count(outcomes).failures
        interval = "{:.1%} to {:.1%}".format(*stats.interval(crossed, len(trials)))
        print(f"{engine}: {speed:.0f} s in a CPU second; {crossed} of {len(trials)} cross {rise} m ({interval})")


def blind(seed: int) -> None:
    climb = (example.CLIMB_POLICY, example.CLIMB_CONTRACT, example.SCENE)
    walk = (example.POLICY, example.CONTRACT, example.SCENE)
    for name, files, params in (("seeing", climb, {}), ("blind", climb, {"scan_blind": 1}), ("the walk", walk, {})):
        print(name, gkjax.terrain(*files, params=params, seed=seed).headline, flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (study, engines, blind)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    parts[args.part](args.seed)


if __name__ == "__main__":
    main()
