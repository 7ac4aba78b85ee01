"""How unusual a contract is before anything has run. An edit that removes something unusual is tried early.

There are two sources: the conventions of training frameworks (`config_priors`), and what the policy's own weights show
of its observation (`WeightPriors`). All costs are in nats: each one makes a contract e times less likely.
"""

import math
import statistics
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import observation_columns
from gkjax.core.findings import repair as findings
from gkjax.core.result import Finding
from gkjax.diagnosis.repair.anatomy import Anatomy
from gkjax.policy import Policy
from gkjax.policy.input_layer import input_layer

# The values that training frameworks use, each with its cost.
UNCONVENTIONAL = 2.0  # the cost of a value that is in none of these tables

TERM_SCALES: dict[str, dict[float, float]] = {
    "base_lin_vel": {1.0: 0.0, 2.0: 0.3},
    "base_ang_vel": {0.2: 0.0, 0.25: 0.1, 1.0: 0.0, 0.5: 1.5},
    "joint_vel_rel": {0.05: 0.0, 1.0: 0.0, 0.1: 1.2},
    "projected_gravity": {1.0: 0.0},
    "joint_pos_rel": {1.0: 0.0},
    "last_action": {1.0: 0.0},
    "gait_phase": {1.0: 0.0},
}
COMMAND_SCALES = {(1.0, 1.0, 1.0): 0.0, (2.0, 2.0, 0.25): 0.3, (2.0, 2.0, 0.5): 1.2, (2.0, 2.0, 1.0): 1.2}
ACTION_SCALES = {0.25: 0.0, 0.5: 0.2, 1.0: 0.8, 0.1: 1.2, 0.2: 1.4, 0.3: 1.4, 0.125: 1.6}
POLICY_STEPS = {0.02: 0.0, 0.01: 1.5, 0.04: 2.0}
CLOCK_PERIODS = {0.8: 0.0, 0.6: 0.0, 0.5: 0.4, 1.0: 0.4, 0.7: 0.6, 0.64: 1.0, 0.4: 1.0, 0.9: 1.0, 1.2: 1.2}

_BODY = ("base_lin_vel", "base_ang_vel", "projected_gravity")
_JOINTS = ("joint_pos_rel", "joint_vel_rel", "last_action")
_COMMAND = "velocity_commands"
_CLOCK = "gait_phase"
TERM_ORDERS: dict[tuple[str, ...], float] = {
    (*_BODY, _COMMAND, *_JOINTS, _CLOCK): 0.0,  # Isaac Lab, legged_gym
    (*_BODY, _COMMAND, _CLOCK, *_JOINTS): 0.3,
    (*_BODY, *_JOINTS, _COMMAND, _CLOCK): 0.5,  # mjlab, Playground
    (_COMMAND, *_BODY, *_JOINTS, _CLOCK): 1.0,
    (_CLOCK, _COMMAND, *_JOINTS, *_BODY): 1.0,  # humanoid-gym
}
# A motion tracker's terms, in the order of BeyondMimic and of holosoma.
_OF_A_CLIP = ("motion_command", "motion_anchor_pos_b", "motion_anchor_ori_b")
_TRACKER_ORDERS: dict[tuple[str, ...], float] = {
    (*_OF_A_CLIP, *_BODY, *_JOINTS): 0.0,
    (_JOINTS[2], _BODY[1], _BODY[0], *_JOINTS[:2], _OF_A_CLIP[0], _OF_A_CLIP[2], _OF_A_CLIP[1]): 0.3,
}

# The spread of each raw signal over a training run: its usual size, and the deviation of its logarithm.
_SPREADS: dict[str, tuple[float, float]] = {
    "base_lin_vel": (0.4, 0.5),
    "base_ang_vel": (0.9, 0.45),
    "projected_gravity": (0.08, 0.6),
    "velocity_commands": (0.45, 0.7),
    "joint_pos_rel": (0.12, 0.55),
    "joint_vel_rel": (2.1, 0.45),
    "last_action": (0.19, 0.55),  # in rad of target, so after the action scale
    "gait_phase": (0.68, 0.2),
}

_USUAL_DAMPING_S = 0.03  # kd over kp
_DAMPING_DEVIATION = 0.6  # of the logarithm of that
STRONG = 3.5  # the cost of something that a working config hardly ever has
_MOST_FOR_A_TERM = 10.0  # a policy may have been trained unusually, so its normaliser weighs no more than this
_WORTH_TELLING = 4.5


class PriorCost(NamedTuple):
    """How unusual one field of a contract is, with a finding if that is worth telling."""

    field: str
    nats: float
    finding: Finding | None = None


