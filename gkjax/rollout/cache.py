"""The outcomes of finished chunks, kept on disk so that no trial runs twice after a kill or in a merge.

A trial's bits depend on the subject, the engine's settings and that trial alone. So any study, adaptive or not,
resumes by starting again and finding its trials here.
"""

import dataclasses
import hashlib
import inspect
import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from gkjax.contract import contract_data
from gkjax.core.errors import InvalidInput
from gkjax.core.files import replacing, sha256
from gkjax.core.result import Finding
from gkjax.envs.legged.setup import PolicySetup
from gkjax.envs.outcome import Outcome, Segment
from gkjax.envs.trial import Trial
from gkjax.trace.archive import read_archive

CHUNK_SCHEMA = "gkjax/chunk/v1"
_PACKAGES = ("gkjax", "jax", "mujoco", "mujoco-mjx")
_OF_A_SEGMENT = [field.name for field in dataclasses.fields(Segment)]
_OF_A_TRIAL = [field.name for field in dataclasses.fields(Outcome) if field.name not in ("trial", "segments")]

Columns = Mapping[str, np.ndarray]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:32]


def _source(function: Any) -> str:
    """A function that its file does not wholly define is never taken for an earlier one."""
    plain = inspect.unwrap(function)
    if inspect.isfunction(plain) and not plain.__closure__ and Path(file := plain.__code__.co_filename).is_file():
        return f"{plain.__code__.co_firstlineno} {sha256(file)}"
    return secrets.token_hex()


def identity(subject: PolicySetup) -> str:
    """A name for all that the trials of `subject` depend on, wherever its files lie."""
    model = subject.robot.scene.model
    assets = hashlib.sha256(model.mesh_vert.tobytes() + model.hfield_data.tobytes()).hexdigest()
    contract = {key: value for key, value in contract_data(subject.contract).items() if key != "sources"}
    functions = {name: _source(function) for name, function in subject.functions.items()}
    files, versions = list(map(sha256, subject.policy.files)), list(map(metadata.version, _PACKAGES))
    return _digest([files, contract, subject.robot.scene.digest, assets, subject.limits, functions, versions])


def trial_key(settings: object, trial: Trial) -> str:
    return _digest([settings, trial.model_dump_json()])


def _columns(outcomes: Sequence[Outcome]) -> dict[str, np.ndarray]:
    segments = [segment for outcome in outcomes for segment in outcome.segments]
    columns = {name: np.array([getattr(outcome, name) for outcome in outcomes]) for name in _OF_A_TRIAL}
    columns |= {f"segment.{name}": np.array([getattr(own, name) for own in segments]) for name in _OF_A_SEGMENT}
    return columns | {"segment_ends": np.cumsum([len(outcome.segments) for outcome in outcomes])}


def _cell(column: np.ndarray, row: int) -> Any:
    return column[row] if column.ndim > 1 else column[row].item()


def _rows(columns: Columns) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each trial's key, and all of its outcome but the trial itself."""
    ends = columns["segment_ends"].tolist()
    for row, (key, start, end) in enumerate(zip(columns["keys"].tolist(), [0, *ends], ends)):
        segments = [[_cell(columns[f"segment.{name}"], i) for name in _OF_A_SEGMENT] for i in range(start, end)]
        fields = {name: _cell(columns[name], row) for name in _OF_A_TRIAL}
        yield key, fields | {"segments": tuple(Segment(*values) for values in segments)}


class TrialCache:
    """One subject's folder of finished chunks. `save` may be called from several threads."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.finished: dict[str, Outcome] = {}  # in this run, whether simulated or found
        self._reused = 0
        self._damaged: list[Path] = []
        self._stored: dict[str, dict[str, Any]] = {}
        for file in sorted(folder.glob("[!.]*.npz")):
            try:
                if str((columns := read_archive(file))["schema"]) != CHUNK_SCHEMA:
                    raise ValueError("another format")
                self._stored |= dict(_rows(columns))
            except (InvalidInput, LookupError, TypeError, ValueError):
                self._damaged.append(file)

    def find(self, key: str, trial: Trial) -> Outcome | None:
        if key not in self.finished and key in self._stored:
            self.finished[key] = Outcome(trial=trial, **self._stored.pop(key))
            self._reused += 1
        return self.finished.get(key)

    def save(self, outcomes: Mapping[str, Outcome]) -> None:
        arrays: Any = {"schema": CHUNK_SCHEMA, "keys": list(outcomes), **_columns(list(outcomes.values()))}
        with replacing(self.folder / f"{_digest(list(outcomes))}.npz") as scratch:
            np.savez(scratch, **arrays)
        self.finished.update(outcomes)

    def findings(self) -> list[Finding]:
        found = [Finding("CHUNK_DAMAGED", f"{file.name} is unreadable; its trials ran again") for file in self._damaged]
        text = f"{self._reused} trials come from the chunks that an earlier run left in {self.folder.parent}"
        return found + [Finding("RESUMED", text)] * bool(self._reused)
