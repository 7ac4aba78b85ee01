"""Where a trial starts: the key `start`, and the height that gkjax chooses where that is silent.

A scene's own height is kept unless it is far above or inside the ground. Many scenes place the base for a pose other
than the policy's, or hang it up to be lowered by hand. A robot that is dropped from there, or shot out of the floor,
fails for a reason that has nothing to do with its policy or its config.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from gkjax.core.findings import simulation
from gkjax.core.result import Finding
from gkjax.core.schema import Count, NonNegative, Number, Positive, Record

if TYPE_CHECKING:
    from gkjax.sim.robot import Robot

PENETRATION_M = 0.002
# Shares of the standing height. Unitree's Go2 scene drops the robot by 0.37 of it and Playground's Go1 starts 0.06
# inside the floor, and their policies were developed that way.
_WORTH_TELLING = 0.15
_FAR_ABOVE = 0.5
_FAR_INSIDE = 0.1


def _should_be(what: str) -> WrapValidator:
    """Refuse a value with one message, where a union would give the complaint of each of its branches."""

    def check(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(f"should be {what}") from None

    return WrapValidator(check)


StartHeight = Annotated[
    Positive | Literal["ground", "scene"] | None,
    _should_be("the base's height over the ground in metres, or ground, or scene"),
]
StartYaw = Annotated[Number | Literal["random"] | None, _should_be("a heading in degrees, or random")]
StartFrame = Annotated[Count | Literal["random"] | None, _should_be("the number of a frame of the clip, or random")]


class Start(Record):
    """Where a legged robot starts. With None, gkjax chooses.

    Attributes:
        height: The base's height over the ground in m, the lowest foot on the ground, or the scene's own.
        yaw_deg: The heading, to the left of the scene's x. By default each seed draws one, which on terrain is near 0.
        frame: The frame of its clip at which a motion tracker starts, in the clip's own pose and at its speed. By
            default it starts standing, with the clip at its beginning.
        steer: The turn in rad/s that is commanded for each rad by which a straight walk has left its first heading.
            By default it is 0.5 on terrain, and 0 on a level floor.
    """

    height: StartHeight = None
    yaw_deg: StartYaw = None
    frame: StartFrame = None
    steer: NonNegative | None = None


def start_clearance(robot: "Robot", wanted: StartHeight, standing_height: float) -> float:
    """Return the gap in m between the lowest foot and the ground at the start of a trial.

    Args:
        robot: The robot, as its scene places it.
        wanted: The user's `start.height`.
        standing_height: The height of the robot's centre over the lowest foot, in the pose that the trial starts in.
    """
    in_scene = robot.clearance + (robot.standing_height - standing_height)
    if wanted is None:
        return in_scene if -_FAR_INSIDE <= in_scene / standing_height <= _FAR_ABOVE else 0.0
    if isinstance(wanted, str):
        return in_scene if wanted == "scene" else 0.0
    return wanted + robot.centre_m - standing_height


def start_findings(robot: "Robot", wanted: StartHeight = None) -> list[Finding]:
    """Return a finding if gkjax moved the start, or if the robot starts inside the ground or well above it."""
    gap = start_clearance(robot, wanted, robot.standing_height)
    height = robot.start_ground_height + robot.standing_height - robot.centre_m
    if wanted is None and gap != robot.clearance:
        where = "above" if robot.clearance > 0 else "inside"
        return [simulation.START_MOVED(gap_mm=abs(robot.clearance) * 1e3, where=where, height=height)]
    if gap < -PENETRATION_M:
        return [simulation.START_PENETRATES(gap_mm=-gap * 1e3, height=height)]
    if gap > _WORTH_TELLING * robot.standing_height:
        return [simulation.START_ABOVE_FLOOR(gap_mm=gap * 1e3, height=height)]
    return []
