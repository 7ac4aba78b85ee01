"""Candidate contracts, and how likely each is before it has run."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gkjax.contract import Contract
from gkjax.diagnosis.repair import control_rules, joint_rules, term_rules
from gkjax.diagnosis.repair.anatomy import anatomy
from gkjax.diagnosis.repair.clues import Clues
from gkjax.diagnosis.repair.edits import Edit, applied, differences
from gkjax.diagnosis.repair.oddities import Oddity, oddities
from gkjax.diagnosis.repair.probes import Mark, Probe
from gkjax.envs.legged.setup import PolicySetup
from gkjax.sim.actuators import scene_limits


@dataclass(eq=False)
class Candidate:
    edits: tuple[Edit, ...]
    changes: dict[str, Any]  # from the original contract
    cost: float  # nats, beside the original's 0
    parent: "Candidate | None" = None
    params: dict[str, float] = field(default_factory=dict)  # changes to the scene, for a control
    marks: dict[Probe, Mark] = field(default_factory=dict)

    @property
    def key(self) -> tuple[object, ...]:
        return tuple(self.changes.items())

    @property
    def text(self) -> str:
        return "; ".join(edit.text for edit in self.edits)

    def overrides(self, original: Contract) -> dict[str, Any]:
        """For `override`, under which an offset that no file states would follow a new pose."""
        return ({"action.offset": original.action.offset} if "default_pose" in self.changes else {}) | self.changes

    def loss(self, probes: Collection[Probe]) -> float:
        """Over those of `probes` that it has run."""
        return sum(self.marks[probe].loss for probe in probes if probe in self.marks)

    def is_sound(self, probes: Collection[Probe]) -> bool:
        return all(probe in self.marks and self.marks[probe].sound for probe in probes)


class Rules:
    """`named` are the per-joint fields that the user's file ties to joint names, and not to places in a list."""

    def __init__(self, subject: PolicySetup, named: Collection[str]) -> None:
        self.original, self._named = subject.contract, named
        self.body, self.clues = anatomy(subject.robot), Clues(subject.policy)
        limits = zip(subject.robot.joint_names, scene_limits(subject.robot)[0][:, 1].tolist())
        self._efforts = {joint: limit for joint, limit in limits if np.isfinite(limit)}
        self._oddness = self._odd(self.original)

    def oddities(self, contract: Contract) -> list[Oddity]:
        return [*oddities(contract, self.body), *self.clues(contract)]

    def _odd(self, contract: Contract) -> float:
        return sum(oddity.nats for oddity in self.oddities(contract))

    def contract(self, candidate: Candidate) -> Contract:
        return applied(self.original, candidate.changes)

    def _edits(self, contract: Contract) -> Iterator[Edit]:
        yield from joint_rules.joint_orders(contract, self.body, self._named)
        yield from joint_rules.list_orders(contract, self.body)
        yield from joint_rules.poses(contract, self.body)
        yield from term_rules.terms(contract)
        yield from term_rules.term_orders(contract)
        yield from term_rules.histories(contract)
        yield from term_rules.imu_frames(contract, self.body)
        yield from control_rules.actions(contract)
        yield from control_rules.torque_scale(contract, self._efforts)
        yield from control_rules.gains(contract, self.body)
        yield from control_rules.timing(contract)

    def child(self, parent: Candidate, edit: Edit) -> Candidate:
        edits, changes = (*parent.edits, edit), differences(self.original, parent.changes | dict(edit.values))
        cost = sum(own.cost for own in edits) + self._odd(applied(self.original, changes)) - self._oddness
        return Candidate(edits, changes, cost, parent)

    def children(self, parent: Candidate) -> list[Candidate]:
        """Every contract that is one more edit away, each by its cheapest edit."""
        contract, cheapest = self.contract(parent), dict[object, Edit]()
        for edit in sorted(self._edits(contract), key=lambda edit: edit.cost):
            if changes := differences(contract, edit.values):
                cheapest.setdefault(tuple(changes.items()), edit)
        return [self.child(parent, edit) for edit in cheapest.values()]
