"""After the search: choosing among the candidates that walk, confirming the choice, and finding how exact it is.

The confirmation runs on the reference engine, with seeds and commands that the search never saw.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gkjax.core import stats
from gkjax.core.result import NOT_STORED
from gkjax.diagnosis.repair.candidates import EditedContract
from gkjax.diagnosis.repair.edits import Edit, applied, times, value_of
from gkjax.diagnosis.repair.probes import Probe, fresh_probes, short_probes
from gkjax.diagnosis.repair.search import EditSearch

ALPHA = 0.01
ALIKE = 0.5  # nats of loss on each probe, within which two contracts walk equally well
_FINALISTS = 4
_CLOSE = 3.0  # nats from the best score, within which a candidate is a finalist
_TIE = 0.25  # nats on one probe
_ALLOWED_FAILURES = 0.1  # the share of fresh probes that a working contract may fail
_SIZE_FACTORS = (1.2, 1.5, 2.0, 3.0)
_SIZE_PROBES = 3

# For each field that an edit set, whether it changed each entry.
_Entries = dict[str, list[bool]]


@dataclass(frozen=True)
class Confirmation:
    """A candidate against the original, on fresh probes.

    Attributes:
        wins: The probes on which the candidate did clearly better.
        losses: Those on which it did clearly worse.
        p_value: Of the sign test on these two.
        probes: The probes.
        walks: Whether the candidate walks on nearly all of them.
        original_walks: Whether the original does.
    """

    wins: int
    losses: int
    p_value: float
    probes: Sequence[Probe] = field(metadata=NOT_STORED)
    walks: bool = field(metadata=NOT_STORED)
    original_walks: bool = field(metadata=NOT_STORED)

    @property
    def holds(self) -> bool:
        """Whether the candidate walks, and significantly better than the original."""
        return self.walks and self.p_value < ALPHA


@dataclass(frozen=True)
class SizeRange:
    """The lowest and the highest factor on an edit's values at which the robot walks as well.

    `values` holds the two values themselves, where the edit set a single one.
    """

    factors: list[float]
    values: list[float] | None


def finalists(search: EditSearch, seed: int) -> list[EditedContract]:
    """Return the best that walk, in order. Where it is close, a second set of probes has as much say as the first."""
    walking = search.walking()
    close = [each for each in walking[:_FINALISTS] if search.score(each) < search.score(walking[0]) + _CLOSE]
    if len(close) < 2:
        return close
    second = short_probes(search.space.original, seed, second=True)
    search.runner.run(dict.fromkeys(close, second), "final", f"Comparing the best {len(close)}")
    return sorted(close, key=lambda each: each.cost + each.loss([*search.probes, *second]) / 2)


def _savings(winner: EditedContract, other: EditedContract, probes: Sequence[Probe]) -> dict[Probe, float]:
    return {probe: other.scores[probe].loss - winner.scores[probe].loss for probe in probes}


def confirm(search: EditSearch, winner: EditedContract, seed: int, attempt: int) -> Confirmation:
    """Run the winner and the original on fresh probes.

    Some of the commands lie near those on which the winner saved most, so that a fault at one speed can be shown.
    """
    original = search.original
    saved = _savings(winner, original, search.probes)
    telling = [probe for probe, saving in saved.items() if saving >= max(saved.values()) / 2] or list(saved)
    probes = fresh_probes(search.space.original, seed, 1 + attempt, telling)
    search.runner.run({winner: probes, original: probes}, "confirmation", "Confirming on fresh seeds", exact=True)
    savings = np.array(list(_savings(winner, original, probes).values()))
    wins = int((savings > _TIE).sum())
    losses = int((savings < -_TIE).sum())
    top = max(probe.command[0] for probe in probes)

    def in_dead_zone(probe: Probe) -> bool:
        return probe.command[0] < top and original.scores[probe].stood_still and winner.scores[probe].stood_still

    def walks(candidate: EditedContract) -> bool:
        failures = sum(not candidate.scores[probe].walks for probe in probes if not in_dead_zone(probe))
        return failures <= _ALLOWED_FAILURES * len(probes)

    return Confirmation(wins, losses, stats.sign_test(wins, losses), probes, walks(winner), walks(original))


def sensitivity(search: EditSearch, winner: EditedContract) -> list[SizeRange | None]:
    """Find, for each edit that set a size, how far that can move before the walk changes."""
    saved = _savings(winner, search.original, search.probes)
    probes = sorted(saved, key=lambda probe: -round(saved[probe]))[:_SIZE_PROBES]
    sizes = [edit for edit in winner.edits if edit.is_size and "joints" not in winner.changes]
    entries = {edit: _changed_entries(search, winner, edit) for edit in sizes}
    reached = {(edit, way): 1.0 for edit in sizes for way in (-1, 1)}
    still_walking = list(reached)
    limit = winner.loss(probes) + ALIKE * len(probes)
    for factor in _SIZE_FACTORS:
        tried = {(edit, way): _rescaled(search, winner, entries[edit], factor**way) for edit, way in still_walking}
        search.runner.run(dict.fromkeys(tried.values(), probes), "range", "Trying neighbouring values")
        still_walking = [key for key, each in tried.items() if each.walks(probes) and each.loss(probes) < limit]
        reached |= {(edit, way): factor**way for edit, way in still_walking}
    ranges = {edit: _size_range(edit, entries[edit], [reached[edit, -1], reached[edit, 1]]) for edit in sizes}
    return [ranges.get(edit) for edit in winner.edits]


def _as_tuple(value: Any) -> tuple[float, ...]:
    return value if isinstance(value, tuple) else (value,)


def _changed_entries(search: EditSearch, winner: EditedContract, edit: Edit) -> _Entries:
    before = search.space.original
    for earlier in winner.edits[: winner.edits.index(edit)]:
        before = applied(before, earlier.values)
    entries = {}
    for name, value in edit.values.items():
        entries[name] = [new != old for new, old in zip(_as_tuple(value), _as_tuple(value_of(before, name)))]
    return entries


def _rescaled(search: EditSearch, winner: EditedContract, entries: _Entries, factor: float) -> EditedContract:
    contract = search.space.contract(winner)
    changes = dict(winner.changes)
    for name, chosen in entries.items():
        value = value_of(contract, name)
        scaled = times(_as_tuple(value), [factor if is_chosen else 1 for is_chosen in chosen])
        changes[name] = scaled if isinstance(value, tuple) else scaled[0]
    return EditedContract(winner.edits, changes, winner.cost)


def _size_range(edit: Edit, entries: _Entries, factors: list[float]) -> SizeRange:
    sizes: set[float] = set()
    for name, chosen in entries.items():
        sizes.update(value for value, is_chosen in zip(_as_tuple(edit.values[name]), chosen) if is_chosen)
    values = [float(f"{size * factor:.3g}") for size in sizes for factor in factors]
    return SizeRange([round(factor, 2) for factor in factors], values if len(sizes) == 1 else None)
