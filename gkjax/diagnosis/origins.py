"""The signals that each kind of term may have been computed from, with the contract's own first."""

import itertools

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import TERMS, Context, Signals, term_columns
from gkjax.contract.terms import IMU_KINDS, Term
from gkjax.core import rotations
from gkjax.diagnosis.channel import BY_COLUMN, DISCRETE, GENERAL, Difference, Origin
from gkjax.diagnosis.regression import interior
from gkjax.diagnosis.replay import DOWN, Replay
from gkjax.trace import Trace

_MISREADINGS = {-1: "an xyzw quaternion read as wxyz", 1: "a wxyz quaternion read as xyzw"}


def _spatial(kind: str, body: np.ndarray, quat: np.ndarray) -> list[Origin]:
    gravity = kind == "projected_gravity"
    world = np.broadcast_to(DOWN, body.shape) if gravity else rotations.rotate(quat, body)
    frames = {
        "is in the world frame, not the base frame": world,
        "is rotated the wrong way, by R where the transpose of R is needed": rotations.rotate(quat, world),
    }
    if not gravity:
        heading = rotations.turn(world, -rotations.roll_pitch_yaw(quat)[2])
        frames["is in the heading frame, which leaves out the base's roll and pitch"] = heading
        frames["is rotated into the base frame although it was there already"] = rotations.unrotate(quat, body)
    found = [Origin(values, (Difference("frame", text),)) for text, values in frames.items()]
    for shift, text in _MISREADINGS.items():
        misread = rotations.unrotate(np.roll(quat, shift, axis=1), world)
        found.append(Origin(misread, (Difference("quaternion", f"is computed from {text}"),)))
    return found


def clock_rate(recorded: np.ndarray, step: np.ndarray) -> float | None:
    """Cycles for each step, from d[k+1] + d[k-1] = 2 cos(w) d[k], which any scale, offset or delay leaves true."""
    free = interior(recorded, np.ones(recorded.shape, bool), 0.0) & recorded.any(axis=1, keepdims=True)
    usable = free[:-3] & free[1:-2] & free[2:-1] & free[3:] & (step[3:, None] >= 3)
    change = np.diff(recorded, axis=0)
    usable &= np.abs(change[1:-1]) > 0.2 * np.abs(change[1:-1] * usable).max(axis=0, initial=0)
    if usable.sum() < 12:
        return None
    cosine = np.median((change[2:] + change[:-2])[usable] / (2 * change[1:-1][usable]))
    return float(np.arccos(cosine) / (2 * np.pi)) if abs(cosine) < 1 else None


def _gates(term: Term, recorded: np.ndarray, command: np.ndarray) -> list[tuple[float, Difference | None]]:
    """The thresholds under which the clock may have been zeroed."""
    stated, speed, silent = term.zero_below or 0.0, np.linalg.norm(command, axis=1), ~recorded.any(axis=1)
    gates: list[tuple[float, Difference | None]] = [(stated, None)]
    if stated:
        text = f"runs on for commands under {stated:g}, where the contract zeroes it"
        gates.append((0.0, Difference("threshold", text, "zero_below")))
    if silent.any() and not silent.all() and (low := speed[silent].max()) < (high := speed[~silent].min()):
        text = f"is zeroed for commands up to {low:.3g} and runs from {high:.3g}, and the contract has {stated:g}"
        if not low < stated <= high:
            gates.append(((low + high) / 2, Difference("threshold", text, "zero_below", DISCRETE + BY_COLUMN)))
    return gates


def _clocks(term: Term, dt: float, recorded: np.ndarray, trace: Trace, state: Signals, own: Context) -> list[Origin]:
    rates: list[tuple[float, Difference | None]] = [(own.cycles_per_step, None)]
    if (rate := clock_rate(recorded, trace.step)) and abs(rate / own.cycles_per_step - 1) > 1e-5:
        text = f"has a period of {dt / rate:.4g} s, and the contract has {term.period:g} s"
        rates.append((rate, Difference("rate", text, "period", GENERAL, size=dt / rate)))
    when, shift = ("after", 1) if term.read_first else ("before", -1)
    text = f"is read {when} its clock advances, so it is 1 step {'early' if term.read_first else 'late'}"
    counts = [(trace.step, None), (trace.step + shift, Difference("delay", text, cost=DISCRETE - BY_COLUMN))]
    if trace.reset[1:].any():
        running = trace.step[0] + np.arange(len(trace.step))
        counts.append((running, Difference("init", "has a clock that is kept across a reset")))
    found = []
    for choices in itertools.product(rates, counts, _gates(term, recorded, state.command)):
        (cycles, step, threshold), differences = zip(*choices)
        level = own.level + term.read_first * (own.cycles_per_step - cycles)
        context = own._replace(cycles_per_step=cycles, step=step, zero_below=threshold, level=level)
        found.append(Origin(TERMS[term.kind](state, context), tuple(filter(None, differences))))
    return found


def _last_actions(trace: Trace, played: Replay) -> list[Origin]:
    def previous(values: np.ndarray) -> np.ndarray:
        return np.vstack([np.zeros_like(values[:1]), values[:-1]])

    running, fresh = previous(trace.action), trace.reset[:, None]
    kept = Difference("init", "is kept across a reset, where it should start at zero")
    processed = Difference("source", "holds the joint target, and not the raw action")
    found = [
        Origin(np.where(fresh, running, played.last_action), (kept,)),
        Origin(previous(played.target) * ~fresh, (processed,)),
    ]
    if not np.array_equal(running * ~fresh, played.last_action):
        found.append(Origin(running * ~fresh, (Difference("clip", "is taken before the contract's raw clip"),)))
    return found


def term_origins(name: str, recorded: np.ndarray, trace: Trace, contract: Contract, played: Replay) -> list[Origin]:
    """Joint positions come with no pose subtracted: that is the channel's offset."""
    term = contract.terms[name]
    pick, level = map(np.array, zip(*term_columns(contract, name, contract.joints)))
    rate, zero = contract.policy_dt / term.period if term.period else 0.0, level * (term.kind != "joint_pos_rel")
    context = Context(pick, zero, played.last_action, trace.step, rate, term.zero_below or 0.0)
    if term.kind == "gait_phase":
        return _clocks(term, contract.policy_dt, recorded, trace, played.signals, context)
    own = Origin(TERMS[term.kind](played.signals, context))
    if term.kind in IMU_KINDS:
        return [own, *_spatial(term.kind, own.values, trace.qpos[:, 3:7])]
    if term.kind == "joint_vel_rel":
        change = np.diff(played.signals.joint_pos, axis=0, prepend=played.signals.joint_pos[:1]) * ~trace.reset[:, None]
        text = "is a finite difference of the joint positions, and not their velocity"
        return [own, Origin(change[:, pick] / contract.policy_dt, (Difference("source", text),))]
    return [own, *(_last_actions(trace, played) if term.kind == "last_action" else ())]
