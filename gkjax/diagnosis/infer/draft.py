"""From the layout of a trace's observation to the plain data of a contract."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gkjax.contract import Contract, Source
from gkjax.contract.build import assign, lookup
from gkjax.core.findings import diagnosis as findings
from gkjax.core.names import find
from gkjax.core.result import Finding
from gkjax.diagnosis.infer.layouts import ObservationLayout, TermFit, fit_copy, has_state, rate_scales
from gkjax.diagnosis.verify import history
from gkjax.diagnosis.verify.gains import fit_gains
from gkjax.diagnosis.verify.sources import clock_threshold_range
from gkjax.trace import ChannelName, Trace

_REQUIRED_NUMBERS = ("policy_dt", "default_pose", "kp", "kd", "action.scale", "action.offset")
_OPTIONAL_FIELDS = ("sim_dt", "drive", "effort_limit", "commands.limits", "commands.stand_threshold")
# Observations alone say nothing about the scales of these terms.
_BORROWED_SCALES = ("velocity_commands", "joint_pos_rel", "base_lin_vel")
_USUAL_SCALES = np.array([0.01, 0.025, 0.05, 0.1, 0.2, 0.25, 0.5, 1.0, 2.0])
_USUAL_THRESHOLD = 0.1
_ESTIMATE_ERROR = 0.15  # relative, of a scale that comes from the differences between rows


class InferredContract:
    """A contract's plain data as far as a trace shows it. A field that is not known is None.

    Attributes:
        data: The fields, nested as in contract.yaml.
        sources: Where each field came from, for those that were not read from the trace.
        guesses: A finding for each value that the trace bounds or suggests, and does not fix.
    """

    def __init__(self, trace: Trace, layout: ObservationLayout) -> None:
        self._trace = trace
        self._layout = layout
        target_fit = None
        if trace.has(ChannelName.TARGET):
            target_fit = fit_copy(trace.action, trace.at_steps(ChannelName.TARGET), trace.episode_step, in_order=False)

        self.sources: dict[str, Source] = {}
        self.guesses: list[Finding] = []
        self.data: dict[str, Any] = {
            "joints": self._policy_joints(target_fit),
            "policy_dt": trace.manifest.policy_dt,
            "default_pose": self._default_pose(),
            "kp": None,
            "kd": None,
            "action": {"scale": None, "offset": None},
            "terms": {kind: self._term(kind) for kind in layout.fits},
            "history": self._history(),
        }
        if self.data["joints"] and trace.has(ChannelName.TARGET):
            self._read_action(target_fit)
            if trace.has(ChannelName.EFFORT) and has_state(trace):
                self._read_gains()

    def missing(self) -> list[str]:
        """Return the dotted fields that a contract needs and that are still None."""
        needed = ["joints", *_REQUIRED_NUMBERS]
        needed += [f"terms.{kind}.scale" for kind in self.data["terms"]]
        if "gait_phase" in self.data["terms"]:
            needed.append("terms.gait_phase.period")
        return [field for field in needed if lookup(self.data, field) is None]

    def fill_from_overrides(self, overrides: Mapping[str, Any]) -> None:
        """Take the missing fields from the user's `set` keys, which may be dotted or nested."""
        for field in self.missing():
            self._fill(field, overrides.get(field, lookup(overrides, field)), Source.USER)

    def fill_from_contract(self, base: Contract) -> None:
        """Take what the trace does not show from another contract of the same robot."""
        self._fill("joints", list(base.joints), base.sources["joints"])
        places = [find(joint, base.joints) for joint in self.data["joints"]]
        stated = base.model_dump(mode="json")
        for field in (*_REQUIRED_NUMBERS, *_OPTIONAL_FIELDS):
            value = lookup(stated, field)
            if isinstance(value, list):  # it has one entry for each joint
                if None in places:
                    continue
                value = [value[place] for place in places if place is not None]
            self._fill(field, value, base.sources[field])
        for name, term in base.terms.items():
            if term.kind in _BORROWED_SCALES and term.kind in self.data["terms"]:
                self._fill(f"terms.{term.kind}.scale", list(term.scale), base.sources[f"terms.{name}.scale"])

    def derive_timed_fields(self) -> None:
        """Work out the fields that need the policy's period, if that is known by now."""
        policy_dt = self.data["policy_dt"]
        if not isinstance(policy_dt, float | int):
            return
        clock = self._layout.fits.get("gait_phase")
        if clock and clock.cycles_per_step:
            self.data["terms"]["gait_phase"]["period"] = _tidy(np.array([policy_dt / clock.cycles_per_step]))
            self._guess_clock_threshold(clock)
        if not has_state(self._trace):
            self._guess_rate_scales(policy_dt)

    def with_placeholders(self) -> dict[str, Any]:
        """Return the data with made-up control numbers where those are missing, so that boundary A can be replayed."""
        data = dict(self.data)
        for field in ("default_pose", "kp", "kd"):
            if data[field] is None:
                data[field] = 0
        if None in data["action"].values():
            data["action"] = {"scale": 1}
        return data

    def _fill(self, field: str, value: Any, source: Source) -> None:
        if value is not None and lookup(self.data, field) is None:
            assign(self.data, field, value)
            self.sources[field] = source

    def _policy_joints(self, target_fit: TermFit | None) -> list[str] | None:
        """Find the policy's joint order: from the joint terms, else from the targets, else from the manifest."""
        channels = self._trace.channels
        for kind in ("joint_pos_rel", "joint_vel_rel"):
            fit = self._layout.fits.get(kind)
            if fit and fit.columns is not None:
                return [channels[ChannelName.JOINT_POS].joints[column] for column in fit.columns]
        if target_fit and target_fit.columns is not None:
            return [channels[ChannelName.TARGET].joints[column] for column in np.argsort(target_fit.columns)]
        return list(self._trace.manifest.policy_joint_names or ()) or None

    def _default_pose(self) -> float | list[float] | None:
        fit = self._layout.fits.get("joint_pos_rel")
        if fit is None or fit.scale is None or fit.offset is None:
            return None
        return _tidy(-fit.offset / fit.scale)

    def _term(self, kind: str) -> dict[str, Any]:
        fit = self._layout.fits[kind]
        return {
            "scale": None if fit.scale is None else _tidy(fit.scale),
            "history": self._layout.frames[kind].shape[1],
            "delay_steps": fit.delay,
        }

    def _history(self) -> dict[str, str]:
        found = {"layout": self._layout.history_layout, "order": self._layout.history_order}
        fills = history.possible_fills(self._layout.frames, self._trace.reset)
        fills = [fill for fill in fills if fill != "kept"]  # a contract cannot state that one
        if len(fills) == 1:
            found["fill"] = fills[0]
        return found

    def _read_action(self, target_fit: TermFit | None) -> None:
        columns = self._trace.joint_columns(ChannelName.TARGET, self.data["joints"])
        if target_fit and target_fit.scale is not None and target_fit.offset is not None:
            self.data["action"] = {
                "scale": _tidy(target_fit.scale[columns]),
                "offset": _tidy(target_fit.offset[columns]),
                "delay_steps": target_fit.delay,
            }

    def _read_gains(self) -> None:
        """Take the gains only if the PD law gives every joint's efforts exactly."""
        trace = self._trace
        joints = self.data["joints"]
        error = trace.by_joint(ChannelName.TARGET, joints) - trace.by_joint(ChannelName.JOINT_POS, joints)
        velocity = trace.by_joint(ChannelName.JOINT_VEL, joints)
        effort = trace.by_joint(ChannelName.EFFORT, joints)
        fits = [fit_gains(*of_joint, stated=np.zeros(2)) for of_joint in zip(error.T, velocity.T, effort.T)]
        gains = np.array([fit.gains for fit in fits])
        if all(fit.quality == "exact" for fit in fits) and gains.min() >= 0:
            self.data["kp"] = _tidy(gains[:, 0])
            self.data["kd"] = _tidy(gains[:, 1])

    def _guess_clock_threshold(self, clock: TermFit) -> None:
        """Bracket the command below which the clock is zeroed, and write the usual value if it lies within."""
        command_scale = lookup(self.data, "terms.velocity_commands.scale")
        if self._trace.has(ChannelName.COMMAND):
            command = self._trace.at_steps(ChannelName.COMMAND)
        elif command_scale:
            command = self._layout.fits["velocity_commands"].values / command_scale
        else:
            return
        bracket = clock_threshold_range(clock.values, command)
        if bracket is None:
            return
        low, high = bracket
        threshold = _USUAL_THRESHOLD if low < _USUAL_THRESHOLD <= high else float(low + high) / 2
        self.data["terms"]["gait_phase"]["zero_below"] = threshold
        self.guesses.append(findings.THRESHOLD_GUESSED(low=low, high=high, written=threshold))

    def _guess_rate_scales(self, policy_dt: float) -> None:
        """Estimate the scales of the gyro and the joint velocities. Write a usual value if just one is near."""
        terms = self.data["terms"]
        for kind, scale_per_second in rate_scales(self._layout.fits, self._trace.reset).items():
            if terms[kind]["scale"] is not None:
                continue
            estimate = scale_per_second * policy_dt
            if kind == "joint_vel_rel":
                estimate *= float(np.mean(terms["joint_pos_rel"]["scale"] or 1))
            near = _USUAL_SCALES[np.abs(estimate / _USUAL_SCALES - 1) < _ESTIMATE_ERROR]
            if len(near) == 1:
                terms[kind]["scale"] = float(near[0])
                self.guesses.append(findings.SCALE_GUESSED(term=kind, estimate=estimate, written=near[0]))
            else:
                self.guesses.append(findings.SCALE_ESTIMATED(term=kind, estimate=estimate))


def _tidy(values: np.ndarray) -> float | list[float]:
    """Round off the digits that are only float32's, and return one number if all the values then agree."""
    numbers = [float(f"{value:.5g}") + 0.0 for value in np.round(values, 6)]  # adding 0 turns -0 into 0
    return numbers[0] if len(set(numbers)) == 1 else numbers
