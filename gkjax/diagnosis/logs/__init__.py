"""Checking a log against itself, before it is checked against anything else.

A defect of the log must never be blamed on the code that it records. So each one is reported as the log's own, and the
trace is corrected or marked so that later checks allow for it:

    joints    which column is which joint, where the log does not say
    rows      repeated and lost rows, resets, and a start in mid-run
    signals   units and wraps, the clock, positions against velocities, the orientation against the gyro
    conduct   what the robot did: falls, and whether its joints follow their targets
"""

from gkjax.contract import Contract
from gkjax.contract.naming import Naming
from gkjax.core.findings import logs as findings
from gkjax.core.result import Finding
from gkjax.diagnosis.logs import conduct, joints, rows, signals
from gkjax.trace import ChannelName, Trace

_COARSE = 4e-6


def examine(trace: Trace, contract: Contract | None, naming: Naming) -> tuple[Trace, list[Finding]]:
    """Return a log as later checks should see it, and what is odd about it. Falls are left to `conduct.find_falls`.

    Args:
        trace: The log as it was read.
        contract: The contract that it should follow. Without one, its observations are not used.
        naming: What can name its joints.
    """
    found = list(trace.notes)
    trace = signals.without_blank_channels(trace)
    trace = signals.in_radians(trace, contract, found)
    trace = joints.name_joints(trace, contract, naming, found)
    trace = signals.unwrapped(trace, contract, found)
    if contract and trace.has(ChannelName.OBS):
        trace = rows.one_row_for_each_step(trace, contract, found)
    else:
        trace = rows.mark_jumps(trace, found)
    trace = signals.check_rates(trace, contract, found)
    found += conduct.check_following(trace, contract)
    error = max(map(trace.error, trace.channels))
    if error > _COARSE:
        found.append(findings.COARSE(error=error))
    return trace, found
