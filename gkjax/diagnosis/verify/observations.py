"""Boundary A: the contract's pipeline, on the recorded state, gives the recorded observations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import term_stages
from gkjax.contract.terms import IMU_KINDS, OUTSIDE_KINDS, SCAN
from gkjax.core.findings import diagnosis as findings
from gkjax.core.findings import mismatches
from gkjax.core.findings.motion import CLIP_TIMING_DIFFERS
from gkjax.core.result import Finding
from gkjax.diagnosis import replay
from gkjax.diagnosis.config_fields import rounding_slack
from gkjax.diagnosis.replay import TraceReplay
from gkjax.diagnosis.verify import history
from gkjax.diagnosis.verify.checks import BoundaryCheck
from gkjax.diagnosis.verify.clip_terms import ClipTerm
from gkjax.diagnosis.verify.clip_timing import SLACK_STEPS
from gkjax.diagnosis.verify.explanations import check_signal
from gkjax.diagnosis.verify.history import TermFrames
from gkjax.diagnosis.verify.signals import RecordedSignal, SignalSource, float32_tolerance
from gkjax.diagnosis.verify.sources import term_sources
from gkjax.recorder.excitation import AXES
from gkjax.trace import Trace

# The channels that this check needs.
NEEDS = replay.NEEDS
_AXIS_LABELS = {"velocity_commands": AXES, **dict.fromkeys(IMU_KINDS, ("x", "y", "z"))}
_OF_CLIP_JOINTS = {"motion_command": ("", " velocity"), "motion_joint_pos": ("",), "motion_joint_vel": ("",)}
_CLOCK_DRIFT = 2e-6  # for each step, of a clock that is summed in float32


def check_observations(
    trace: Trace, contract: Contract, replayed: TraceReplay, of_clip: Mapping[str, ClipTerm]
) -> list[BoundaryCheck]:
    """Check the history's arrangement, and then each term's newest frame. `of_clip` holds a motion's terms.

    Where several terms fail and some are unexplained, the terms are also tried in another order.
    """
    expected = history.split(replayed.obs, contract)
    options = history.arrangements(contract)
    arranged = history.best_arrangement(trace.obs, trace.reset, options, expected)
    checks = _check_arranged(trace, contract, replayed, arranged, expected, of_clip)

    failures = sum(check.status == "fail" for check in checks)
    if failures < 2 or not _count_unexplained(checks):
        return checks
    if any(why_not_checkable(contract, name) for name in contract.terms):  # such a term would fit at any place
        return checks
    options = [history.with_recorded_term_order(trace.obs, option, expected) for option in options]
    reordered = history.best_arrangement(trace.obs, trace.reset, options, expected)
    if list(reordered.terms) == list(contract.terms):
        return checks
    return min(checks, _check_arranged(trace, contract, replayed, reordered, expected, of_clip), key=_count_unexplained)


def why_not_checkable(contract: Contract, name: str) -> Finding | None:
    """Return the finding that says why a trace's state cannot rebuild a term, or None if it can."""
    term = contract.terms[name]
    if term.kind == "base_yaw":
        return findings.YAW_NOT_CHECKED(term=name)
    if term.kind == SCAN:
        return findings.SCAN_NOT_CHECKED(term=name)
    if term.kind in OUTSIDE_KINDS:
        if term.sensor:
            return findings.SENSOR_TERM_NOT_CHECKED(term=name, sensor=term.sensor)
        return findings.CUSTOM_TERM_NOT_CHECKED(term=name)
    if contract.imu and term.kind in (*IMU_KINDS, "base_roll_pitch"):
        return findings.IMU_TERM_NOT_CHECKED(term=name, imu=contract.imu)
    return None


def term_labels(contract: Contract, name: str) -> Sequence[str]:
    """Return a name for each of a term's columns: a joint, an axis, a wave of a clock, or else a number."""
    term = contract.terms[name]
    if term.kind == "gait_phase":
        return [wave if len(term.phases) == 1 else f"{wave} at {phase:g}" for wave, phase in term.waves]
    if term.kind in _OF_CLIP_JOINTS and term.ahead == (0,):
        return [joint + ending for ending in _OF_CLIP_JOINTS[term.kind] for joint in contract.joints]
    return contract.term_joints(name) or _AXIS_LABELS.get(term.kind) or _numbered_columns(term.width)


