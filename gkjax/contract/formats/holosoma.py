"""The metadata that holosoma writes into an ONNX export, as JSON: the joints, their gains and the commands."""

from typing import Any

from gkjax.contract.draft import ContractDraft, blank_draft
from gkjax.contract.formats.common import Open, distinct, spread
from gkjax.contract.formats.onnx_metadata import entry
from gkjax.contract.naming import Naming
from gkjax.contract.terms import JointNames
from gkjax.core.schema import NonNegative, Range, validate
from gkjax.core.yaml_io import parse_yaml


class _Ranges(Open):
    lin_vel_x: Range
    lin_vel_y: Range
    ang_vel_yaw: Range


class _Metadata(Open):
    dof_names: JointNames
    kp: list[NonNegative] | NonNegative
    kd: list[NonNegative] | NonNegative
    command_ranges: _Ranges | None = None


def recognises(data: dict[str, Any]) -> bool:
    return {"dof_names", "kp"} <= data.keys()


def read(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    texts = {key: entry(data, key, origin).encode() for key in _Metadata.model_fields if key in data}
    meta = validate(_Metadata, {k: parse_yaml(text, f"{origin}: {k}", "entry") for k, text in texts.items()}, origin)
    joints = distinct(list(meta.dof_names), "joint", f"{origin}: dof_names")
    plain: dict[str, Any] = {key: spread(getattr(meta, key), len(joints), f"{origin}: {key}") for key in ("kp", "kd")}
    if ranges := meta.command_ranges:
        plain["commands"] = {"trained": {"vx": ranges.lin_vel_x, "vy": ranges.lin_vel_y, "wz": ranges.ang_vel_yaw}}
    return blank_draft(origin, "holosoma's metadata does not hold them", plain | {"joints": joints})
