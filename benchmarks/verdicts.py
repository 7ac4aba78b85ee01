"""False alarms on every healthy policy, and false passes on broken copies of each, as one table.

    python -m benchmarks.verdicts [--policies NAME ...] [--copies 16] [--commands run check ...] [--seed 0]

To add a policy, list it in healthy.py. benchmarks/repair.py counts the wrong repairs.
"""

import argparse
import itertools
import math
import random
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import gkjax
from benchmarks.broken import SECONDS, Breakable, Fault, draw_faults, misses_grossly
from benchmarks.healthy import HEALTHY, Healthy
from benchmarks.measure import print_machine, print_row
from gkjax.envs.legged.env import LeggedEnv, walking_command
from gkjax.envs.legged.setup import load_setup
from gkjax.envs.legged.task_files import TaskSpec
from gkjax.envs.trial import Trial, steady
from gkjax.release.battery import battery_of
from gkjax.release.gate import Gate
from gkjax.rollout.evaluator import EngineChoice, Evaluator
from gkjax.rollout.runner import Agent
from gkjax.rollout.shards import WHOLE
from gkjax.sim.engines import EngineOptions
from gkjax.studies.envelope.edges import command_ranges
from gkjax.studies.run import run_seeds
from gkjax.studies.task import run_task

COMMANDS = ("run", "task", "gate", "check", "envelope", "margins", "doctor")
_SEEDS = 8
_MOST_ROUNDS = 8


def scenarios_of(contract: Any) -> dict[str, tuple[float, ...]]:
    """Return the three commands under which every policy is tried."""
    vx = walking_command(contract)[0]
    return {"walk": (vx, 0.0, 0.0), "turn": (vx, 0.0, min(0.3, command_ranges(contract).wz[1])), "stand": (0.0,) * 3}


def joystick(command: tuple[float, ...]) -> dict[str, Any]:
    """Return a task whose command wavers by a fifth, in rows of 0.1 s."""
    times = np.arange(0, SECONDS, 0.1).round(1).tolist()
    rows = [[time, *(round(value * (1 + 0.2 * math.sin(2 * time)), 3) for value in command)] for time in times]
    return {"schedule": rows, "seconds": SECONDS}


def battery(own: Healthy, commands: dict[str, tuple[float, ...]], **sections: Any) -> dict[str, Any]:
    """Return a battery with one scenario for each command."""
    scenarios = {name: {"task": {"command": list(command), "seconds": SECONDS}} for name, command in commands.items()}
    return {"scene": str(own.scene), "contract": str(own.contract), "scenarios": scenarios, **sections}


def healthy_answers(own: Healthy, wanted: list[str], keys: dict[str, Any]) -> Iterator[gkjax.Result]:
    """Yield the answer of each public command on a healthy policy. Every one should pass."""
    commands = scenarios_of(load_setup(*own.files).contract)
    with tempfile.TemporaryDirectory() as folder:
        task = Path(folder, "task.yaml")
        task.write_text(yaml.safe_dump(joystick(commands["turn"])))
        gate = Path(folder, "battery.yaml")
        gate.write_text(yaml.safe_dump(battery(own, commands, performance={})))
        calls: list[Callable[..., gkjax.Result]] = [
            *(partial(gkjax.run, *own.files, command=command, seeds=_SEEDS) for command in commands.values()),
            partial(gkjax.task, *own.files, schedule=task),
            partial(gkjax.gate, gate, own.policy),
            partial(gkjax.check, *own.files),
            partial(gkjax.envelope, *own.files, probes=False),
            partial(gkjax.margins, *own.files, axes="payload_kg", pushes=False, seeds=0),
            partial(gkjax.doctor, *own.files),
        ]
        for call in calls:
            if call.func.__name__ in wanted:
                yield call(**keys)


