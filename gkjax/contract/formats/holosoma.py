"""The metadata that holosoma writes into an ONNX export, as JSON: the joints, their gains and the commands."""

from typing import Any

from gkjax.contract.draft import ContractDraft, blank_draft
from gkjax.contract.formats.common import ConfigFormat, Gains, OpenRecord, distinct, spread
from gkjax.contract.formats.onnx_metadata import entry_text
from gkjax.contract.naming import Naming
from gkjax.contract.terms import JointNames
from gkjax.core.schema import Range, validate
from gkjax.core.yaml_io import parse_yaml


class _CommandRanges(OpenRecord):
    lin_vel_x: Range
    lin_vel_y: Range
    ang_vel_yaw: Range


class _Metadata(OpenRecord):
    dof_names: JointNames
    kp: Gains
    kd: Gains
    command_ranges: _CommandRanges | None = None


def _recognises(entries: dict[str, Any]) -> bool:
    return {"dof_names", "kp"} <= entries.keys()


def _read(entries: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    values = {}
    for key in _Metadata.model_fields:
        if key in entries:
            values[key] = parse_yaml(entry_text(entries, key, origin).encode(), f"{origin}: {key}", "entry")
    metadata = validate(_Metadata, values, origin)

    joints = distinct(list(metadata.dof_names), "joint", f"{origin}: dof_names")
    fields: dict[str, Any] = {
        "joints": joints,
        "kp": spread(metadata.kp, len(joints), f"{origin}: kp"),
        "kd": spread(metadata.kd, len(joints), f"{origin}: kd"),
    }
    ranges = metadata.command_ranges
    if ranges:
        fields["commands"] = {"trained": {"vx": ranges.lin_vel_x, "vy": ranges.lin_vel_y, "wz": ranges.ang_vel_yaw}}
    return blank_draft(origin, "holosoma's metadata does not hold them", fields)


FORMAT = ConfigFormat("an ONNX export of holosoma", _recognises, _read)
