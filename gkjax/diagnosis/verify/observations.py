"""Boundary A: the contract's pipeline, on the recorded state, gives the recorded observations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import observation_columns, term_stages
from gkjax.contract.terms import IMU_KINDS, MOTION_KINDS, OUTSIDE_KINDS, SCAN
from gkjax.core.findings import diagnosis as findings
from gkjax.core.findings import mismatches
from gkjax.core.findings.logs import CHANNEL_ASSUMED, STEPS_LACKING, TERMS_LACK_CHANNEL
from gkjax.core.findings.motion import CLIP_TIMING_DIFFERS
from gkjax.core.result import Finding
from gkjax.diagnosis.config_fields import rounding_slack
from gkjax.diagnosis.replay import TraceReplay, settled_rows
from gkjax.diagnosis.verify import history
from gkjax.diagnosis.verify.checks import BoundaryCheck
from gkjax.diagnosis.verify.clip_terms import ClipTerm
from gkjax.diagnosis.verify.clip_timing import SLACK_STEPS
from gkjax.diagnosis.verify.explanations import check_signal
from gkjax.diagnosis.verify.history import TermFrames
from gkjax.diagnosis.verify.signals import RecordedSignal, SignalSource, float32_tolerance, rounding_tolerance
from gkjax.diagnosis.verify.sources import term_sources
from gkjax.recorder.excitation import AXES
from gkjax.trace import ChannelName, Trace

# The channels that each kind of term is rebuilt from.
_SOURCE_CHANNELS: dict[str, tuple[ChannelName, ...]] = {
    "base_lin_vel": (ChannelName.BASE_LIN_VEL, ChannelName.BASE_QUAT),
    "base_ang_vel": (ChannelName.BASE_ANG_VEL,),
    "joint_vel_rel": (ChannelName.JOINT_VEL,),
    "last_action": (ChannelName.ACTION,),
    **dict.fromkeys(("projected_gravity", "base_roll_pitch"), (ChannelName.BASE_QUAT,)),
    **dict.fromkeys(("joint_pos_rel", "joint_pos"), (ChannelName.JOINT_POS,)),
    **dict.fromkeys(("velocity_commands", "command_part"), (ChannelName.COMMAND,)),
    **dict.fromkeys(MOTION_KINDS, (ChannelName.JOINT_POS, ChannelName.BASE_QUAT)),
}
# How far a skew of a whole step can put each signal off, in its own changes from row to row. A velocity moves fastest
# just after a new target, and a position has been corrected by its velocity.
_VELOCITIES = (ChannelName.JOINT_VEL, ChannelName.BASE_ANG_VEL, ChannelName.BASE_LIN_VEL)
_SKEW_FACTORS = {ChannelName.JOINT_POS: 1.5, ChannelName.BASE_QUAT: 1.5} | dict.fromkeys(_VELOCITIES, 4.0)
SCALE_SLACK = 1.6  # the share by which a skew of a whole step can seem to scale a velocity
_UNIT_GRAVITY = 0.1  # the tolerance on its norm, which training noise stays within
_FEWEST_STEPS = 10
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
    arranged = history.best_arrangement(trace.obs, ~trace.follows, options, expected)
    checks = _check_arranged(trace, contract, replayed, arranged, expected, of_clip)

    failures = sum(check.status == "fail" for check in checks)
    if failures < 2 or not _count_unexplained(checks):
        return checks
    if any(
        why_not_checkable(name, trace, contract, replayed) for name in contract.terms
    ):  # such a term would fit at any place
        return checks
    options = [history.with_recorded_term_order(trace.obs, option, expected) for option in options]
    reordered = history.best_arrangement(trace.obs, ~trace.follows, options, expected)
    if list(reordered.terms) == list(contract.terms):
        return checks
    return min(checks, _check_arranged(trace, contract, replayed, reordered, expected, of_clip), key=_count_unexplained)


def source_channels(contract: Contract, name: str) -> tuple[ChannelName, ...]:
    """Return the channels that a term is rebuilt from, with its own signal first."""
    term = contract.terms[name]
    return (ChannelName.COMMAND,) if term.zero_below else _SOURCE_CHANNELS.get(term.kind, ())


def why_not_checkable(name: str, trace: Trace, contract: Contract, replayed: TraceReplay) -> Finding | None:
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
    lacking = [channel for channel in source_channels(contract, name) if not trace.has(channel)]
    if lacking:
        return TERMS_LACK_CHANNEL(term=name, channel=" and ".join(lacking))
    is_placed = not contract.imu or contract.imu in replayed.imus or trace.is_table  # a robot logs its IMU itself
    if not is_placed and term.kind in (*IMU_KINDS, "base_roll_pitch"):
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
    known = settled_rows(trace, term.delay_steps + (term.kind == "last_action"), term.filter)
    source_error = _source_error(name, trace, contract, replayed) * np.abs(stages.scale)
    own_error = np.broadcast_to(trace.channels[ChannelName.OBS].error, contract.obs_width)
    tolerance = float32_tolerance(recorded, stages.scale)
    tolerance += rounding_tolerance(
        recorded, expected, own_error[observation_columns(contract)[name]].max(), source_error
    )
    if term.kind == "gait_phase":
        known = known & trace.step_known
        tolerance = tolerance + _CLOCK_DRIFT * step[:, None] * np.abs(recorded).max(axis=0)
    if term.zero_below and trace.error(ChannelName.OBS):  # a rounded command may lie on the threshold's other side
        known &= np.abs(np.linalg.norm(replayed.signals.command, axis=1) - term.zero_below) > 2 * np.min(own_error)
    own_channel = next((channel for channel in source_channels(contract, name) if channel in _SKEW_FACTORS), None)
    from_sensor = own_channel is not None and not sources
    lag = abs(trace.channels[own_channel].lag_steps) if own_channel and from_sensor else 0.0
    scale_slack = SCALE_SLACK * lag * np.abs(stages.scale) * (own_channel in _VELOCITIES)
    joints = contract.term_joints(name)
    pose = dict(zip(contract.joints, contract.default_pose))

    offset_slack = np.zeros(term.width)
    if term.kind == "joint_pos_rel":
        places = [contract.joints.index(joint) for joint in joints or ()]
        offset_slack = np.abs(stages.scale) * rounding_slack(contract, "default_pose")[places]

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
        scale_slack=scale_slack + rounding_slack(contract, f"terms.{name}.scale"),
        offset_slack=offset_slack,
        from_imu=term.kind in IMU_KINDS,
        noise=stated_noise.get(name, stated_noise.get(term.kind, 0.0)),
        ticks=trace.ticks,
        skew=lag * _SKEW_FACTORS[own_channel] if own_channel else 0.0,
        from_sensor=from_sensor,
        default_pose=np.array([pose[joint] for joint in joints]) if joints else None,
    )


def _source_error(name: str, trace: Trace, contract: Contract, replayed: TraceReplay) -> float:
    """Return the most by which the log's rounding can put a term's raw value off."""
    kind = contract.terms[name].kind
    channels = source_channels(contract, name)
    turned = 3 * trace.error(ChannelName.BASE_QUAT) + 3 * trace.error(ChannelName.JOINT_POS) * bool(contract.imu)
    if kind in ("base_lin_vel", "base_ang_vel"):
        speeds = replayed.signals.lin_vel if kind == "base_lin_vel" else replayed.signals.ang_vel
        return 2 * trace.error(channels[0]) + turned * float(np.quantile(np.linalg.norm(speeds, axis=1), 0.99))
    if ChannelName.BASE_QUAT in channels:
        return turned
    if kind in ("velocity_commands", "command_part"):  # too few distinct values to tell their own rounding
        return max(trace.error(ChannelName.ACTION), trace.error(ChannelName.JOINT_POS))
    return max(map(trace.error, channels), default=0.0)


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
    reversed_terms = history.reversed_terms(recorded, ~trace.follows)
    for name in reversed_terms:
        recorded[name] = recorded[name][:, ::-1]

    checks = []
    if any(term.history > 1 for term in contract.terms.values()):
        wrong = history.history_mismatches(recorded, arranged, contract, trace)
        if reversed_terms and not any(mismatch.pattern == "order" for mismatch in wrong):
            wrong.append(mismatches.history_reversed(reversed_terms))
        if wrong:
            labels = _numbered_columns(contract.obs_width)
            checks.append(BoundaryCheck("A", "history", "fail", wrong, (), labels, replayed.obs, trace.obs))
        elif trace.follows.sum() < _FEWEST_STEPS:
            checks.append(BoundaryCheck("A", "history", "open", findings=[STEPS_LACKING(term="history")]))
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


def unless_assumed(check: BoundaryCheck, trace: Trace, channels: Sequence[ChannelName]) -> BoundaryCheck:
    """Leave a failed check open if it rests on a channel that was derived or guessed."""
    assumed = [name for name in channels if trace.has(name) and trace.channels[name].assumed]
    if check.status != "fail" or not assumed:
        return check
    return BoundaryCheck(
        check.boundary, check.term, "open", findings=[CHANNEL_ASSUMED(term=check.term, channel=assumed[0])]
    )


def _implausible(recorded: np.ndarray, contract: Contract, name: str) -> list[mismatches.Mismatch]:
    """Return what is wrong with a gravity vector that has no state to be compared with."""
    term = contract.terms[name]
    if term.kind != "projected_gravity" or 0 in term.scale:
        return []
    gravity = recorded / term.scale
    norms = np.linalg.norm(gravity, axis=1)
    norm = float(np.median(norms))
    if not norm:
        return [mismatches.always_zero(("x", "y", "z"), True)] if not norms.any() else []
    if np.quantile(np.abs(norms / norm - 1), 0.9) > _UNIT_GRAVITY:  # these columns hold something else
        return []
    wrong = [mismatches.gravity_length(norm)] if abs(norm - 1) > _UNIT_GRAVITY else []
    points_up = not contract.imu and np.median(gravity[:_FEWEST_STEPS, 2]) > 0.8 * norm
    return [*wrong, mismatches.GRAVITY_UP] if points_up else wrong


def _check_term(
    name: str, recorded: np.ndarray, expected: np.ndarray, trace: Trace, contract: Contract, replayed: TraceReplay
) -> BoundaryCheck:
    not_checkable = why_not_checkable(name, trace, contract, replayed)
    if not_checkable:
        implausible = _implausible(recorded, contract, name)
        return BoundaryCheck("A", name, "fail" if implausible else "open", implausible, [not_checkable])
    signal = term_signal(name, recorded, expected, trace, contract, replayed)
    if contract.terms[name].kind != "constant":
        check = check_signal("A", name, signal)
        if check.status == "fail" and contract.imu and signal.from_imu and not replayed.imus:
            return BoundaryCheck(
                "A", name, "open", findings=[findings.IMU_TERM_NOT_CHECKED(term=name, imu=contract.imu)]
            )
        return unless_assumed(check, trace, source_channels(contract, name))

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
