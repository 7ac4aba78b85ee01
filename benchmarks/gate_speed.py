"""The pendulum's battery in gkjax and in cotter, side by side.

python -m benchmarks.gate_speed [checks|whole]
"""

import os
import sys
import tempfile

from benchmarks.batteries import BATTERIES, POLICIES, written
from benchmarks.measure import gkjax, measure, peer_program, print_machine, print_row

OUR_IMPORTS = "import gkjax.cli.launch, gkjax.release.gate, gymnasium.envs.mujoco, matplotlib.figure"
THEIR_IMPORTS = "import torch, stable_baselines3, gymnasium.envs.mujoco, scipy.stats"


def main(part: str) -> None:
    """`checks` leaves the adversarial section out. Start-up is the time that the imports take. No zoo is used."""
    cotter, policy = peer_program("cotter"), POLICIES["pendulum"]
    with tempfile.TemporaryDirectory() as folder:
        battery = written(BATTERIES["pendulum"], folder, *["adversarial"] * (part == "checks"))
        words = ["gate", battery, f"policy={policy}", *["adversarial.use_zoo=false"] * (part == "whole")]
        os.environ["GKJAX_CACHE"] = folder
        (cold, result), (warm, _) = (gkjax(*words, verdicts=(0, 1)) for _ in range(2))
        theirs = measure([cotter, "run", "--policy", policy, "--config", battery, "--quiet"], (result["exit_code"],))
    our_start = measure([sys.executable, "-c", OUR_IMPORTS])
    their_start = measure([cotter.with_name("python"), "-c", THEIR_IMPORTS])
    print_machine()
    print_row(f"{part}: {result['verdict']}, CPU s", "gkjax, cache empty", "cache warm", "cotter", "ratios", "")
    for name, (ours, other) in (("whole process", (0, 0)), ("without start-up", (our_start.cpu_s, their_start.cpu_s))):
        costs = [cold.cpu_s - ours, warm.cpu_s - ours, theirs.cpu_s - other]
        print_row(name, *costs, costs[2] / costs[0], costs[2] / costs[1])


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "checks")