def config_priors(contract: Contract, anatomy: Anatomy) -> list[PriorCost]:
    """Return what is unusual about a contract, beside other people's contracts and the robot's own build."""
    return [
        *_symmetry(contract, anatomy),
        *_joints(contract, anatomy),
        *_damping(contract),
        *_scales(contract),
        *_layout(contract),
        *_lags(contract),
    ]


def _symmetry(contract: Contract, anatomy: Anatomy) -> Iterator[PriorCost]:
    fields = [
        ("default_pose", contract.default_pose, 1),
        ("action.offset", contract.action.offset, 0.3),
        ("action.scale", contract.action.scale, 1),
        ("kp", contract.kp, 1),
        ("kd", contract.kd, 0.5),
    ]
    for field, listed, weight in fields:
        values = dict(zip(contract.joints, listed))
        is_angle = field in ("default_pose", "action.offset")
        if is_angle:
            values = {joint: value - anatomy.rest[joint] for joint, value in values.items()}
        unequal = 0
        for left, right, sign in anatomy.mirror_pairs:
            mirrored = values[left] * sign if is_angle else values[left]
            unequal += abs(values[right] - mirrored) > 1e-3
        if unequal:
            yield PriorCost(field, weight * STRONG, findings.SIDES_DIFFER(field=field, pairs=unequal))


def _joints(contract: Contract, anatomy: Anatomy) -> Iterator[PriorCost]:
    if contract.joints not in anatomy.orders.values():
        yield PriorCost("joints", UNCONVENTIONAL, findings.JOINT_ORDER_UNUSUAL())
    for joint, angle in zip(contract.joints, contract.default_pose):
        low, high = anatomy.ranges.get(joint, (angle, angle))
        if not low - 0.05 <= angle <= high + 0.05:
            yield PriorCost("default_pose", STRONG, findings.POSE_OUT_OF_RANGE(joint=joint))
            break
    if any(abs(angle - offset) > 2e-3 for angle, offset in zip(contract.default_pose, contract.action.offset)):
        yield PriorCost("action.offset", STRONG, findings.OFFSET_IS_NOT_POSE())


def _damping(contract: Contract) -> Iterator[PriorCost]:
    ratios = [kd / kp for kp, kd in zip(contract.kp, contract.kd) if kp > 0 and kd > 0]
    if not ratios:
        return
    ratio = statistics.median(ratios)
    nats = math.log(ratio / _USUAL_DAMPING_S) ** 2 / _DAMPING_DEVIATION**2 / 2
    if nats < STRONG:
        yield PriorCost("kd", nats)
    else:
        yield PriorCost("kd", STRONG, findings.DAMPING_UNUSUAL(ratio=ratio, usual=_USUAL_DAMPING_S))


def _scale_cost(scale: tuple[float, ...], usual: Mapping[Any, float], if_uneven: float) -> float:
    sizes = {abs(value) for value in scale}
    return usual.get(sizes.pop(), UNCONVENTIONAL) if len(sizes) == 1 else if_uneven


def _scales(contract: Contract) -> Iterator[PriorCost]:
    scales = {"action.scale": contract.action.scale}
    yield PriorCost("action.scale", _scale_cost(contract.action.scale, ACTION_SCALES, if_uneven=0.5))
    for name, term in contract.terms.items():
        field = f"terms.{name}.scale"
        scales[field] = term.scale
        if term.kind == "velocity_commands":
            sizes: Any = tuple(map(abs, term.scale))
            yield PriorCost(field, COMMAND_SCALES.get(sizes, UNCONVENTIONAL))
        elif term.kind in TERM_SCALES:
            yield PriorCost(field, _scale_cost(term.scale, TERM_SCALES[term.kind], if_uneven=UNCONVENTIONAL + 1))
        if term.period:
            yield PriorCost(f"terms.{name}.period", CLOCK_PERIODS.get(term.period, 1.2))
    for field, scale in scales.items():
        if min(scale) < 0:
            yield PriorCost(field, 2.5, findings.SCALE_NEGATIVE(field=field))


def term_orders(contract: Contract) -> dict[tuple[str, ...], float]:
    """Return the usual orders of the kinds of term for such a policy, each with its cost."""
    return _TRACKER_ORDERS if contract.motion else TERM_ORDERS


def _layout(contract: Contract) -> Iterator[PriorCost]:
    kinds = [term.kind for term in contract.terms.values()]
    fitting = [
        cost
        for order, cost in term_orders(contract).items()
        if [kind for kind in order if kind in kinds] == [kind for kind in kinds if kind in order]
    ]
    yield PriorCost("terms", min(fitting, default=UNCONVENTIONAL + 0.5))
    nats = POLICY_STEPS.get(contract.policy_dt, UNCONVENTIONAL)
    finding = findings.RATE_UNUSUAL(hz=1 / contract.policy_dt) if nats >= UNCONVENTIONAL else None
    yield PriorCost("policy_dt", nats, finding)
    yield PriorCost("history.order", 1.0 * (contract.history.order == "newest_first"))
    yield PriorCost("action.relative", UNCONVENTIONAL * contract.action.relative)


