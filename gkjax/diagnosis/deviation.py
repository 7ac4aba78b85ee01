"""`deviation`: how a deployment's contract differs from the training contract, joint by joint."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from gkjax.contract import Contract, Source
from gkjax.contract.build import lookup
from gkjax.contract.terms import JOINT_KINDS
from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.files import PathLike
from gkjax.core.findings import diagnosis as findings
from gkjax.core.names import bare, find
from gkjax.core.result import Cause, Finding, Study, Verdict
from gkjax.diagnosis import replay
from gkjax.diagnosis.config_fields import ConfigLocator, differ_by_one_factor, rounding_slack
from gkjax.diagnosis.verify.observations import term_labels
from gkjax.diagnosis.verify.signals import all_alike, labels_where, ratios
from gkjax.trace import Trace

# The channels that a trace needs if one is given.
NEEDS = replay.NEEDS
_SAME_NUMBER = 1e-6
_SAME_SETTING = 1e-4  # relative


class _Blame(NamedTuple):
    """The cause that `verify` would name if a field were wrong."""

    boundary: str
    term: str
    pattern: str


_PER_JOINT_FIELDS = {
    "action.scale": _Blame("C", "target", "scale"),
    "action.offset": _Blame("C", "target", "offset"),
    "default_pose": _Blame("A", "joint_pos_rel", "offset"),
    "kp": _Blame("C", "kp", "scale"),
    "kd": _Blame("C", "kd", "scale"),
}
# The pattern of a difference in each setting of the action, of the history, and of a term.
_ACTION_SETTINGS = {
    "policy_dt": "rate",
    "action.raw_clip": "clip",
    "action.delay_steps": "delay",
    "action.filter": "filter",
    "action.relative": "relative",
}
_HISTORY_SETTINGS = {"history.layout": "layout", "history.order": "order", "history.fill": "init"}
_TERM_SETTINGS = {
    "history": "layout",
    "clip": "clip",
    "filter": "filter",
    "delay_steps": "delay",
    "period": "rate",
    "zero_below": "threshold",
    "columns": "order",
    "phases": "offset",
    "interleaved": "order",
    "read_first": "delay",
    "value": "offset",
    "sensor": "source",
}


@dataclass(frozen=True)
class DeviatingValue:
    """One number that the deployment has otherwise than training.

    Attributes:
        field: The deployed contract's dotted field.
        column: The joint or axis.
        deployed: The deployment's value.
        trained: The value in training.
        status: `rounded` if an export's rounding explains the difference.
        change: The relative change from the trained value, or None where that is zero.
    """

    field: str
    column: str
    deployed: float
    trained: float
    status: Literal["rounded", "differs"]
    change: float | None


@dataclass(frozen=True)
class TargetError:
    """How far one joint's deployed targets are from the trained ones for a trace's actions, in rad."""

    max: float
    rms: float


@dataclass(frozen=True)
class DeviationSummary:
    """The numbers that differ, the largest change first, and each joint's target error if a trace was given."""

    deviations: list[DeviatingValue]
    target_error_rad: dict[str, TargetError] | None


def compare_contracts(
    deployed: Contract, trained: Contract, trace: Trace | None, deployed_file: PathLike
) -> Study[DeviationSummary]:
    """Compare every number and setting of two contracts of one policy.

    Args:
        deployed: The contract that is deployed.
        trained: The contract that the policy was trained with.
        trace: A trace whose actions size the deviations in rad, or None.
        deployed_file: The deployed contract's config, which causes point into.

    Raises:
        InvalidInput: The contracts do not have the same joints.
    """
    joint_order = _trained_places(deployed, trained, deployed_file)
    if trace:
        replay.check_replayable(deployed, deployed_file)
    comparison = _Comparison(deployed, trained, joint_order, ConfigLocator(Path(deployed_file)))
    comparison.compare_control()
    comparison.compare_observations()

    values = sorted(comparison.values, key=lambda value: (value.status, -abs(value.change or 0)))
    target_errors = _target_errors(trace, deployed, trained, joint_order) if trace else None
    return Study(
        command="deviation",
        verdict=Verdict.CONTRACT if comparison.causes else Verdict.PASS,
        summary=DeviationSummary(values, target_errors),
        evidence="L0",
        findings=_rounding_findings(values) + _limit_findings(deployed, trained, joint_order),
        causes=comparison.causes,
    )


