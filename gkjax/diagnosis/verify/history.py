"""How an observation's columns are arranged, read from the way in which its values shift from row to row.

That needs no expected values, so a wrong arrangement hides no mistake within a term, and the reverse holds too.
"""

import itertools

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import slots
from gkjax.core.findings import mismatches
from gkjax.core.findings.mismatches import HISTORY_LAYOUTS, HISTORY_ORDERS, Mismatch
from gkjax.trace import Trace

# Each term's frames, by its name, as `(rows, age, columns)`. The newest frame has age 0.
TermFrames = dict[str, np.ndarray]

_MIN_CORRELATION = 0.9  # for a term to be taken as lying at another place
_MIN_CORRELATION_GAIN = 0.05  # over the term that the contract has at that place


def split(obs: np.ndarray, contract: Contract) -> TermFrames:
    """Cut observations into each term's frames, as the contract arranges them."""
    terms = {name: np.empty((len(obs), term.history, term.width)) for name, term in contract.terms.items()}
    start = 0
    for name, age in slots(contract):
        end = start + contract.terms[name].width
        terms[name][:, age] = obs[:, start:end]
        start = end
    return terms


def _same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first - second) <= 1e-6 * (1 + np.abs(first))


def shifts(frames: np.ndarray, reset: np.ndarray) -> bool:
    """Return whether one term's frames shift as a history does: each is the newer frame of the row before."""
    shifted = _same(frames[1:, 1:], frames[:-1, :-1])
    return bool(shifted[~reset[1:]].all())


def arrangements(contract: Contract) -> list[Contract]:
    """Return the contract under each layout and order that its history could have, with its own first."""
    lengths = {term.history for term in contract.terms.values()}
    if lengths == {1}:
        return [contract]
    layouts = [contract.history.layout] if len(lengths) > 1 or len(contract.terms) == 1 else list(HISTORY_LAYOUTS)
    found = [contract]
    for layout, order in itertools.product(layouts, HISTORY_ORDERS):
        history = contract.history.model_copy(update={"layout": layout, "order": order})
        if history != contract.history:
            found.append(contract.model_copy(update={"history": history}))
    return found


def best_arrangement(obs: np.ndarray, reset: np.ndarray, options: list[Contract], expected: TermFrames) -> Contract:
    """Return the option under which most terms shift as a history does.

    Among equals, it is the one under which most terms have the expected newest frame.
    """

    def score(option: Contract) -> tuple[int, int]:
        terms = split(obs, option)
        shifting = sum(shifts(frames, reset) for frames in terms.values())
        as_expected = sum(np.allclose(frames[:, 0], expected[name][:, 0], atol=1e-3) for name, frames in terms.items())
        return shifting, as_expected

    return max(options, key=score)


def with_recorded_term_order(obs: np.ndarray, contract: Contract, expected: TermFrames) -> Contract:
    """Return the contract with its terms in the order that `obs` seems to hold them, chosen from left to right."""

    def in_order(names: list[str]) -> Contract:
        return contract.model_copy(update={"terms": {name: contract.terms[name] for name in names}})

    order = list(contract.terms)
    for place in range(len(order) - 1):
        options = []
        scores = []
        for name in order[place:]:
            others = [other for other in order[place:] if other != name]
            option = [*order[:place], name, *others]
            recorded = split(obs, in_order(option))[name]
            options.append(option)
            scores.append(_mean_correlation(recorded[:, 0], expected[name][:, 0]))
        if max(scores) > max(_MIN_CORRELATION, scores[0] + _MIN_CORRELATION_GAIN):
            order = options[int(np.argmax(scores))]
    return in_order(order)


def _mean_correlation(recorded: np.ndarray, expected: np.ndarray) -> float:
    """Return the absolute correlation of each recorded column with the expected one, averaged over the columns."""
    recorded = recorded - recorded.mean(axis=0)
    expected = expected - expected.mean(axis=0)
    norms = np.sqrt((recorded**2).sum(axis=0) * (expected**2).sum(axis=0))
    return float(np.mean(np.abs((recorded * expected).sum(axis=0)) / (norms + 1e-12)))


def reversed_terms(terms: TermFrames, reset: np.ndarray) -> list[str]:
    """Return the terms whose frames shift only when they are read in the opposite order."""
    return [name for name, frames in terms.items() if not shifts(frames, reset) and shifts(frames[:, ::-1], reset)]


def possible_fills(terms: TermFrames, reset: np.ndarray) -> list[str]:
    """Return the ways of filling the history at a reset that every term agrees with."""
    resets = np.flatnonzero(reset)
    later_resets = resets[resets > 0]
    fills = []
    if all(_same(frames[resets, 1:], frames[resets, :1]).all() for frames in terms.values()):
        fills.append("repeat_first")
    if not any(frames[resets, 1:].any() for frames in terms.values()):
        fills.append("zeros")
    shift_on = [_same(frames[later_resets, 1:], frames[later_resets - 1, :-1]).all() for frames in terms.values()]
    if len(later_resets) and all(shift_on):
        fills.append("kept")
    return fills


def history_mismatches(terms: TermFrames, found: Contract, stated: Contract, trace: Trace) -> list[Mismatch]:
    """Return how a recorded history departs from the contract.

    Args:
        terms: The recorded frames, split as `found` says.
        found: The contract with the arrangement that the trace has.
        stated: The contract as the user gave it.
        trace: The trace, which says where episodes begin and where rows were lost.
    """
    wrong = []
    if found.history.layout != stated.history.layout:
        wrong.append(mismatches.history_arrangement("layout", found.history.layout, stated.history.layout))
    if found.history.order != stated.history.order:
        wrong.append(mismatches.history_arrangement("order", found.history.order, stated.history.order))

    not_shifting = {name: frames for name, frames in terms.items() if not shifts(frames, ~trace.follows)}
    if not_shifting:
        return [*wrong, _why_not_shifting(not_shifting)]
    fills = possible_fills(terms, trace.reset)
    if stated.history.fill not in fills:
        wrong.append(mismatches.history_fill(fills[0] if len(fills) == 1 else None, stated.history.fill))
    return wrong


def _why_not_shifting(terms: TermFrames) -> Mismatch:
    if not any(frames[:, 1:].any() for frames in terms.values()):
        return mismatches.history_empty(list(terms))
    if all(_same(frames[:, 1:], frames[:, :1]).all() for frames in terms.values()):
        return mismatches.history_repeated(list(terms))
    return mismatches.history_unknown(list(terms))
