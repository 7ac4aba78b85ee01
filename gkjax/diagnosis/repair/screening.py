"""The original contract before any edit: on which probes it fails, and whether the scene alone explains that."""

from collections.abc import Sequence
from typing import NamedTuple

from gkjax.diagnosis.repair.candidates import Candidate
from gkjax.diagnosis.repair.probes import Probe, battery, fresh, outside_dead_zone
from gkjax.diagnosis.repair.track import CandidateEvaluator
from gkjax.studies.margins.ladders import foot_contact

_ICE, _SLIPPERY = 0.3, 0.6  # friction
_ARMATURE = 0.01  # kg m², what most training configs add


class Control(NamedTuple):
    """The original contract, on a scene with one thing put right."""

    name: str
    found: float
    tried: float
    walks: bool

    @property
    def settles(self) -> bool:
        """No edit that walks on such a floor would be the mistake."""
        return self.walks and self.name == "friction" and self.found < _ICE


def screen(track: CandidateEvaluator, root: Candidate, seed: int) -> tuple[list[Probe], list[Probe]]:
    """The probes for the search, and all that count. A contract that passes the short ones takes longer ones too."""
    contract, label = track.evaluator.env.contract, "Trying the contract as it is"
    short = battery(contract, seed)
    track.run({root: short}, "original", label)
    probes = outside_dead_zone(root.marks, short)
    if not root.is_sound(probes):
        return probes, probes
    longer = fresh(contract, seed, batch=0)
    track.run({root: longer}, "original", f"{label}, for longer")
    longer = outside_dead_zone(root.marks, longer)
    failed = [probe for probe in longer if not root.marks[probe].sound]
    return probes + failed[:2] * (len(failed) > 1), probes + longer


def controls(track: CandidateEvaluator, probes: Sequence[Probe]) -> list[Control]:
    robot, (friction, _) = track.evaluator.env.robot, foot_contact(track.evaluator.env.robot)
    suspects = [("friction", friction, 1.0)] * (friction < _SLIPPERY)
    suspects += [("armature", 0.0, _ARMATURE)] * (not robot.scene.model.dof_armature[robot.dof_index].any())
    tried = [Candidate((), {}, 0.0, params={name: value}) for name, _, value in suspects]
    track.run(dict.fromkeys(tried, probes), "scene", "Trying another scene")
    return [Control(*suspect, own.is_sound(probes)) for suspect, own in zip(suspects, tried)]
