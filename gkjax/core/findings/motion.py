"""Findings about a motion tracker: how its clip is played, how well it is followed, and what is odd about it."""

from collections.abc import Sequence
from typing import Any

from gkjax.core.findings import FindingKind, Severity
from gkjax.core.findings.studies import some

Reference = Any  # of `gkjax.motion.playback`, which this package may not import


def _played(reference: Reference, contract: Any) -> str:
    clip = reference.clip
    rate = f"at {reference.fps:g} frames a second"
    if clip.fps and clip.fps != reference.fps:
        rate += f", although the file states {clip.fps:g}"
    elif not clip.fps and not contract.motion.fps:
        rate += ", which is one in each policy step"
    anchor = f"the anchor is {reference.anchor_name or 'the base'}"
    if not contract.motion.anchor:
        anchor += ", which no file states"
    heading = "" if reference.align else "; the clip is not turned to the robot's heading"
    return f"the clip in {clip.path.name} plays for {reference.seconds():.3g} s {rate}; {anchor}{heading}"


CLIP_PLAYED = FindingKind(
    "CLIP_PLAYED",
    Severity.NOTE,
    "It says which clip the policy tracked, at what rate, and with which body as its anchor.",
    _played,
    "If your controller does otherwise, give motion=, motion_fps= or set.motion.anchor=.",
)
CLIP_ENDS_SOONER = CLIP_PLAYED.reworded("the clip ends after {clip_s:g} s, so no trial lasts the {seconds:g} s asked")


def _not_followed(kind: str, first: Any, count: int, of: int) -> str:
    """`first` is the `Following` of the first trial that failed in this way."""
    at = first.worst_s
    how = {
        "ignores the clip": f"its joints make {first.followed:.0%} of the clip's motion",
        "off the pose": f"around {at.joint:.1f} s its joints are {first.worst.joint:.2f} rad off, on average",
        "off the clip": f"around {at.body:.1f} s its bodies are on average {first.worst.body:.0%} of its height off",
        "wrong height": f"around {at.height:.1f} s a body is too high or low by {first.worst.height:.0%} of its height",
        "wrong heading": f"around {at.heading:.1f} s its heading is {first.worst.heading:.1f} rad off",
    }[kind]
    return f"the robot stays up but leaves its clip in {count} of {of} trials ({kind}): in the first, {how}"


CLIP_NOT_FOLLOWED = FindingKind(
    "CLIP_NOT_FOLLOWED",
    Severity.FAILURE,
    "A motion tracker does not fall, and is far from its clip for a second or more.",
    _not_followed,
    "Run gkjax repair, and look at the trial beside its clip with gkjax replay.",
)
JOINT_TOO_FAST = FindingKind(
    "JOINT_TOO_FAST",
    Severity.WARNING,
    "A joint moves faster in the simulation than its real motor can.",
    lambda joints: (
        "faster than the motor's limit: "
        + some([f"{own.joint} {own.peak_speed:.3g} against {own.speed_limit:g} rad/s" for own in joints])
    ),
    "Slow the motion down and train again, or give the true limits with set.velocity_limit=.",
)
FALLS_UNPUSHED = FindingKind(
    "FALLS_UNPUSHED",
    Severity.WARNING,
    "Some trials that start in the middle of the clip fall with no push at all.",
    lambda times, trials: (
        f"{len(times)} of {trials} trials fall with no push, at " + some([f"{time:.1f} s" for time in times], 6)
    ),
    "See whether gkjax run falls there too. If it does not, only the sudden start on the clip is too hard.",
)


def _asks_too_much(out_of_range: Sequence[Any], too_fast: Sequence[Any], sunk: tuple[float, float] | None) -> str:
    parts = []
    for what, unit, excesses in (("range", "rad", out_of_range), ("speed", "rad/s", too_fast)):
        places = [
            f"{own.joint} at {own.at_s:.1f} s ({own.asked:.3g} {unit}, limit {own.limit:.3g})" for own in excesses
        ]
        if places:
            parts.append(f"exceeds the {what} of {some(places, 3)}")
    if sunk:
        parts.append(f"puts a foot {-sunk[0] * 1e3:.0f} mm inside the floor at {sunk[1]:.1f} s")
    return f"the clip {', and '.join(parts)}"


