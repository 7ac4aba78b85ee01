"""The checks of a motion tracker's clip: whether the robot can do what it asks, and whether it is read rightly."""

import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.edit import rated_speeds
from gkjax.contract.model import Motion, QuatOrder
from gkjax.core import names
from gkjax.core.findings import motion as catalogue
from gkjax.core.result import Finding
from gkjax.envs.legged.clip_poses import ground_contacts
from gkjax.envs.legged.setup import PolicySetup
from gkjax.motion import evidence
from gkjax.motion.clips import clip_in_policy
from gkjax.motion.evidence import Excess, TrainingClip
from gkjax.motion.playback import Reference
from gkjax.motion.skeleton import TORSO
from gkjax.policy.input_layer import input_layer
from gkjax.sim.robot import Robot

USUAL_RATES = (24.0, 25.0, 30.0, 50.0, 60.0, 100.0, 120.0)
_RANGE_SLACK = 0.02  # rad
_FASTEST_MOTOR = 40.0  # rad/s; it stands in for a limit that nothing states
_SUNK = 0.06  # of the standing height

# The lines below were set on public trackers. docs/motion.md gives the values that those have.
_SAME_CLIP = 0.3  # the `gap` under which a clip is the one of training
_OTHER_CLIP = 0.42  # and over which, in every order of its columns, it is not
_CLEARLY_BETTER = 0.6  # times the gap or the sliding of the given reading
_SAME_RATE = 1.1  # a factor, by the clip's own velocities
_SAME_RATE_IN_TRAINING = 1.3  # and by a normaliser, which is only good to about a fifth
_OF_THE_ANCHOR = ("motion_anchor_ori_b", "motion_anchor_pos_b")
_FAR_OUT_OF_RANGE = 0.15  # rad
_MOSTLY_OUT_OF_RANGE = 0.2  # of the clip


@dataclass(frozen=True)
class ClipLimits:
    """Where a clip asks for more than the robot has, and what it puts on the ground.

    Attributes:
        out_of_range: The joints that it takes past their range, in rad.
        too_fast: Those that it moves faster than their motors can, in rad/s.
        speeds_known: Whether the motors' speeds are known. If not, only absurd speeds are listed.
        lowest_sole_m: The lowest that a sole gets, which is negative inside the floor.
        on_the_ground: Each body but the feet that comes to the floor, with the time in the clip at which it first does.
    """

    out_of_range: list[dict[str, object]]
    too_fast: list[dict[str, object]]
    speeds_known: bool
    lowest_sole_m: float
    on_the_ground: dict[str, float]


def _out_of_range(robot: Robot, reference: Reference, slack: float) -> list[Excess]:
    model = robot.scene.model
    bounds = np.where(model.jnt_limited[robot.joints, None], model.jnt_range[robot.joints], (-np.inf, np.inf))
    return evidence.excesses(reference, evidence.every_frame(reference)[1], bounds, slack)


def clip_limits(robot: Robot, contract: Contract, reference: Reference) -> tuple[ClipLimits, Finding | None]:
    """Compare a clip with the robot's ranges and speeds, and with the floor."""
    rated = rated_speeds(contract)
    speeds = np.array(rated or [_FASTEST_MOTOR] * len(robot.joints))
    out_of_range = _out_of_range(robot, reference, _RANGE_SLACK)
    too_fast = evidence.excesses(reference, evidence.every_frame(reference)[2], np.outer(speeds, (-1, 1)), 0)
    contacts = ground_contacts(reference, robot)
    model = robot.scene.model
    bodies: dict[str, float] = {}
    for geom, seconds in contacts.others.items():
        bodies.setdefault(model.body(model.geom_bodyid[geom]).name, round(seconds, 2))
    deepest = int(contacts.lowest_sole.argmin())
    lowest = float(contacts.lowest_sole[deepest])
    details = ClipLimits(
        [own._asdict() for own in out_of_range], [own._asdict() for own in too_fast], bool(rated), lowest, bodies
    )
    sunk = (lowest, contacts.seconds[deepest]) if lowest < -_SUNK * robot.standing_height else None
    if not (out_of_range or too_fast or sunk):
        return details, None
    return details, catalogue.CLIP_ASKS_TOO_MUCH(out_of_range=out_of_range, too_fast=too_fast, sunk=sunk)


class ClipDoubt(NamedTuple):
    """Evidence that a clip is not played as it was in training.

    Attributes:
        field: The contract's field that it is about.
        better: The value that the evidence points to. For the file, None is the policy's own or an unknown one.
        finding: The evidence in words.
    """

    field: str
    better: object
    finding: Finding


def _nearest_rate(rate: float, within: float) -> float:
    usual = min(USUAL_RATES, key=lambda known: abs(math.log(known / rate)))
    return usual if abs(math.log(usual / rate)) < math.log(within) else float(f"{rate:.2g}")


