"""Boundary A: the pipeline on the recorded state gives the recorded observations."""

from collections.abc import Sequence

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import term_bounds, term_columns
from gkjax.contract.terms import IMU_KINDS
from gkjax.core.result import Finding
from gkjax.diagnosis import history
from gkjax.diagnosis.channel import Channel, Check, Difference, float_tolerance, listed
from gkjax.diagnosis.history import Blocks
from gkjax.diagnosis.origins import term_origins
from gkjax.diagnosis.replay import Replay, unknowable
from gkjax.diagnosis.rounding import slack
from gkjax.diagnosis.search import explain
from gkjax.recorder.excitation import AXES
from gkjax.trace import Trace

_AXES = {"velocity_commands": AXES, **dict.fromkeys(IMU_KINDS, ("x", "y", "z"))}
_CLOCK_DRIFT = 2e-6  # for each step, of a clock that is summed in float32


def term_labels(contract: Contract, name: str) -> Sequence[str]:
    term = contract.terms[name]
    if term.kind == "gait_phase":
        return [wave if len(term.phases) == 1 else f"{wave} at {phase:g}" for wave, phase in term.waves]
    return contract.term_joints(name) or _AXES.get(term.kind) or [f"column {i}" for i in range(term.width)]


def term_channel(
    name: str, recorded: np.ndarray, expected: np.ndarray, trace: Trace, contract: Contract, played: Replay
) -> Channel:
    term = contract.terms[name]
    gain, posed, clock = np.array(term.scale), term.kind == "joint_pos_rel", term.kind == "gait_phase"
    tolerance = float_tolerance(recorded, gain)
    pick, level = map(np.array, zip(*term_columns(contract, name, contract.joints)))
    size = np.abs(recorded).max(axis=0)
    timed = (np.cumsum(trace.reset) > 0) | (trace.step[0] > 0)  # where it is known how long ago the episode began
    return Channel(
        labels=term_labels(contract, name),
        recorded=recorded,
        expected=expected,
        origins=term_origins(name, recorded, trace, contract, played),
        step=trace.step,
        known=played.known & timed if clock else played.known,
        tolerance=tolerance + _CLOCK_DRIFT * trace.step[:, None] * size if clock else tolerance,
        gain=gain,
        offset=-gain * level if posed else 0 * gain,
        gain_slack=slack(contract, f"terms.{name}.scale"),
        offset_slack=np.abs(gain) * slack(contract, "default_pose")[pick] if posed else 0 * gain,
        bounds=term_bounds(contract, name),
        smoothing=term.filter,
        delay=term.delay_steps,
        spatial=term.kind in IMU_KINDS,
        noise=trace.manifest.obs_noise.get(name, trace.manifest.obs_noise.get(term.kind, 0.0)),
    )


def _arrangement(trace: Trace, options: list[Contract], expected: Blocks) -> Contract:
    """The option under which most terms shift as a history does; then, most have the expected newest frame."""

    def score(option: Contract) -> tuple[int, int]:
        blocks = history.split(trace.obs, option)
        right = sum(np.allclose(block[:, 0], expected[name][:, 0], atol=1e-3) for name, block in blocks.items())
        return sum(history.shifts(block, trace.reset) for block in blocks.values()), right

    return max(options, key=score)


def _own_way_round(blocks: Blocks, reset: np.ndarray) -> tuple[Blocks, list[Difference]]:
    """The blocks, with any single term whose history runs the other way turned round."""
    turned = [
        n for n, block in blocks.items() if not history.shifts(block, reset) and history.shifts(block[:, ::-1], reset)
    ]
    difference = Difference("order", f"runs the other way for {listed(turned)} than for the other terms", "order")
    return {n: block[:, ::-1] if n in turned else block for n, block in blocks.items()}, [difference] * bool(turned)


def _check_term(
    name: str, recorded: np.ndarray, expected: np.ndarray, trace: Trace, contract: Contract, played: Replay
) -> Check:
    if reason := unknowable(contract, name):
        finding = Finding("NOT_CHECKED", f"{name} was not checked: {reason}, which a trace's state cannot rebuild")
        return Check("A", name, "open", findings=[finding])
    channel = term_channel(name, recorded, expected, trace, contract, played)
    if contract.terms[name].kind != "constant":
        return explain("A", name, channel)
    found, stated = (np.round(values[0], 4).tolist() for values in (recorded, expected))
    pattern = "unexplained" if np.ptp(recorded, axis=0).any() else "offset"
    text = f"starts as {found}, and the contract has {stated} throughout"
    wrong = [] if channel.agrees(expected) else [Difference(pattern, text, "value")]
    return Check("A", name, "fail" if wrong else "pass", wrong, (), channel.labels, expected, recorded)


def _checks(trace: Trace, found: Contract, contract: Contract, played: Replay, expected: Blocks) -> list[Check]:
    blocks, turned = _own_way_round(history.split(trace.obs, found), trace.reset)
    checks = []
    if any(term.history > 1 for term in contract.terms.values()):
        wrong = history.differences(blocks, found, contract, trace.reset)
        wrong += [] if any(difference.pattern == "order" for difference in wrong) else turned
        labels = [f"column {i}" for i in range(contract.obs_width)]
        shown = (played.obs, trace.obs) if wrong else (np.zeros((0, 0)),) * 2
        checks.append(Check("A", "history", "fail" if wrong else "pass", wrong, (), labels, *shown))
    for place, name in enumerate(contract.terms):
        checks.append(_check_term(name, blocks[name][:, 0], expected[name][:, 0], trace, contract, played))
        if (actual := list(found.terms).index(name)) != place:
            text = f"is term {actual + 1} of the observation, and the contract lists it as term {place + 1}"
            checks.append(Check("A", name, "fail", [Difference("order", text)]))
    return checks


def _unexplained(checks: list[Check]) -> int:
    return sum(difference.pattern == "unexplained" for check in checks for difference in check.differences)


def check_observations(trace: Trace, contract: Contract, played: Replay) -> list[Check]:
    expected = history.split(played.obs, contract)
    options = list(history.rearranged(contract))
    checks = _checks(trace, _arrangement(trace, options, expected), contract, played, expected)
    if sum(check.status == "fail" for check in checks) < 2 or not _unexplained(checks):
        return checks
    if any(unknowable(contract, name) for name in contract.terms):  # such a term would fit any place
        return checks
    moved = _arrangement(trace, [history.reordered(trace.obs, o, expected) for o in options], expected)
    if list(moved.terms) == list(contract.terms):
        return checks
    return min(checks, _checks(trace, moved, contract, played, expected), key=_unexplained)
