"""What to do after an answer, as a command that can be pasted into the shell from which the study was run."""

import importlib.util
import json
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gkjax import example
from gkjax.core.result import Result, Verdict

_SETUPS = {
    "biped": (example.POLICY, example.CONTRACT, example.SCENE),
    "dance": (example.DANCE_POLICY, example.DANCE_CONTRACT, example.SCENE),
    "climb": (example.CLIMB_POLICY, example.CLIMB_CONTRACT, example.SCENE),
}
_FILES = ("policy", "contract", "scene")
_PATH_KEYS = (*_FILES, "also", "motion", "encoder", "trace", "columns", "schedule", "reference")
_CONTRACT_KEYS = ("also", "robot", "preset", "set", "drive", "motion", "motion_fps")
_SETUP_KEYS = (*_CONTRACT_KEYS, "limits", "start", "functions", "encoder")
_OF_A_LOG = ("scene", "contract", "columns", *_CONTRACT_KEYS)
_FIELDS = {"drive": "drive", "motion": "motion.file", "motion_fps": "motion.fps"}  # that these keys set
_WALKS = ("run", "envelope", "task", "check", "grid", "margins", "fragility", "terrain", "risk")


class NextStep(NamedTuple):
    """A sentence on what to do, and the command that does it."""

    why: str
    command: str


def short_path(path: str | Path) -> str:
    """Return a path from the working folder if it lies inside that, and else whole."""
    whole = Path(path).absolute()
    text = str(whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole)
    return f"./{text}" if text.startswith(("-", "~")) else text


def _typed(value: Any) -> str:
    """Return a value in the grammar of the command line."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_typed(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_typed, value)) + "]"
    is_plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w./:-]*", value, re.ASCII)
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _entries(key: str, value: Any) -> list[str]:
    """Return a key with its value, or one dotted key for each entry of a mapping whose names allow that."""
    if isinstance(value, Mapping) and value and all(re.fullmatch(r"\w+", name, re.ASCII) for name in value):
        return [word for name, item in value.items() for word in _entries(f"{key}.{name}", item)]
    return [f"{key}={_typed(value)}"]


def _command(name: str, *words: str, **keys: Any) -> str:
    """Return a command line. The bundled robot's files are given by the name of their setup."""
    typed = list(words)
    for setup, files in _SETUPS.items():
        if keys.get("policy") and Path(keys["policy"]) == files[0] and keys.get("scene"):
            own = dict(zip(_FILES, map(str, files)))
            keys = {key: value for key, value in keys.items() if str(value) != own.get(key)}
            typed.append(f"setup={setup}")
    for key, value in keys.items():
        if isinstance(value, Mapping):
            typed += [word for inner, item in value.items() for word in _entries(f"{key}.{inner}", item)]
        elif value is not None and (key, value) != ("limits", "scene"):
            typed.append(f"{key}={short_path(value) if key in _PATH_KEYS else _typed(value)}")
    return shlex.join(["gkjax", name, *typed])


def _viewer() -> str:
    """Return the command that shows a trial best with what is installed."""
    return "view" if importlib.util.find_spec("viser") else "replay"


