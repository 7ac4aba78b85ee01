"""The articulation's joints in its own order, which an env.yaml does not hold."""

import re
from collections import deque
from collections.abc import Mapping, Sequence

from gkjax.contract.formats.isaac_lab.patterns import MAX_PATTERNS, matching
from gkjax.contract.formats.isaac_lab.sections import Articulation
from gkjax.contract.model import Source
from gkjax.contract.naming import TABLES, Naming, check_robot, parents_of, recognise
from gkjax.core.errors import InvalidInput


def breadth_first(parents: Mapping[str, str | None], kept: Sequence[str]) -> list[str]:
    """PhysX's order, with siblings by name. A joint that is not `kept` counts as welded."""
    children: dict[str | None, list[str]] = {}
    for joint in sorted(kept):
        above = parents[joint]
        while above is not None and above not in kept:
            above = parents[above]
        children.setdefault(above, []).append(joint)
    order, waiting = [], deque(children.get(None, ()))
    while waiting:
        order.append(waiting.popleft())
        waiting.extend(children.get(order[-1], ()))
    return order


def _table_of(robot: Articulation, patterns: list[str], where: str) -> str | None:
    """The Unitree robot that the file names, in its SDK names or its asset's file name, if its patterns fit too."""
    path = robot.spawn and (robot.spawn.usd_path or robot.spawn.asset_path)
    words = re.split(r"[^a-z0-9]+", re.split(r"[/\\]", path or "")[-1].lower())
    name = recognise([joint for joint in robot.joint_sdk_names or () if joint])
    name = name or next((table for table in TABLES if table in words), None)
    return name if name and all(matching(pattern, parents_of(name), where) for pattern in patterns) else None


def articulation_order(robot: Articulation, where: str, naming: Naming) -> tuple[list[str], Source]:
    """Empty when nothing names the joints."""
    check_robot(naming)
    if naming.order:
        return list(naming.order), naming.order_source
    patterns = [pattern for actuator in robot.actuators.values() for pattern in actuator.joint_names_expr]
    if len(patterns) > MAX_PATTERNS:
        raise InvalidInput(f"{where}.actuators: over the limit of {MAX_PATTERNS} joint patterns; use fewer")
    parents: Mapping[str, str | None]
    if naming.robot in TABLES:
        parents = parents_of(naming.robot)
    elif naming.scene:
        parents = naming.scene.parents
    elif table := recognise(naming.joints) or _table_of(robot, patterns, where):
        parents = parents_of(table)
    else:
        return [], Source.UNKNOWN
    driven = {joint for pattern in patterns for joint in matching(pattern, parents, f"{where}.actuators")}
    if listed := [joint for joint in robot.joint_sdk_names or () if joint in parents]:
        driven &= set(listed)  # a broad pattern also matches the joints of a larger model of the robot
    return breadth_first(parents, sorted(driven) or list(parents)), Source.INFERRED
