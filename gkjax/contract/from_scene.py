"""Filling in the fields that a hand-written contract leaves to its scene."""

from collections.abc import Mapping
from typing import Any

from gkjax.contract.model import Source
from gkjax.contract.naming import Naming, SceneFacts
from gkjax.core import names
from gkjax.core.errors import InvalidInput, suggest

WORD = "scene"
_FIELDS = ("joints", "default_pose", "kp", "kd")


def _entry(table: Mapping[str, Any], name: Any, where: str, lack: str) -> Any:
    known = list(table)
    if (index := names.find(str(name), known)) is None:
        fix = suggest(str(name)[:80], known) if known else "write the value out"
        raise InvalidInput(f"{where}: {lack} {name!s:.80}; {fix}")
    return table[known[index]]


def _values(field: str, data: dict[str, Any], scene: SceneFacts, naming: Naming, origin: object) -> list[Any]:
    where, joints = f"{origin}: {field}", data.get("joints")
    if field == "joints":
        return list(naming.joints)
    if not isinstance(joints, list):
        raise InvalidInput(f"{origin}: joints: should list the joints' names, or be `{WORD}`")
    if field != "default_pose":
        lack = f"{naming.where} has no plain position or velocity actuator on"
        return [_entry(scene.servos, joint, where, lack)[field == "kd"] for joint in joints]
    if data.get("keyframe") is None:
        raise InvalidInput(f"{where}: `{WORD}` is the pose of a keyframe; add keyframe: NAME")
    pose = _entry(scene.keyframes, data["keyframe"], f"{origin}: keyframe", f"{naming.where} has no keyframe")
    return [_entry(pose, joint, where, f"{naming.where} has no joint") for joint in joints]


def _sized(name: str, term: Any, scene: SceneFacts, naming: Naming, origin: object) -> Any:
    """A sensor term with its width."""
    if not (isinstance(term, dict) and term.get("sensor") is not None) or "width" in term:
        return term
    where, lack = f"{origin}: terms.{name}.sensor", f"{naming.where} has no sensor"
    return term | {"width": _entry(scene.sensors, term["sensor"], where, lack)}


def borrow(data: dict[str, Any], origin: object, naming: Naming) -> tuple[dict[str, Any], dict[str, Source]]:
    """`data` with the scene's values wherever it says `scene`, and the sources of those fields."""
    data, asked, scene = dict(data), [field for field in _FIELDS if data.get(field) == WORD], naming.scene
    if scene is None:
        if asked:
            raise InvalidInput(f"{origin}: {asked[0]}: it is to come from the scene; add scene=PATH, or write it out")
        return data, {}
    for field in asked:
        data[field] = _values(field, data, scene, naming, origin)
    if isinstance(terms := data.get("terms"), dict):
        data["terms"] = {name: _sized(name, term, scene, naming, origin) for name, term in terms.items()}
    return data, dict.fromkeys(asked, Source.USER)
