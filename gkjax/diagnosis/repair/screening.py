"""The given contract before any edit: on which probes it fails, and whether the scene alone explains that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gkjax.diagnosis.repair.candidates import CandidateEvaluator, EditedContract
from gkjax.diagnosis.repair.probes import Probe, fresh_probes, outside_dead_zone, short_probes
from gkjax.studies.margins.ladders import foot_contact

# Coefficients of friction.
_ICE = 0.3
_SLIPPERY = 0.6
_ARMATURE = 0.01  # kg m², what most training configs add


class Screening(NamedTuple):
    """The probes to search on, and all those that count in a report of the given contract."""

    searched: list[Probe]
    counted: list[Probe]


@dataclass(frozen=True)
class SceneControl:
    """The given contract, on a scene with one thing put right.

    Attributes:
        name: What was changed.
        found: Its value in the scene.
        tried: The value that it was given.
        walks: Whether the robot then walks.
    """

    name: str
    found: float
    tried: float
    walks: bool

    @property
    def settles(self) -> bool:
        """Whether no search is needed, since no edit that walks on such a floor would be the mistake."""
        return self.walks and self.name == "friction" and self.found < _ICE


def screen(runner: CandidateEvaluator, original: EditedContract, seed: int) -> Screening:
    """Run the given contract on the short probes, and on longer ones too if it passes them."""
    contract = runner.evaluator.env.contract
    label = "Trying the contract as it is"
    short = short_probes(contract, seed)
    runner.run({original: short}, "original", label)
    probes = outside_dead_zone(original.scores, short)
    if not original.walks(probes):
        return Screening(probes, probes)
    longer = fresh_probes(contract, seed, batch=0)
    runner.run({original: longer}, "original", f"{label}, for longer")
    longer = outside_dead_zone(original.scores, longer)
    failed = [probe for probe in longer if not original.scores[probe].walks]
    return Screening(probes + failed[:2] if len(failed) > 1 else probes, probes + longer)


def scene_controls(runner: CandidateEvaluator, probes: Sequence[Probe]) -> list[SceneControl]:
    """Run the given contract with each odd thing about the scene put right."""
    robot = runner.evaluator.env.robot
    friction, _ = foot_contact(robot)
    suspects = []
    if friction < _SLIPPERY:
        suspects.append(("friction", friction, 1.0))
    if not robot.scene.model.dof_armature[robot.dof_index].any():
        suspects.append(("armature", 0.0, _ARMATURE))
    tried = [EditedContract(params={name: value}) for name, _, value in suspects]
    runner.run(dict.fromkeys(tried, probes), "scene", "Trying another scene")
    return [SceneControl(*suspect, each.walks(probes)) for suspect, each in zip(suspects, tried)]