def _trained_places(deployed: Contract, trained: Contract, file: PathLike) -> list[int]:
    """Return where the training contract lists each deployed joint."""
    if (deployed.sources["joints"] == Source.UNKNOWN) != (trained.sources["joints"] == Source.UNKNOWN):
        raise InvalidInput(f"{file}: joints: one config has SDK slots and the other names; add robot=")
    if len(deployed.joints) != len(trained.joints):
        counts = f"{len(deployed.joints)} joints, and the reference has {len(trained.joints)}"
        raise InvalidInput(f"{file}: joints: {counts}; compare two configs of one policy")
    places = []
    for joint in deployed.joints:
        place = find(joint, trained.joints)
        if place is None:
            raise InvalidInput(f"{file}: joints: the reference has no {joint}; {suggest(joint, trained.joints)}")
        places.append(place)
    return places


class _Comparison:
    """Goes through two contracts, and collects the causes and the numbers that differ."""

    def __init__(self, deployed: Contract, trained: Contract, joint_order: list[int], config: ConfigLocator) -> None:
        self.causes: list[Cause] = []
        self.values: list[DeviatingValue] = []
        self._deployed = deployed
        self._trained = trained
        self._deployed_data = deployed.model_dump(mode="json")
        self._trained_data = trained.model_dump(mode="json")
        self._joint_order = joint_order
        self._config = config

    def compare_control(self) -> None:
        """Compare the joint order, the gains, and how actions become targets."""
        deployed = self._deployed
        trained = self._trained
        moved = [
            (joint, place, trained_place)
            for place, (joint, trained_place) in enumerate(zip(deployed.joints, self._joint_order))
            if place != trained_place
        ]
        if moved:
            message = findings.deviating_joint_order(self._config.locate("joints"), moved)
            self.causes.append(Cause("C", "target", "permutation", message))
        for field, blame in _PER_JOINT_FIELDS.items():
            self._compare_numbers(field, field, deployed.joints, self._joint_order, blame)
        for field, pattern in _ACTION_SETTINGS.items():
            self._compare_field(field, _Blame("C", "target", pattern))

        trained_clip = self._trained_data["action"]["clip"]
        if trained_clip:
            trained_clip = [trained_clip[place] for place in self._joint_order]
        deployed_clip = self._deployed_data["action"]["clip"]
        self._compare_setting("action.clip", deployed_clip, trained_clip, _Blame("C", "target", "clip"))

        if deployed.action.joints or trained.action.joints:
            self._compare_joint_lists("action.joints", deployed.action_joints, trained.action_joints, "C", "target")
        deployed_wheels = sorted(map(bare, deployed.action.velocity_joints or ()))
        trained_wheels = sorted(map(bare, trained.action.velocity_joints or ()))
        self._compare_joint_lists("action.velocity_joints", deployed_wheels, trained_wheels, "C", "target")

    def compare_observations(self) -> None:
        """Compare the IMU, the terms and the history. Terms are paired by their kind, whatever their names."""
        deployed = self._deployed
        trained = self._trained
        if not deployed.sources["imu"].assumed and not trained.sources["imu"].assumed:
            self._compare_setting("imu", deployed.imu, trained.imu, _Blame("A", "base_ang_vel", "frame"))
        if [term.kind for term in deployed.terms.values()] != [term.kind for term in trained.terms.values()]:
            message = findings.deviating_terms(self._config.locate("terms"), deployed.layout(), trained.layout())
            self.causes.append(Cause("A", "history", "layout", message))

        unpaired = list(trained.terms)
        for name, term in deployed.terms.items():
            same_kind = [other for other in unpaired if trained.terms[other].kind == term.kind]
            if same_kind:
                unpaired.remove(same_kind[0])
                self._compare_term(name, same_kind[0])
        if any(term.history > 1 for term in trained.terms.values()):
            for field, pattern in _HISTORY_SETTINGS.items():
                self._compare_field(field, _Blame("A", "history", pattern))

    def _compare_term(self, name: str, trained_name: str) -> None:
        deployed = self._deployed
        trained = self._trained
        term = deployed.terms[name]
        trained_term = trained.terms[trained_name]
        labels = term_labels(deployed, name)
        if term.joints or trained_term.joints or deployed.action.joints or trained.action.joints:
            self._compare_joint_lists(f"terms.{name}.joints", labels, term_labels(trained, trained_name), "A", name)
        if term.width == trained_term.width:
            order = self._joint_order if _follows_joint_order(deployed, name) else list(range(term.width))
            blame = _Blame("A", name, "scale")
            self._compare_numbers(f"terms.{name}.scale", f"terms.{trained_name}.scale", labels, order, blame)

        settings = self._deployed_data["terms"][name]
        trained_settings = self._trained_data["terms"][trained_name]
        for key, pattern in _TERM_SETTINGS.items():
            blame = _Blame("A", name, pattern)
            self._compare_setting(f"terms.{name}.{key}", settings[key], trained_settings[key], blame)

    def _compare_numbers(
        self, field: str, trained_field: str, labels: Sequence[str], order: list[int], blame: _Blame
    ) -> None:
        """Compare two lists of numbers. `order` puts the trained list into the order of the deployed one."""
        deployed = np.array(lookup(self._deployed_data, field))
        trained = np.array(lookup(self._trained_data, trained_field))[order]
        error = np.abs(deployed - trained)
        negligible = _SAME_NUMBER * (1 + np.abs(trained))
        rounding = max(rounding_slack(self._deployed, field).max(), rounding_slack(self._trained, trained_field).max())
        tolerance = rounding + negligible
        wrong = (error > tolerance) | differ_by_one_factor(deployed, trained)
        for column in np.flatnonzero(error > negligible).tolist():
            value = DeviatingValue(
                field=field,
                column=labels[column],
                deployed=deployed[column],
                trained=trained[column],
                status="differs" if wrong[column] else "rounded",
                change=deployed[column] / trained[column] - 1 if trained[column] else None,
            )
            self.values.append(value)
        if not wrong.any():
            return

        pattern = blame.pattern
        if pattern == "scale" and all_alike(np.append(ratios(deployed, trained)[wrong], -1)):
            pattern = "sign"
        elif np.allclose(np.sort(deployed), np.sort(trained), rtol=0, atol=tolerance.max()):
            pattern = "permutation"
        values = list(zip(labels_where(labels, wrong), deployed[wrong], trained[wrong]))
        message = findings.deviating_numbers(self._config.locate(field), values)
        self.causes.append(Cause(blame.boundary, blame.term, pattern, message))

    def _compare_field(self, field: str, blame: _Blame) -> None:
        self._compare_setting(field, lookup(self._deployed_data, field), lookup(self._trained_data, field), blame)

    def _compare_setting(self, field: str, deployed: Any, trained: Any, blame: _Blame) -> None:
        if _holds_floats(deployed) and _holds_floats(trained) and np.shape(deployed) == np.shape(trained):
            same = np.allclose(deployed, trained, rtol=_SAME_SETTING)
        else:
            same = deployed == trained
        if not same:
            self.causes.append(Cause(*blame, findings.deviating_setting(self._config.locate(field), deployed, trained)))

    def _compare_joint_lists(
        self, field: str, deployed: Sequence[str], trained: Sequence[str], boundary: str, term: str
    ) -> None:
        deployed = [bare(joint) for joint in deployed]
        trained = [bare(joint) for joint in trained]
        pattern = "permutation" if sorted(deployed) == sorted(trained) else "layout"
        self._compare_setting(field, deployed, trained, _Blame(boundary, term, pattern))


