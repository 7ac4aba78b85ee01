"""From a script's torques to the control side of its contract: the joints, their gains, and the action's scale.

At every step at which a torque is computed, a PD law gives

    torque = kp * (scale * action + offset - position) - kd * velocity

That is linear in the action, the position and the velocity, so one regression for each joint reads all four numbers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np

from gkjax.core.findings import recording as findings
from gkjax.core.findings.scenes import some
from gkjax.core.result import Finding
from gkjax.diagnosis.record.script import ScriptRun

_EXACT = 1e-4  # of the spread of a joint's torque
_MOST_ROWS = 600
_REFITS = 8
_KEPT_SHARE = 0.6  # of the rows, which a refit keeps; the others may be at a limit
_MOST_DELAY = 2  # policy steps
_LIMITED_SHARE = 0.999  # of the largest torque


class JointLaw(NamedTuple):
    """The PD law of one joint. With a `kp` of 0, the target is a velocity."""

    joint: int
    action: int | None  # None for a joint that is held at its offset
    kp: float
    kd: float
    scale: float
    offset: float

    def target(self, actions: np.ndarray) -> np.ndarray:
        """Return the target under each row of actions."""
        return self.offset + self.scale * actions[:, self.action or 0]


@dataclass(frozen=True)
class Control:
    """How a script turns actions into torques.

    Attributes:
        laws: One for each joint that has any torque, in the order of the actions. Held joints come last.
        delay: By how many policy steps the torques lag the actions.
        hold: For how many physics steps a torque is held.
        raw_clip: The bound on the actions, if one was reached.
        findings: What the laws do not explain.
    """

    laws: list[JointLaw]
    delay: int
    hold: int
    raw_clip: float | None
    findings: list[Finding]

    def clipped(self, actions: np.ndarray) -> np.ndarray:
        """Return actions as the script bounds them."""
        return actions if self.raw_clip is None else np.clip(actions, -self.raw_clip, self.raw_clip)


class _Rows(NamedTuple):
    """One joint at the steps at which its torque is computed."""

    actions: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    torque: np.ndarray


def tidy(values: Any) -> Any:
    """Round off the digits that are only noise. Return a list, or one number if all the values then agree."""
    numbers = [float(f"{value:.5g}") + 0.0 for value in np.round(np.ravel(values), 5)]  # adding 0 turns -0 into 0
    return numbers[0] if len(set(numbers)) == 1 else numbers


def _updates(run: ScriptRun) -> tuple[np.ndarray, int]:
    """Return the steps under the policy at which the torques are computed anew, and the usual gap between them."""
    fresh = np.flatnonzero(np.diff(run.torque, axis=0, prepend=np.nan).any(axis=1) & (run.latest >= _MOST_DELAY))
    return fresh, int(np.median(np.diff(fresh))) if len(fresh) > 1 else 1


def _rows(run: ScriptRun, joint: int, steps: np.ndarray, delay: int) -> _Rows:
    model = run.scene.model
    dof = model.jnt_dofadr[joint]
    position = run.qpos[steps, model.jnt_qposadr[joint]]
    return _Rows(run.action[run.latest[steps] - delay], position, run.qvel[steps, dof], run.torque[steps, dof])


def _exact_fit(columns: list[np.ndarray], torque: np.ndarray) -> np.ndarray | None:
    """Return the coefficients with which the columns give most of the torques exactly, if there are any."""
    matrix = np.column_stack(columns)
    kept = np.ones(len(torque), bool)
    for _ in range(_REFITS):
        coefficients = np.linalg.lstsq(matrix[kept], torque[kept], rcond=None)[0]
        errors = np.abs(matrix @ coefficients - torque)
        allowed = np.quantile(errors, _KEPT_SHARE)
        if allowed < _EXACT * torque.std():
            exact = errors < _EXACT * torque.std()
            return np.linalg.lstsq(matrix[exact], torque[exact], rcond=None)[0]
        kept = errors <= allowed
    return None


def _candidates(rows: _Rows) -> Iterator[int | None]:
    """Yield no action, and then the actions that best explain what the joint's own state does not."""
    yield None
    state = np.column_stack([np.ones(len(rows.torque)), rows.position, rows.velocity])
    both = np.column_stack([rows.torque, rows.actions])
    rest = both - state @ np.linalg.lstsq(state, both, rcond=None)[0]
    likeness = np.abs(rest[:, 0] @ rest[:, 1:]) / (np.linalg.norm(rest[:, 1:], axis=0) + 1e-12)
    yield from np.argsort(-likeness)[:3].tolist()


