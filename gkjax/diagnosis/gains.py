"""Boundary C, second half: the PD law gives the recorded efforts. Limits are reported, and are never a mismatch."""

from typing import Literal, NamedTuple

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import Signals
from gkjax.core.result import Finding
from gkjax.diagnosis.channel import SIGNIFICANT, Check, Difference, listed, picked, uniform
from gkjax.diagnosis.regression import is_white
from gkjax.diagnosis.rounding import one_factor, slack
from gkjax.diagnosis.verdict import Status
from gkjax.diagnosis.wording import scale_difference

_MIN_ROWS = 12
_FREEDOMS = ([()], [(0,), (1,)], [(0, 1)])  # which gains are fitted, from the simplest claim up
_SAME = 1e-3


class Drive(NamedTuple):
    """What one joint's efforts show."""

    gains: np.ndarray  # (kp, kd)
    fit: Literal["exact", "noisy", "limited", "saturated", "none"]
    limit: float = np.nan  # the level that it was clipped at


def _solve(inputs: np.ndarray, effort: np.ndarray, stated: np.ndarray, free: tuple[int, ...]) -> np.ndarray:
    gains = stated.copy()
    gains[list(free)] += np.linalg.lstsq(inputs[:, list(free)], effort - inputs @ stated)[0]
    return gains


def _speed_limited(inputs: np.ndarray, effort: np.ndarray, stated: np.ndarray, tolerance: float) -> bool:
    """Whether the law holds but for a few large demands that fall short, as under a torque-speed curve."""
    demand = inputs @ stated
    short = np.abs(demand - effort) > tolerance
    large = np.abs(demand) > np.maximum(np.abs(effort), np.median(np.abs(demand)))
    return bool(short.mean() < 0.2 and large[short].all())


def fit_drive(error: np.ndarray, speed: np.ndarray, effort: np.ndarray, stated: np.ndarray) -> Drive:
    """The gains nearest to `stated` that give `effort`. A plateau is a clip only if every other row obeys them."""
    inputs, low, high = np.column_stack([error, -speed]), effort.min(), effort.max()
    tolerance = 1e-4 + 1e-5 * (max(-low, high) + stated[0])
    free = (effort > low + tolerance) & (effort < high - tolerance)
    if np.abs(inputs @ stated - effort).max() <= tolerance:
        return Drive(stated, "exact")
    if not effort.any():
        return Drive(0 * stated, "exact")
    if free.sum() < _MIN_ROWS:
        return Drive(stated, "saturated")
    fitted = free & (np.cumsum(free) % 3 > 0)
    for options in _FREEDOMS:
        found = [_solve(inputs[fitted], effort[fitted], stated, option) for option in options]
        found = [gains for gains in found if np.abs(np.clip(inputs @ gains, low, high) - effort).max() <= tolerance]
        if len(found) == 1:
            cut = np.abs(inputs @ found[0] - effort) > tolerance
            return Drive(found[0], "exact", float(np.abs(effort[cut]).max()) if cut.any() else np.nan)
    best = _solve(inputs[free], effort[free], stated, (0, 1))
    residual, stated_residual = effort - inputs @ best, (effort - inputs @ stated)[free]
    if is_white(residual[:, None], free[:, None]):
        plausible = (stated_residual**2).sum() <= (residual[free] ** 2).sum() * (1 + SIGNIFICANT / free.sum())
        return Drive(stated, "noisy" if plausible else "none")
    return Drive(stated, "limited" if _speed_limited(inputs, effort, stated, tolerance) else "none")


def _unscaled(found: np.ndarray, stated: np.ndarray, within: float) -> np.ndarray | None:
    """`found` as the stated values in some order, if one factor on all of them, or on some, makes it so."""
    spare, odd = list(np.sort(stated)), []
    for joint in np.argsort(found):
        if twins := [value for value in spare if abs(value - found[joint]) <= within]:
            spare.remove(min(twins, key=lambda value: abs(value - found[joint])))
        else:
            odd.append(joint)
    if not odd:
        return found
    for joints, values in ((np.argsort(found), np.sort(stated)), (np.array(odd), np.array(spare))):
        factor = found[joints].sum() / (values.sum() or 1)
        if factor > 0 and np.allclose(found[joints] / factor, values, 0, within):
            return np.where(np.isin(np.arange(len(found)), joints), found / factor, found)
    return None


def _misbound(
    found: np.ndarray, stated: np.ndarray, contract: Contract, index: np.ndarray, within: float
) -> Difference:
    """`index` says where the trace lists each of the contract's joints."""
    text, rank, joints = "is bound to the wrong joints", np.argsort(np.argsort(index)), contract.joints
    if np.allclose(found, stated[rank], 0, within):
        text += ", as when a list in the policy's order is indexed in the robot's order"
    elif np.allclose(found, stated[np.argsort(rank)], 0, within):
        text += ", as when a list in the robot's order is indexed in the policy's order"
    moved = np.abs(found - stated) > within
    items = listed([f"{joints[j]} has {found[j]:.4g} for {stated[j]:g}" for j in np.flatnonzero(moved)])
    return Difference("permutation", f"{text}: {items}", columns=picked(joints, moved))