class BrokenCopies:
    """Puts broken copies of one policy to `run`, `task`, `gate` and `compare`, with as few trials as each can take."""

    def __init__(self, own: Healthy, choice: EngineChoice, seed: int) -> None:
        setup = load_setup(*own.files)
        self._breakable = Breakable(setup.policy, setup.contract)
        self._commands = scenarios_of(setup.contract)
        self._evaluator = Evaluator(LeggedEnv(setup), Agent(self._breakable.policy, key=None), choice)
        sections = {
            "gate": {"performance": {"p0": 0.05, "p1": 0.95, "n_max": 2}},
            "compare": {"success": {"type": "upright"}, "regression": {"n_pairs": 6, "baseline": str(own.policy)}},
        }
        self._gates = {}
        for name, keys in sections.items():
            whole = battery_of(battery(own, self._commands, base_seed=seed, **keys), own.scene)
            self._gates[name] = Gate(whole, own.scene, list(whole.sections), self._breakable.policy, None, choice, None)

    def _trial(self, fault: Fault) -> Trial:
        return Trial(seconds=SECONDS, schedule=steady(self._commands[fault.scenario]), noiseless=True)

    def is_broken(self, fault: Fault) -> bool:
        """Say whether the fault takes: some policies shrug off a small one."""
        self._breakable.set(fault)
        if fault.is_plain_to_see:
            return True
        (outcome,) = self._evaluator.run([self._trial(fault)], "")
        return outcome.fell or misses_grossly(self._commands[fault.scenario], outcome.displacement)

    def passed_by(self, fault: Fault) -> tuple[list[str], bool]:
        """Return the commands that pass the copy, and whether it stays upright."""
        self._breakable.set(fault)
        task = TaskSpec.model_validate(joystick(self._commands[fault.scenario]))
        studies = [run_seeds(self._evaluator, self._trial(fault), 0, 1), run_task(self._evaluator, task, {}, 0, 1)]
        for name, gate in self._gates.items():
            gate.evaluator.env.scenarios = (fault.scenario,)
            studies.append(gate.run(name, WHOLE))
        return [study.command for study in studies if study.exit_code == 0], not studies[0].summary.totals.falls


def count_broken(name: str, choice: EngineChoice, copies: int, seed: int, notes: list[str]) -> list[int]:
    """Return how many copies were tried, how many of them stay upright, and how many any command passes."""
    if not copies:
        return [0, 0, 0]
    bench = BrokenCopies(HEALTHY[name], choice, seed)
    unbroken, _ = bench.passed_by(Fault())
    if len(unbroken) < 4:  # a failure would then show nothing
        notes.append(f"{name}: with no fault, only {unbroken} pass")
    rng = random.Random(f"{seed} {name}")
    faults = (fault for _ in range(_MOST_ROUNDS) for fault in draw_faults(rng))
    counts = [0, 0, 0]
    for fault in itertools.islice(filter(bench.is_broken, faults), copies):
        passing, upright = bench.passed_by(fault)
        counts = [counts[0] + 1, counts[1] + upright, counts[2] + bool(passing)]
        if passing:
            notes.append(f"{name}: {', '.join(passing)} passed {fault}")
    return counts


def main() -> None:
    """Print the table, and under each row what went wrong."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policies", nargs="+", choices=HEALTHY, default=list(HEALTHY))
    parser.add_argument("--commands", nargs="*", choices=COMMANDS, default=COMMANDS, help="for the healthy policies")
    parser.add_argument("--copies", type=int, default=16, help="broken copies of each policy")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    keys = {"engine": args.engine, "threads": args.threads, "seed": args.seed}
    choice = EngineChoice("native", EngineOptions(args.threads, 6))  # so few trials gain nothing from another engine
    print_machine()
    print_row("Policy", "Robot", "Answers", "False alarms", "Broken copies", "Of which stay upright", "False passes")
    totals = np.zeros(5, int)
    for name in args.policies:
        answers = list(healthy_answers(HEALTHY[name], args.commands, keys))
        notes = [f"{name}: {answer.command}: {answer.headline}" for answer in answers if answer.exit_code]
        counts = [len(answers), len(notes), *count_broken(name, choice, args.copies, args.seed, notes)]
        print_row(name, HEALTHY[name].robot, *counts)
        for note in notes:
            print(f"    {note}", flush=True)
        totals += counts
    print_row("All", "", *totals.tolist())


if __name__ == "__main__":
    main()
