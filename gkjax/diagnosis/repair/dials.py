"""How far a repaired size can move before the walk changes. Behavior cannot tell the values in between apart."""

from collections.abc import Sequence
from typing import Any

from gkjax.diagnosis.repair.candidates import Candidate
from gkjax.diagnosis.repair.edits import Edit, applied, times, value_of
from gkjax.diagnosis.repair.search import Search

ALIKE = 0.5  # nats of loss on each probe
_STEPS = (1.2, 1.5, 2.0, 3.0)
_PROBES = 3


def _entries(value: Any) -> tuple[float, ...]:
    return value if isinstance(value, tuple) else (value,)


def _moved(search: Search, winner: Candidate, edit: Edit) -> dict[str, list[bool]]:
    """Which entries of each field the edit changed."""
    before = search.rules.original
    for earlier in winner.edits[: winner.edits.index(edit)]:
        before = applied(before, earlier.values)
    return {f: [a != b for a, b in zip(_entries(v), _entries(value_of(before, f)))] for f, v in edit.values.items()}


def _turned(search: Search, winner: Candidate, moved: dict[str, list[bool]], factor: float) -> Candidate:
    contract, changes = search.rules.contract(winner), dict(winner.changes)
    for field, chosen in moved.items():
        values = times(_entries(own := value_of(contract, field)), [factor if one else 1 for one in chosen])
        changes[field] = values if isinstance(own, tuple) else values[0]
    return Candidate(winner.edits, changes, winner.cost)


def ranges(search: Search, winner: Candidate) -> list[dict[str, Any] | None]:
    """For each edit that set a size, the factors on it between which the robot walks as well, and their values."""
    gains = {probe: search.root.marks[probe].loss - winner.marks[probe].loss for probe in search.probes}
    probes: Sequence[Any] = sorted(gains, key=lambda probe: -round(gains[probe]))[:_PROBES]
    dials = [edit for edit in winner.edits if edit.dial and "joints" not in winner.changes]
    moved = {edit: _moved(search, winner, edit) for edit in dials}
    reached = {(edit, way): 1.0 for edit in dials for way in (-1, 1)}
    going = list(reached)
    for step in _STEPS:
        tried = {(edit, way): _turned(search, winner, moved[edit], step**way) for edit, way in going}
        search.track.run(dict.fromkeys(tried.values(), probes), "range", "Trying neighbouring values")
        limit = winner.loss(probes) + ALIKE * len(probes)
        going = [key for key, own in tried.items() if own.is_sound(probes) and own.loss(probes) < limit]
        reached |= {(edit, way): step**way for edit, way in going}

    def span(edit: Edit) -> dict[str, Any]:
        sizes = {v for f, chosen in moved[edit].items() for v, one in zip(_entries(edit.values[f]), chosen) if one}
        factors = [reached[edit, -1], reached[edit, 1]]
        values = [float(f"{size * factor:.3g}") for size in sizes for factor in factors] if len(sizes) == 1 else None
        return {"factors": [round(factor, 2) for factor in factors], "values": values}

    return [span(edit) if edit in moved else None for edit in winner.edits]
