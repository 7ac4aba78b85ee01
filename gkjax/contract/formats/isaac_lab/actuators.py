"""The gains, limits and drive that an articulation's actuator groups state."""

from collections.abc import Iterator, Sequence
from typing import Any

from gkjax.contract.formats.isaac_lab.patterns import select, values
from gkjax.contract.formats.isaac_lab.sections import Actuator, Articulation, Selection
from gkjax.contract.model import Drive
from gkjax.core.errors import InvalidInput
from gkjax.core.schema import MAX_MAGNITUDE

_PLAIN: dict[str, Drive] = {"ImplicitActuator": "native_implicit", "IdealPDActuator": "explicit_zoh"}
_PLAIN |= {"DelayedPDActuator": "explicit_zoh"}
_DRIVES = _PLAIN | dict.fromkeys(("DCMotor", "RemotizedPDActuator", "UnitreeActuator"), _PLAIN["IdealPDActuator"])


def _stated(actuator: Actuator) -> dict[str, Any]:
    """An explicit actuator clips its own torque, and an implicit one leaves that to the solver."""
    stated = {"kp": actuator.stiffness, "kd": actuator.damping, "armature": actuator.armature}
    for field in ("effort_limit", "velocity_limit"):
        own, solver = getattr(actuator, field), getattr(actuator, f"{field}_sim")
        stated[field] = (solver or own) if actuator.class_type == "ImplicitActuator" else (own or solver)
    return stated


def _notes(robot: Articulation) -> Iterator[str]:
    actuators = robot.actuators.values()
    if models := sorted({actuator.class_type for actuator in actuators} - set(_PLAIN)):
        yield f"training used the actuator model {', '.join(models):.200}, and gkjax applies plain PD"
    if delay := max(actuator.max_delay for actuator in actuators):
        yield f"training delayed actions by up to {delay} physics steps; params.action_latency_ms adds a delay"


def read_actuators(robot: Articulation, joints: Sequence[str], where: str) -> tuple[dict[str, Any], dict[str, str]]:
    """The contract's fields, and the gains that the file leaves to the USD asset."""
    found: dict[str, dict[str, Any]] = {}
    for name, actuator in robot.actuators.items():
        group = f"{where}.actuators.{name}"
        own = select(Selection(joint_names=actuator.joint_names_expr), joints, f"{group}.joint_names_expr")
        if again := [joint for joint in own if joint in found.get("kp", ())]:
            raise InvalidInput(f"{group}.joint_names_expr: {again[0]} is in two groups; keep it in one")
        for field, given in _stated(actuator).items():
            key = {"kp": "stiffness", "kd": "damping"}.get(field, field)
            found.setdefault(field, {}).update(zip(own, values(given, own, 0.0, f"{group}.{key}")))
    lists: dict[str, Any] = {field: [by_joint.get(joint) for joint in joints] for field, by_joint in found.items()}
    gaps = {
        field: f"{joints[lists[field].index(None)]} has its gains in the USD asset or in a network, and not in the file"
        for field in ("kp", "kd")
        if None in lists[field]
    }
    for field in ("effort_limit", "velocity_limit"):
        lists[field] = lists[field] if all(0 < (value or 0) < MAX_MAGNITUDE for value in lists[field]) else None
    armature = lists.pop("armature")
    drives = {_DRIVES.get(actuator.class_type) for actuator in robot.actuators.values()}
    rest = {"drive": drives.pop() if len(drives) == 1 else None, "notes": list(_notes(robot))}
    return lists | rest | {"training": {"armature": None if None in armature else armature}}, gaps
