"""Boundary C, second half: the PD law, kp (target - q) - kd qd, gives the recorded efforts.

Effort limits are reported as findings, and are never a mismatch.
"""

from typing import Literal, NamedTuple

import numpy as np

from gkjax.contract import Contract
from gkjax.core.findings import diagnosis as findings
from gkjax.core.findings import mismatches
from gkjax.core.findings.diagnosis import short_list
from gkjax.core.findings.logs import GAINS_AT_ANOTHER_MOMENT, GAINS_IN_DOUBT
from gkjax.core.findings.mismatches import Mismatch
from gkjax.core.result import Finding
from gkjax.diagnosis.config_fields import differ_by_one_factor, rounding_slack
from gkjax.diagnosis.logs.joints import are_wheels
from gkjax.diagnosis.replay import TraceReplay
from gkjax.diagnosis.verdict import CheckStatus
from gkjax.diagnosis.verify.checks import BoundaryCheck
from gkjax.diagnosis.verify.linear_fits import scale_mismatch
from gkjax.diagnosis.verify.regression import SIGNIFICANT, is_white_noise
from gkjax.diagnosis.verify.signals import all_alike, labels_where, ratios
from gkjax.trace import ChannelName, Trace

# The channels that this check needs. Without recorded targets, the contract's own are used.
NEEDS = (ChannelName.EFFORT, ChannelName.JOINT_POS, ChannelName.JOINT_VEL)

_MIN_UNCLIPPED_ROWS = 12
_SAME = 1e-3  # relative, for gains and limits
_SAME_IF_ROUNDED = 1e-2
_SAME_FACTOR = 0.02  # relative, for the factors by which gains are wrong
_FAR = 0.2  # relative: more than noise or skew in a log moves a fitted kp
_MAX_SPEED_LIMITED_SHARE = 0.2  # of the rows
_KP, _KD = range(2)
# Which gains are fitted, from the simplest claim up: neither, either one, or both.
_FITTED_GAINS: list[list[list[int]]] = [[[]], [[_KP], [_KD]], [[_KP, _KD]]]
_DOUBTS = {
    "noisy": findings.EFFORTS_NOISY,
    "speed_limited": findings.EFFORTS_SPEED_LIMITED,
    "saturated": findings.EFFORTS_SATURATED,
}


class GainFit(NamedTuple):
    """What one joint's efforts show.

    Attributes:
        gains: (kp, kd). They are the stated ones unless `quality` is `exact`.
        quality: `exact` if these gains give the efforts, and `none` if no gains do. The other values say why the
            stated gains are neither confirmed nor refuted.
        clip_level: The effort in N m at which the joint was clipped, or NaN if it was not.
        is_far: Whether a clearly different kp fits far better than the stated one.
    """

    gains: np.ndarray
    quality: Literal["exact", "noisy", "speed_limited", "saturated", "none"]
    clip_level: float = np.nan
    is_far: bool = False


