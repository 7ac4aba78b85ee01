"""Our Gymnasium tasks against Gymnasium itself, on both engines, and the Ant's whole episodes on each.

python -m benchmarks.gym_agreement [steps|ant]
"""

import sys
import tempfile

from benchmarks.batteries import BATTERIES, POLICIES, written
from benchmarks.measure import print_machine, print_row

STEPS, EPISODES = 256, {"native": 96, "mjx": 32}


def steps() -> None:
    from gkjax.envs.gym.rules import RULES
    from tests.release.agreement import differences

    print_row("Environment", "native: obs", "reward", "termination", "MJX: qpos", "qvel")
    for name in RULES:
        native, mjx = (differences(name, engine, STEPS)[0] for engine in ("native", "mjx"))
        print_row(name, native["obs"], native["reward"], native["terminated"], mjx["qpos"], mjx["qvel"])
        assert name == "Ant-v5" or max(mjx["qpos"], mjx["qvel"]) < 1e-3, f"MJX has left Gymnasium in {name}"


def ant() -> None:
    """Each engine by itself, with none of MJX's episodes confirmed natively."""
    from gkjax.envs.scored import draw
    from gkjax.release.battery import battery_of, read_battery
    from gkjax.release.gate_run import SuccessCount, means
    from gkjax.release.opening import open_battery
    from gkjax.rollout.evaluator import EngineChoice, Evaluator
    from gkjax.sim.engines import EngineOptions

    with tempfile.TemporaryDirectory() as folder:
        path = written(BATTERIES["ant"], folder)
        arena, victim, _ = open_battery(battery_of(read_battery(path), path), path, POLICIES["ant"])
    print_row("Engine", "episodes", "success", "95% interval", "", "mean distance, m")
    for engine, count in EPISODES.items():
        evaluator = Evaluator(arena, victim.agent, EngineChoice(engine, EngineOptions(2), usual_chunk=32))
        episodes = evaluator.run(draw(0, "performance", "", count), "")
        counts = SuccessCount.of(episodes)
        figures = counts.success_rate, *counts.success_rate_ci95, means(episodes)["x_position"]
        print_row(engine, counts.episodes, *figures)


if __name__ == "__main__":
    print_machine()
    {"steps": steps, "ant": ant}[sys.argv[1] if len(sys.argv) > 1 else "steps"]()