def _lags(contract: Contract) -> Iterator[PriorCost]:
    """Few policies are trained with a fixed delay or a filter."""
    stages: dict[str, Any] = {f"terms.{name}": term for name, term in contract.terms.items()}
    for name, stage in (stages | {"action": contract.action}).items():
        if stage.delay_steps:
            yield PriorCost(f"{name}.delay_steps", UNCONVENTIONAL + 0.5)
        if stage.filter < 1:
            yield PriorCost(f"{name}.filter", UNCONVENTIONAL + 0.5)


def _expected_spread(contract: Contract, name: str) -> tuple[np.ndarray, float]:
    """Return the standard deviation that a term's columns would have had in training, and the doubt in its log."""
    term = contract.terms[name]
    usual, doubt = _SPREADS[term.kind]
    expected = usual * np.abs(term.scale)
    ranges = contract.commands.trained or contract.commands.limits
    if term.kind == "last_action":
        sizes = [contract.action.scale[contract.joints.index(joint)] for joint in contract.action_joints]
        return expected / np.maximum(np.abs(sizes), 1e-6), doubt
    if term.kind == "velocity_commands" and ranges:
        widths = np.ptp(ranges.rows, axis=1)
        return np.where(widths > 0, 0.32 * widths * np.abs(term.scale), expected), 0.45
    return expected, doubt


class WeightPriors:
    """Holds contracts against what a policy's normaliser and first layer show of its observation."""

    def __init__(self, policy: Policy) -> None:
        self._mean, self._std, weights = input_layer(policy)
        self._norms = None
        self._cosines = None
        if weights is not None:
            self._norms = np.linalg.norm(weights, axis=1) + 1e-9
            unit = weights / self._norms[:, None]
            self._cosines = unit @ unit.T
        self._known: dict[object, list[PriorCost]] = {}

    def __call__(self, contract: Contract) -> list[PriorCost]:
        """Return how badly the contract's observation fits the weights."""
        key = (tuple(contract.terms.items()), contract.history, contract.action.scale)
        if key not in self._known:
            columns = observation_columns(contract)
            self._known[key] = [*self._normaliser(contract, columns), *self._first_layer(columns)]
        return self._known[key]

    def may_lack_normaliser(self, contract: Contract) -> bool:
        """Say whether raw joint velocities reach a plain first layer. A walk's training scales or normalises them."""
        scales = [term.scale for term in contract.terms.values() if term.kind == "joint_vel_rel"]
        is_raw = bool(scales) and all(set(scale) == {1.0} for scale in scales)
        return is_raw and not contract.motion and self._std is None and self._norms is not None

    def _normaliser(self, contract: Contract, columns: dict[str, np.ndarray]) -> Iterator[PriorCost]:
        """A normaliser's deviations are the raw signals' times the scales, and its mean of gravity points down."""
        if self._std is None or self._mean is None or contract.motion:  # the usual spreads are those of a walk
            return
        for name, term in contract.terms.items():
            if term.kind not in _SPREADS:
                continue
            field = f"terms.{name}.scale"
            expected, doubt = _expected_spread(contract, name)
            gaps = np.log(self._std[columns[name]] / np.maximum(expected, 1e-9))
            nats = float(min((gaps.mean() ** 2 + gaps.var() / 4) / doubt**2 / 2, _MOST_FOR_A_TERM))
            finding = findings.NORMALISER_DISAGREES(term=name, factor=np.exp(gaps.mean()))
            yield PriorCost(field, nats, finding if nats > _WORTH_TELLING else None)
            if term.kind == "projected_gravity" and abs(self._mean[columns[name][:, 2]].mean() + term.scale[2]) > 0.3:
                yield PriorCost(field, _MOST_FOR_A_TERM / 2, findings.NORMALISER_LACKS_GRAVITY(term=name))

    def _first_layer(self, columns: dict[str, np.ndarray]) -> Iterator[PriorCost]:
        """Neighbouring frames of one signal get similar weights, and its newest frame gets the largest."""
        stacked = [frames for frames in columns.values() if len(frames) > 1]
        if self._cosines is None or self._norms is None or not stacked:
            return
        similarity = np.mean([self._cosines[frames[:-1], frames[1:]].mean() for frames in stacked])
        recency = np.mean([np.log(self._norms[frames[0]] / self._norms[frames[-1]]).mean() for frames in stacked])
        yield PriorCost("history.layout", float(-8 * similarity))
        yield PriorCost("history.order", float(np.clip(-4 * recency, -1, 1)))
