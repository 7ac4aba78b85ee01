"""Outcomes that no simulation gave, for tests of what is made of them."""

import numpy as np

from gkjax.envs.trial import Outcome, Segment


def segment(velocity, seconds=4.0, saturation=0.0, jitter=0.0, moving=1):
    """A steady segment with this mean velocity."""
    return Segment(
        judged_s=seconds / 2,
        velocity=np.array(velocity, float),
        saturation=np.array([saturation]),
        action_std=moving,
        joint_speed=moving,
        contact_switches=moving,
        at_place=False,
        at_pose=False,
        reached_s=seconds,
        jitter=jitter,
        smoothed=np.zeros((5, 3)),
    )


def outcome(trial, velocity=None, status="upright", **fields):
    """The outcome of a trial of one command, which is followed exactly unless `velocity` says otherwise."""
    velocity = trial.schedule[0][1:] if velocity is None else velocity
    return Outcome(
        trial=trial,
        engine="native",
        status=status,
        seconds=trial.seconds,
        displacement=np.array([trial.seed, velocity @ np.array([1, 3, 7])], float),
        segments=(segment(velocity, trial.seconds, **fields),),
        saturation=np.zeros(1),
    )
