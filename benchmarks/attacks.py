"""What each attack leaves of a policy's success, and what the whole command costs, with an empty zoo.

python -m benchmarks.attacks pendulum|ant|fetch|g1 [KEY=VALUE ...]
"""

import sys
import tempfile

from benchmarks.batteries import BATTERIES, POLICIES, written
from benchmarks.measure import gkjax, print_machine, print_row


def main(name: str, *keys: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        words = [written(BATTERIES[name], folder), f"policy={POLICIES[name]}", f"adversarial.zoo_root={folder}"]
        cost, result = gkjax("attack", *words, *keys, verdicts=(0, 1, 5))
    rates, trained, (check,) = (result["summary"][key] for key in ("success_rate", "adversary", "checks"))
    print_machine()
    print_row("", *rates, "breaks at", "training steps", "training, s", "stopped", "whole, s", "whole, CPU s")
    training = trained["steps"], trained["seconds"], trained["stopped"]
    print_row(name, *rates.values(), check.get("breaks_at"), *training, cost.wall_s, cost.cpu_s)
    for finding in result["findings"]:
        print(f"{finding['code']}: {finding['message']}")


if __name__ == "__main__":
    main(*sys.argv[1:])
