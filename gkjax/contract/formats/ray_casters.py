"""The ray casters of Isaac Lab and mjlab, as the fields of a `height_scan` term.

Both give the height of the sensor's body over each hit, less an offset. Isaac Lab moves the rays' start and not that
body by the sensor's own offset, which is usually 20 m up.
"""

import math
from typing import Any, Literal

from gkjax.contract.build import lookup
from gkjax.contract.formats.common import OpenRecord
from gkjax.core.schema import NonNegative, Number, Positive, Vector, validate

MJLAB_GRID = {"size": (1.6, 1.0), "resolution": 0.1}  # of its own rough-terrain tasks
PARAMS = {"sensor_cfg", "sensor_name", "offset", "miss_value"}

_ISAAC_OFFSET_M = 0.5
_DOWN = (0.0, 0.0, -1.0)


class _Grid(OpenRecord):
    size: tuple[NonNegative, NonNegative]
    resolution: Positive
    direction: Vector = _DOWN
    ordering: Literal["xy", "yx"] = "xy"


class _Mounting(OpenRecord):
    pos: Vector = (0.0, 0.0, 0.0)


class _RayCaster(OpenRecord):
    ray_alignment: str | None = None
    attach_yaw_only: bool | None = None  # Isaac Lab's older form
    offset: _Mounting = _Mounting()
    prim_path: str = ""


class _ScanParams(OpenRecord):
    offset: Number | None = None


def _sensor(params: dict[str, Any], data: dict[str, Any]) -> tuple[str, Any]:
    """Return where in the config a term's sensor is, and its entries."""
    if "sensor_name" not in params:
        path = f"scene.{lookup(params, 'sensor_cfg.name')}"
        return path, lookup(data, path)
    listed = lookup(data, "scene.sensors")
    named = [own for own in listed if lookup(own, "name") == params["sensor_name"]] if isinstance(listed, list) else []
    return f"scene.sensors.{params['sensor_name']}", next(iter(named), None)


def why_no_scan(params: dict[str, Any], data: dict[str, Any]) -> str | None:
    """Say why a height scan is not one that gkjax computes, or return None if it is."""
    path, sensor = _sensor(params, data)
    pattern = lookup(sensor, "pattern_cfg") or lookup(sensor, "pattern")
    if lookup(pattern, "resolution") is None or lookup(pattern, "size") is None:
        return f"{path:.80} is no grid of rays"
    if not (lookup(sensor, "attach_yaw_only") or lookup(sensor, "ray_alignment") == "yaw"):
        return f"the rays of {path:.80} do not follow the heading alone"
    if lookup(pattern, "direction") not in (None, _DOWN, list(_DOWN)):
        return f"the rays of {path:.80} do not point down"
    if "sensor_name" in params and lookup(sensor, "frame.type") != "body":
        return f"{path:.80} is not on one body"
    return None


def scan_fields(params: dict[str, Any], data: dict[str, Any], origin: object) -> dict[str, Any]:
    """Return the fields of a height scan that `why_no_scan` accepts."""
    path, entries = _sensor(params, data)
    is_mjlab = "sensor_name" in params
    key = "pattern" if is_mjlab else "pattern_cfg"
    grid = validate(_Grid, entries[key], f"{origin}: {path}.{key}", ".")
    sensor = validate(_RayCaster, entries, f"{origin}: {path}", ".")
    offset = validate(_ScanParams, params, f"{origin}: height_scan.params", ".").offset
    fields: dict[str, Any] = {"size": grid.size, "resolution": grid.resolution, "ordering": grid.ordering}
    if is_mjlab:  # its last ray may lie up to half a step beyond the stated size
        size = [round((math.ceil(side / grid.resolution + 0.5) - 1) * grid.resolution, 9) for side in grid.size]
        shift = [round((own - stated) / 2, 9) for own, stated in zip(size, grid.size)]
        fields |= {
            "size": size,
            "origin": (*shift, 0.0),
            "offset": offset or 0.0,
            "body": lookup(entries, "frame.name"),
        }
    else:
        body = sensor.prim_path.rpartition("/")[2]
        fields |= {"origin": sensor.offset.pos, "offset": _ISAAC_OFFSET_M if offset is None else offset, "body": body}
    return fields | {"body": fields["body"] or None}
