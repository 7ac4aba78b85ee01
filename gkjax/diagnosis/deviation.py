"""`deviation`: a deployment's contract against the training one, joint by joint."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gkjax.contract import Contract, Source
from gkjax.contract.build import lookup
from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.names import bare, find
from gkjax.core.result import Cause, Finding, Result, Verdict
from gkjax.diagnosis.channel import listed, picked, uniform
from gkjax.diagnosis.observations import term_labels
from gkjax.diagnosis.replay import check_replayable, replay
from gkjax.diagnosis.rounding import one_factor, slack
from gkjax.trace import Trace

_SAME = 1e-6
_BY_JOINT = {  # boundary, term, pattern
    "action.scale": ("C", "target", "scale"),
    "action.offset": ("C", "target", "offset"),
    "default_pose": ("A", "joint_pos_rel", "offset"),
    "kp": ("C", "kp", "scale"),
    "kd": ("C", "kd", "scale"),
}
_SETTINGS = {
    "policy_dt": ("C", "target", "rate"),
    "action.raw_clip": ("C", "target", "clip"),
    "action.delay_steps": ("C", "target", "delay"),
    "action.filter": ("C", "target", "filter"),
    "action.relative": ("C", "target", "relative"),
}
_HISTORY = {"history.layout": "layout", "history.order": "order", "history.fill": "init"}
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


class Row(NamedTuple):
    field: str
    column: str  # a joint or an axis
    deployed: float
    trained: float
    status: str  # rounded or differs


Place = Callable[[str], str]


def _match(deployed: Contract, trained: Contract, origin: object) -> list[int]:
    """Where the training contract lists each deployed joint."""
    if (deployed.sources["joints"] == Source.UNKNOWN) != (trained.sources["joints"] == Source.UNKNOWN):
        raise InvalidInput(f"{origin}: joints: one config has SDK slots and the other names; add robot=")
    if len(deployed.joints) != len(trained.joints):
        counts = f"{len(deployed.joints)} joints, and the reference has {len(trained.joints)}"
        raise InvalidInput(f"{origin}: joints: {counts}; compare two configs of one policy")
    if absent := [joint for joint in deployed.joints if find(joint, trained.joints) is None]:
        raise InvalidInput(f"{origin}: joints: the reference has no {absent[0]}; {suggest(absent[0], trained.joints)}")
    return [find(joint, trained.joints) or 0 for joint in deployed.joints]


class _Comparison:
    def __init__(self, deployed: Contract, trained: Contract, place: Place) -> None:
        self.contracts, self.place = (deployed, trained), place
        self.data = [contract.model_dump(mode="json") for contract in self.contracts]
        self.rows: list[Row] = []

    def numbers(self, fields: tuple[str, str], labels: Any, index: Any, blame: tuple[str, str, str]) -> Iterator[Cause]:
        """`fields` is the list's path in each contract, and `index` puts the trained one in the deployed order."""
        ours, theirs = np.array(lookup(self.data[0], fields[0])), np.array(lookup(self.data[1], fields[1]))[index]
        off, same = np.abs(ours - theirs), _SAME * (1 + np.abs(theirs))
        within = max(slack(contract, field).max() for contract, field in zip(self.contracts, fields)) + same
        wrong = (off > within) | one_factor(ours, theirs)
        for j in np.flatnonzero(off > same):
            self.rows.append(Row(fields[0], labels[j], ours[j], theirs[j], "differs" if wrong[j] else "rounded"))
        if wrong.any():
            boundary, term, pattern = blame
            if pattern == "scale" and uniform(
                np.append(ours[wrong] / np.where(theirs == 0, np.nan, theirs)[wrong], -1)
            ):
                pattern = "sign"
            elif np.allclose(np.sort(ours), np.sort(theirs), 0, within.max()):
                pattern = "permutation"
            items = [
                f"{name} {a:.4g} for {b:.4g}" for name, a, b in zip(picked(labels, wrong), ours[wrong], theirs[wrong])
            ]
            yield Cause(boundary, term, pattern, f"{self.place(fields[0])} differs from training: {listed(items)}")

    def setting(self, field: str, ours: Any, theirs: Any, blame: tuple[str, str, str]) -> Iterator[Cause]:
        numeric = all(isinstance(v, float | list) and np.asarray(v).dtype.kind == "f" for v in (ours, theirs))
        numeric = numeric and np.shape(ours) == np.shape(theirs)
        if not (np.allclose(ours, theirs, 1e-4) if numeric else ours == theirs):
            yield Cause(*blame, f"{self.place(field)} is {ours!s:.80}, and {theirs!s:.80} in training")

    def joint_lists(self, field: str, ours: Any, theirs: Any, boundary: str, term: str) -> Iterator[Cause]:
        ours, theirs = ([bare(name) for name in names] for names in (ours, theirs))
        pattern = "permutation" if sorted(ours) == sorted(theirs) else "layout"
        yield from self.setting(field, ours, theirs, (boundary, term, pattern))

    def terms(self, index: list[int]) -> Iterator[Cause]:
        deployed, trained = self.contracts
        kinds = [[term.kind for term in contract.terms.values()] for contract in self.contracts]
        if kinds[0] != kinds[1]:
            text = f"{self.place('terms')} gives {deployed.layout()}, and training has {trained.layout()}"
            yield Cause("A", "history", "layout", text)
        unpaired = dict(trained.terms)
        for name, term in deployed.terms.items():
            if other := next((key for key, value in unpaired.items() if value.kind == term.kind), None):
                labels, fields = term_labels(deployed, name), (f"terms.{name}.scale", f"terms.{other}.scale")
                if term.joints or trained.terms[other].joints or deployed.action.joints or trained.action.joints:
                    yield from self.joint_lists(f"terms.{name}.joints", labels, term_labels(trained, other), "A", name)
                if term.width == trained.terms[other].width:
                    order = index if labels is deployed.joints and term.width == len(index) else slice(None)
                    yield from self.numbers(fields, labels, order, ("A", name, "scale"))
                del unpaired[other]
                for key, pattern in _TERM_SETTINGS.items():
                    ours, theirs = self.data[0]["terms"][name][key], self.data[1]["terms"][other][key]
                    yield from self.setting(f"terms.{name}.{key}", ours, theirs, ("A", name, pattern))
        for field, pattern in _HISTORY.items() if any(term.history > 1 for term in trained.terms.values()) else ():
            ours, theirs = (lookup(data, field) for data in self.data)
            yield from self.setting(field, ours, theirs, ("A", "history", pattern))

    def causes(self, index: list[int]) -> Iterator[Cause]:
        joints, (ours, theirs) = self.contracts[0].joints, self.data
        if moved := [f"{joints[i]} is at {i} for {j}" for i, j in enumerate(index) if i != j]:
            yield Cause("C", "target", "permutation", f"{self.place('joints')} has another order: {listed(moved)}")
        for field, blame in _BY_JOINT.items():
            yield from self.numbers((field, field), joints, index, blame)
        for field, blame in _SETTINGS.items():
            yield from self.setting(field, lookup(ours, field), lookup(theirs, field), blame)
        clip = theirs["action"]["clip"] and [theirs["action"]["clip"][j] for j in index]
        yield from self.setting("action.clip", ours["action"]["clip"], clip, ("C", "target", "clip"))
        deployed, trained = self.contracts
        if deployed.action.joints or trained.action.joints:
            yield from self.joint_lists("action.joints", deployed.action_joints, trained.action_joints, "C", "target")
        wheels = (sorted(map(bare, contract.action.velocity_joints or ())) for contract in self.contracts)
        yield from self.joint_lists("action.velocity_joints", next(wheels), next(wheels), "C", "target")
        if not any(contract.sources["imu"].assumed for contract in self.contracts):
            yield from self.setting("imu", deployed.imu, trained.imu, ("A", "base_ang_vel", "frame"))
        yield from self.terms(index)


