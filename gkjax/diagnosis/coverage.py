"""Whether a trace could have told the contract from the known alternatives."""

import numpy as np

from gkjax.contract import Contract
from gkjax.diagnosis import history
from gkjax.diagnosis.channel import Channel, listed, picked
from gkjax.diagnosis.observations import term_channel
from gkjax.diagnosis.replay import Replay, unknowable
from gkjax.recorder.excitation import AXES, Gap, find_gaps
from gkjax.trace import Trace

_VISIBLE = 10  # tolerances


def _blind_spots(name: str, channel: Channel, fixed: tuple[str, ...]) -> list[Gap]:
    values = channel.origins[0].values * channel.gain
    margin = _VISIBLE * np.atleast_2d(channel.tolerance).min(axis=0)
    watched = (channel.gain != 0) & ~np.isin(list(channel.labels), fixed)
    if still := picked(channel.labels, watched & (np.ptp(values, axis=0) <= margin)):
        return [Gap(f"vary {listed(still)} in {name}: a wrong scale, sign or delay there would not show", True)]
    gaps = []
    for j in np.flatnonzero(watched).tolist():
        twins = np.flatnonzero((np.abs(values - values[:, j, None]) <= margin).all(axis=0))
        if twins[0] < j:
            pair = f"{channel.labels[twins[0]]} and {channel.labels[j]}"
            gaps.append(Gap(f"make {pair} differ in {name}: a swap of the two would not show", True))
    for origin in channel.origins[1:] if channel.spatial else ():
        if (np.abs(origin.values * channel.gain - values) <= margin).all():
            gaps.append(Gap(f"turn and tilt the base: it would not show if {name} {origin.differences[0].text}", True))
    return gaps[:1]


def find_blind_spots(trace: Trace, contract: Contract, played: Replay) -> list[Gap]:
    limits, state = contract.commands.limits, played.signals
    fixed = tuple(axis for axis, (low, high) in zip(AXES, limits.rows) if low == high) if limits else ()
    free, known = tuple(axis for axis in AXES if axis not in fixed), played.known
    gaps = find_gaps(trace.command[known], trace.qpos[known, 3:7], state.joint_vel[known], trace.reset[known], free)
    if any(gap.required for gap in gaps):
        return gaps
    for name, block in history.split(played.obs, contract).items():
        if contract.terms[name].kind == "constant" or unknowable(contract, name):
            continue
        gaps += _blind_spots(name, term_channel(name, block[:, 0], block[:, 0], trace, contract, played), fixed)
    return gaps
