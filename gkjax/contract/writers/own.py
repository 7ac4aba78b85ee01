"""Edits in a gkjax contract. A per-joint field keeps the form that its author chose, patterns included."""

from collections import Counter
from fnmatch import fnmatchcase
from typing import Any

from gkjax.contract.build import assign, lookup
from gkjax.contract.edit import TERM_ORDER
from gkjax.contract.model import PER_JOINT, Contract


def by_pattern(own: dict[Any, Any], values: dict[str, Any]) -> dict[Any, Any]:
    """Each key takes the value that most of its joints have, and the other joints are added by name."""
    keys = {joint: key for key in own for joint in values if key == joint or fnmatchcase(joint, str(key))}
    mapping = dict(own)
    for key in own:
        if governed := [values[joint] for joint in values if keys.get(joint) == key]:
            counts = Counter(map(repr, governed))
            mapping[key] = own[key] if own[key] in governed else max(governed, key=lambda value: counts[repr(value)])
    for joint, value in values.items():
        if joint not in keys or mapping[keys[joint]] != value:
            mapping.pop(joint, None)  # later keys win
            mapping[joint] = value
    return mapping


def in_form(own: Any, values: Any, joints: tuple[str, ...] | None) -> Any:
    """`values`, one for each column, in the form of `own`. `joints` names the columns, where they are joints."""
    if values is None or (isinstance(own, list) and len(own) == len(values)):
        return values
    if isinstance(own, dict) and joints:
        return by_pattern(own, dict(zip(joints, values)))
    common, count = Counter(map(repr, values)).most_common(1)[0]
    if count == len(values):
        return values[0]
    return (
        by_pattern({"*": values[list(map(repr, values)).index(common)]}, dict(zip(joints, values)))
        if joints
        else values
    )


def put(data: dict[str, Any], field: str, now: Contract, wanted: Contract) -> None:
    if field == TERM_ORDER:
        data["terms"] = {name: data["terms"][name] for name in wanted.terms}
        return
    value = lookup(wanted.model_dump(mode="json"), field)
    if field in PER_JOINT:
        value = in_form(lookup(data, field), value, wanted.joints)
    elif field.startswith("terms.") and field.endswith(".scale"):
        value = in_form(lookup(data, field), value, wanted.term_joints(field.split(".")[1]))
    assign(data, field, value)
    if isinstance(data.get("sources"), dict) and field in data["sources"]:
        data["sources"][field] = "inferred"
