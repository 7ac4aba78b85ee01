"""After the search: choosing among the candidates that walk, confirming the choice, and telling a cause from a crutch.

The confirmation uses seeds and commands that the search never saw, and some of its trials run on the reference engine.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gkjax.core import stats
from gkjax.core.findings import repair as findings
from gkjax.core.result import NOT_STORED, Finding
from gkjax.diagnosis.repair.candidates import EditedContract, tempered
from gkjax.diagnosis.repair.edits import Edit, applied, times, value_of
from gkjax.diagnosis.repair.probes import Probe, fresh_probes, outside_dead_zone, short_probes
from gkjax.diagnosis.repair.search import CLEAN_LOSS, RIVAL, EditSearch

ALPHA = 0.01
ALIKE = 0.5  # nats of loss on each probe, within which two contracts walk equally well
_FINALISTS = 5
_BATCHES = 3  # of fresh probes; a further one runs only while the winner is ahead, and not yet significantly
_TIE = 0.25  # nats on one probe
_REFERENCE_PROBES = 3
_WORST_HEALTHY_LOSS = 2.5  # on a probe, as a mean; healthy public policies have 0.1 to 2.1
_LESS_ODD = 1.5  # nats
_ODDER = 0.75  # nats by which an edit that undoes a mistake may make a contract more unusual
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
    """Return the best that walks, and then those that score nearly as well.

    Where it is close, a second set of probes has as much say as the first.
    """
    walking = search.walking()
    close = [each for each in walking if search.score(each) < search.score(walking[0]) + RIVAL]
    others = [each for each in close if _spares_a_field(each, close[0])]
    close = list(dict.fromkeys([*close[:2], *others[:2], *close]))[:_FINALISTS]
    if len(close) < 2:
        return close
    second = short_probes(search.space.original, seed, second=True)
    search.runner.run(dict.fromkeys(close, second), "final", f"Comparing the best {len(close)}")
    scores = {each: each.cost + tempered(each.loss([*search.probes, *second]) / 2) for each in close}
    return sorted((each for each in close if scores[each] < min(scores.values()) + RIVAL), key=scores.__getitem__)


def _spares_a_field(other: EditedContract, winner: EditedContract) -> bool:
    return bool(winner.changes.keys() - other.changes.keys())


def rivals(ranked: Sequence[EditedContract]) -> list[EditedContract]:
    """Return the finalists that leave alone a field which the first one edits, so that the field may be correct."""
    return [other for other in ranked[1:] if _spares_a_field(other, ranked[0])]


def _savings(winner: EditedContract, other: EditedContract, probes: Sequence[Probe]) -> dict[Probe, float]:
    return {probe: other.scores[probe].loss - winner.scores[probe].loss for probe in probes}


def confirm(search: EditSearch, winner: EditedContract, seed: int, attempt: int) -> Confirmation:
    """Run the winner and the original on fresh probes.

    Some of the commands lie near those on which the winner saved most, so that a fault at one speed can be shown.
    """
    original = search.original
    saved = _savings(winner, original, search.probes)
    telling = [probe for probe, saving in saved.items() if saving >= max(saved.values()) / 2] or list(saved)
    label = "Confirming on fresh seeds"
    probes: list[Probe] = []
    for batch in range(_BATCHES):
        probes += fresh_probes(search.space.original, seed, 1 + _BATCHES * attempt + batch, telling)
        search.runner.run({winner: probes, original: probes}, "confirmation", label)
        savings = np.array(list(_savings(winner, original, probes).values()))
        wins = int((savings > _TIE).sum())
        losses = int((savings < -_TIE).sum())
        if wins <= losses or stats.sign_test(wins, losses) < ALPHA:
            break
    checked = probes[:_REFERENCE_PROBES]
    search.runner.run({winner: checked}, "confirmation", label, exact=True)

    def walks(candidate: EditedContract) -> bool:
        return candidate.rarely_fails(outside_dead_zone(candidate.scores, probes))

    winner_walks = walks(winner) and winner.rarely_fails(checked)
    return Confirmation(wins, losses, stats.sign_test(wins, losses), probes, winner_walks, walks(original))


def doubts(search: EditSearch, ranked: Sequence[EditedContract], probes: Sequence[Probe]) -> Iterator[Finding]:
    """Yield each reason why the first finalist may be a crutch, and not the mistake. It has run the fresh `probes`."""
    winner = ranked[0]
    scores = [winner.scores[probe] for probe in probes]
    falls = sum(not score.upright for score in scores)
    if falls:
        yield findings.STILL_FALLS(falls=falls, trials=len(probes))
    elif winner.loss(probes) > _WORST_HEALTHY_LOSS * len(probes):
        yield findings.STILL_TRACKS_BADLY()
    for rival in rivals(ranked)[:1]:
        yield findings.HAS_A_RIVAL(edit=rival.text)
    is_clean = winner.loss(probes) < CLEAN_LOSS * len(probes)
    step = winner
    while step.parent:
        edit = step.edits[-1]
        added = step.added_oddity - step.parent.added_oddity
        # Sizes trade off against each other, so a new size needs more evidence than a walk.
        has_evidence = added < -_LESS_ODD or (is_clean and edit.term != "gains")
        if edit.may_compensate or (edit.is_size and not has_evidence):
            yield findings.COMMON_CRUTCH(term=edit.term)
        step = step.parent
    if winner.added_oddity > _ODDER:
        yield findings.MORE_UNUSUAL()
    if search.ending == "out_of_time":
        yield findings.RIVALS_UNTRIED()


def sensitivity(search: EditSearch, winner: EditedContract) -> list[SizeRange | None]:
    """Find, for each edit that set a size, how far that can move before the walk changes."""
    saved = _savings(winner, search.original, search.probes)
    probes = sorted(saved, key=lambda probe: -round(saved[probe]))[:_SIZE_PROBES]
    sizes = [edit for edit in winner.edits if edit.is_size and "joints" not in winner.changes]
    entries = {edit: _changed_entries(search, winner, edit) for edit in sizes}
    tried = {
        (edit, way, factor): _rescaled(search, winner, entries[edit], factor**way)
        for edit in sizes
        for way in (-1, 1)
        for factor in _SIZE_FACTORS
    }
    search.runner.run(dict.fromkeys(tried.values(), probes), "range", "Trying neighbouring values")
    limit = winner.loss(probes) + ALIKE * len(probes)
    reached = {(edit, way): 1.0 for edit in sizes for way in (-1, 1)}
    for edit, way in reached:
        for factor in _SIZE_FACTORS:
            neighbour = tried[edit, way, factor]
            if neighbour.failures(probes) or neighbour.loss(probes) >= limit:
                break
            reached[edit, way] = factor**way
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
