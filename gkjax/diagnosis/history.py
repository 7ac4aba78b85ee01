"""How an observation's columns are arranged, read from the way its values shift from row to row.

No expected value is needed for that, so a wrong arrangement hides no mistake within a term, nor the reverse.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import slots
from gkjax.diagnosis.channel import Difference, listed

Blocks = dict[str, np.ndarray]  # by term: (rows, age, columns), with the newest frame at age 0

LAYOUTS = {"term_major": "term by term", "frame_major": "frame by frame"}
ORDERS = {"oldest_first": "oldest first", "newest_first": "newest first"}
_FILLS = {
    "repeat_first": "is filled with the first frame at a reset",
    "zeros": "starts with zeros at a reset",
    "kept": "is kept across a reset",
}


def split(obs: np.ndarray, contract: Contract) -> Blocks:
    blocks = {name: np.empty((len(obs), term.history, term.width)) for name, term in contract.terms.items()}
    start = 0
    for name, age in slots(contract):
        blocks[name][:, age] = obs[:, start : (start := start + contract.terms[name].width)]
    return blocks


def same(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.abs(a - b) <= 1e-6 * (1 + np.abs(a))


def shifts(block: np.ndarray, reset: np.ndarray) -> bool:
    """Whether each older frame is the newer frame of the row before."""
    return bool(same(block[1:, 1:], block[:-1, :-1])[~reset[1:]].all())


def rearranged(contract: Contract) -> Iterator[Contract]:
    """The contract under each history layout and order, with its own first."""
    yield contract
    lengths = {term.history for term in contract.terms.values()}
    layouts = LAYOUTS if len(lengths) == 1 and len(contract.terms) > 1 else [contract.history.layout]
    for layout, order in itertools.product(layouts, ORDERS) if lengths != {1} else ():
        if (history := contract.history.model_copy(update={"layout": layout, "order": order})) != contract.history:
            yield contract.model_copy(update={"history": history})


def _likeness(recorded: np.ndarray, expected: np.ndarray) -> float:
    """The mean absolute correlation of the columns."""
    a, b = recorded - recorded.mean(axis=0), expected - expected.mean(axis=0)
    return float(np.mean(np.abs((a * b).sum(axis=0)) / (np.sqrt((a**2).sum(axis=0) * (b**2).sum(axis=0)) + 1e-12)))


def reordered(obs: np.ndarray, contract: Contract, expected: Blocks) -> Contract:
    """The contract with its terms in the order that `obs` seems to hold them, chosen from left to right."""

    def arranged(order: list[str]) -> Contract:
        return contract.model_copy(update={"terms": {name: contract.terms[name] for name in order}})

    order = list(contract.terms)
    for place in range(len(order) - 1):
        options = [[*order[:place], name, *(n for n in order[place:] if n != name)] for name in order[place:]]
        scores = [_likeness(split(obs, arranged(o))[o[place]][:, 0], expected[o[place]][:, 0]) for o in options]
        order = options[int(np.argmax(scores))] if max(scores) > max(0.9, scores[0] + 0.05) else order
    return arranged(order)


def fills(blocks: Blocks, reset: np.ndarray) -> list[str]:
    """The ways of filling the history at a reset that the trace agrees with."""
    rows = np.flatnonzero(reset)
    later = rows[rows > 0]
    tests = {
        "repeat_first": lambda block: same(block[rows, 1:], block[rows, :1]).all(),
        "zeros": lambda block: not block[rows, 1:].any(),
        "kept": lambda block: len(later) and same(block[later, 1:], block[later - 1, :-1]).all(),
    }
    return [fill for fill, test in tests.items() if all(map(test, blocks.values()))]


def _broken(blocks: Blocks, names: list[str]) -> Difference:
    if not any(blocks[name][:, 1:].any() for name in names):
        return Difference("unfilled", f"is never filled for {listed(names)}: the older frames stay zero")
    if all(same(blocks[name][:, 1:], blocks[name][:, :1]).all() for name in names):
        return Difference("unfilled", f"never shifts for {listed(names)}: every frame is the newest")
    return Difference("unexplained", f"does not hold the earlier rows' frames for {listed(names)}, in any known layout")


def differences(blocks: Blocks, found: Contract, stated: Contract, reset: np.ndarray) -> list[Difference]:
    """How the history in `blocks`, which were split as `found` says, departs from `stated`."""
    result, own = [], stated.history
    for key, words in (("layout", LAYOUTS), ("order", ORDERS)):
        if (value := getattr(found.history, key)) != getattr(own, key):
            result.append(
                Difference(key, f"is {words[value]}, and the contract has it {words[getattr(own, key)]}", key)
            )
    if broken := [name for name, block in blocks.items() if not shifts(block, reset)]:
        return [*result, _broken(blocks, broken)]
    if own.fill not in (possible := fills(blocks, reset)):
        text = _FILLS[possible[0]] if len(possible) == 1 else "holds other values after a reset"
        result.append(Difference("init", f"{text}, and the contract's {_FILLS[own.fill]}", "fill"))
    return result
