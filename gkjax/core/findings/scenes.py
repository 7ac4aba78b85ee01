"""Findings about what gkjax added to a scene or changed in it, so that it runs."""

from collections.abc import Sequence

from gkjax.core.findings import FindingKind, Severity

COMPLETED_SCENE = "scene.completed.xml"  # the file in which a command leaves a scene that it changed
_MOST_NAMES = 6


def some(names: Sequence[str]) -> str:
    """List the first few names, and count the others."""
    shown = ", ".join(names[:_MOST_NAMES])
    return shown if len(names) <= _MOST_NAMES else f"{shown} and {len(names) - _MOST_NAMES} more"


FREE_BASE_ADDED = FindingKind(
    "SCENE_CHANGED",
    Severity.NOTE,
    "The scene could not run as it came, so gkjax added to it or changed it. The file itself is untouched.",
    "a free joint was added to {body}",
    f"Check the change in {COMPLETED_SCENE}, in the result's folder. You can edit that file and give it as scene=.",
)
BASE_JOINTS_REPLACED = FREE_BASE_ADDED.reworded("a free joint on {body} takes the place of {joints}")
BASE_FORCES_DROPPED = FREE_BASE_ADDED.reworded(
    "the free joint has none of the damping, armature and friction that those joints had"
)
FLOOR_ADDED = FREE_BASE_ADDED.reworded("the file has no ground, so a level floor was added, with a friction of {mu:g}")
BASE_RAISED = FREE_BASE_ADDED.reworded(
    "the file puts {body} at or under the floor, so a trial starts with the feet on the floor"
)
MOTORS_ADDED = FREE_BASE_ADDED.reworded(
    "a motor was added to each of the {count} joints, within the URDF's ranges and effort limits; its velocity limits "
    "do not act, and it states no armature"
)
SELF_COLLISION_OFF = FREE_BASE_ADDED.reworded(
    "the links collide with the floor and not with each other, since a URDF does not say which may touch"
)
MIMIC_IGNORED = FREE_BASE_ADDED.reworded("MuJoCo reads no <mimic>, so these joints move on their own: {joints}")
VISUALS_LEFT_OUT = FREE_BASE_ADDED.reworded("the URDF's visual shapes were left out, so a replay draws what collides")
MESHES_RELOCATED = FREE_BASE_ADDED.reworded("these collision meshes were found in another place or format: {files}")
INERTIA_BALANCED = FREE_BASE_ADDED.reworded(
    "a link's inertia is not that of any real body, so its three moments were replaced by their mean"
)
ATTRIBUTE_DROPPED = FREE_BASE_ADDED.reworded("<{element} {attribute}> was removed, since MuJoCo no longer has it")
ATTRIBUTE_RENAMED = FREE_BASE_ADDED.reworded("<{element} {attribute}> is now written {new}")
EXACT_INERTIA_KEPT = FREE_BASE_ADDED.reworded('<compiler exactmeshinertia> is now written inertia="exact" on each mesh')
ASSETS_LEFT_OUT = FREE_BASE_ADDED.reworded("these files are missing and are only drawn, so they were left out: {files}")
SLEEP_OFF = FREE_BASE_ADDED.reworded("sleeping was turned off, since a robot under a policy must stay awake")

ACTUATOR_DELAY = FindingKind(
    "ACTUATOR_DELAY",
    Severity.NOTE,
    "The scene's actuators have a delay, which the drives keep as a latency of their targets.",
    "the targets of {joints} arrive up to {delay_ms:g} ms late, as the delay of the scene's actuators says; "
    "action_latency_ms adds to that",
    "Nothing is needed if the robot has that delay.",
)
SCENE_AXES = FindingKind(
    "SCENE_AXES",
    Severity.NOTE,
    "The scene sets some axes for every trial, as a twin from gkjax fit does.",
    lambda axes: (
        f"the scene sets {' and '.join(f'{name}={value:.3g}' for name, value in axes.items())}, "
        "unless a trial gives its own value"
    ),
    "Give params= to replace them, or remove the scene's numerics.",
)
