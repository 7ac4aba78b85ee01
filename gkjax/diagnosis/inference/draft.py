"""From one reading of a trace to the plain data of a contract. What the trace does not show is left as None."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gkjax.contract import Contract, Source
from gkjax.contract.build import assign, lookup
from gkjax.core.names import find
from gkjax.diagnosis import history
from gkjax.diagnosis.gains import fit_drive
from gkjax.diagnosis.inference.kinematics import step_scales
from gkjax.diagnosis.inference.parse import Parse
from gkjax.diagnosis.inference.recognise import Reading, trace_back
from gkjax.trace import Trace

REQUIRED = ("joints", "policy_dt", "default_pose", "kp", "kd", "action.scale", "action.offset")
_USUAL_SCALES = np.array([0.01, 0.025, 0.05, 0.1, 0.2, 0.25, 0.5, 1.0, 2.0])
_ESTIMATE_ERROR = 0.15  # of a scale that comes from differences between rows


@dataclass
class Draft:
    data: dict[str, Any]
    sources: dict[str, Source] = field(default_factory=dict)  # where not inferred
    guesses: list[str] = field(default_factory=list)  # values that the trace bounds or suggests, and does not fix

    def missing(self) -> list[str]:
        scales = [f"terms.{name}.scale" for name in self.data["terms"]]
        periods = ["terms.gait_phase.period"] * ("gait_phase" in self.data["terms"])
        return [path for path in (*REQUIRED, *scales, *periods) if lookup(self.data, path) is None]

    def fill(self, path: str, value: Any, source: Source) -> None:
        if value is not None and lookup(self.data, path) is None:
            assign(self.data, path, value)
            self.sources[path] = source


def tidy(values: np.ndarray) -> Any:
    """Without the digits that are only float32's, and as one number where all agree."""
    numbers = [float(f"{value:.5g}") + 0.0 for value in np.round(values, 6)]
    return numbers[0] if len(set(numbers)) == 1 else numbers


def _joints(trace: Trace, parse: Parse, target: Reading | None) -> list[str] | None:
    for kind in ("joint_pos_rel", "joint_vel_rel"):
        if kind in parse.readings and (columns := parse.readings[kind].columns) is not None:
            return [trace.joints[column] for column in columns]
    names = trace.manifest.target_joint_names
    if target and target.columns is not None and names:
        return [names[column] for column in np.argsort(target.columns)]
    return list(trace.manifest.policy_joint_names or ()) or None


def _action(draft: Draft, trace: Trace, target: Reading | None) -> None:
    joints = draft.data["joints"]
    if trace.target is None or not joints:
        return
    index = trace.columns("target", joints)
    if target and target.gain is not None and target.offset is not None:
        numbers = {"scale": tidy(target.gain[index]), "offset": tidy(target.offset[index])}
        draft.data["action"] = numbers | {"delay_steps": target.delay}
    if trace.effort is not None and trace.qpos.size:
        state, effort = trace.columns("state", joints), trace.effort[:, trace.columns("effort", joints)]
        inputs = trace.target[:, index] - trace.qpos[:, 7 + state], trace.qvel[:, 6 + state], effort
        drives = [fit_drive(error, speed, torque, np.zeros(2)) for error, speed, torque in zip(*(a.T for a in inputs))]
        gains = np.array([drive.gains for drive in drives])
        if all(drive.fit == "exact" for drive in drives) and gains.min() >= 0:
            draft.data |= {"kp": tidy(gains[:, 0]), "kd": tidy(gains[:, 1])}


def from_trace(trace: Trace, parse: Parse) -> Draft:
    target = None if trace.target is None else trace_back(trace.action, trace.target, trace.step, in_order=False)
    fills = [fill for fill in history.fills(parse.blocks, trace.reset) if fill != "kept"]
    data: dict[str, Any] = dict.fromkeys(REQUIRED[:5]) | {"action": {"scale": None, "offset": None}, "terms": {}}
    data |= {"joints": _joints(trace, parse, target), "policy_dt": trace.manifest.policy_dt}
    data["history"] = {"layout": parse.layout, "order": parse.order} | ({"fill": fills[0]} if len(fills) == 1 else {})
    for kind, reading in parse.readings.items():
        scale = None if reading.gain is None else tidy(reading.gain)
        data["terms"][kind] = {"scale": scale, "history": parse.blocks[kind].shape[1], "delay_steps": reading.delay}
        if kind == "joint_pos_rel" and reading.gain is not None and reading.offset is not None:
            data["default_pose"] = tidy(-reading.offset / reading.gain)
    draft = Draft(data)
    _action(draft, trace, target)
    return draft


def borrow(draft: Draft, base: Contract) -> None:
    """What the trace left open, from another contract of the same robot."""
    draft.fill("joints", list(base.joints), base.sources["joints"])
    index = [find(joint, base.joints) for joint in draft.data["joints"]]
    stated = base.model_dump(mode="json")
    for path in (*REQUIRED[1:], "sim_dt", "drive", "effort_limit", "commands.limits", "commands.stand_threshold"):
        value = lookup(stated, path)
        if isinstance(value, list):
            value = None if None in index else [value[i] for i in index if i is not None]
        draft.fill(path, value, base.sources[path])
    for name, term in base.terms.items():
        if term.kind in ("velocity_commands", "joint_pos_rel", "base_lin_vel") and term.kind in draft.data["terms"]:
            draft.fill(f"terms.{term.kind}.scale", list(term.scale), base.sources[f"terms.{name}.scale"])


def _threshold(draft: Draft, clock: Reading, command: np.ndarray) -> None:
    speed, running = np.linalg.norm(command, axis=1), clock.values.any(axis=1)
    if not running.all() and (low := speed[~running].max()) < (high := speed[running].min()):
        value = 0.1 if low < 0.1 <= high else float(low + high) / 2
        draft.data["terms"]["gait_phase"]["zero_below"] = value
        draft.guesses.append(f"gait_phase's zero_below lies between {low:.3g} and {high:.3g}; {value:.3g} is written")


def finish(draft: Draft, trace: Trace, parse: Parse) -> None:
    """The numbers that need the policy's period, or another term's scale."""
    terms, dt = draft.data["terms"], draft.data["policy_dt"]
    if not isinstance(dt, float | int):
        return
    if (clock := parse.readings.get("gait_phase")) and clock.cycles_per_step:
        terms["gait_phase"]["period"] = tidy(np.array([dt / clock.cycles_per_step]))
        if trace.command.size:
            _threshold(draft, clock, trace.command)
        elif scale := lookup(terms, "velocity_commands.scale"):
            _threshold(draft, clock, parse.readings["velocity_commands"].values / scale)
    for kind, slope in ({} if trace.qpos.size else step_scales(parse.readings, trace.reset) or {}).items():
        unit = np.mean(terms["joint_pos_rel"]["scale"] or 1) if kind == "joint_vel_rel" else 1
        estimate = slope * dt * unit
        usual = _USUAL_SCALES[np.abs(estimate / _USUAL_SCALES - 1) < _ESTIMATE_ERROR]
        if terms[kind]["scale"] is None:
            terms[kind]["scale"] = float(usual[0]) if len(usual) == 1 else None
            written = f"; {usual[0]:g} is written" if len(usual) == 1 else ""
            draft.guesses.append(f"{kind}'s scale is about {estimate:.2g}, from the change between rows{written}")