class ClipWitness:
    """Holds any way of playing a clip against the clip itself, the robot, and what the policy's file shows."""

    def __init__(self, setup: PolicySetup) -> None:
        self._setup = setup
        self._mean, self._std, _ = input_layer(setup.policy)
        self.own_clip = clip_in_policy(setup.policy.files[0]) if setup.policy.files else None

    def training(self, contract: Contract) -> TrainingClip | None:
        """Return what the normaliser shows of the clip of training, if the policy has one."""
        if self._mean is None or self._std is None:
            return None
        return TrainingClip.of(contract, self._mean, self._std)

    def doubts(self, contract: Contract) -> list[ClipDoubt]:
        """Return the evidence against the way in which a contract plays its clip."""
        reference = self._setup.reference(contract)
        assert reference
        training = self.training(contract)
        of_joints = self._of_the_joints(contract, reference, training)
        if of_joints and of_joints.field == "motion.file":
            return [of_joints]
        of_rate = self._of_the_rate(contract, reference, None if of_joints else training)
        found = [of_joints, self._of_the_quaternions(reference), of_rate]
        if any(term.kind in _OF_THE_ANCHOR for term in contract.terms.values()):
            found.append(self._of_the_anchor(reference))
            found.append(None if reference.align else ClipDoubt("motion.align", True, catalogue.HEADING_NOT_ALIGNED()))
        return [doubt for doubt in found if doubt]

    def _of_the_anchor(self, reference: Reference) -> ClipDoubt | None:
        """The policy's metadata may name the anchor of training. Otherwise only a limb is a doubtful one."""
        robot = self._setup.robot
        bodies = reference.skeleton.bodies
        exported = names.find(self._setup.policy.metadata.get("anchor_body_name", "?"), bodies)
        trunk = bodies.index(robot.scene.model.body(robot.trunk).name)
        usual = [0, *reference.skeleton.chain(trunk)] if exported is None else [exported]
        if reference.anchor in usual or (exported is None and reference.anchor_name == TORSO):
            return None
        facts = {"given": reference.anchor_name, "usual": bodies[usual[-1]], "exported": exported is not None}
        return ClipDoubt("motion.anchor", bodies[usual[-1]], catalogue.ANCHOR_UNUSUAL(**facts))

    def _of_the_joints(
        self, contract: Contract, reference: Reference, training: TrainingClip | None
    ) -> ClipDoubt | None:
        name = reference.clip.path.name
        if self.own_clip:  # it is better evidence than a normaliser, which leans to the frames that were hard to learn
            own = self._setup.reference(contract.model_copy(update={"motion": Motion()}))
            assert own
            order = [own.skeleton.joints.index(joint) for joint in contract.joints]
            angles = evidence.every_frame(own)[1][:, order]
            training = TrainingClip(angles.mean(axis=0), angles.std(axis=0), None)
        if training:
            gap = training.gap(reference, contract)
            columns, best = training.best_columns(reference)
            if best > _OTHER_CLIP:
                finding = catalogue.ANOTHER_POLICYS_CLIP(clip=name, holds_one=bool(self.own_clip))
                return ClipDoubt("motion.file", None, finding)
            if best < _SAME_CLIP and best < _CLEARLY_BETTER * gap:
                by_column = dict(zip(columns.tolist(), contract.joints))
                order_named = tuple(by_column.get(index, f"unused {index}") for index in range(len(reference.columns)))
                return ClipDoubt("motion.columns", order_named, catalogue.COLUMNS_UNLIKE_TRAINING(clip=name))
            if gap < _SAME_CLIP:
                return None
        far = _out_of_range(self._setup.robot, reference, _FAR_OUT_OF_RANGE)
        often = [own for own in far if own.seconds > _MOSTLY_OUT_OF_RANGE * reference.seconds()]
        return ClipDoubt("motion.columns", None, catalogue.COLUMNS_OUT_OF_RANGE(worst=often[0])) if often else None

    def _of_the_quaternions(self, reference: Reference) -> ClipDoubt | None:
        other: QuatOrder = "wxyz" if reference.quat_order == "xyzw" else "xyzw"
        sliding = evidence.sliding(dataclasses.replace(reference, quat_order=other))
        if sliding >= _CLEARLY_BETTER * evidence.sliding(reference):
            return None
        return ClipDoubt(
            "motion.quat_order", other, catalogue.QUATERNIONS_LIFT_FEET(given=reference.quat_order, other=other)
        )

    def _of_the_rate(self, contract: Contract, reference: Reference, training: TrainingClip | None) -> ClipDoubt | None:
        stored = evidence.rate_of_velocities(reference)
        rate = stored or (training and training.rate(reference, contract))
        within = _SAME_RATE if stored else _SAME_RATE_IN_TRAINING
        if not rate or abs(math.log(rate / reference.fps)) < math.log(within):
            return None
        rate = _nearest_rate(rate, within)
        finding = catalogue.RATE_UNLIKE_TRAINING(given=reference.fps, rate=rate, stored=bool(stored))
        return ClipDoubt("motion.fps", rate, finding)
