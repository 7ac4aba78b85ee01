"""How often `repair` mends a mistake, and how often it blames a field that was correct.

    python -m benchmarks.repair known
    python -m benchmarks.repair planted --seed 7 --count 200 --log planted.jsonl

`known` repairs the broken configs in GKJAX_DATA, each in a process of its own. `planted` draws mistakes until `count`
of them have broken the walk. It appends each to the log, and goes on from there when it is started again.
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gkjax
from benchmarks import mistakes
from benchmarks.measure import GKJAX, measure, print_machine, print_row
from gkjax import InvalidInput, example
from gkjax.contract import Contract, contract_data, load_contract, override
from gkjax.contract.compare import differing
from gkjax.contract.formats.own import dump_contract
from gkjax.core.files import conf_dir, data_dir
from gkjax.envs.legged.judge import judge_trial
from gkjax.envs.legged.setup import load_setup
from gkjax.envs.trial import Trial, steady
from gkjax.rollout.evaluator import EngineChoice, Evaluator
from gkjax.sim.engines import REFERENCE, EngineOptions

_G1 = "g1_unitree_mujoco/scene_29dof.xml"
_GO2 = "go2_unitree_mujoco/scene.xml"
_SETS = {
    "go2_rl_lab": ("go2_rl_lab/policy.onnx", "go2_rl_lab/deploy.yaml", _GO2),
    "g1_rl_lab": ("g1_rl_lab/policy.onnx", "g1_rl_lab/deploy.yaml", _G1),
    "g1_rl_mjlab": ("g1_rl_mjlab/policy.onnx", "g1_rl_mjlab/deploy.yaml", _G1),
    "g1_retrained": ("g1_retrained/policy.onnx", "g1_retrained/deploy.yaml", _G1),
    "h1_rl_gym": ("h1_rl_gym/motion.pt", "h1_rl_gym/h1.yaml", "h1_rl_gym/scene.xml"),
    "playground_go1": (
        "playground/go1_policy.onnx",
        str(conf_dir() / "contracts/playground_go1.yaml"),
        "playground/go1_scene.xml",
    ),
}
_PLANTED_IN = ("biped", "go2_rl_lab", "playground_go1", "h1_rl_gym", "g1_rl_lab", "g1_rl_mjlab")
# None of these is one of repair's own probes.
_COMMANDS = ((0.55, 0.0, 0.0), (0.75, 0.0, 0.2), (0.7, -0.2, 0.0))
_WALK_S = 8.0
_NEAR = 0.15  # of the true config's distance


class Files(NamedTuple):
    """A healthy policy with its config and its scene."""

    policy: Path
    contract: Path
    scene: Path


def _files(name: str) -> Files:
    if name == "biped":
        return Files(example.POLICY, example.CONTRACT, example.SCENE)
    return Files(*(data_dir() / path for path in _SETS[name]))


class Walk(NamedTuple):
    """Whether the judge passes a contract on every command, and the mean distance in m."""

    passes: bool
    distance_m: float


class Referee:
    """Walks one robot under any contract in C MuJoCo, apart from `repair`."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.setup = load_setup(*files)
        self._evaluator = Evaluator.of_setup(self.setup, EngineChoice(REFERENCE.name, EngineOptions(1, 4)))
        self.true_walk = self.walk(self.setup.contract)

    def load(self, path: Path) -> Contract:
        """Read a config for this robot."""
        return load_contract(path, self.setup.robot.scene.naming(), policy=self.files.policy)

    def walk(self, contract: Contract) -> Walk:
        """Run the commands under a contract."""
        values = dict(contract.fields()) | {"term_order": list(contract.terms)}
        fields = differing(self.setup.contract, contract)
        if "joints" in fields:  # every list then has a new meaning
            fields += [name for name, value in values.items() if isinstance(value, tuple)]
        changes = json.loads(json.dumps({name: values.get(name) for name in fields}))
        if "default_pose" in changes:
            changes["action.offset"] = list(contract.action.offset)
        trials = [Trial(seed=1, seconds=_WALK_S, schedule=steady(own), changes=changes) for own in _COMMANDS]
        if differing(self._evaluator.env.compiled(trials[0]).contract, contract):
            raise RuntimeError(f"the trial does not run the contract {contract_data(contract)}")
        outcomes = self._evaluator.run(trials, "")
        passes = all(judge_trial(outcome, contract.commands.stand_threshold).passed for outcome in outcomes)
        return Walk(passes, sum(outcome.distance_m for outcome in outcomes) / len(outcomes))

    def grade(self, given: Contract, summary: dict[str, Any], repaired: Path) -> dict[str, Any]:
        """Say what became of a repair of the contract `given`."""
        edited = self.load(repaired) if summary["edits"] else given
        walk = self.walk(edited)
        at_fault = set(differing(given, self.setup.contract))
        return {
            "status": summary["status"],
            "edits": [edit["text"] for edit in summary["edits"]],
            "doubts": summary["doubts"],
            "out_of_time": summary["search"]["out_of_time"],
            "walks": walk.passes,
            "distance_share": round(walk.distance_m / self.true_walk.distance_m, 3),
            "correct_fields_edited": sorted(set(differing(given, edited)) - at_fault),
        }


