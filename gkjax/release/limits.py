"""Safety limits: from a battery's keys to the signals that they bound, each with a bound for every element."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import mujoco
import numpy as np
from pydantic import TypeAdapter, ValidationError

from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.core.names import bare
from gkjax.core.schema import NonNegative, Range, explain
from gkjax.envs.scored import ScoredEnv
from gkjax.rollout.loop import Step

_COTTER = {  # once in each control step, as MuJoCo holds them: (field, what its elements are)
    "cotter/joint_velocities": ("qvel", "dof"),
    "cotter/actuator_forces": ("actuator_force", "actuator"),
    "cotter/contact_count": ("ncon", ""),
    "cotter/contact_forces": ("cfrc_ext", "body"),
}
_UNITS = {"torque": "N m", "joint_speed": "rad/s", "joint_range": "rad", "power": "W", "contact_force": "N"}
KEYS = (*_COTTER, *_UNITS, "action_rate")


class LimitedSignal(NamedTuple):
    """Something that can be read at every step, with one element for each joint, actuator or body."""

    names: Sequence[str]
    read: Callable[[Step], np.ndarray]  # (lanes, samples in a control step, elements)
    usual: Sequence[bool]  # the elements that a lone number bounds
    possible: Sequence[bool]  # those that can ever be other than zero
    watched: str | None = None  # the field of MjData that the engine must keep for it


@dataclass(frozen=True, eq=False)
class Limit:
    """One key of a battery's safety limits, with a bound for each element of its signal."""

    key: str
    unit: str
    names: Sequence[str]
    low: np.ndarray  # (elements,) infinite where an element is not bounded
    high: np.ndarray
    signal: LimitedSignal | None  # None for an info, whose peak the task keeps


def info_limits(limits: Mapping[str, Any]) -> list[str]:
    """Return the limited keys that name an info of the environment, and not one of gkjax's signals."""
    return [key for key in limits if key not in KEYS and not key.startswith("cotter/")]


def collides(model: mujoco.MjModel) -> np.ndarray:
    """Say for each body whether any geom can touch one of its own."""
    meets = (model.geom_contype[:, None] & model.geom_conaffinity) != 0
    meets = (meets | meets.T) & (model.geom_bodyid[:, None] != model.geom_bodyid)
    geoms = np.concatenate([np.flatnonzero(meets.any(axis=1)), model.pair_geom1, model.pair_geom2])
    return np.isin(np.arange(model.nbody), model.geom_bodyid[geoms]) & (np.arange(model.nbody) > 0)


def _names(model: mujoco.MjModel, kind: str, ids: Any) -> list[str]:
    return [getattr(model, kind)(index).name or f"{kind} {index}" for index in ids]


def _actuator_name(model: mujoco.MjModel, index: int) -> str:
    on_joint = model.actuator_trntype[index] <= int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    joint = model.joint(model.actuator_trnid[index, 0]).name if on_joint else ""
    return model.actuator(index).name or joint or f"actuator {index}"


def _cotter_signal(model: mujoco.MjModel, field: str, kind: str) -> LimitedSignal:
    names = {
        "dof": _names(model, "joint", model.dof_jntid),
        "actuator": [_actuator_name(model, index) for index in range(model.nu)],
        "body": _names(model, "body", range(model.nbody)),
    }.get(kind, ["contacts"])

    def read(step: Step) -> np.ndarray:
        values = step.watched[field]
        return (np.linalg.norm(values, axis=2) if kind == "body" else values).reshape(len(values), 1, -1)

    return LimitedSignal(names, read, [True] * len(names), [True] * len(names), field)


def _physical_signal(model: mujoco.MjModel, key: str) -> LimitedSignal:
    if key == "contact_force":
        touching = collides(model).tolist()
        return LimitedSignal(
            _names(model, "body", range(model.nbody)), lambda step: step.watched[key], touching, touching, key
        )
    joints = np.flatnonzero(model.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE))
    on_joints = model.actuator_trntype <= int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)
    driven = np.isin(joints, model.actuator_trnid[on_joints, 0]).tolist()
    dofs = model.jnt_dofadr[joints]
    reads: dict[str, Callable[[Step], np.ndarray]] = {
        "torque": lambda step: step.output.effort[..., dofs],
        "joint_speed": lambda step: step.output.qvel[..., dofs],
        "joint_range": lambda step: step.output.qpos[..., model.jnt_qposadr[joints]],
        "power": lambda step: step.output.effort[..., dofs] * step.output.qvel[..., dofs],
    }
    possible = driven if key in ("torque", "power") else [True] * len(joints)
    return LimitedSignal(_names(model, "joint", joints), reads[key], driven, possible)


def _signal(env: ScoredEnv, key: str, field: str) -> LimitedSignal:
    if key == "action_rate":
        if not env.dt or env.spaces.action.discrete:
            raise Unsupported(f"{field}: {env.name} has no continuous action with a time step; remove this limit")
        every = [True] * len(env.action_names)
        return LimitedSignal(
            env.action_names, lambda step: np.asarray(env.commanded(step.state()))[:, None], every, every
        )
    if key not in KEYS:
        raise InvalidInput(f"{field}: unknown signal; {suggest(key, KEYS)}")
    if env.model is None:
        raise InvalidInput(
            f"{field}: {env.name} is not built on MuJoCo and never computes this; limit a key of its info"
        )
    if key in _COTTER:
        return _cotter_signal(env.model, *_COTTER[key])
    if env.own_engine:
        raise Unsupported(
            f"{field}: the physics steps of {env.name} cannot be seen; use {', '.join(_COTTER)} or an info"
        )
    return _physical_signal(env.model, key)


def _bounds(given: Any, key: str, field: str) -> tuple[float, float]:
    try:
        if key == "joint_range":
            return TypeAdapter(Range).validate_python(given)
        size = TypeAdapter(NonNegative).validate_python(given)
    except ValidationError as error:
        raise InvalidInput(f"{field}: {'should be [low, high]' if key == 'joint_range' else explain(error)}") from None
    return -size, size


def parse_limit(env: ScoredEnv, key: str, given: Any) -> Limit:
    """Read one limit. `given` is one bound, or bounds by name or pattern, of which the tightest holds."""
    field = f"safety.limits.{key}"
    if key in env.info_keys and key not in KEYS:
        low, high = np.array(_bounds(given, key, field))[:, None]
        return Limit(key, "", [key], low, high, None)
    signal = _signal(env, key, field)
    low = np.full(len(signal.names), -np.inf)
    high = np.full(len(signal.names), np.inf)
    by_pattern = given if isinstance(given, dict) and given else {None: given}
    for pattern, bound in by_pattern.items():
        named = [fnmatchcase(bare(name), bare(str(pattern))) for name in signal.names]
        chosen = np.logical_and(signal.usual if pattern is None else named, signal.possible)
        if pattern is not None and not any(named):
            raise InvalidInput(f"{field}: nothing matches {pattern}; {suggest(str(pattern), signal.names)}")
        if not chosen.any():
            raise InvalidInput(
                f"{field}: this signal is empty in {pattern or env.name}, so the limit could not fail; remove it"
            )
        lowest, highest = _bounds(bound, key, field if pattern is None else f"{field}.{pattern}")
        low[chosen] = np.maximum(low[chosen], lowest)
        high[chosen] = np.minimum(high[chosen], highest)
    return Limit(key, (_UNITS | {"action_rate": "per s"}).get(key, ""), signal.names, low, high, signal)
