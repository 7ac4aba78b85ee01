"""Boundary A for a motion tracker: the terms that come from its clip, and the mistakes that only they can have.

`clip_timing` finds how the recorded code played the clip. The anchor's orientation is then rebuilt under each usual
mistake, with the turn between the clip's world and the robot's left free, so that a missing alignment shows by itself.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import observation_columns
from gkjax.contract.terms import MOTION_JOINT_KINDS, MOTION_KINDS
from gkjax.core import rotations
from gkjax.core.findings import mismatches
from gkjax.core.findings import motion as catalogue
from gkjax.core.findings.mismatches import Mismatch
from gkjax.core.result import Finding
from gkjax.diagnosis.verify.clip_timing import (
    SLACK_STEPS,
    ClipTiming,
    find_timing,
    joints_at,
    nearby_frames,
    stated_timing,
)
from gkjax.motion.playback import Reference, motion_term, orientation_columns
from gkjax.motion.skeleton import BodyPose
from gkjax.trace import ChannelName, Trace
from gkjax.trace.model import UNKNOWN_GAP

_ORIENTATION = "motion_anchor_ori_b"
_SAME_RATE = 0.01  # some stacks spread a clip's frames over one frame more than it has
_FITS = 2e-3  # the mean error of a rebuilt orientation that is as good as exact
_ROUGHLY_FITS = 0.02  # and of one that is off only by its timing
_CLEARLY_BETTER = 3.0  # times
_SAME_HEADING = 0.02  # rad
_NEAR_HEADING = 0.3  # rad; code that aligns a moment earlier, or by another body, is off by less
_ALIKE = 0.8  # a correlation
_NEAR_THE_ROBOT = 0.3  # rad
_PREFERRED = 1.3  # times the error, within which the simpler of two readings is taken


@dataclass
class ClipTerm:
    """What the contract makes of one term of the motion on each row of a trace.

    Attributes:
        values: Its raw value, with the clip played from where the trace played it.
        slack: How far the raw value may be off because the clip is interpolated or advanced a little differently.
        known: The rows on which it can be judged.
        wrong: The mistakes that were found while the trace's own way of playing was fitted.
        if_unexplained: What to name if no simpler mistake explains the term.
        unchecked: Why it cannot be judged at all.
        in_doubt: Why a difference that nothing explains may be no mistake.
    """

    values: np.ndarray
    slack: np.ndarray
    known: np.ndarray
    wrong: list[Mismatch] = field(default_factory=list)
    if_unexplained: Mismatch | None = None
    unchecked: Finding | None = None
    in_doubt: Finding | None = None


class _AnchorReading(NamedTuple):
    """One way to build the anchor's orientation, with the turn of the clip's world in each row's episode."""

    wrong: tuple[Mismatch, ...]
    turn: np.ndarray
    error: float


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first = first - first.mean(axis=0)
    second = second - second.mean(axis=0)
    return np.asarray(np.sum(first * second, axis=0) / np.sqrt(np.sum(first**2, 0) * np.sum(second**2, 0) + 1e-18))


def _as_matrix(columns: np.ndarray) -> np.ndarray:
    """Complete the first two columns of rotation matrices, which are given row by row."""
    two = columns.reshape(-1, 3, 2)
    return np.concatenate([two, np.cross(two[..., 0], two[..., 1])[..., None]], axis=-1)