def term_signal(
    name: str,
    recorded: np.ndarray,
    expected: np.ndarray,
    trace: Trace,
    contract: Contract,
    replayed: TraceReplay,
    sources: Sequence[SignalSource] = (),
) -> RecordedSignal:
    """Describe an observation term for the search. `recorded` and `expected` hold its newest frame on each row.

    `sources` are for a term that the pipeline does not compute.
    """
    term = contract.terms[name]
    stages = term_stages(contract, name)
    step = trace.episode_step
    known = replayed.known
    tolerance = float32_tolerance(recorded, stages.scale)
    if term.kind == "gait_phase":
        if step[0] == 0:  # a trace that starts within an episode may not say how long ago that began
            known = known & trace.after_first_reset
        tolerance = tolerance + _CLOCK_DRIFT * step[:, None] * np.abs(recorded).max(axis=0)

    offset_slack = np.zeros(term.width)
    if term.kind == "joint_pos_rel":
        joints = [contract.joints.index(joint) for joint in term.joints or contract.joints]
        offset_slack = np.abs(stages.scale) * rounding_slack(contract, "default_pose")[joints]

    stated_noise = trace.manifest.obs_noise
    return RecordedSignal(
        labels=term_labels(contract, name),
        recorded=recorded,
        expected=expected,
        sources=sources or term_sources(name, recorded, trace, contract, replayed),
        stages=stages,
        episode_step=step,
        known=known,
        tolerance=tolerance,
        scale_slack=rounding_slack(contract, f"terms.{name}.scale"),
        offset_slack=offset_slack,
        from_imu=term.kind in IMU_KINDS,
        noise=stated_noise.get(name, stated_noise.get(term.kind, 0.0)),
    )


def _numbered_columns(width: int) -> list[str]:
    return [f"column {index}" for index in range(width)]


def _count_unexplained(checks: list[BoundaryCheck]) -> int:
    return sum(check.unexplained for check in checks)


def _check_arranged(
    trace: Trace,
    contract: Contract,
    replayed: TraceReplay,
    arranged: Contract,
    expected: TermFrames,
    of_clip: Mapping[str, ClipTerm],
) -> list[BoundaryCheck]:
    """Check the recorded observations against `contract`, after splitting them as `arranged` says."""
    recorded = history.split(trace.obs, arranged)
    reversed_terms = history.reversed_terms(recorded, trace.reset)
    for name in reversed_terms:
        recorded[name] = recorded[name][:, ::-1]

    checks = []
    if any(term.history > 1 for term in contract.terms.values()):
        wrong = history.history_mismatches(recorded, arranged, contract, trace.reset)
        if reversed_terms and not any(mismatch.pattern == "order" for mismatch in wrong):
            wrong.append(mismatches.history_reversed(reversed_terms))
        if wrong:
            labels = _numbered_columns(contract.obs_width)
            checks.append(BoundaryCheck("A", "history", "fail", wrong, (), labels, replayed.obs, trace.obs))
        else:
            checks.append(BoundaryCheck("A", "history", "pass"))

    for stated_place, name in enumerate(contract.terms):
        newest = (name, recorded[name][:, 0], expected[name][:, 0], trace, contract, replayed)
        if name in of_clip:
            signal = term_signal(*newest, sources=[SignalSource(of_clip[name].values)])
            checks.append(_check_clip_term(name, signal, of_clip[name], as_stated=arranged == contract))
        else:
            checks.append(_check_term(*newest))
        place = list(arranged.terms).index(name)
        if place != stated_place:
            checks.append(BoundaryCheck("A", name, "fail", [mismatches.term_order(place, stated_place)]))
    return checks


def _check_term(
    name: str, recorded: np.ndarray, expected: np.ndarray, trace: Trace, contract: Contract, replayed: TraceReplay
) -> BoundaryCheck:
    not_checkable = why_not_checkable(contract, name)
    if not_checkable:
        return BoundaryCheck("A", name, "open", findings=[not_checkable])
    signal = term_signal(name, recorded, expected, trace, contract, replayed)
    if contract.terms[name].kind != "constant":
        return check_signal("A", name, signal)

    if signal.matches(expected):
        return BoundaryCheck("A", name, "pass", (), (), signal.labels, expected, recorded)
    wrong = mismatches.wrong_constant(
        found=np.round(recorded[0], 4).tolist(),
        stated=np.round(expected[0], 4).tolist(),
        varies=bool(np.ptp(recorded, axis=0).any()),
    )
    return BoundaryCheck("A", name, "fail", [wrong], (), signal.labels, expected, recorded)


def _check_clip_term(name: str, signal: RecordedSignal, term: ClipTerm, as_stated: bool) -> BoundaryCheck:
    """Check a term of a motion. What was fitted from its columns counts only if those lie where the contract says."""
    if term.unchecked:
        return BoundaryCheck("A", name, "open", findings=[term.unchecked])
    signal = replace(signal, known=signal.known & term.known)
    compared = {
        "labels": signal.labels,
        "expected": signal.expected[signal.known],
        "recorded": signal.recorded[signal.known],
    }
    if term.wrong and as_stated:
        return BoundaryCheck("A", name, "fail", term.wrong, **compared)
    slack = (term.slack + term.slack.mean(axis=0) + signal.noise) * np.abs(signal.stages.scale)
    if not signal.matches(signal.expected) and replace(signal, tolerance=signal.tolerance + slack).matches(
        signal.expected
    ):
        notes = [] if signal.noise else [CLIP_TIMING_DIFFERS(term=name, steps=SLACK_STEPS)]
        return BoundaryCheck("A", name, "pass", findings=notes, **compared)
    check = check_signal("A", name, signal)
    if check.unexplained and term.if_unexplained and as_stated:
        return replace(check, mismatches=[term.if_unexplained])
    if check.status == "fail" and term.in_doubt and (check.unexplained or len(check.mismatches) > 1):
        return BoundaryCheck("A", name, "open", findings=[term.in_doubt])
    return check