def _follows_joint_order(contract: Contract, name: str) -> bool:
    """Return whether a term has one column for each of the contract's joints, and no list of joints of its own."""
    term = contract.terms[name]
    if term.kind == "last_action":
        return not contract.action.joints
    return term.kind in JOINT_KINDS and not term.joints


def _holds_floats(value: Any) -> bool:
    return isinstance(value, float | list) and np.asarray(value).dtype.kind == "f"


def _target_errors(
    trace: Trace, deployed: Contract, trained: Contract, joint_order: list[int]
) -> dict[str, TargetError]:
    error = replay.replay(trace, deployed).target - replay.replay(trace, trained).target[:, joint_order]
    largest = np.abs(error).max(axis=0)
    rms = np.sqrt((error**2).mean(axis=0))
    return {joint: TargetError(float(largest[index]), float(rms[index])) for index, joint in enumerate(deployed.joints)}


def _rounding_findings(values: list[DeviatingValue]) -> list[Finding]:
    rounded = [
        (value.field, (value.column, value.deployed, value.trained)) for value in values if value.status == "rounded"
    ]
    return [findings.FIELDS_ROUNDED(values=rounded)] if rounded else []


def _limit_findings(deployed: Contract, trained: Contract, joint_order: list[int]) -> list[Finding]:
    if not deployed.effort_limit or not trained.effort_limit:
        return []
    limits = []
    for joint, limit, place in zip(deployed.joints, deployed.effort_limit, joint_order):
        if not np.isclose(limit, trained.effort_limit[place]):
            limits.append((joint, limit, trained.effort_limit[place]))
    return [findings.LIMIT_DIFFERENCE(limits=limits)] if limits else []
