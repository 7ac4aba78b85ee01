"""The simplest explanation of a recorded signal, or none where two tie or nothing fits."""

import itertools
from typing import NamedTuple

import numpy as np

from gkjax.core.result import Finding
from gkjax.diagnosis import wording
from gkjax.diagnosis.channel import DISCRETE, GENERAL, Channel, Check, Difference, Judge, listed, picked
from gkjax.diagnosis.lines import Line, fit_lines, loose_residual
from gkjax.diagnosis.regression import is_white
from gkjax.diagnosis.structures import Structure, structures
from gkjax.diagnosis.verdict import Status

MAX_COST = 7.0  # about five faults in one signal; anything can be fitted with enough of them
_NOISY_COST = 2.0  # under noise, one fault is all that can be told from its neighbours
_STARTS = {
    "repeat": "starts from its first value",
    "zero": "starts at zero",
    "rest": "starts from a zero input",
    "kept": "is kept across a reset",
    "other": "starts each episode from values of its own",
}


class Explanation(NamedTuple):
    differences: tuple[Difference, ...]
    line: Line
    cost: float
    identity: tuple[object, ...]  # equal for two fits that make the same claim

    def __str__(self) -> str:
        return " and ".join(difference.text for difference in self.differences)


def _start(channel: Channel, structure: Structure, line: Line, judge: Judge) -> str:
    """How a delay line or a filter begins an episode, from the rows that the fit could not use."""
    delay, smoothing, origin = max(structure.delay, 0), structure.smoothing, structure.origin
    y = channel.recorded if origin.added is None else channel.recorded - origin.added
    rows = np.arange(len(y))
    ready = np.clip(rows - channel.step + delay, 0, rows[-1])  # the row on which the episode's first value arrives
    usable = channel.known & (rows >= channel.step) & (channel.step[ready] == delay)
    waiting, first = usable & (channel.step < delay), usable & (channel.step == delay) & (smoothing < 1)
    fresh = np.clip(line.at(structure.x), *np.where(line.clipped > 0, line.levels, [[-np.inf], [np.inf]]))
    before = np.roll(y, 1, axis=0)
    values = {"repeat": fresh[ready], "zero": 0 * y, "rest": line.at(0 * y), "kept": before}
    carried = {"kept": smoothing * fresh + (1 - smoothing) * before}
    later = rows > channel.step + delay  # what was kept from before the trace began is unknown
    for (fill, held), (_, state) in itertools.product(values.items(), repeat=2):
        begun = np.clip(smoothing * fresh + (1 - smoothing) * state, y.min(axis=0), y.max(axis=0))
        queue = begun[ready] if fill == "repeat" and smoothing < 1 else carried.get(fill, held)
        judged = (waiting | first) & (later | (fill != "kept"))
        residual = y - np.where(waiting[:, None], queue, begun)
        if judged.any() and judge.fits(residual, np.broadcast_to(judged[:, None], y.shape)).all():
            return fill if delay else next(name for name, value in values.items() if value is state)
    return "other" if (waiting | first).any() else ""


def _with_start(channel: Channel, structure: Structure, line: Line, judge: Judge) -> list[Difference]:
    """The differences, with what the first rows of each episode add to them."""
    found = [*structure.differences, *wording.describe(channel, structure, line)]
    if structure.delay <= 0 and structure.smoothing == 1:
        return found
    start = _start(channel, structure, line, judge)
    memory = next((i for i, difference in enumerate(found) if difference.key in ("delay_steps", "filter")), None)
    doubt = GENERAL * (start == "other")
    if start and memory is not None:  # how a line that should not be there starts is no second mistake
        text = f"{found[memory].text} (it {_STARTS[start]})"
        found[memory] = found[memory]._replace(text=text, cost=found[memory].cost + doubt)
    elif start and start != channel.start:
        found.append(Difference("init", f"has a delay line or filter that {_STARTS[start]}", cost=doubt or DISCRETE))
    return found


def _simplest(channel: Channel, judge: Judge, limit: float) -> list[Explanation]:
    """The cheapest explanations that fit: one for each distinct claim."""
    best: dict[tuple[object, ...], Explanation] = {}

    def budget() -> float:
        return min((explanation.cost for explanation in best.values()), default=limit)

    for structure in structures(channel, budget):
        for line in fit_lines(channel, structure, judge):
            found = tuple(_with_start(channel, structure, line, judge))
            claims = [*(d.text for d in structure.origin.differences), structure.delay, *structure.columns.tolist()]
            identity = (*claims, *sorted(difference.pattern for difference in found))
            if (cost := sum(difference.cost for difference in found)) < budget():
                best.clear()
            if cost <= budget() and (identity not in best or best[identity].line.thin):
                best[identity] = Explanation(found, line, cost, identity)
    return list(best.values())


