"""The finished trials of a study's shards, as the cache in which `merge` runs the whole study.

A trial is normally found by its key, which depends on the engine's settings and on how a release writes a trial down.
So for shards of another release, each row of trials.csv is matched with the outcome in the chunks that ended as it did.
"""

import csv
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gkjax.core.errors import InvalidInput
from gkjax.core.findings.outputs import JITTER_NOT_STORED
from gkjax.core.findings.simulation import RESUMED
from gkjax.core.result import Finding
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout.cache import TrialCache
from gkjax.rollout.tables import TRIAL_SCHEMA

_Ending = tuple[str, float, float]  # the status, the seconds and the distance
_MAX_CELL = 2**22


def _legged_rows(file: Path) -> Iterator[tuple[Trial, _Ending]]:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL))
    try:
        with file.open(encoding="utf-8-sig", newline="") as stream:
            for row in csv.DictReader(stream):
                if row["schema"] == TRIAL_SCHEMA:
                    ending = (row["status"], float(row["seconds"]), float(row["distance_m"]))
                    yield Trial.model_validate_json(row["setup"]), ending
    except (OSError, csv.Error, LookupError, TypeError, ValueError):
        raise InvalidInput(f"{file}: not the CSV that gkjax wrote; copy the shard's whole folder again") from None


def _name(trial: Trial) -> str:
    """Name a trial by its values, whether or not it has been through JSON."""
    return Trial.model_validate_json(trial.model_dump_json()).model_dump_json()


class ShardCache(TrialCache):
    """A cache that starts with the trials of some shards.

    Args:
        folder: Where the merge keeps any further chunks. Its name is the identity of the environment.
        shards: Each shard's folder, with its own folder of chunks.
    """

    def __init__(self, folder: Path, shards: Mapping[Path, Path]) -> None:
        super().__init__(folder)
        self._by_trial: dict[str, dict[str, Any]] = {}
        for chunks in shards.values():
            if not chunks.is_dir():
                raise InvalidInput(f"{chunks}: cannot be read; copy the shard's whole folder, or run it again")
        self._index(file for chunks in shards.values() for file in chunks.glob("[!.]*.npz"))
        if all(chunks.name == folder.name for chunks in shards.values()):
            return
        for number in range(len(self._files)):
            self._open(number)
        by_ending = {
            (own["status"], own["seconds"], float(np.linalg.norm(own["displacement"]))): own
            for own in self._stored.values()
        }
        for home, chunks in shards.items():
            for trial, ending in _legged_rows(home / "trials.csv") if chunks.name != folder.name else ():
                if ending in by_ending:
                    self._by_trial[_name(trial)] = by_ending[ending]

    def find(self, key: str, trial: Trial) -> Outcome | None:
        """Return the outcome that a shard stored under this key, or else in this trial's row."""
        found = super().find(key, trial)
        if found is None and self._by_trial and _name(trial) in self._by_trial:
            self.finished[key] = Outcome(trial=trial, **self._by_trial[_name(trial)])
        return self.finished.get(key)

    def findings(self) -> list[Finding]:
        """Say which chunks were damaged, and whether the shards lack what the judge now looks at."""
        found = [finding for finding in super().findings() if finding.code != RESUMED.code]
        firsts = [own["segments"][0] for own in self._by_trial.values()]
        return found + [JITTER_NOT_STORED()] * any(not len(segment.smoothed) for segment in firsts)
