"""Which fields two contracts of one robot differ in. Per-joint values are compared by joint name."""

from typing import Any

from gkjax.contract.edit import TERM_ORDER
from gkjax.contract.model import DEFAULT_DRIVE, PER_JOINT, Contract


def field_values(contract: Contract) -> dict[str, Any]:
    """Every field that has a source, and the order of the terms."""
    values = dict(contract.fields()) | {TERM_ORDER: tuple(contract.terms), "drive": contract.drive or DEFAULT_DRIVE}
    return values | {field: dict(zip(contract.joints, values[field])) for field in PER_JOINT if values[field]}


def by_joint(contract: Contract, field: str) -> dict[str, Any]:
    return dict(field_values(contract)[field])


def differing(first: Contract, second: Contract) -> list[str]:
    ours, theirs = field_values(first), field_values(second)
    for values, contract in ((ours, first), (theirs, second)):
        values["action.velocity_joints"] = set(contract.action.velocity_joints or ())
        for field in ("action.scale", "action.clip"):  # they do nothing at a joint that no action moves
            values[field] = values[field] and {joint: values[field][joint] for joint in contract.action_joints}
    return [field for field in ours if ours[field] != theirs.get(field)]