def _target_errors(trace: Trace, deployed: Contract, trained: Contract, index: list[int]) -> dict[str, Any]:
    """In rad: how far the deployed targets are from the trained ones, for the trace's actions."""
    error = replay(trace, deployed).target - replay(trace, trained).target[:, index]
    sizes = zip(deployed.joints, np.abs(error).max(axis=0), np.sqrt((error**2).mean(axis=0)))
    return {joint: {"max": float(largest), "rms": float(rms)} for joint, largest, rms in sizes}


def _findings(rows: list[Row], deployed: Contract, trained: Contract, index: list[int]) -> list[Finding]:
    findings = []
    rounded = sorted((row for row in rows if row.status == "rounded"), key=lambda row: -abs(_change(row) or 0))
    if items := [f"{row.field} of {row.column} {row.deployed:.4g} for {row.trained:.4g}" for row in rounded]:
        findings.append(
            Finding("export_rounding", f"within the export's rounding, the furthest first: {listed(items)}")
        )
    if deployed.effort_limit and trained.effort_limit:
        limits = zip(deployed.joints, deployed.effort_limit, np.array(trained.effort_limit)[index])
        if items := [
            f"{joint} {ours:g} for {theirs:g}" for joint, ours, theirs in limits if not np.isclose(ours, theirs)
        ]:
            findings.append(Finding("LIMIT_DIFFERENCE", f"effort limits differ (N m): {listed(items)}"))
    return findings


def _change(row: Row) -> float | None:
    return row.deployed / row.trained - 1 if row.trained else None


def compare(deployed: Contract, trained: Contract, trace: Trace | None, origin: object, place: Place) -> Result:
    """`origin` names the deployed config, and `place` says where it states a field."""
    index, comparison = _match(deployed, trained, origin), _Comparison(deployed, trained, place)
    if trace:
        check_replayable(deployed, origin)
    causes = list(comparison.causes(index))
    rows = sorted(comparison.rows, key=lambda row: (row.status, -abs(_change(row) or 0)))
    summary = {
        "deviations": [row._asdict() | {"change": _change(row)} for row in rows],
        "target_error_rad": _target_errors(trace, deployed, trained, index) if trace else None,
    }
    headline = "The deployment matches the training contract" + (", within its rounding." if rows else ".")
    if causes:
        headline = f"The deployment departs from training in {', '.join(f'{c.term} ({c.pattern})' for c in causes)}."
    verdict = Verdict.CONTRACT if causes else Verdict.PASS
    return Result("deviation", verdict, headline, "L0", summary, _findings(rows, deployed, trained, index), causes)
