"""The pendulum's battery in gkjax and in cotter, side by side.

python -m benchmarks.gate_speed [checks|whole]
"""

import sys
import tempfile

from benchmarks.batteries import BATTERIES, POLICIES, written
from benchmarks.measure import gkjax, measure, peer_program, print_machine, print_row

OUR_IMPORTS = "import gkjax.cli.launch, gkjax.release.study, gymnasium.envs.mujoco, matplotlib.figure"
THEIR_IMPORTS = "import torch, stable_baselines3, gymnasium.envs.mujoco, scipy.stats"


def main(part: str) -> None:
    """`checks` leaves the adversarial section out. Start-up is the time that the imports take."""
    cotter, policy = peer_program("cotter"), POLICIES["pendulum"]
    with tempfile.TemporaryDirectory() as folder:
        battery = written(BATTERIES["pendulum"], folder, *["adversarial"] * (part == "checks"))
        words = ["gate", battery, f"policy={policy}", *[f"adversarial.zoo_root={folder}"] * (part == "whole")]
        ours, result = gkjax(*words, verdicts=(0, 1))
        theirs = measure([cotter, "run", "--policy", policy, "--config", battery, "--quiet"], (result["exit_code"],))
    starts = measure([sys.executable, "-c", OUR_IMPORTS]), measure([cotter.with_name("python"), "-c", THEIR_IMPORTS])
    whole = [ours.cpu_s, theirs.cpu_s]
    print_machine()
    print_row(f"{part}: {result['verdict']}", "gkjax, CPU s", "cotter, CPU s", "ratio")
    for name, costs in (("whole process", whole), ("without start-up", [w - s.cpu_s for w, s in zip(whole, starts)])):
        print_row(name, *costs, costs[1] / costs[0])


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "checks")