class _Adviser:
    """Chooses the step that follows one result."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.config = result.manifest.get("config", {})
        self.out = Path(self.config["out"]) if self.config.get("out") else None
        self.codes = {finding.code for finding in result.findings}
        inputs = result.manifest.get("inputs", {})
        self.files = {name: inputs[name]["path"] for name in _FILES if name in inputs}
        self.setup = self.files | self.given(*_SETUP_KEYS)

    def given(self, *keys: str) -> dict[str, Any]:
        return {key: self.config.get(key) for key in keys}

    def written(self, name: str) -> Path | None:
        """Return where a file of the result was written, which is beside the user's own if that has its name."""
        if not self.out or name not in self.result.files:
            return None
        other = "{}.new.{}".format(*name.rsplit(".", 1))
        is_beside = any(own.code == "FILE_KEPT" and other in own.message for own in self.result.findings)
        return self.out / (other if is_beside else name)

    def watch(self, why: str = "Watch the trial that the report shows") -> NextStep | None:
        shown = self.result.manifest.get("shown")
        if not (self.out and shown):
            return None
        name = _viewer() if self.result._pictures else "replay"  # which plots even what cannot be drawn
        return NextStep(why, _command(name, short_path(self.out), trial=shown[0], **self.given("functions")))

    def gather(self) -> NextStep | None:
        if not self.out:
            return None
        return NextStep("Gather the evidence for the release", _command("dossier", short_path(self.out)))

    def after_an_edit(self) -> NextStep | None:
        repaired = self.written("repaired.yaml")
        if not repaired or self.result.command == "demo":
            return None
        summary = self.result.summary.get("repair", self.result.summary)
        keys: dict[str, Any] = self.setup | {"contract": repaired}
        superseded = summary["file"]["superseded"]
        keys["set"] = _without(keys["set"] or {}, superseded)
        keys |= {key: None for key, field in _FIELDS.items() if not _without({field: True}, superseded)}
        if not summary["file"]["in_kind"]:  # it is a whole contract, which holds all that these keys gave
            keys |= dict.fromkeys(_CONTRACT_KEYS)
        if summary["status"] == "helps":
            return NextStep("Compare the edit with the training config, and then test it", _command("doctor", **keys))
        return NextStep("Test the repaired config", _command("doctor", **keys))

    def after_a_trace(self) -> NextStep | None:
        if self.result.command not in ("verify", "fit", "residual", "deviation"):
            return None
        again = self.given("trace", *_FILES, "columns", "reference", "schedule", "task", *_SETUP_KEYS)
        patched = self.written("patched.xml")
        twin = self.written("twin.xml")
        if patched:
            return NextStep("Test the patched scene", _command("verify", **again | {"scene": patched}))
        if twin and self.result.verdict != Verdict.UNDETERMINED and self.files.keys() >= set(_FILES):
            why = "Find how much more the policy takes on the twin"
            return NextStep(why, _command("margins", **self.setup | {"scene": twin}))
        if self.result.verdict == Verdict.CONTRACT and self.result.command == "deviation":
            return NextStep("Correct what is named below, and compare again", _command("deviation", **again))
        if self.result.verdict == Verdict.CONTRACT:
            why = "Correct what is named below, in the config or in the code that made the trace, and check again"
            return NextStep(why, _command(self.result.command, **again))
        if self.result.command == "fit" and _viewer() == "view":
            return NextStep("Watch the log", _command("view", trace=again["trace"], **self.given(*_OF_A_LOG)))
        return self.watch() if self.result.exit_code else None

    def after_a_contract(self) -> NextStep | None:
        contract = self.written("contract.yaml")
        if not contract or self.result.command == "doctor":
            return None
        files = self.files | {"contract": contract}
        scene = self.written("scene.xml")
        files |= {"scene": scene} if scene else {}
        if self.result.exit_code:
            return NextStep("Fill in what is open in the contract, and read it again", _command("inspect", **files))
        if files.keys() >= set(_FILES):
            return NextStep("Test the policy under this contract", _command("doctor", **files, **self.given("encoder")))
        return None

    def after_a_battery(self) -> NextStep | None:
        if "battery" not in self.result.manifest or not self.out:
            return None
        if self.result.verdict == Verdict.PASS and "policy" in self.files:
            return self.gather()
        return self.watch("Watch the episode that fails") if self.result.verdict == Verdict.FAIL else None

    def after_a_walk(self) -> NextStep | None:
        name = self.result.command
        if name == "demo":
            why = "Ask what is wrong with a policy, its config and its scene"
            return NextStep(why, _command("doctor", **self.setup))
        if name not in (*_WALKS, "repair", "doctor"):
            return None
        only_the_start = self.config.get("vary", "start") == "start"
        is_undisturbed = only_the_start and not self.config.get("params") and name not in ("grid", "risk")
        if self.result.exit_code and name in _WALKS and is_undisturbed and "ROBOT_HELD_UP" not in self.codes:
            return NextStep("Look for a mistake in the config or the scene", _command("repair", **self.setup))
        if self.result.exit_code or name in ("grid", "terrain", "fragility"):
            return self.watch()
        if name in ("check", "repair") or (name == "run" and only_the_start):
            keys = self.setup | self.given("command", "seconds", "params")
            why = "Try it with friction, mass, latency, noise and pushes varied"
            return NextStep(why, _command("run", **keys, vary="typical"))
        if name == "margins":
            return NextStep("Find how likely a rare failure is", _command("risk", **self.setup))
        if name == "risk":
            return self.watch() if self.result.summary["failure_probability"] else self.gather()
        return NextStep("Find how much of each disturbance it takes", _command("margins", **self.setup))

    def after_a_sweep(self) -> NextStep | None:
        best = [job["job"] for job in self.result.summary["jobs"] if job["rank"] == 1]
        if len(best) != 1 or not self.out:
            return None
        return NextStep("Watch the best job", _command(_viewer(), short_path(self.out / str(best[0]))))

    def after_shards(self) -> NextStep | None:
        if "SHARD" not in self.codes or not self.out:
            return None
        if not self.result.manifest.get("shard"):
            return NextStep("Join the shards", _command("merge", short_path(self.out)))
        why = "Run the other shards into folders beside this one, and then join them"
        return NextStep(why, _command("merge", short_path(self.out.parent)))


def _without(overrides: Mapping[str, Any], fields: Sequence[str], path: str = "") -> dict[str, Any]:
    """Return a contract's overrides without those that set any of these fields."""
    kept = {}
    for key, value in overrides.items():
        if any(f"{path}{key}.".startswith(f"{field}.") for field in fields):
            continue
        kept[key] = _without(value, fields, f"{path}{key}.") if isinstance(value, Mapping) else value
    return {key: value for key, value in kept.items() if value != {}}


def next_step(result: Result) -> NextStep | None:
    """Return the command that most likely comes next, if any follows from the result."""
    adviser = _Adviser(result)
    if "jobs" in result.summary:
        return adviser.after_shards() or adviser.after_a_sweep()
    return (
        adviser.after_shards()
        or adviser.after_an_edit()
        or adviser.after_a_trace()
        or adviser.after_a_contract()
        or adviser.after_a_battery()
        or adviser.after_a_walk()
    )


def open_the_report(out: Path) -> NextStep:
    """Return the step for an answer from which no other command follows."""
    opener = {"darwin": "open", "win32": "start"}.get(sys.platform, "xdg-open")
    return NextStep("Read the report", shlex.join([opener, short_path(out / "report.html")]))