def fit_gains(
    error: np.ndarray, velocity: np.ndarray, effort: np.ndarray, stated: np.ndarray, rounding: float = 0.0
) -> GainFit:
    """Find the gains nearest to the stated ones that give one joint's efforts.

    A plateau in the efforts is taken as a clip only if every other row obeys the gains.

    Args:
        error: The target less the joint's position on each row, in rad.
        velocity: The joint's velocity on each row, in rad/s.
        effort: The recorded effort on each row, in N m.
        stated: The contract's (kp, kd).
        rounding: How far the log's rounding can put an effort off, in N m.
    """
    inputs = np.column_stack([error, -velocity])
    low = effort.min()
    high = effort.max()
    tolerance = 1e-4 + 1e-5 * (max(-low, high) + stated[_KP]) + rounding
    unclipped = (effort > low + tolerance) & (effort < high - tolerance)
    stated_residual = effort - inputs @ stated
    if np.abs(stated_residual).max() <= tolerance:
        return GainFit(stated, "exact")
    if not effort.any():
        return GainFit(np.zeros(2), "exact")
    if unclipped.sum() < _MIN_UNCLIPPED_ROWS:
        return GainFit(stated, "saturated")

    def slack(gains: np.ndarray) -> float:
        """Return the tolerance for these gains. Larger ones magnify the log's rounding."""
        return float(tolerance + rounding * np.clip(ratios(gains, stated)[stated > 0].max(initial=1) - 1, 0, 3))

    def is_far(gains: np.ndarray) -> bool:
        return bool(abs(gains[_KP] - stated[_KP]) > _FAR * stated[_KP])

    fitted_rows = unclipped & (np.cumsum(unclipped) % 3 > 0)  # every third row is left out, and so tests the fit
    for options in _FITTED_GAINS:
        fits = [_solve(inputs[fitted_rows], effort[fitted_rows], stated, fitted) for fitted in options]
        exact = [gains for gains in fits if np.abs(np.clip(inputs @ gains, low, high) - effort).max() <= slack(gains)]
        if len(exact) == 1:
            clipped = np.abs(inputs @ exact[0] - effort) > slack(exact[0])
            level = float(np.abs(effort[clipped]).max()) if clipped.any() else np.nan
            return GainFit(exact[0], "exact", level, is_far(exact[0]))

    best = _solve(inputs[unclipped], effort[unclipped], stated, [_KP, _KD])
    residual = effort - inputs @ best
    best_error = (residual[unclipped] ** 2).sum()
    stated_error = (stated_residual[unclipped] ** 2).sum()
    is_refuted = is_far(best) and stated_error > 2 * best_error
    # Noise on the logged state draws the fitted gains towards zero, so they may beat the true ones.
    if stated_error < 2 * best_error and is_white_noise(stated_residual[:, None], unclipped[:, None]):
        return GainFit(stated, "noisy")
    if is_white_noise(residual[:, None], unclipped[:, None]):
        stated_fits = stated_error <= best_error * (1 + SIGNIFICANT / unclipped.sum())
        return GainFit(stated, "noisy" if stated_fits else "none", is_far=is_refuted)
    is_speed_limited = _is_speed_limited(inputs @ stated, effort, velocity, tolerance)
    return GainFit(stated, "speed_limited" if is_speed_limited else "none", is_far=is_refuted)


def _solve(inputs: np.ndarray, effort: np.ndarray, stated: np.ndarray, fitted: list[int]) -> np.ndarray:
    """Return (kp, kd) with those in `fitted` found by least squares, and the others as stated."""
    gains = stated.copy()
    gains[fitted] += np.linalg.lstsq(inputs[:, fitted], effort - inputs @ stated)[0]
    return gains


def _is_speed_limited(demand: np.ndarray, effort: np.ndarray, velocity: np.ndarray, tolerance: float) -> bool:
    """Return whether the effort is the demand but for a few rows that lie on a torque-speed curve.

    Such a motor falls short of a large demand. Near its top speed it also falls short of a small one, and then brakes.
    """
    differs = np.abs(demand - effort) > tolerance
    large_and_short = np.abs(demand) > np.maximum(np.abs(effort), np.median(np.abs(demand)))
    is_fast = np.abs(velocity) > np.quantile(np.abs(velocity), 1 - _MAX_SPEED_LIMITED_SHARE)
    fast_and_held_back = is_fast & ((demand - effort) * velocity > 0)
    return bool(differs.mean() < _MAX_SPEED_LIMITED_SHARE and (large_and_short | fast_and_held_back)[differs].all())


