"""What studies find on ground that is not a level floor."""

from gkjax.core.findings import FindingKind, Severity

STEERED = FindingKind(
    "GROUND_NOT_LEVEL",
    Severity.NOTE,
    "On ground that is not level, trials start facing the terrain and steer to hold that heading.",
    "the ground is not level, so trials start {facing}, and a straight walk {steering}",
    "Give start.yaw_deg= for another heading, or start.steer=0 for no steering.",
)
OBSTACLES_LEFT_OUT = STEERED.reworded(
    "generated terrain takes the place of the scene's own obstacles", "Use gkjax run to try the scene as it is."
)
STUCK = FindingKind(
    "STUCK",
    Severity.FAILURE,
    "The robot stays upright at uneven ground, and gets no further although it is told to walk.",
    "the robot is stuck in {count} of {trials} trials; in the first, {where}, from {seconds:.1f} s on",
    "Look at the trial with gkjax replay, and find the hardest ground that it crosses with gkjax terrain.",
)
TERRAIN_NOT_MET = FindingKind(
    "TERRAIN_NOT_MET",
    Severity.WARNING,
    "Some trials stayed on level ground, so they say nothing about the terrain.",
    "{count} of {trials} trials never met the terrain, so they say nothing about it",
    "Face the robot toward it with start.yaw_deg=, or give more seconds.",
)
COURSE_NOT_FINISHED = TERRAIN_NOT_MET.reworded(
    "{count} of {trials} trials ended before the far side of the terrain, so they are not judged; it is {way_m:.1f} m "
    "from the start",
    "Give a forward command, and enough seconds to walk twice that far.",
)
