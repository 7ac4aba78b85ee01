"""Filling in the fields that a hand-written contract leaves to its scene, by giving them the value `scene`."""

from collections.abc import Mapping
from typing import Any

from gkjax.contract.model import Source
from gkjax.contract.naming import Naming, SceneFacts
from gkjax.core import names
from gkjax.core.errors import InvalidInput, suggest

FROM_SCENE = "scene"
_FIELDS = ("joints", "default_pose", "kp", "kd")  # the joints come first, since the others are listed by joint


def _entry(table: Mapping[str, Any], name: Any, where: str, complaint: str) -> Any:
    """Look up a name that may lack the scene's prefix. `complaint` is followed by the name if it is not there."""
    known = list(table)
    index = names.find(str(name), known)
    if index is None:
        fix = suggest(str(name)[:80], known) if known else "write the value out"
        raise InvalidInput(f"{where}: {complaint} {name!s:.80}; {fix}")
    return table[known[index]]


def _scene_values(field: str, data: dict[str, Any], scene: SceneFacts, naming: Naming, origin: object) -> list[Any]:
    """Return the scene's value of a field for each of the contract's joints."""
    if field == "joints":
        return list(naming.joints)
    where = f"{origin}: {field}"
    joints = data.get("joints")
    if not isinstance(joints, list):
        raise InvalidInput(f"{origin}: joints: should list the joints' names, or be `{FROM_SCENE}`")

    if field == "default_pose":
        if data.get("keyframe") is None:
            raise InvalidInput(f"{where}: `{FROM_SCENE}` is the pose of a keyframe; add keyframe: NAME")
        pose = _entry(scene.keyframes, data["keyframe"], f"{origin}: keyframe", f"{naming.where} has no keyframe")
        return [_entry(pose, joint, where, f"{naming.where} has no joint") for joint in joints]

    complaint = f"{naming.where} has no plain position or velocity actuator on"
    gains = [_entry(scene.servos, joint, where, complaint) for joint in joints]
    return [kp if field == "kp" else kd for kp, kd in gains]


def _with_sensor_width(name: str, term: Any, scene: SceneFacts, naming: Naming, origin: object) -> Any:
    """Give a sensor term the width that the scene's sensor has. Any other term is returned as it is."""
    if not isinstance(term, dict) or term.get("sensor") is None or "width" in term:
        return term
    width = _entry(scene.sensors, term["sensor"], f"{origin}: terms.{name}.sensor", f"{naming.where} has no sensor")
    return term | {"width": width}


def fill_from_scene(data: dict[str, Any], origin: object, naming: Naming) -> tuple[dict[str, Any], dict[str, Source]]:
    """Put the scene's values wherever a contract's plain data asks for them.

    Returns:
        A copy of the data with those values, and the sources of the fields that were filled.
    """
    data = dict(data)
    asked = [field for field in _FIELDS if data.get(field) == FROM_SCENE]
    scene = naming.scene
    if scene is None:
        if asked:
            raise InvalidInput(f"{origin}: {asked[0]}: it is to come from the scene; add scene=PATH, or write it out")
        return data, {}

    for field in asked:
        data[field] = _scene_values(field, data, scene, naming, origin)
    terms = data.get("terms")
    if isinstance(terms, dict):
        data["terms"] = {name: _with_sensor_width(name, term, scene, naming, origin) for name, term in terms.items()}
    return data, dict.fromkeys(asked, Source.USER)