def check_gains(
    trace: Trace, contract: Contract, replayed: TraceReplay, is_disturbed: bool = False
) -> tuple[list[BoundaryCheck], dict[str, float]]:
    """Check kp and kd against the recorded efforts. `is_disturbed` says that the logged state is noisy or skewed.

    Returns:
        The two checks, and the level in N m of each joint whose effort clipped.
    """
    joints = contract.joints
    known = replayed.known | trace.has(ChannelName.TARGET)
    trace_columns = trace.joint_columns(ChannelName.EFFORT, joints)
    effort = trace.at_steps(ChannelName.EFFORT)[known][:, trace_columns]
    target = trace.by_joint(ChannelName.TARGET, joints) if trace.has(ChannelName.TARGET) else replayed.target
    error = target[known] - replayed.signals.joint_pos[known]
    velocity = replayed.signals.joint_vel[known]
    wheels = are_wheels(joints, contract)
    velocity = velocity - target[known] * wheels
    error = error * ~wheels
    stated = np.column_stack([contract.kp, contract.kd])
    of_error = trace.error(ChannelName.JOINT_POS) + max(map(trace.error, (ChannelName.TARGET, ChannelName.ACTION)))
    rounding = 1.7 * (stated @ (of_error, trace.error(ChannelName.JOINT_VEL)) + trace.error(ChannelName.EFFORT))

    fits = {
        joint: fit_gains(error[:, index], velocity[:, index], effort[:, index], stated[index], rounding[index])
        for index, joint in enumerate(joints)
    }
    clip_levels = {joint: fit.clip_level for joint, fit in fits.items() if not np.isnan(fit.clip_level)}
    not_pd = tuple(joint for joint, fit in fits.items() if fit.quality == "none")
    all_read = all(fit.quality == "exact" for fit in fits.values())
    if (is_disturbed and not all_read) or (trace.is_table and len(not_pd) > len(joints) / 2):
        far = [joint for joint, fit in fits.items() if fit.is_far]
        if far:
            return [
                BoundaryCheck("C", "kp", "open", findings=[GAINS_IN_DOUBT(joints=short_list(far))]),
                BoundaryCheck("C", "kd", "skipped"),
            ], {}
        return gains_skipped(GAINS_AT_ANOTHER_MOMENT()), {}
    expected = np.clip(stated[:, _KP] * error - stated[:, _KD] * velocity, effort.min(axis=0), effort.max(axis=0))

    checks = []
    for name, column in (("kp", _KP), ("kd", _KD)):
        found = np.array([fit.gains[column] for fit in fits.values()])
        wrong = gain_mismatches(name, found, contract, trace_columns, _SAME_IF_ROUNDED if rounding.any() else _SAME)
        if wrong and not all_read and wrong[0].pattern != "permutation":
            wrong = [mismatches.gains_partly_unread(mismatch) for mismatch in wrong]
        notes = _rounding_findings(name, found, contract)
        if name == "kp":  # what concerns both gains is said once
            notes += _doubt_findings(fits) + _limit_findings(clip_levels, effort, contract)
            if not_pd:
                wrong.append(mismatches.not_a_pd_law(not_pd))
        status: CheckStatus = "pass" if all_read else "open"
        checks.append(BoundaryCheck("C", name, "fail" if wrong else status, wrong, notes, joints, expected, effort))
    return checks, clip_levels


def gains_skipped(reason: Finding) -> list[BoundaryCheck]:
    """Return both checks as left out."""
    return [BoundaryCheck("C", "kp", "skipped", findings=[reason]), BoundaryCheck("C", "kd", "skipped")]


def check_sent_gains(trace: Trace, contract: Contract) -> list[BoundaryCheck]:
    """Check the gains that were sent with the targets. A log may also hold other phases, such as standing up."""
    checks = []
    for name in (ChannelName.KP, ChannelName.KD):
        sent = trace.by_joint(name, contract.joints)
        stated = np.array(getattr(contract, name))
        nearest = sent[np.abs(sent - stated).sum(axis=1).argmin()]
        is_stated = np.allclose(nearest, stated, rtol=_SAME, atol=rounding_slack(contract, name).max())
        found = nearest if is_stated else np.median(sent, axis=0)
        wrong = gain_mismatches(name, found, contract, trace.joint_columns(name, contract.joints))
        checks.append(BoundaryCheck("C", str(name), "fail" if wrong else "pass", wrong))
    return checks


def gain_mismatches(
    name: str, found: np.ndarray, contract: Contract, trace_columns: np.ndarray, same: float = _SAME
) -> list[Mismatch]:
    """Return how the fitted values of one gain depart from the contract's.

    Args:
        name: `kp` or `kd`.
        found: The fitted gain of each of the contract's joints.
        contract: The contract that states the gains.
        trace_columns: Where the trace lists each of the contract's joints, which gives the robot's order.
        same: The share by which a gain may differ and still be the stated one.
    """
    stated = np.array(getattr(contract, name))
    joints = contract.joints
    tolerances = rounding_slack(contract, name) + same * np.abs(stated)
    wrong = (np.abs(found - stated) > tolerances) | differ_by_one_factor(found, stated)
    if not wrong.any():
        return []
    factors = np.sort(ratios(found, stated)[wrong])
    if not found[wrong].any():
        return [mismatches.zero_gains(labels_where(joints, wrong))]
    if all_alike(np.append(factors, -1), within=0.05):
        return [mismatches.opposite_sign(labels_where(joints, wrong))]

    # Either the gains are scaled, or they are on the wrong joints, in which case some may be scaled as well.
    tolerance = tolerances.max()
    scaled = scale_mismatch(joints, found, stated, wrong)
    distinct_factors = 1 + (np.diff(factors) > _SAME_FACTOR * np.abs(factors[1:])).sum()
    moved = _as_stated_values(found, stated, tolerance)
    if moved is None or distinct_factors == 1 or np.allclose(moved, stated, rtol=0, atol=2 * tolerance):
        return [scaled]
    permuted = _permutation(moved, stated, joints, trace_columns, tolerance)
    if moved is found:
        return [permuted]
    also_scaled = moved != found
    if 0 < also_scaled.sum() < 3 and distinct_factors < 3:
        return [mismatches.gains_scaled_or_moved(scaled)]
    return [permuted, scale_mismatch(joints, found, moved, also_scaled)]


