"""The cache of outcomes: in memory so that no trial runs twice, and on disk so that a study can resume or merge.

A trial's outcome depends on the environment, the agent, the engine's settings and that trial alone. So any study,
adaptive or not, resumes by starting again and finding its trials here.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gkjax.core.caching import digest
from gkjax.core.errors import InvalidInput
from gkjax.core.files import replacing
from gkjax.core.findings.simulation import CHUNK_DAMAGED, RESUMED
from gkjax.core.result import Finding
from gkjax.envs.trial import Outcome, Segment, Trial
from gkjax.trace.archive import read_archive

CHUNK_SCHEMA = "gkjax/chunk/v3"
_READABLE = (
    "gkjax/chunk/v1",
    "gkjax/chunk/v2",
    CHUNK_SCHEMA,
)  # a missing column takes the field's default
_MAPPINGS = ("info", "observed")
_SEGMENT_FIELDS = [field.name for field in dataclasses.fields(Segment)]
_PLAIN_FIELDS = [f.name for f in dataclasses.fields(Outcome) if f.name not in ("trial", "segments", *_MAPPINGS)]

_DAMAGE = (InvalidInput, LookupError, TypeError, ValueError)

Columns = Mapping[str, np.ndarray]


def trial_key(settings: object, trial: Trial) -> str:
    """Return the name under which a trial's outcome is kept. `settings` is all else that the outcome depends on."""
    return digest([settings, trial.model_dump_json()])


def _columns(outcomes: Sequence[Outcome]) -> dict[str, np.ndarray]:
    """Return the outcomes of one chunk as arrays, with one row for each outcome or for each of their segments."""
    columns = {name: np.array([getattr(outcome, name) for outcome in outcomes]) for name in _PLAIN_FIELDS}
    for mapping in _MAPPINGS:
        for key in getattr(outcomes[0], mapping):
            columns[f"{mapping}.{key}"] = np.array([getattr(outcome, mapping)[key] for outcome in outcomes])
    segments = [segment for outcome in outcomes for segment in outcome.segments]
    for name in _SEGMENT_FIELDS:
        columns[f"segment.{name}"] = np.array([getattr(segment, name) for segment in segments])
    columns["segment_ends"] = np.cumsum([len(outcome.segments) for outcome in outcomes])
    return columns


def _cells(columns: Columns, prefix: str) -> dict[str, Any]:
    """Return the columns whose names start with `prefix`, by the rest of their names, with plain numbers as such."""
    chosen = {name.removeprefix(prefix): own for name, own in columns.items() if name.startswith(prefix)}
    return {name: own if own.ndim > 1 else own.tolist() for name, own in chosen.items()}


def _row(cells: Mapping[str, Any], row: int) -> dict[str, Any]:
    return {name: own[row] for name, own in cells.items()}


def _rows(columns: Columns) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each trial's key, and all the fields of its outcome but the trial itself."""
    plain = _cells({name: columns[name] for name in _PLAIN_FIELDS if name in columns}, "")
    if not plain.keys() >= {"engine", "status", "seconds"}:
        raise ValueError("a column is missing")
    mappings = {mapping: _cells(columns, f"{mapping}.") for mapping in _MAPPINGS}
    segments = _cells(columns, "segment.")
    ends = columns["segment_ends"].tolist()
    for row, (key, start, end) in enumerate(zip(columns["keys"].tolist(), [0, *ends], ends)):
        fields = _row(plain, row) | {mapping: _row(cells, row) for mapping, cells in mappings.items()}
        yield key, fields | {"segments": tuple(Segment(**_row(segments, index)) for index in range(start, end))}


class TrialCache:
    """The outcomes of one environment's trials. `save` may be called from several threads.

    With a `folder`, each finished chunk is written there too, and the chunks that are already there are read.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.finished: dict[str, Outcome] = {}  # in this run, whether simulated or found on disk
        self._reused = 0
        self._damaged: list[Path] = []
        self._stored: dict[str, dict[str, Any]] = {}  # of the chunks that have been opened
        self._files: list[Path | None] = []  # None once opened
        self._hashes = np.zeros(0, np.int64)  # of the key of each trial on disk, in rising order
        self._homes = np.zeros(0, np.int32)  # the place of each one's chunk in `_files`
        if folder:
            self._index(folder.glob("[!.]*.npz"))

    def _index(self, files: Iterable[Path]) -> None:
        """Note which trials these chunks hold. A chunk is opened again only when one of them is asked for."""
        hashes = [self._hashes]
        homes = [self._homes]
        for file in sorted(files):
            try:
                columns = read_archive(file)
                if str(columns["schema"]) not in _READABLE:
                    raise ValueError("another format")
                next(_rows(columns))
            except (*_DAMAGE, StopIteration):
                self._damaged.append(file)
                continue
            hashes.append(np.array([hash(key) for key in columns["keys"].tolist()], np.int64))
            homes.append(np.full(len(hashes[-1]), len(self._files), np.int32))
            self._files.append(file)
        order = np.argsort(np.concatenate(hashes))
        self._hashes = np.concatenate(hashes)[order]
        self._homes = np.concatenate(homes)[order]

    def _open(self, home: int) -> None:
        file = self._files[home]
        self._files[home] = None
        try:
            self._stored |= dict(_rows(read_archive(file))) if file else {}
        except _DAMAGE:
            self._damaged += [file] if file else []

    def find(self, key: str, trial: Trial) -> Outcome | None:
        """Return the outcome that is kept under the trial's key, if there is one."""
        if key not in self.finished and key not in self._stored and len(self._hashes):
            first = self._hashes.searchsorted(hash(key))
            if first < len(self._hashes) and self._hashes[first] == hash(key):
                self._open(self._homes[first])
        if key not in self.finished and key in self._stored:
            self.finished[key] = Outcome(trial=trial, **self._stored.pop(key))
            self._reused += 1
        return self.finished.get(key)

    def release(self) -> None:
        """Forget the outcomes that are in memory."""
        self.finished.clear()

    def save(self, outcomes: Mapping[str, Outcome]) -> None:
        """Keep the outcomes of one chunk, by their keys."""
        if self.folder:
            arrays: Any = {"schema": CHUNK_SCHEMA, "keys": list(outcomes), **_columns(list(outcomes.values()))}
            with replacing(self.folder / f"{digest(list(outcomes))}.npz") as scratch:
                np.savez(scratch, **arrays)
        self.finished.update(outcomes)

    def findings(self) -> list[Finding]:
        """Say which stored chunks were damaged, and how many trials came from an earlier run."""
        found = [CHUNK_DAMAGED(file=file.name) for file in self._damaged]
        if self._reused and self.folder:
            found.append(RESUMED(trials=self._reused, folder=self.folder.parent))
        return found