def _differences(name: str, found: np.ndarray, contract: Contract, index: np.ndarray) -> list[Difference]:
    stated, joints = np.array(getattr(contract, name)), contract.joints
    within = slack(contract, name) + _SAME * np.abs(stated)
    if not (wrong := (np.abs(found - stated) > within) | one_factor(found, stated)).any():
        return []
    names, ratios = picked(joints, wrong), np.sort(found[wrong] / np.where(stated == 0, np.nan, stated)[wrong])
    if not found[wrong].any():
        return [Difference("unfilled", f"is zero for {listed(names)}", columns=names)]
    if uniform(np.append(ratios, -1), 0.05):
        return [Difference("sign", f"has the opposite sign for {listed(names)}", columns=names)]
    scaled, unscaled = scale_difference(joints, found, stated, wrong, ""), _unscaled(found, stated, within.max())
    factors = 1 + (np.diff(ratios) > 0.02 * np.abs(ratios[1:])).sum()
    if unscaled is None or factors == 1 or np.allclose(unscaled, stated, 0, 2 * within.max()):
        return [scaled]
    misbound = _misbound(unscaled, stated, contract, index, within.max())
    if unscaled is found:
        return [misbound]
    if 0 < (changed := unscaled != found).sum() < 3 and factors < 3:
        return [Difference("unexplained", f"{scaled.text}; a wrong order with one wrong value fits as well", "")]
    return [misbound, scale_difference(joints, found, unscaled, changed, "")]


def _rounding(name: str, found: np.ndarray, contract: Contract) -> list[Finding]:
    stated = np.array(getattr(contract, name))
    off = np.abs(found - stated)
    rounded = np.flatnonzero((off > 1e-4 * stated) & (off <= slack(contract, name)))
    items = [f"{contract.joints[j]} {found[j]:.4g} for {stated[j]:g}" for j in rounded]
    return [Finding("export_rounding", f"{name} agrees within the config's rounding: {listed(items)}")] * bool(items)


def _limits(levels: np.ndarray, effort: np.ndarray, contract: Contract) -> list[Finding]:
    joints, clipped = contract.joints, np.flatnonzero(~np.isnan(levels))
    if contract.effort_limit is None:
        items = ", ".join(f"{joints[j]} at {levels[j]:.4g}" for j in clipped)
        return [Finding("EFFORT_CLIPPED", f"the contract states no limits, and efforts clip (N m): {items}")] * bool(
            items
        )
    stated, peak = np.array(contract.effort_limit), np.abs(effort).max(axis=0)
    unlike = [j for j in clipped if abs(levels[j] / stated[j] - 1) > _SAME]
    differences = [f"{joints[j]} clips at {levels[j]:.4g} for {stated[j]:g}" for j in unlike]
    over = [j for j in np.flatnonzero(peak > stated * (1 + _SAME)) if j not in unlike]
    differences += [f"{joints[j]} reaches {peak[j]:.4g} for {stated[j]:g}" for j in over]
    text = f"the trace's effort limits are not the contract's (N m): {', '.join(differences)}"
    return [Finding("LIMIT_DIFFERENCE_ACTIVE", text)] * bool(differences)


def _doubts(drives: list[Drive], joints: tuple[str, ...]) -> list[Finding]:
    reasons = {
        "noisy": "follow the PD law only within noise; record the commanded torque, not a measured one",
        "limited": "fall short of the PD law on some large demands, as under a limit that depends on speed",
        "saturated": "hardly leave their limits, so the gains cannot be read; record gentler motion",
    }
    groups = {fit: [name for name, drive in zip(joints, drives) if drive.fit == fit] for fit in reasons}
    return [
        Finding("GAINS_UNCONFIRMED", f"the efforts of {listed(g)} {reasons[fit]}") for fit, g in groups.items() if g
    ]


def check_gains(
    effort: np.ndarray, target: np.ndarray, state: Signals, contract: Contract, index: np.ndarray
) -> tuple[list[Check], dict[str, float]]:
    """The checks of kp and kd, and the level of each joint that clipped."""
    stated, error, joints = np.column_stack([contract.kp, contract.kd]), target - state.joint_pos, contract.joints
    drives = [fit_drive(*columns) for columns in zip(error.T, state.joint_vel.T, effort.T, stated)]
    found, levels = np.array([drive.gains for drive in drives]), np.array([drive.limit for drive in drives])
    expected = np.clip(stated[:, 0] * error - stated[:, 1] * state.joint_vel, effort.min(axis=0), effort.max(axis=0))
    lawless = tuple(name for name, drive in zip(joints, drives) if drive.fit == "none")
    doubts, checks = _doubts(drives, joints), []
    for name, values in zip(("kp", "kd"), found.T):
        differences, findings = _differences(name, values, contract, index), _rounding(name, values, contract)
        if (lawless or doubts) and differences and differences[0].pattern != "permutation":
            unsure = "; other joints' gains cannot be read, so a wrong order is not excluded"
            differences = [d._replace(pattern="unexplained", text=d.text + unsure) for d in differences]
        if name == "kp":
            findings += doubts + _limits(levels, effort, contract)
            text = (
                f"and kd: no values give the efforts of {listed(lawless)}, so the drive is not kp (target - q) - kd qd"
            )
            differences += [Difference("unexplained", text, columns=lawless)] * bool(lawless)
        status: Status = "fail" if differences else "open" if doubts or lawless else "pass"
        checks.append(Check("C", name, status, differences, findings, joints, expected, effort))
    return checks, {name: level for name, level in zip(joints, levels.tolist()) if not np.isnan(level)}