def _fit_joint(joint: int, every: _Rows, raw_clip: float | None) -> JointLaw | None:
    unlimited = np.flatnonzero(np.abs(every.torque) < _LIMITED_SHARE * np.abs(every.torque).max())
    rows = _Rows(*(part[unlimited[:: 1 + len(unlimited) // _MOST_ROWS]] for part in every))
    if len(rows.torque) < _REFITS:
        return None
    actions = rows.actions if raw_clip is None else np.clip(rows.actions, -raw_clip, raw_clip)
    for action in _candidates(rows._replace(actions=actions)):
        driving = np.zeros(len(actions)) if action is None else actions[:, action]
        fit = _exact_fit([driving, np.ones(len(actions)), -rows.position, -rows.velocity], rows.torque)
        if fit is None:
            continue
        by_action, level, kp, kd = fit.tolist()
        is_wheel = abs(kp) < _EXACT * abs(kd)
        gain = kd if is_wheel else kp
        if gain > 0:
            return JointLaw(joint, action, 0.0 if is_wheel else kp, kd, by_action / gain, level / gain)
    return None


def _wanted_torque(run: ScriptRun, law: JointLaw, rows: _Rows) -> np.ndarray:
    """Return the torque that a law asks for. A position actuator first clamps the target to its range."""
    model = run.scene.model
    target = law.target(rows.actions)
    for actuator in run.scene.actuators_by_joint().get(law.joint, ()):
        if law.joint in run.scene.servos() and model.actuator_ctrllimited[actuator]:
            target = np.clip(target, *model.actuator_ctrlrange[actuator])
    if not law.kp:
        return law.kd * (target - rows.velocity)
    return law.kp * (target - rows.position) - law.kd * rows.velocity


def _misfits(run: ScriptRun, law: JointLaw, rows: _Rows) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows whose torque is cut off at a limit, and the others whose torque is not the law's."""
    wanted = _wanted_torque(run, law, rows)
    differs = np.abs(wanted - rows.torque) > 10 * _EXACT * rows.torque.std()
    is_extreme = np.isclose(rows.torque, rows.torque.max()) | np.isclose(rows.torque, rows.torque.min())
    limited = differs & is_extreme & (np.abs(wanted) > np.abs(rows.torque))
    return limited, differs & ~limited


def _clip_in_torques(run: ScriptRun, laws: list[JointLaw], steps: np.ndarray, delay: int) -> float | None:
    """Return the bound on the actions that the torques which break their laws point to, if they agree on one."""
    implied = []
    for law in laws:
        rows = _rows(run, law.joint, steps, delay)
        broken = _misfits(run, law, rows)[1]
        if law.action is not None and broken.any():
            shortfall = (rows.torque - _wanted_torque(run, law, rows)) / ((law.kp or law.kd) * law.scale)
            implied += np.abs(rows.actions[:, law.action] + shortfall)[broken].tolist()
    return tidy(np.median(implied)) if implied and np.ptp(implied) < 0.01 * np.median(implied) else None


def fit_control(run: ScriptRun, raw_clip: float | None) -> Control:
    """Read the PD law of each joint. `raw_clip` is the bound on the actions, if the observation has shown one."""
    model = run.scene.model
    steps, hold = _updates(run)
    single = np.flatnonzero(model.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE))
    driven = [joint for joint in single.tolist() if run.torque[steps, model.jnt_dofadr[joint]].any()]
    attempts = []
    for delay in range(_MOST_DELAY + 1):
        fits = [_fit_joint(joint, _rows(run, joint, steps, delay), raw_clip) for joint in driven]
        attempts.append([law for law in fits if law])
        if all(fits):
            break
    delay = int(np.argmax([len(laws) for laws in attempts]))
    laws = sorted(attempts[delay], key=lambda law: (law.action is None, law.action or 0))
    control = Control(laws, delay, hold, raw_clip or _clip_in_torques(run, laws, steps, delay), [])
    control.findings.extend(_unexplained(run, control, driven, steps))
    return control


def _unexplained(run: ScriptRun, control: Control, driven: list[int], steps: np.ndarray) -> Iterator[Finding]:
    model = run.scene.model
    broken = [joint for joint in driven if joint not in {law.joint for law in control.laws}]
    limits = []
    for law in control.laws:
        rows = _rows(run, law.joint, steps, control.delay)
        limited, otherwise = _misfits(run, law, rows._replace(actions=control.clipped(rows.actions)))
        if otherwise.any():
            broken.append(law.joint)
        if limited.any():
            limits.append(f"{model.joint(law.joint).name} at {np.abs(rows.torque[limited]).max():.4g} N m")
    if broken:
        yield findings.NO_PD_LAW(joints=some([model.joint(joint).name for joint in broken]))
    elif [law.action for law in control.laws if law.action is not None] != list(range(run.action.shape[1])):
        yield findings.ACTIONS_NOT_ONE_TO_ONE()
    if limits:
        yield findings.SCRIPT_AT_TORQUE_LIMIT(joints=some(limits))
