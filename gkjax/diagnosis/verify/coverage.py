"""Whether a trace has enough motion to tell the contract from the mistakes that could have been made."""

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.terms import MOTION_KINDS
from gkjax.core.findings import diagnosis as findings
from gkjax.diagnosis.replay import TraceReplay, base_imu
from gkjax.diagnosis.verify import history
from gkjax.diagnosis.verify.observations import term_signal, why_not_checkable
from gkjax.diagnosis.verify.signals import RecordedSignal, float32_tolerance, labels_where
from gkjax.recorder.excitation import AXES, Gap, find_gaps
from gkjax.trace import ChannelName, Trace

_VISIBLE_TOLERANCES = 10  # a difference is taken to show if it is this many times the tolerance


def find_blind_spots(trace: Trace, contract: Contract, replayed: TraceReplay) -> list[Gap]:
    """Return what the trace lacks: first in its motion as a whole, and if that will do, in each term."""
    fixed_axes = _fixed_command_axes(contract)
    if not trace.has(ChannelName.COMMAND):
        fixed_axes = list(AXES)
    if not trace.has(ChannelName.JOINT_VEL):
        return []
    gaps = find_gaps(
        command=replayed.signals.command,
        quat=base_imu(trace).quat,
        joint_vel=replayed.signals.joint_vel,
        reset=trace.reset,
        axes=tuple(axis for axis in AXES if axis not in fixed_axes),
    )
    if any(gap.required for gap in gaps):
        return gaps

    for name, frames in history.split(replayed.obs, contract).items():
        if contract.terms[name].kind in ("constant", *MOTION_KINDS) or why_not_checkable(
            name, trace, contract, replayed
        ):
            continue
        newest = frames[:, 0]
        advice = _blind_spot(name, term_signal(name, newest, newest, trace, contract, replayed), fixed_axes)
        if advice:
            gaps.append(Gap(advice, required=True))
    return gaps


def _fixed_command_axes(contract: Contract) -> list[str]:
    """Return the axes on which the contract allows only one command, so that no trace can vary them."""
    if contract.motion:
        return list(AXES)
    limits = contract.commands.limits
    if limits is None:
        return []
    return [axis for axis, (low, high) in zip(AXES, limits.rows) if low == high]


def _blind_spot(name: str, signal: RecordedSignal, fixed_axes: list[str]) -> str | None:
    """Return the advice for the first mistake that would not show in a term, or None if all would."""
    scale = signal.stages.scale
    own_source, *other_sources = signal.sources
    values = own_source.values * scale
    visible = _VISIBLE_TOLERANCES * float32_tolerance(signal.recorded, scale)
    must_vary = (scale != 0) & ~np.isin(list(signal.labels), fixed_axes)

    still = must_vary & (np.ptp(values, axis=0) <= visible)
    if still.any():
        return findings.vary_columns(name, labels_where(signal.labels, still))

    for column in np.flatnonzero(must_vary).tolist():
        moves_alike = (np.abs(values - values[:, column, None]) <= visible).all(axis=0)
        first_alike = int(moves_alike.argmax())
        if first_alike < column:
            return findings.separate_columns(name, signal.labels[first_alike], signal.labels[column])

    if signal.from_imu:
        for source in other_sources:
            if (np.abs(source.values * scale - values) <= visible).all():
                return findings.turn_base(name, source.mismatches[0].text)
    return None