def _as_stated_values(found: np.ndarray, stated: np.ndarray, tolerance: float) -> np.ndarray | None:
    """Undo one factor on all or some of `found`, so that it holds the stated values in some order.

    Returns:
        `found` itself if it needs no factor, a copy with the factor undone, or None if no single factor will do.
    """
    unused = list(np.sort(stated))
    unmatched = []
    for joint in np.argsort(found):
        distances = np.abs(np.array(unused) - found[joint])
        if distances.min() <= tolerance:
            unused.pop(int(distances.argmin()))
        else:
            unmatched.append(joint)
    if not unmatched:
        return found

    every_joint = (np.argsort(found), np.sort(stated))
    unmatched_joints = (np.array(unmatched), np.array(unused))
    for joints, values in (every_joint, unmatched_joints):
        factor = found[joints].sum() / (values.sum() or 1)
        if factor > 0 and np.allclose(found[joints] / factor, values, rtol=0, atol=tolerance):
            undone = found.copy()
            undone[joints] /= factor
            return undone
    return None


def _permutation(
    found: np.ndarray, stated: np.ndarray, joints: tuple[str, ...], trace_columns: np.ndarray, tolerance: float
) -> Mismatch:
    """Name gains that are on the wrong joints, and say if mixing the policy's and the robot's order does that."""
    place_in_robot = np.argsort(np.argsort(trace_columns))
    list_order = None
    if np.allclose(found, stated[place_in_robot], rtol=0, atol=tolerance):
        list_order = "policy"
    elif np.allclose(found, stated[np.argsort(place_in_robot)], rtol=0, atol=tolerance):
        list_order = "robot"
    moved = np.abs(found - stated) > tolerance
    return mismatches.gains_on_wrong_joints(labels_where(joints, moved), found[moved], stated[moved], list_order)


def _rounding_findings(name: str, found: np.ndarray, contract: Contract) -> list[Finding]:
    stated = np.array(getattr(contract, name))
    error = np.abs(found - stated)
    rounded = (error > 1e-4 * stated) & (error <= rounding_slack(contract, name))
    if not rounded.any():
        return []
    gains = list(zip(labels_where(contract.joints, rounded), found[rounded], stated[rounded]))
    return [findings.GAINS_ROUNDED(term=name, gains=gains)]


def _doubt_findings(fits: dict[str, GainFit]) -> list[Finding]:
    found = []
    for quality, finding in _DOUBTS.items():
        joints = [joint for joint, fit in fits.items() if fit.quality == quality]
        if joints:
            found.append(finding(joints=short_list(joints)))
    return found


def _limit_findings(clip_levels: dict[str, float], effort: np.ndarray, contract: Contract) -> list[Finding]:
    """Report efforts that clip at other levels than the contract's limits, or that go beyond them."""
    if contract.effort_limit is None:
        return [findings.EFFORT_CLIPPED(levels=clip_levels)] if clip_levels else []
    clips = []
    peaks = []
    for joint, limit, peak in zip(contract.joints, contract.effort_limit, np.abs(effort).max(axis=0)):
        if joint in clip_levels and abs(clip_levels[joint] / limit - 1) > _SAME:
            clips.append((joint, clip_levels[joint], limit))
        elif peak > limit * (1 + _SAME):
            peaks.append((joint, peak, limit))
    return [findings.LIMIT_DIFFERENCE_ACTIVE(clips=clips, peaks=peaks)] if clips or peaks else []