CLIP_ASKS_TOO_MUCH = FindingKind(
    "CLIP_ASKS_TOO_MUCH",
    Severity.WARNING,
    "The clip leaves a joint's range, is faster than a motor, or goes through the floor.",
    _asks_too_much,
    "A policy may have learned to cut such corners. If it fails at those times, retarget the clip.",
)


def _another_clip(clip: str, holds_one: bool) -> str:
    if holds_one:
        return f"{clip} is another policy's clip: this policy's file holds its own, and that is a different motion"
    return (
        f"{clip} looks like another policy's clip: in no order of its columns is it the motion that this policy's "
        "normaliser saw, unless the policy was trained on many"
    )


ANOTHER_POLICYS_CLIP = FindingKind(
    "CLIP_CLUE",
    Severity.WARNING,
    "The clip, or the way in which it is read, does not fit the robot or what the policy saw in training.",
    _another_clip,
    "Compare the clip and its settings with those of training, or run gkjax repair.",
)
COLUMNS_UNLIKE_TRAINING = ANOTHER_POLICYS_CLIP.reworded(
    "the joint order in {clip} is wrong: its columns are the motion of training only in another order"
)
COLUMNS_OUT_OF_RANGE = ANOTHER_POLICYS_CLIP.reworded(
    "the clip keeps {worst.joint} far outside its range for {worst.seconds:.3g} s, as a wrong joint order would"
)
QUATERNIONS_LIFT_FEET = ANOTHER_POLICYS_CLIP.reworded(
    "the clip's quaternion order looks like {other}: its feet rest on the floor when read so, and not as {given}"
)
RATE_UNLIKE_TRAINING = ANOTHER_POLICYS_CLIP.reworded(
    lambda given, rate, stored: (
        f"the frame rate is {given:g}, but "
        + ("the clip's own velocities" if stored else "the speeds that the policy's normaliser saw")
        + f" are those of about {rate:g} frames a second"
    )
)
HEADING_NOT_ALIGNED = ANOTHER_POLICYS_CLIP.reworded(
    "there is no heading alignment, so the robot must start facing the way that the clip does"
)
ANCHOR_UNUSUAL = ANOTHER_POLICYS_CLIP.reworded(
    lambda given, usual, exported: (
        f"the anchor is {given}, "
        + (f"and the policy's own metadata gives {usual}" if exported else f"which is on a limb; {usual} is usual")
    )
)

# verify

FOLLOWS_THE_CLIP = FindingKind(
    "CLIP_TERM_NOT_CHECKED",
    Severity.WARNING,
    "A term that comes from the clip could not be judged on this trace.",
    "{term} was not judged, since it depends on what is already wrong with the clip's other terms",
    "Give what the message asks for, or mend the other causes, and run verify again.",
)
ANCHOR_NEEDS_SCENE = FOLLOWS_THE_CLIP.reworded(
    "{term} differs from what the base alone gives, and only the robot's model can place its anchor; add scene=PATH"
)
ORDER_NEEDS_SCENE = FOLLOWS_THE_CLIP.reworded(
    "{term} is the clip with its columns in another order than the trace's joints, and nothing states their order; add "
    "scene=PATH, or set.motion.columns=[...]"
)
ANCHOR_NEEDS_POSITION = FOLLOWS_THE_CLIP.reworded("{term} was not judged; record the base's position too")
ANCHOR_NEEDS_ORIGIN = FOLLOWS_THE_CLIP.reworded(
    "{term} differs, which may only be that training moved the clip to its environment's origin; record positions "
    "from that origin"
)
CLIP_TIMING_DIFFERS = FindingKind(
    "CLIP_TIMING_DIFFERS",
    Severity.NOTE,
    "A term of the clip is right only to within about a step of its timing, as between one deploy stack and another.",
    "{term} is the clip's to within {steps:g} steps, but is interpolated or advanced otherwise than gkjax does it",
    "Nothing is needed.",
)
START_AT_ANOTHER_HEADING = "start the robot at another heading than the clip's, so that a missing alignment would show"
