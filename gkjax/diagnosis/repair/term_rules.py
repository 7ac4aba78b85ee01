"""Edits about the observation: each term's scale and sign, the terms' order, the history, the clock and the IMU."""

from collections.abc import Iterator

from gkjax.contract import Contract
from gkjax.contract.edit import TERM_ORDER
from gkjax.contract.terms import Term
from gkjax.diagnosis.repair import conventions
from gkjax.diagnosis.repair.anatomy import Anatomy
from gkjax.diagnosis.repair.edits import COMMON, RARE, UNCOMMON, Edit, times

_AXES = ("x", "y", "z")
_HISTORY = {
    "history.layout": {"term_major": "term by term", "frame_major": "frame by frame"},
    "history.order": {"oldest_first": "oldest first", "newest_first": "newest first"},
}


def _scales(name: str, term: Term) -> Iterator[Edit]:
    field = f"terms.{name}.scale"
    if term.kind == "constant":
        return
    usual = [(value,) * term.width for value in conventions.TERM_SCALES.get(term.kind, {1.0: 0})]
    for scale in conventions.COMMAND_SCALES if term.kind == "velocity_commands" else usual:
        shown = f"{scale[0]:g}" if len(set(scale)) == 1 else "[" + ", ".join(f"{x:g}" for x in scale) + "]"
        yield Edit(name, f"scale {name} by {shown}", COMMON, {field: scale}, dial=True)
    for factor in (0.5, 2.0):
        yield Edit(
            name, f"multiply the scale of {name} by {factor:g}", UNCOMMON, {field: times(term.scale, factor)}, True
        )
    yield Edit(name, f"negate {name}", COMMON, {field: times(term.scale, -1)})
    if min(term.scale) < 0:
        yield Edit(name, f"remove the minus signs from {name}", COMMON - 0.1, {field: tuple(map(abs, term.scale))})
    if term.width == len(_AXES):
        for flipped in ("x", "y", "z", "xy", "yz", "xz"):
            signs = [-1 if axis in flipped else 1 for axis in _AXES]
            yield Edit(name, f"negate {' and '.join(flipped)} of {name}", UNCOMMON, {field: times(term.scale, signs)})


def _stages(name: str, term: Term) -> Iterator[Edit]:
    for key, value, noun in (("clip", None, "clip"), ("filter", 1.0, "filter"), ("delay_steps", 0, "delay")):
        yield Edit(name, f"remove the {noun} from {name}", COMMON, {f"terms.{name}.{key}": value})


def _clock(name: str, term: Term) -> Iterator[Edit]:
    if term.period:
        if len(term.columns) > 1:
            yield Edit(name, "swap the clock's sine and cosine", COMMON, {f"terms.{name}.columns": term.columns[::-1]})
        if len(term.phases) > 1:
            yield Edit(name, "reverse the clock's phases", COMMON, {f"terms.{name}.phases": term.phases[::-1]})
            text = "list the clock " + ("column by column" if term.interleaved else "phase by phase")
            yield Edit(name, text, COMMON, {f"terms.{name}.interleaved": not term.interleaved})
        for period in dict.fromkeys([*conventions.CLOCK_PERIODS, *times([term.period] * 3, (0.5, 2, term.period**-2))]):
            yield Edit(
                name, f"run the clock at a period of {period:g} s", COMMON, {f"terms.{name}.period": period}, True
            )
        field = f"terms.{name}.zero_below"
        yield Edit(name, "keep the clock running at every command", UNCOMMON, {field: None})
        yield Edit(name, "zero the clock for commands under 0.1", UNCOMMON, {field: 0.1})


def terms(contract: Contract) -> Iterator[Edit]:
    for name, term in contract.terms.items():
        yield from _scales(name, term)
        yield from _stages(name, term)
        yield from _clock(name, term)
    if any(term.clip for term in contract.terms.values()):
        text = "clip the terms before scaling them" if contract.scale_first else "scale the terms before clipping them"
        yield Edit("terms", text, RARE, {"scale_first": not contract.scale_first})


def term_orders(contract: Contract) -> Iterator[Edit]:
    names = list(contract.terms)

    def edit(text: str, cost: float, order: list[str]) -> Edit:
        return Edit("terms", text, cost, {TERM_ORDER: tuple(order)})

    for i, name in enumerate(names):
        rest = names[:i] + names[i + 1 :]
        for j in range(len(names)):
            where = f"after {rest[j - 1]}" if j else "first"
            yield edit(f"put {name} {where}", COMMON + 0.5, [*rest[:j], name, *rest[j:]])
        for other in names[i + 2 :]:
            swap = {name: other, other: name}
            yield edit(f"swap {name} and {other}", COMMON + 0.5, [swap.get(n, n) for n in names])
    for kinds in conventions.TERM_ORDERS:
        rank = {kind: place for place, kind in enumerate(kinds)}
        order = sorted(names, key=lambda name: rank.get(contract.terms[name].kind, len(rank)))
        yield edit(f"order the terms {', '.join(order)}", COMMON + 0.6, order)
    yield edit("order the terms by name", UNCOMMON, sorted(names))


def histories(contract: Contract) -> Iterator[Edit]:
    if (lengths := {term.history for term in contract.terms.values()}) == {1}:
        return
    for field, choices in _HISTORY.items():
        for value, words in choices.items():
            if value != "frame_major" or len(lengths) == 1:
                yield Edit("history", f"lay the history out {words}", COMMON, {field: value})
    yield Edit("history", "fill the history with the first frame at a reset", RARE, {"history.fill": "repeat_first"})
    yield Edit("history", "fill the history with zeros at a reset", RARE, {"history.fill": "zeros"})


def imu_frames(contract: Contract, body: Anatomy) -> Iterator[Edit]:
    """Any IMU but the base's compiles a program of its own."""
    yield Edit("imu", "read the IMU on the floating base", COMMON, {"imu": None})
    for place in body.imu_places:
        yield Edit("imu", f"read the IMU on {place}", UNCOMMON, {"imu": place})