def _noise(channel: Channel, exact: Judge) -> np.ndarray | None:
    """Each column's variance, if what the closest fit leaves looks like sensor noise."""

    def variance(residual: np.ndarray, where: np.ndarray) -> np.ndarray:
        return (residual**2 * where).sum(axis=0) / np.maximum(where.sum(axis=0), 1)

    def misfit(fit: tuple[np.ndarray, np.ndarray]) -> float:
        return float(np.log(variance(*fit) + floor).sum()) if 2 * fit[1].sum() > fit[1].size else np.inf

    floor = exact.tolerance.max(axis=0) ** 2
    fits = (loose_residual(channel, structure, exact) for structure in structures(channel, lambda: _NOISY_COST))
    closest = min(fits, key=misfit, default=None)
    if closest is None or misfit(closest) == np.inf:
        return None
    noisy = variance(*closest) > floor / 9
    return variance(*closest) if noisy.any() and is_white(closest[0][:, noisy], closest[1][:, noisy]) else None


def _unexplained(channel: Channel, why: str) -> Difference:
    error = np.abs(channel.recorded - channel.expected) * channel.known[:, None]
    wrong = error > channel.tolerance
    row, column = np.unravel_index(error.argmax(), error.shape)
    names = picked(channel.labels, wrong.any(axis=0))
    text = (
        f"differs on {wrong.any(axis=1).sum()} of {len(error)} rows in {listed(names)}, by up to {error.max():.3g} "
        f"({channel.labels[column]}, row {row}); {why}"
    )
    return Difference("unexplained", text, columns=names, size=float(error.max()))


def _named(channel: Channel, best: list[Explanation], variance: np.ndarray | None) -> list[Difference]:
    if not best:
        return [_unexplained(channel, "no combination of the known kinds of mistake reproduces it")]
    if len(best) > 1:
        rivals = " or ".join(f"[{explanation}]" for explanation in best[:3])
        return [_unexplained(channel, f"two explanations tie, {rivals}; record more varied motion and commands")]
    (only,) = best
    drowned = variance is not None and variance.sum() > 0.8 * channel.recorded.var(axis=0).sum()
    if only.differences and (only.line.thin or drowned):
        return [_unexplained(channel, "the trace has too little signal to confirm a cause; record more varied motion")]
    return list(only.differences)


def _noise_finding(channel: Channel, boundary: str, term: str, variance: np.ndarray) -> tuple[Status, Finding]:
    size = float((np.sqrt(variance) / np.where(channel.gain == 0, np.inf, np.abs(channel.gain))).max())
    text = f"{term} carries white noise, of standard deviation {size:.3g} before its scale"
    if size <= 1.2 * channel.noise:
        return "pass", Finding("OBSERVATION_NOISE", f"{text}, as the trace states; it was judged within that noise")
    advice = "record with the noise off" + ", or state it as obs_noise in the manifest" * (boundary == "A")
    return "open", Finding("UNSTATED_NOISE", f"{text}, which the trace does not state; {advice}")


def explain(boundary: str, term: str, channel: Channel) -> Check:
    """Whether `channel` is as the contract says, and if not, why."""
    if not channel.known.any():
        advice = f"{term} depends on when its episode began, and none begins in the trace; record from a reset"
        return Check(boundary, term, "open", findings=[Finding("NOT_CHECKED", advice)])
    status: Status = "pass"
    differences, findings = [], []
    if not channel.agrees(channel.expected):
        exact = Judge(np.broadcast_to(channel.tolerance, channel.recorded.shape))
        variance = _noise(channel, exact) if channel.noise else None  # where noise is stated, it is looked for first
        best = _simplest(channel, exact, MAX_COST) if variance is None else []
        if not best and not channel.noise:
            variance = _noise(channel, exact)
        if variance is not None:
            best = _simplest(channel, exact._replace(variance=variance), _NOISY_COST)
            status, finding = _noise_finding(channel, boundary, term, variance)
            findings.append(finding)
        if differences := _named(channel, best, variance):
            status, findings = "fail", [] if differences[0].pattern == "unexplained" else findings
        if len(best) == 1 and variance is None and (items := wording.rounded(channel, best[0].line)):
            findings.append(Finding("export_rounding", f"{term} agrees within the config's rounding: {listed(items)}"))
    shown = channel.expected[channel.known], channel.recorded[channel.known]
    return Check(boundary, term, status, differences, findings, channel.labels, *shown)
