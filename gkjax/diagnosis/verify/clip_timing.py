"""Finding how recorded code played its clip, from the reference joints in its observations.

The search is for a frame rate, an order of the columns, and a first frame in each episode. Training starts anywhere in
a clip, so the first frame is never a mistake. Rows are first located by their sorted values, which no order changes.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gkjax.motion.playback import Reference

SLACK_STEPS = 1.5  # stacks differ by about a step in how they interpolate a clip, and in when they advance it
_USUAL_RATES = (0.0, 24.0, 25.0, 30.0, 50.0, 60.0, 100.0, 120.0)
_SCANNED_RATES = np.geomspace(6, 250, 370)
_PROBES = 16
_PROBED_ROWS = 150
_PRINTED = 2e-4  # rad
_MOST_OUTLIERS = 0.002  # as a share of the values


class ClipTiming(NamedTuple):
    """How a trace played a clip.

    Attributes:
        reference: The clip, with the rate and the order of the columns that the trace had.
        frames: The frame that was due on each row. It may lie beyond the clip's ends.
        fits: Whether the recorded joints are the clip's, when it is played so.
    """

    reference: Reference
    frames: np.ndarray
    fits: bool


def stated_timing(reference: Reference, step: np.ndarray) -> ClipTiming:
    """Return the timing that the contract states, for rows that are `step` policy steps into their episodes."""
    return ClipTiming(reference, reference.first + step * reference.fps * reference.policy_dt, True)


def nearby_frames(timing: ClipTiming) -> list[np.ndarray]:
    """Return the frames of each row, moved by several amounts of up to `SLACK_STEPS` each way."""
    step = max(timing.reference.fps * timing.reference.policy_dt, 1)
    return [timing.frames + shift * step for shift in np.linspace(-SLACK_STEPS, SLACK_STEPS, 13)]


def joints_at(reference: Reference, frames: np.ndarray) -> np.ndarray:
    """Return the clip's joint angles at some frames, in the skeleton's order."""
    return np.asarray(reference.at(np.clip(frames, 0, reference.last))[0].joint_pos)


def _checked(reference: Reference, frames: np.ndarray, recorded: np.ndarray, noise: float) -> ClipTiming:
    timing = ClipTiming(reference, frames, True)
    expected = joints_at(reference, frames)
    slack = np.max([np.abs(joints_at(reference, near) - expected) for near in nearby_frames(timing)], axis=0)
    outside = (np.abs(recorded - expected) > slack + noise + _PRINTED)[frames <= reference.last]
    return timing._replace(fits=bool(outside.size and outside.mean() <= _MOST_OUTLIERS))


def _locate(clip: np.ndarray, recorded: np.ndarray, step: np.ndarray, speeds: Sequence[float]) -> tuple[float, float]:
    """Return the frames in a step, out of `speeds`, and the first frame, with which one episode is nearest the clip."""
    probes = np.unique(np.linspace(0, min(len(step), _PROBED_ROWS) - 1, _PROBES).astype(int))
    distances = [np.abs(clip - recorded[row]).mean(axis=1) for row in probes]
    starts = np.arange(len(clip))
    best = (np.inf, 0.0, 0.0)
    for speed in speeds:
        ahead = np.round((step[probes] - step[0]) * speed).astype(int)
        costs = np.sum([own.take(starts + frames, mode="clip") for own, frames in zip(distances, ahead)], axis=0)
        if costs.min() < best[0]:
            best = (costs.min(), speed, costs.argmin() - step[0] * speed)
    return float(best[1]), float(best[2])


def _refined(
    reference: Reference, recorded: np.ndarray, step: np.ndarray, speed: float, first: float, free_speed: bool
) -> tuple[float, float]:
    """Fit the first frame, and perhaps the speed, over ever more of an episode."""
    from scipy.optimize import least_squares

    def errors(unknown: np.ndarray, rows: np.ndarray) -> np.ndarray:
        frames = unknown[0] + step[rows] * (unknown[1] if free_speed else speed)
        return np.ravel(joints_at(reference, frames) - recorded[rows])

    unknown = np.array([first, speed] if free_speed else [first])
    length = _PROBED_ROWS
    while True:
        played = int(np.sum(unknown[0] + step * speed <= reference.last))
        rows = np.unique(np.linspace(0, max(min(length, played), 1) - 1, _PROBED_ROWS).astype(int))
        unknown = least_squares(errors, unknown, args=(rows,), loss="soft_l1", f_scale=0.02, x_scale="jac").x
        if length >= played or not free_speed:
            return float(unknown[1]) if free_speed else speed, float(unknown[0])
        length *= 4


def _in_recorded_order(reference: Reference, frames: np.ndarray, recorded: np.ndarray) -> Reference:
    """Return the reference with its columns named as the trace uses them. A column moves only for a clear gain."""
    from scipy.optimize import linear_sum_assignment

    joints = reference.skeleton.joints
    every = max(len(frames) // (4 * _PROBED_ROWS), 1)
    expected = joints_at(reference, frames[::every])
    costs = np.abs(recorded[::every, :, None] - expected[:, None, :]).mean(axis=0)
    _, sources = linear_sum_assignment(costs + _PRINTED * (1 - np.eye(len(joints))))
    places = reference.playback().columns
    columns = list(reference.columns)
    for joint, source in zip(joints, sources):
        columns[places[source]] = joint
    return (
        reference
        if (sources == np.arange(len(joints))).all()
        else dataclasses.replace(reference, columns=tuple(columns))
    )


def _search(
    reference: Reference, recorded: np.ndarray, step: np.ndarray, episodes: list[np.ndarray], rates: Sequence[float]
) -> tuple[Reference, np.ndarray]:
    """Fit the rate and the columns on the longest episode, and then find where each episode starts."""
    dt = reference.policy_dt
    every = np.arange(int(reference.last) + 1)
    longest = max(episodes, key=len)
    sorted_clip = np.sort(joints_at(reference, every), axis=1)
    speed, first = _locate(
        sorted_clip, np.sort(recorded[longest], axis=1), step[longest], [rate * dt for rate in rates]
    )
    early = longest[:_PROBED_ROWS]
    roughly = _in_recorded_order(reference, first + step[early] * speed, recorded[early])
    speed, first = _refined(roughly, recorded[longest], step[longest], speed, first, free_speed=speed > 0)
    reference = _in_recorded_order(reference, first + step[longest] * speed, recorded[longest])  # some joints move late
    clip = joints_at(reference, every)
    frames = np.zeros(len(step))
    for rows in episodes:
        _, first = _locate(clip, recorded[rows], step[rows], [speed])
        _, first = _refined(reference, recorded[rows], step[rows], speed, first, free_speed=False)
        frames[rows] = first + step[rows] * speed
    return dataclasses.replace(reference, fps=speed / dt), frames


def find_timing(
    reference: Reference, recorded: np.ndarray, step: np.ndarray, episodes: list[np.ndarray], noise: float
) -> ClipTiming:
    """Find how a trace played a clip. If no way fits, return the one that comes nearest.

    Args:
        reference: The clip as the contract plays it.
        recorded: The reference joint angles in the trace's observations, in the skeleton's order.
        step: The policy step of its episode that each row looks at.
        episodes: The rows of each episode.
        noise: The half-width of any noise that the trace says was added.
    """
    tried = [_checked(reference, stated_timing(reference, step).frames, recorded, noise)]
    for rates in ([reference.fps], [1 / reference.policy_dt, *_USUAL_RATES], _SCANNED_RATES.tolist()):
        if tried[-1].fits:
            return tried[-1]
        tried.append(_checked(*_search(reference, recorded, step, episodes, rates), recorded, noise))
    if tried[-1].fits:
        return tried[-1]
    return min(tried, key=lambda own: np.median(np.abs(joints_at(own.reference, own.frames) - recorded)))
