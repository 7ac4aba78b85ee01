"""What a program may rely on in a release: its names, arguments, keys, summary fields and columns.

Run this file with a release on the path to record that release: `python public_api.py > ../samples/api.vN.json`.
"""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import re
import tempfile
from pathlib import Path

import gkjax
from gkjax.cli.main import main
from gkjax.example import CONTRACT, POLICY, SCENE

SAMPLES = Path(__file__).parents[1] / "samples"
FILES = (POLICY, CONTRACT, SCENE)
FEW = {"seeds": 2, "seconds": 2}
MODULES = {"gkjax.recorder.mjlab": ["MjlabRecorder"], "gkjax.example": ["POLICY", "CONTRACT", "SCENE"]}


def _parameters(function):
    listed = inspect.signature(function).parameters.values()
    positional = [own.name for own in listed if own.kind == own.POSITIONAL_OR_KEYWORD]
    return [
        *(f"({index}:{name})" for index, name in enumerate(positional)),
        *(f"({own.name})" for own in listed if own.kind == own.KEYWORD_ONLY),
        *(f"({own.name} is optional)" for own in listed if own.default is not own.empty),
    ]


def _members(value):
    if inspect.isfunction(value):
        return _parameters(value)
    if not inspect.isclass(value):
        return []
    found = [f".{field.name}" for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    ours = [base for base in reversed(value.__mro__) if base.__module__.startswith("gkjax")]
    for name, member in {name: member for base in ours for name, member in vars(base).items()}.items():
        if name == "__init__" or not name.startswith("_"):
            found += [f".{name}{part}" for part in ["", *(_parameters(member) if inspect.isfunction(member) else ())]]
    return found


def names():
    """Every public name, with its members and arguments."""
    modules = {name: importlib.import_module(name).__all__ for name in ("gkjax", "gkjax.recorder")} | MODULES
    found = [f"{verdict.value} exits {gkjax.Result('run', verdict, '').exit_code}" for verdict in gkjax.Verdict]
    for module, public in modules.items():
        for name in public:
            value = getattr(importlib.import_module(module), name)
            found += [f"{module}.{name}{member}" for member in ["", *_members(value)]]
    return sorted(set(found))


def _printed(*words):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        main(words)
    return text.getvalue()


def keys():
    """Every key of every command, as the help lists them."""
    commands = re.findall(r"^  (\w+) ", _printed("--help"), re.MULTILINE)
    return [
        f"{name} {key}" for name in commands for key in re.findall(r"^  (\w+)=", _printed(name, "-h"), re.MULTILINE)
    ]


def _battery(folder, **sections):
    setup = {"policy": str(POLICY), "scene": str(SCENE), "contract": str(CONTRACT), "success": {"type": "upright"}}
    path = folder / "battery.yaml"
    path.write_text(json.dumps({**setup, "task": {"command": [0.5, 0, 0], "seconds": 2}, **sections}))
    return path


def _gate(folder):
    sections = {
        "performance": {"p0": 0.4, "p1": 0.8},
        "safety": {"n_episodes": 2, "limits": {"torque": 100}},
        "regression": {"baseline": str(POLICY), "n_pairs": 6},
    }
    return gkjax.gate(_battery(folder, **sections))


def _attack(folder):
    attacks = {"budgets": {"gyro": 0.01}, "n_episodes": 2, "train": False}
    return gkjax.attack(_battery(folder, adversarial=attacks))


def _repair(folder):
    faulty = folder / "faulty.yaml"
    faulty.write_text(CONTRACT.read_text().replace("joint_vel_rel: {scale: 0.05,", "joint_vel_rel: {scale: 1,"))
    return gkjax.repair(POLICY, faulty, SCENE)


STUDIES = {
    "inspect": lambda folder: gkjax.inspect(CONTRACT),
    "run": lambda folder: gkjax.run(*FILES, **FEW),
    "task": lambda folder: gkjax.task(*FILES, schedule=SAMPLES / "task.v1.yaml", seeds=2),
    "grid": lambda folder: gkjax.grid(*FILES, axes={"friction": [0.5, 1]}, **FEW),
    "envelope": lambda folder: gkjax.envelope(*FILES, resolution=1),
    "check": lambda folder: gkjax.check(*FILES),
    "margins": lambda folder: gkjax.margins(*FILES, axes=["friction"], seeds=4, seconds=2),
    "repair": _repair,
    "replay": lambda folder: gkjax.replay(SAMPLES / "result.v1", 1, video="none", policy=POLICY, scene=SCENE),
    "deviation": lambda folder: gkjax.deviation(CONTRACT, reference=CONTRACT),
    "gate": _gate,
    "attack": _attack,
}


def _paths(value, prefix):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{prefix}.{key}"
            yield from _paths(inner, f"{prefix}.{key}")
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _paths(inner, f"{prefix}[]")


def fields(command):
    """Every field of a command's summary, the keys of its manifest, and the columns of its trials."""
    with tempfile.TemporaryDirectory() as folder:
        result = STUDIES[command](Path(folder))
    found = [*_paths(result.summary, "summary"), *_paths(result.trials, "trials")]
    return sorted({*found, *(f"manifest.{key}" for key in result.manifest)})


if __name__ == "__main__":
    surface = {"names": names(), "keys": keys(), **{command: fields(command) for command in STUDIES}}
    print(json.dumps({part: " | ".join(entries) for part, entries in surface.items()}, indent=0))