class PlayedClip:
    """The clip as a trace played it.

    Args:
        trace: The trace.
        contract: A contract that has a motion.
        reference: Its clip, on a skeleton that takes the contract's joints.
        recorded: The newest frame of each term in the trace, by the term's name.

    Attributes:
        terms: What the contract makes of each term of the motion, by its name.
        hides_alignment: Whether every episode starts so near the clip's own heading that no alignment would show.
    """

    def __init__(
        self, trace: Trace, contract: Contract, reference: Reference, recorded: Mapping[str, np.ndarray]
    ) -> None:
        self._trace = trace
        self._contract = contract
        self._stated = reference
        self._recorded = recorded
        is_cut = np.diff(trace.ticks) >= UNKNOWN_GAP
        self._episodes = np.split(np.arange(len(trace.obs)), np.flatnonzero(trace.reset[1:] | is_cut) + 1)
        self._episode_start = np.concatenate([np.full(len(rows), rows[0]) for rows in self._episodes])
        self._joint_pos = trace.by_joint(ChannelName.JOINT_POS, contract.joints)
        self._quat = trace.at_steps(ChannelName.BASE_QUAT)
        self._links = reference.skeleton.poses(self._joint_pos)
        self._wrong: list[Mismatch] = []
        self._foreign: Mismatch | None = None
        self._order_is_open = False
        self.hides_alignment = False
        self.timing = self._find_timing()
        self._known = self.timing.frames <= reference.last
        self._anchor_wrong: list[Mismatch] = []
        self._turn = self._find_turn()
        self.terms = {name: self._term(name) for name, term in contract.terms.items() if term.kind in MOTION_KINDS}

    def base_due(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the height and the orientation that the clip asks of the base on each row."""
        played = self.timing.reference
        base = played.at(np.clip(self.timing.frames, 0, played.last))[1]
        return base.position[:, 2], base.quat

    def _observed(self, *kinds: str) -> tuple[str, np.ndarray] | None:
        """Return the name and the raw value of a term of these kinds, unless a filter or a zero scale hides it."""
        for name, term in self._contract.terms.items():
            if term.kind in kinds and term.filter == 1 and 0 not in term.scale:
                return name, self._recorded[name] / term.scale
        return None

    def _noise(self, name: str) -> float:
        stated = self._trace.manifest.obs_noise
        return stated.get(name, stated.get(self._contract.terms[name].kind, 0.0))

    @property
    def _order_is_a_guess(self) -> bool:
        """A CSV follows the robot's SDK. If no file and no scene gives that order, the trace's own stands in."""
        motion = self._contract.motion
        assert motion
        clip = self._stated.clip
        is_stated = motion.columns or motion.sdk_order or clip.joint_names or self._stated.skeleton.has_lengths
        return clip.kind == "csv" and not is_stated

    def _find_timing(self) -> ClipTiming:
        step = self._trace.episode_step
        stated = stated_timing(self._stated, step)
        observed = self._observed("motion_command", "motion_joint_pos")
        if observed is None:
            return stated
        name, values = observed
        term = self._contract.terms[name]
        joint_pos = values[:, : len(self._contract.joints)]
        looks_at = np.maximum(step - term.delay_steps, 0) + term.ahead[0]
        found = find_timing(self._stated, joint_pos, looks_at, self._episodes, self._noise(name))
        frames = found.frames + (step - looks_at) * found.reference.fps * self._contract.policy_dt
        if found.fits:
            if self._order_is_a_guess and found.reference.columns != self._stated.columns:
                self._stated = replace(self._stated, columns=found.reference.columns)
                self._order_is_open = True
            self._wrong = list(self._timing_mismatches(found.reference, frames))
            played = found.reference if self._wrong else self._stated
            return ClipTiming(played, frames, True)
        for timing in (stated, found._replace(reference=self._stated, frames=frames)):
            likeness = np.abs(_correlations(joint_pos, joints_at(self._stated, timing.frames)))
            if np.mean(likeness > _ALIKE) > 0.75:  # it is this clip, with a mistake such as a sign or a scale
                return timing._replace(fits=False)
        if self._looks_like_a_clip(name, values):
            self._foreign = mismatches.other_clip(self._stated.clip.path.name)
        return stated._replace(fits=False)

    def _looks_like_a_clip(self, name: str, values: np.ndarray) -> bool:
        """Say whether a term holds some motion of this robot, and not another term's columns or a scaled clip."""
        count = len(self._contract.joints)
        joint_pos = values[:, :count]
        if self._contract.terms[name].kind == "motion_command":
            within = ~self._trace.reset[1:]
            change = np.diff(joint_pos, axis=0)[within]
            if _correlations(change.ravel(), values[:-1, count : 2 * count][within].ravel()) < _ALIKE:
                return False
            if self._trace.manifest.kind == "harness":
                return True
        return bool(np.abs(joint_pos - self._joint_pos).mean() < _NEAR_THE_ROBOT)

    def _timing_mismatches(self, played: Reference, frames: np.ndarray) -> Iterator[Mismatch]:
        stated = self._stated
        if not math.isclose(played.fps, stated.fps, rel_tol=_SAME_RATE + 1 / stated.clip.frames):
            yield mismatches.clip_rate(played.fps, stated.fps)
        moved = [(ours, theirs) for ours, theirs in zip(stated.columns, played.columns) if ours != theirs]
        if moved:
            yield mismatches.clip_columns(moved)
        lag = -float(np.max(frames[self._trace.reset], initial=-math.inf)) / max(played.fps * stated.policy_dt, 1)
        if SLACK_STEPS < lag < math.inf:
            yield mismatches.clip_lag(lag)

    def _anchor(self, link: int, quat: np.ndarray | None = None) -> np.ndarray:
        """Return the orientation of one of the robot's links on each row."""
        return np.asarray(rotations.compose(self._quat if quat is None else quat, self._links.quat[:, link]))

    def _clip_links(self, frames: np.ndarray) -> BodyPose:
        played = self.timing.reference
        return played.posed(np.clip(frames, 0, played.last))

    def _anchor_readings(self, frames: np.ndarray) -> Iterator[tuple[tuple[Mismatch, ...], np.ndarray, np.ndarray]]:
        """Yield each way to find the two orientations: its mistakes, the robot's anchor, and the clip's."""
        played = self.timing.reference
        anchor = played.anchor
        clip = self._clip_links(frames).quat
        own = self._anchor(anchor)
        yield (), own, clip[:, anchor]
        for link in dict.fromkeys((played.held, 0)):  # the recorded code may have had the clip in another format
            to_anchor = rotations.compose(rotations.inverse(clip[:, link]), clip[:, anchor])
            for shift, orders in ((-1, ("xyzw", "wxyz")), (1, ("wxyz", "xyzw"))):
                misread = rotations.compose(np.roll(clip[:, link], shift, axis=1), to_anchor)
                yield (mismatches.clip_quaternion(*orders),), own, misread
        for shift, mismatch in ((-1, mismatches.XYZW_READ_AS_WXYZ), (1, mismatches.WXYZ_READ_AS_XYZW)):
            yield (mismatch,), self._anchor(anchor, np.roll(self._quat, shift, axis=1)), clip[:, anchor]
        stated = played.anchor_name
        for link, body in enumerate(played.skeleton.bodies):
            if link != anchor and body:
                yield (mismatches.other_anchor(body, stated, "both"),), self._anchor(link), clip[:, link]
                yield (mismatches.other_anchor(body, stated, "robot"),), self._anchor(link), clip[:, anchor]
                yield (mismatches.other_anchor(body, stated, "clip"),), own, clip[:, link]

    def _fitted(
        self, wrong: tuple[Mismatch, ...], own: np.ndarray, clip: np.ndarray, seen: np.ndarray
    ) -> _AnchorReading:
        """Find the turn about the vertical that best makes `seen` the clip's anchor in the frame of the robot's."""
        world = _as_matrix(orientation_columns(own)) @ _as_matrix(seen) @ _as_matrix(orientation_columns(clip)).mT
        pointers = (world[:, 0, 0] + world[:, 1, 1] + 1j * (world[:, 1, 0] - world[:, 0, 1])) * self._known
        turn = np.concatenate([np.full(len(rows), np.angle(pointers[rows].sum())) for rows in self._episodes])
        rebuilt = rotations.compose(rotations.inverse(own), rotations.compose(rotations.from_yaw(turn), clip))
        return _AnchorReading(wrong, turn, float(np.abs(orientation_columns(rebuilt) - seen)[self._known].mean()))

    def _stated_turns(self) -> list[np.ndarray]:
        """Return the turn of each row's episode as the contract aligns it, and then as stacks do that use the base."""
        start = self._episode_start
        anchor = self._stated.anchor
        clip = self._clip_links(self.timing.frames[start]).quat
        turns = []
        for own, theirs in ((anchor, anchor), (anchor, 0), (0, 0)):
            yaws = rotations.roll_pitch_yaw(np.array([self._anchor(own)[start], clip[:, theirs]]))[2]
            turns.append((yaws[0] - yaws[1]) * self._stated.align)
        return turns

    def _find_turn(self) -> np.ndarray:
        """Name any mistake in the anchor's orientation, and return the turn that the contract's own terms then take."""
        stated = self._stated_turns()
        observed = self._observed(_ORIENTATION)
        if observed is None or not self._known.any() or self._contract.terms[observed[0]].delay_steps:
            return stated[0]
        name, values = observed
        seen = values[:, :6]
        frames = (
            self.timing.frames
            + self._contract.terms[name].ahead[0] * self.timing.reference.fps * self._stated.policy_dt
        )
        ways = list(self._anchor_readings(frames))
        readings = [self._fitted(*way, seen) for way in ways]
        _, own, clip = ways[0]
        layouts = {
            mismatches.COLUMN_BY_COLUMN: seen.reshape(-1, 2, 3).mT.reshape(-1, 6),
            mismatches.TRANSPOSED_ROTATION: _as_matrix(seen).mT[..., :2].reshape(-1, 6),
        }
        readings += [self._fitted((mismatch,), own, clip, decoded) for mismatch, decoded in layouts.items()]
        noise = self._noise(name) / 2  # the mean size of uniform noise
        least = min(reading.error for reading in readings)
        best = next(reading for reading in readings if reading.error <= _PREFERRED * least + 1e-6)
        if best.error > _ROUGHLY_FITS + _PREFERRED * noise:
            return stated[0]
        if readings[0].error > max(_CLEARLY_BETTER * (best.error - noise), _FITS) + _PREFERRED * noise:
            self._anchor_wrong = list(best.wrong)
            return stated[0]
        self._anchor_wrong = self._heading_mismatches(readings[0].turn, stated, noise)
        return stated[0] if self._anchor_wrong else readings[0].turn

    def _heading_mismatches(self, found: np.ndarray, stated: list[np.ndarray], noise: float) -> list[Mismatch]:
        """Training aligns nothing, since it starts the robot on the clip. So a golden trace may be a little off."""
        rows = self._known & self._trace.reset[self._episode_start]
        if not rows.any():
            return []

        def apart(turn: np.ndarray | float) -> float:
            return float(np.abs(np.angle(np.exp(1j * (found - turn))))[rows].max())

        gap = min(map(apart, stated))
        same = _SAME_HEADING + noise
        is_unturned = apart(0.0) < same / 4
        is_training = self._trace.manifest.kind == "golden"
        self.hides_alignment = self._stated.align and is_unturned and gap < same and not is_training
        if is_unturned and gap > (_NEAR_HEADING if is_training else same):
            return [mismatches.heading_not_aligned(gap)]
        return [mismatches.heading_off(gap)] if gap > _NEAR_HEADING else []

    def _raw(self, name: str, frames: np.ndarray) -> np.ndarray:
        """Return a term as the contract's own rate and order of columns give it, from the trace's first frames."""
        term = self._contract.terms[name]
        played = self.timing.reference
        per_step = played.fps * played.policy_dt
        trace = self._trace
        has_place = trace.has(ChannelName.BASE_POS)
        position = trace.at_steps(ChannelName.BASE_POS) if has_place else np.zeros((len(frames), 3))
        own = BodyPose(position, self._quat).then(self._links.of_link(played.anchor))
        turn = rotations.from_yaw(self._turn)
        start = self._episode_start
        shift = position[start] - rotations.rotate(
            turn, played.at(np.clip(self.timing.frames[start], 0, played.last))[1].position
        )
        is_placed = trace.manifest.kind == "harness"  # training leaves the clip where it is
        placement = BodyPose(shift * (is_placed, is_placed, 0), turn)
        parts = []
        for ahead in term.ahead:
            due = np.clip(frames + ahead * per_step, 0, played.last)
            frame, base = played.at(due)
            offset = own
            if term.kind not in (*MOTION_JOINT_KINDS, "motion_phase"):
                spine, numbers = played.skeleton.only([played.anchor])
                offset = own.inverse().then(
                    placement.then(base).then(spine.poses(frame.joint_pos).of_link(numbers[played.anchor]))
                )
            parts.append(
                motion_term(term.kind, frame, np.arange(len(self._contract.joints)), offset, due / played.last)
            )
        return np.hstack(parts)

    def _term(self, name: str) -> ClipTerm:
        kind = self._contract.terms[name].kind
        values = self._raw(name, self.timing.frames)
        slack = np.max([np.abs(self._raw(name, near) - values) for near in nearby_frames(self.timing)], axis=0)
        term = ClipTerm(values, slack, self._known)
        witness = self._observed("motion_command", "motion_joint_pos")
        if witness and name == witness[0]:
            term.wrong = self._wrong
            term.if_unexplained = self._foreign
            if self._order_is_open and not self._wrong:
                term.unchecked = catalogue.ORDER_NEEDS_SCENE(term=name)
        elif self._foreign or (self._wrong and kind != _ORIENTATION):
            term.unchecked = catalogue.FOLLOWS_THE_CLIP(term=name)
        elif kind == _ORIENTATION:
            term.wrong = self._anchor_wrong
            term.slack += slack.mean() / 4  # the fitted turn takes up some of a difference in timing
            if self._wrong or not self.timing.fits:
                term.in_doubt = catalogue.FOLLOWS_THE_CLIP(term=name)
            elif not (self._stated.skeleton.has_lengths or self._stated.anchor):
                term.in_doubt = catalogue.ANCHOR_NEEDS_SCENE(term=name)
        elif kind == "motion_anchor_pos_b":
            term.known = term.known & self._trace.reset[self._episode_start]
            if self._anchor_wrong:
                term.unchecked = catalogue.FOLLOWS_THE_CLIP(term=name)
            elif not self._trace.has(ChannelName.BASE_POS):
                term.unchecked = catalogue.ANCHOR_NEEDS_POSITION(term=name)
            elif not self._stated.skeleton.has_lengths:
                term.in_doubt = catalogue.ANCHOR_NEEDS_SCENE(term=name)
            elif self._trace.manifest.kind == "golden":
                term.in_doubt = catalogue.ANCHOR_NEEDS_ORIGIN(term=name)
        return term


def played_clip(trace: Trace, contract: Contract, reference: Reference) -> PlayedClip:
    """Find how a trace played a contract's clip, from each term's newest frame where the contract puts it."""
    newest = {name: trace.obs[:, frames[0]] for name, frames in observation_columns(contract).items()}
    return PlayedClip(trace, contract, reference, newest)
