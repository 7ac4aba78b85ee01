"""How often and how fast `repair` finds a mistake: `python -m benchmarks.repair [known|random] [seed]`."""

import json
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gkjax
from benchmarks import mistakes
from benchmarks.measure import GKJAX, measure, print_machine, print_row
from gkjax import example
from gkjax.contract import Contract, override
from gkjax.contract.compare import differing
from gkjax.contract.formats.own import dump_contract
from gkjax.core.files import data_dir
from gkjax.envs.legged.setup import load_setup

Files = tuple[Path, Path, Path]
_G1, _GO2 = "g1_unitree_mujoco/scene_29dof.xml", "go2_unitree_mujoco/scene.xml"
_SETS = {"g1_rl_lab": _G1, "g1_rl_mjlab": _G1, "g1_retrained": _G1, "go2_rl_lab": _GO2}
_MISTAKES, _NEAR = 50, 0.1


def _files(name: str) -> Files:
    if name == "biped":
        return example.POLICY, example.CONTRACT, example.SCENE
    return data_dir() / name / "policy.onnx", data_dir() / name / "deploy.yaml", data_dir() / _SETS[name]


def _walk(files: Files, contract: Path, vx: float = 0.5) -> float:
    """Metres in 10 s from the noiseless start, or 0 after a fall."""
    (row,) = gkjax.run(files[0], contract, files[2], seeds=1, command=(vx, 0, 0), out=None).trials
    return float(row["distance_m"]) if row["status"] == "upright" else 0.0


def _contract(files: Files, path: Path) -> Contract:
    return load_setup(files[0], path, files[2]).contract


def _known_cases() -> Iterator[tuple[Files, Path]]:
    folder = data_dir() / "broken_configs"
    for name, label in json.loads((folder / "labels.json").read_text()).items():
        yield _files(label["policy"]), folder / name
    yield _files("g1_retrained"), data_dir() / "g1_retrained/deploy.before_fix.yaml"
    yield from ((_files(name), _files(name)[1]) for name in _SETS)


def known(folder: Path) -> None:
    print_row("config", "answer", "wall s", "CPU s", "walk, of the true one", "at 1 m/s, m", "fields not at fault")
    for files, broken in _known_cases():
        words = (f"{key}={path}" for key, path in zip(("policy", "contract", "scene"), (files[0], broken, files[2])))
        cost = measure([*GKJAX, "repair", *words, f"out={folder}"])
        summary, more = json.loads((folder / "result.json").read_text())["summary"], list[Any]()
        if summary["status"] == "repaired":
            repaired = folder / "repaired.yaml"
            true, given, got = (_contract(files, path) for path in (files[1], broken, repaired))
            extra = sorted(set(differing(given, got)) - set(differing(given, true)))
            more = [_walk(files, repaired) / _walk(files, files[1]), _walk(files, repaired, 1.0), extra or "none"]
        answer = "; ".join(edit["text"] for edit in summary["edits"]) or summary["status"]
        print_row(f"{broken.parent.name}/{broken.name}", answer, cost.wall_s, cost.cpu_s, *more)


def _drawn(seed: int) -> Iterator[tuple[str, str, Contract]]:
    rng, names = random.Random(seed), ["biped", *_SETS]
    for number in range(_MISTAKES):
        subject = load_setup(*_files(name := names[number % len(names)]))
        true, scene = subject.contract, subject.robot.scene.model
        order = sorted(true.joints, key=lambda joint: scene.joint(joint).id)
        faulty = true
        while not (fields := differing(true, faulty)):
            kind, changes = mistakes.draw(rng, true, order)
            faulty = override(true, changes)
        yield name, f"{kind} ({', '.join(fields)})", faulty


def at_random(folder: Path, seed: int) -> None:
    """A mistake breaks the walk if it moves the distance by over 10%, and a repair must bring it back."""
    true = {name: _walk(_files(name), _files(name)[1]) for name in ("biped", *_SETS)}
    print_row("policy", "mistake", "walk, of the true one", "answer", "after")
    broken = repaired = 0
    for number, (name, mistake, faulty) in enumerate(_drawn(seed)):
        files, path = _files(name), folder / f"faulty{number}.yaml"
        path.write_text(dump_contract(faulty))
        if abs((share := _walk(files, path) / true[name]) - 1) <= _NEAR:
            print_row(name, mistake, share, "not run", "")
            continue
        summary = gkjax.repair(files[0], path, files[2], out=folder).summary
        after = _walk(files, folder / "repaired.yaml") / true[name] if summary["edits"] else share
        broken, repaired = broken + 1, repaired + (abs(after - 1) <= _NEAR)
        print_row(
            name, mistake, share, "; ".join(edit["text"] for edit in summary["edits"]) or summary["status"], after
        )
    print(f"\n{broken} of {_MISTAKES} mistakes break the walk, and {repaired} of those are repaired")


if __name__ == "__main__":
    print_machine()
    with tempfile.TemporaryDirectory() as temporary:
        if sys.argv[1:2] != ["random"]:
            known(Path(temporary))
        if sys.argv[1:2] != ["known"]:
            at_random(Path(temporary), int(sys.argv[2]) if sys.argv[2:] else 0)
