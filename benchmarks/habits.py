"""The worst habits of the healthy policies, which the judge's lines must clear: python -m benchmarks.habits"""

import numpy as np

from benchmarks.healthy import HEALTHY
from benchmarks.measure import print_row
from benchmarks.verdicts import scenarios_of
from tests.support import open_evaluator, walk


def main() -> None:
    """Let each policy stand, walk and turn for 6 s in C MuJoCo, and print the extremes."""
    habits: dict[str, dict[str, float]] = {}
    for name, own in HEALTHY.items():
        evaluator = open_evaluator(*own.files, chunk=3)
        commands = scenarios_of(evaluator.env.contract)
        outcomes = evaluator.run([walk(6.0, command) for command in commands.values()], "")
        speeds = {key: outcome.segments[0].velocity for key, outcome in zip(commands, outcomes)}
        found = {
            "share of vx": speeds["walk"][0] / commands["walk"][0],
            "share of wz": speeds["turn"][2] / commands["turn"][2],
            "sideways while walking, m/s": abs(speeds["walk"][1]),
            "turning while walking, rad/s": abs(speeds["walk"][2]),
            "drift while standing, m/s": np.hypot(*speeds["stand"][:2]),
            "jitter, rad": max(outcome.segments[0].jitter for outcome in outcomes),
        }
        for habit, value in found.items():
            habits.setdefault(habit, {})[name] = float(value)
    for habit, values in habits.items():
        least, most = (pick(values, key=values.get) for pick in (min, max))
        print_row(habit, values[least], least, values[most], most)


if __name__ == "__main__":
    main()