def _known_cases() -> Iterator[tuple[Files, Path]]:
    folder = data_dir() / "broken_configs"
    for name, label in json.loads((folder / "labels.json").read_text()).items():
        yield _files(label["policy"]), folder / name
    yield _files("g1_retrained"), data_dir() / "g1_retrained/deploy.before_fix.yaml"


def known(folder: Path) -> None:
    """Print a row for each of the broken configs."""
    print_row("config", "status", "edits", "wall s", "CPU s", "distance, of the true one", "correct fields edited")
    for number, (files, broken) in enumerate(_known_cases()):
        out = folder / str(number)
        keys = {"policy": files.policy, "contract": broken, "scene": files.scene, "out": out}
        cost = measure([*GKJAX, "repair", *(f"{key}={path}" for key, path in keys.items())])
        summary = json.loads((out / "result.json").read_text())["summary"]
        referee = Referee(files)
        grade = referee.grade(referee.load(broken), summary, out / "repaired.yaml")
        answer = (grade["status"], "; ".join(grade["edits"]), cost.wall_s, cost.cpu_s, grade["distance_share"])
        print_row(f"{broken.parent.name}/{broken.name}", *answer, grade["correct_fields_edited"] or "none")


def _mistake(rng: random.Random, referee: Referee) -> tuple[str, Contract]:
    """Draw until a mistake changes the contract, and leaves it valid."""
    true = referee.setup.contract
    model = referee.setup.robot.scene.model
    order = sorted(true.joints, key=lambda joint: model.joint(joint).id)
    while True:
        kind, changes = mistakes.draw(rng, true, order)
        try:
            faulty = override(true, changes)
        except InvalidInput:
            continue
        if differing(true, faulty):
            return kind, faulty


def _plant(referee: Referee, rng: random.Random, folder: Path, threads: int | None) -> dict[str, Any]:
    """Draw mistakes until one breaks the walk, and repair it."""
    harmless = 0
    kind, faulty = _mistake(rng, referee)
    while referee.walk(faulty).passes:
        harmless += 1
        kind, faulty = _mistake(rng, referee)
    path = folder / "faulty.yaml"
    path.write_text(dump_contract(faulty))
    started = time.process_time()
    result = gkjax.repair(referee.files.policy, path, referee.files.scene, threads=threads, out=None)
    cpu_s = round(time.process_time() - started, 1)
    repaired = folder / "repaired.yaml"
    repaired.write_bytes(result.files.get("repaired.yaml", b""))
    row = {"kind": kind, "fields": differing(referee.setup.contract, faulty), "harmless_draws": harmless}
    return row | referee.grade(faulty, dict(result.summary), repaired) | {"cpu_s": cpu_s}


def _tally(name: str, rows: Sequence[dict[str, Any]]) -> None:
    statuses = Counter(row["status"] for row in rows)
    print_row(
        name,
        len(rows),
        sum(row["walks"] for row in rows),
        sum(row["walks"] and abs(row["distance_share"] - 1) <= _NEAR for row in rows),
        statuses["repaired"],
        sum(row["status"] == "repaired" and bool(row["correct_fields_edited"]) for row in rows),
        statuses["helps"],
        len(rows) - statuses["repaired"] - statuses["helps"],
        sorted(row["cpu_s"] for row in rows)[len(rows) // 2],
    )


def planted(folder: Path, seed: int, count: int, log: Path, robots: Sequence[str], threads: int | None) -> None:
    """Plant mistakes in each robot in turn, and print a row for each robot and one for all."""
    rows = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    rows = [row for row in rows if row["seed"] == seed and row["number"] < count]
    referees: dict[str, Referee] = {}
    for number in sorted(set(range(count)) - {row["number"] for row in rows}):
        name = robots[number % len(robots)]
        if name not in referees:
            referees[name] = Referee(_files(name))
        if not referees[name].true_walk.passes:
            raise RuntimeError(f"{name} does not walk under its own config")
        row = {"seed": seed, "number": number, "robot": name}
        row |= _plant(referees[name], random.Random(f"{seed} {number}"), folder, threads)
        rows.append(row)
        with log.open("a") as file:
            print(json.dumps(row), file=file)
    columns = (
        "mistakes",
        "walk again",
        f"within {_NEAR:.0%} of the distance",
        "repaired",
        "with a correct field edited",
    )
    print_row("policy", *columns, "helps", "other", "median CPU s")
    for name in dict.fromkeys(row["robot"] for row in rows):
        _tally(name, [row for row in rows if row["robot"] == name])
    _tally("all", rows)
    print(f"\n{sum(row['harmless_draws'] for row in rows)} more mistakes were drawn, and did not break the walk.")


def main() -> None:
    """Run the benchmark that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("which", choices=("known", "planted"), nargs="?", default="known")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--log", type=Path, help="where the rows are kept, so that a run can be resumed")
    parser.add_argument("--robots", nargs="+", default=_PLANTED_IN, choices=["biped", *_SETS])
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    print_machine()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if options.which == "known":
            known(folder)
        else:
            log = options.log or folder / "planted.jsonl"
            planted(folder, options.seed, options.count, log, options.robots, options.threads)


if __name__ == "__main__":
    main()
