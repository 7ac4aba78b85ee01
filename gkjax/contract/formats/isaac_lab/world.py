"""What an env.yaml says of the commands and of the training world."""

from typing import Any

from gkjax.contract.build import lookup
from gkjax.contract.formats.common import Open, VelocityRanges
from gkjax.contract.model import Source
from gkjax.core.schema import Range, validate

# unitree_rl_lab's curricula, and the axes that each widens from `ranges` to `limit_ranges`.
_CURRICULA = {"lin_vel_cmd_levels": ("vx", "vy"), "ang_vel_cmd_levels": ("wz",)}


class _Command(Open):
    ranges: VelocityRanges
    limit_ranges: VelocityRanges | None = None


class _Material(Open):
    static_friction_range: Range | None = None


class _Push(Open):
    velocity_range: dict[str, Range]


def _by_function(section: Any) -> dict[str, tuple[str, Any]]:
    """The terms of a manager that are turned on, as (key, parameters)."""
    entries = section.items() if isinstance(section, dict) else ()
    return {
        str(term.get("func")).rpartition(":")[2]: (key, term.get("params"))
        for key, term in entries
        if isinstance(term, dict)
    }


def read_commands(data: dict[str, Any], name: str, origin: object) -> tuple[dict[str, Any], dict[str, Source]]:
    """The file cannot say how far a curriculum got, so it is taken to have reached its limits."""
    command = validate(_Command, lookup(data, f"commands.{name}"), f"{origin}: commands.{name}", ".")
    trained, curricula = command.ranges.plain(), _by_function(data.get("curriculum"))
    if command.limit_ranges is None:
        return {"trained": trained}, {}
    limits = command.limit_ranges.plain()
    trained |= {axis: limits[axis] for function, axes in _CURRICULA.items() if function in curricula for axis in axes}
    return {"limits": limits, "trained": trained}, {"commands.trained": Source.INFERRED}


def read_training(data: dict[str, Any], origin: object) -> dict[str, Any]:
    events, facts = _by_function(data.get("events")), dict[str, Any]()
    if lookup(data, "sim.physx") is not None:
        facts["simulator"] = "PhysX"
    if event := events.get("randomize_rigid_body_material"):
        material = validate(_Material, event[1], f"{origin}: events.{event[0]}.params", ".")
        facts["floor_friction"] = material.static_friction_range
    if event := events.get("push_by_setting_velocity"):
        ranges = validate(_Push, event[1], f"{origin}: events.{event[0]}.params", ".").velocity_range
        facts["kick_mps"] = max(abs(bound) for axis in "xy" for bound in ranges.get(axis, (0.0,)))
    return facts
