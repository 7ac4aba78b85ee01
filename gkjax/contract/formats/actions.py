"""Action terms side by side, as Isaac Lab and Unitree's controller lay them out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gkjax.core.errors import InvalidInput
from gkjax.core.schema import WIDE


class ActionTerm(NamedTuple):
    """Each list has one value for each of its joints."""

    where: str
    joints: Sequence[str]
    scale: Sequence[float]
    offset: Sequence[float]
    clip: Sequence[Sequence[float] | None] | None
    velocity: bool


def joined(terms: Sequence[ActionTerm], joints: Sequence[str], pose: Sequence[float]) -> dict[str, Any]:
    """The contract's `action`. A joint that no term moves is held at its default pose."""
    scale, offset = dict.fromkeys(joints, terms[0].scale[0]), dict(zip(joints, pose))
    clip: dict[str, Sequence[float]] = dict.fromkeys(joints, (-WIDE, WIDE))
    moved: list[str] = []
    for term in terms:
        for joint in term.joints:
            if joint in moved:
                raise InvalidInput(f"{term.where}: {joint} gets two actions; give each joint one")
            moved.append(joint)
        scale.update(zip(term.joints, term.scale))
        offset.update(zip(term.joints, term.offset))
        clip.update((joint, pair) for joint, pair in zip(term.joints, term.clip or ()) if pair)
    return {
        "scale": list(scale.values()),
        "offset": list(offset.values()),
        "clip": list(clip.values()) if any(any(term.clip or ()) for term in terms) else None,
        "relative": False,
        "joints": None if moved == list(joints) else moved,
        "velocity_joints": [joint for term in terms if term.velocity for joint in term.joints] or None,
    }
