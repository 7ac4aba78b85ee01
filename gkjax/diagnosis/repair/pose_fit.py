"""A continuous fit of the default pose, for a config whose pose is that of another version of the robot.

It is the cross-entropy method: each generation draws poses, and the next is drawn around the best of them. A joint and
its mirror image move together. Behavior pins a pose down only roughly, so a fit names the suspect and not its value.
"""

import time
from collections.abc import Sequence

import numpy as np

from gkjax.contract import Contract
from gkjax.diagnosis.repair.anatomy import Anatomy
from gkjax.diagnosis.repair.candidates import CandidateEvaluator, EditedContract, EditSpace
from gkjax.diagnosis.repair.edits import UNCOMMON, Edit
from gkjax.diagnosis.repair.probes import Probe
from gkjax.envs.trial import stream

_GENERATIONS = 7
_POPULATION = 32
_ELITE = 6
_PROBES = 2  # for each pose of a generation
_SPREAD_RAD = 0.15  # of each joint, at first
_BEND_SPREAD = 0.45  # of a change that bends or straightens all joints together, as a share of the pose
_SMOOTHING = 0.7  # the weight of the elite's covariance against the last one
_LEAST_GAIN = 0.85  # of the loss so far, which a generation's elite must get under
_MOST_STALLS = 2


def _directions(contract: Contract, anatomy: Anatomy) -> np.ndarray:
    """Return `(directions, joints)`: one for each joint of the legs, which also moves that joint's mirror image."""
    joints = contract.joints
    legs = anatomy.chains.get("the legs", frozenset(joints)) - set(contract.action.velocity_joints or ())
    mirrors = {left: (right, sign) for left, right, sign in anatomy.mirror_pairs}
    rights = {right for right, _ in mirrors.values()}
    directions = []
    for joint in (name for name in joints if name in legs and name not in rights):
        direction = np.zeros(len(joints))
        direction[joints.index(joint)] = 1
        if joint in mirrors:
            right, sign = mirrors[joint]
            direction[joints.index(right)] = sign
        directions.append(direction)
    return np.array(directions)


def _first_guess(space: EditSpace) -> np.ndarray:
    """Return a shift of zero, or for a pose that the joints cannot take, the one to the middle of their ranges."""
    pose = np.array(space.original.default_pose)
    ranges = space.anatomy.ranges
    low, high = np.array([ranges.get(joint, (own, own)) for joint, own in zip(space.original.joints, pose)]).T
    is_possible = np.all((low - _SPREAD_RAD <= pose) & (pose <= high + _SPREAD_RAD))
    return np.zeros(len(pose)) if is_possible else (low + high) / 2 - pose


def _shifted(space: EditSpace, original: EditedContract, shift: np.ndarray) -> EditedContract:
    """Return the candidate whose pose and action offset are both moved by `shift`, within the joints' ranges."""
    contract = space.original
    low, high = np.array([space.anatomy.ranges.get(joint, (-np.inf, np.inf)) for joint in contract.joints]).T
    pose = np.array(contract.default_pose)
    shift = np.where(shift, np.clip(pose + shift, low, high).round(2) - pose, 0)
    fields = {"default_pose": pose, "action.offset": np.array(contract.action.offset)}
    values = {name: tuple(((angles + shift).round(6) + 0.0).tolist()) for name, angles in fields.items()}
    text = f"move the default pose to one that was fitted, by up to {np.abs(shift).max():.2g} rad"
    return space.child(original, Edit("default_pose", text, UNCOMMON + 0.5, values, may_compensate=True))


def fit_pose(
    runner: CandidateEvaluator,
    space: EditSpace,
    original: EditedContract,
    probes: Sequence[Probe],
    seed: int,
    deadline: float,
) -> list[EditedContract]:
    """Return the best fitted pose, run on all the probes, or nothing if no pose helps. The fit stops when it stalls."""
    directions = _directions(space.original, space.anatomy)
    if not len(directions):
        return []
    rest = np.array([space.anatomy.rest[joint] for joint in space.original.joints])
    along = directions / np.abs(directions).sum(axis=1, keepdims=True)
    mean = along @ _first_guess(space)
    bend = mean + along @ (space.original.default_pose - rest)
    covariance = _SPREAD_RAD**2 * np.eye(len(directions)) + _BEND_SPREAD**2 * np.outer(bend, bend)
    rng = stream(seed, "pose fit")
    centres = [original]
    stalls = 0
    for generation in range(_GENERATIONS):
        label = f"Fitting the pose, generation {generation + 1}"
        hardest = centres[-1].worst_first(probes)[:_PROBES]
        draws = rng.multivariate_normal(mean, covariance, _POPULATION)
        poses = [_shifted(space, original, draw @ directions) for draw in draws]
        runner.run(dict.fromkeys(poses, hardest), "pose", label)
        losses = np.array([pose.loss(hardest) for pose in poses])
        best = np.argsort(losses, kind="stable")[:_ELITE]
        improves = losses[best].mean() < _LEAST_GAIN * centres[-1].loss(hardest)
        if not improves and generation == 0:
            break
        steps = draws[best] - mean
        covariance = _SMOOTHING * steps.T @ steps / _ELITE + (1 - _SMOOTHING) * covariance
        mean = draws[best].mean(axis=0)
        centre = _shifted(space, original, mean @ directions)
        runner.run({centre: probes}, "pose", label)
        stalls += centre.loss(probes) > _LEAST_GAIN * min(each.loss(probes) for each in centres)
        centres.append(centre)
        if stalls >= _MOST_STALLS or time.monotonic() > deadline:
            break
    return sorted(centres[1:], key=lambda each: each.loss(probes))[:1]
