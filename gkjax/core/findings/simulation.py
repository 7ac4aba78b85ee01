"""Findings about how the trials were simulated: the scene, the start, the engines and the stored chunks."""

from gkjax.core.findings import FindingKind, Severity

STEP_CHANGED = FindingKind(
    "STEP_CHANGED",
    Severity.NOTE,
    "MuJoCo's step was shortened so that it divides the control period.",
    "MuJoCo's step is {step_ms:.4g} ms and not {wanted_ms:.4g} ms, to divide the control period",
    "Nothing is needed. To choose the step yourself, give params.timestep_ms.",
)
START_PENETRATES = FindingKind(
    "START_PENETRATES",
    Severity.WARNING,
    "The scene starts the robot with its feet inside the ground.",
    "the feet start {gap_mm:.0f} mm inside the floor; a base height of {height:.3f} m puts them on it",
    "Set the base's height in the scene, or give start.height=ground.",
)
START_ABOVE_FLOOR = FindingKind(
    "START_ABOVE_FLOOR",
    Severity.WARNING,
    "The scene starts the robot far above the ground.",
    "the feet start {gap_mm:.0f} mm above the floor; a base height of {height:.3f} m puts them on it",
    "Set the base's height in the scene, or give start.height=ground.",
)
START_MOVED = FindingKind(
    "START_MOVED",
    Severity.NOTE,
    "The scene starts the robot far above or inside the ground, so trials start it on the ground.",
    "the scene starts the feet {gap_mm:.0f} mm {where} the ground, so trials start with them on it, at a base height "
    "of {height:.3f} m; start.height=scene keeps the scene's",
    "Set the base's height in the scene, since your own loop starts from there.",
)
ROBOT_HELD_UP = FindingKind(
    "ROBOT_HELD_UP",
    Severity.FAILURE,
    "The robot cannot fall in this scene, so staying upright says nothing about the policy.",
    "with the ground taken away the robot still does not drop, so it is welded, hung or weightless, and its balance "
    "was not tested",
    "Remove the weld, the tether or the gravity compensation, and give the scene its gravity.",
)
CONTRACT_LIMITS_UNUSED = FindingKind(
    "CONTRACT_LIMITS_UNUSED",
    Severity.WARNING,
    "The robot used more torque than the contract allows, because the scene's limits are wider.",
    "the torque passes the contract's effort_limit on {joints}, since the scene's limits act; give limits=contract",
    "Give limits=contract.",
)
SENSORS_IDEAL = FindingKind(
    "SENSORS_IDEAL",
    Severity.NOTE,
    "Terms that read the scene's own sensors get no latency, noise or bias.",
    "MuJoCo's sensors are read as they are, so sensor latency, noise and bias do not reach {terms}",
    "Use a built-in term in place of the sensor if you want to disturb it.",
)
JOINTS_NOT_DRIVEN = FindingKind(
    "JOINTS_NOT_DRIVEN",
    Severity.WARNING,
    "The scene has actuated joints that the contract does not list.",
    "the policy does not drive {joints}; the scene's actuators there get a control of 0. To hold them, add them to "
    "the contract's joints and leave them out of action.joints",
    "Add the joints to the contract if the robot holds them.",
)
JOINTS_HELD_BY_SCENE = JOINTS_NOT_DRIVEN.reworded(
    "the policy does not drive {joints}; the scene's servos hold them as the keyframe has them",
    "Nothing is needed if the robot holds them there too.",
)
TORQUE_UNLIMITED = FindingKind(
    "TORQUE_UNLIMITED",
    Severity.WARNING,
    "Some joints can give any torque, which no real motor can.",
    "the scene states no torque limit for {joints}",
    "Add limits to the scene, or give limits=contract.",
)
DIVERGED = FindingKind(
    "DIVERGED",
    Severity.FAILURE,
    "Some simulations broke down numerically, so nothing is known about those trials.",
    "{diverged} of {trials} simulations diverged, the first after {first_s:g} s; they are not counted as falls. "
    "Try a smaller step or an implicit drive",
    "Try a smaller params.timestep_ms, or drive=native_implicit.",
)
CONTRACT_NOT_EXCLUDED = FindingKind(
    "CONTRACT_NOT_EXCLUDED",
    Severity.NOTE,
    "A failure was seen with no trace to confirm the contract, so the config may be its cause.",
    "this was seen in gkjax's own runner with no reference trace, so a silent contract error is not excluded",
    "Run gkjax repair, or record a trace in the training simulator and run gkjax verify.",
)

SCENE_LOWERED = FindingKind(
    "SCENE_LOWERED",
    Severity.NOTE,
    "The engine leaves out or changes parts of the scene, and was checked against C MuJoCo.",
    "for {engine}: {changes}",
    "Give engine=native to run the scene exactly as it is.",
)
LOWERING_MISMATCH = FindingKind(
    "LOWERING_MISMATCH",
    Severity.WARNING,
    "In a short probe the engine moved unlike C MuJoCo, so the trials ran natively.",
    "the scene as lowered for {engine} ({changes}) moves unlike the original: {agreement.different_ends} of "
    "{agreement.trials} probe walks stay upright on one engine only, and the others end {error_mm:.0f} mm apart "
    "({tolerance_mm:.0f} mm allowed) with yaw rates {agreement.yaw_rate_error:.3f} rad/s apart ({yaw_rate} allowed). "
    "The trials ran natively instead; {engine} cannot stand in for this scene",
    "Nothing is needed, but the study was slower than it could be.",
)
BUDGET_TOO_SMALL = LOWERING_MISMATCH.reworded(
    str(LOWERING_MISMATCH.wording).replace(
        "{engine} cannot stand in for this scene", "raise or remove solver_iterations"
    ),
    "Raise or remove solver_iterations.",
)
ENGINE_FALLBACK = FindingKind(
    "ENGINE_FALLBACK",
    Severity.NOTE,
    "The faster engine cannot take this scene or axis, so the trials ran natively.",
    "{reason}, so those trials ran natively",
    "Nothing is needed, but the study was slower than it could be.",
)
ENGINES_DISAGREE = FindingKind(
    "ENGINES_DISAGREE",
    Severity.WARNING,
    "Trials that were replayed natively ended differently, by more than chaos explains.",
    "{differing} of {replayed} trials that were replayed natively end otherwise than on {engine}, which is more than "
    "C MuJoCo differs from itself; the whole study ran natively instead",
    "Nothing is needed, since the result is C MuJoCo's own.",
)
FAILURES_OVERTURNED = ENGINES_DISAGREE.reworded(
    "{differing} of {replayed} trials that were replayed natively end otherwise than on {engine}; the whole of each "
    "such batch is reported natively"
)
NEAR_THE_EDGE = FindingKind(
    "NEAR_THE_EDGE",
    Severity.NOTE,
    "Some replayed trials are so near to failing that the smallest change decides how they end.",
    "{differing} of {replayed} trials that were replayed natively end otherwise than on {engine}; they are so near "
    "to failing that C MuJoCo also ends them both ways after a tiny nudge",
    "Trust the rates more than any single trial, or give confirm=all.",
)
CONTACT_OVERFLOW = FindingKind(
    "CONTACT_OVERFLOW",
    Severity.NOTE,
    "The engine's contact buffer was too small for some trials, which ran natively.",
    "{engine}'s contact buffer overflowed in {trials} trials, which ran natively instead; raise max_contacts",
    "Raise max_contacts.",
)
KEY_FOR_ANOTHER_ENGINE = FindingKind(
    "KEY_UNUSED",
    Severity.WARNING,
    "A key was given that has no effect on this run.",
    "{key} tunes {engines}, and the {ran} engine ran",
    "Remove the key.",
)

RESUMED = FindingKind(
    "RESUMED",
    Severity.NOTE,
    "Some trials were taken from an earlier run that had been interrupted.",
    "{trials} trials come from the chunks that an earlier run left in {folder}",
    "Nothing is needed. Choose another out folder to run them all again.",
)
CHUNK_DAMAGED = FindingKind(
    "CHUNK_DAMAGED",
    Severity.NOTE,
    "A stored chunk of trials could not be read, so they ran again.",
    "{file} is unreadable; its trials ran again",
    "Nothing is needed.",
)
SHARD = FindingKind(
    "SHARD",
    Severity.WARNING,
    "The result covers only one part of a study.",
    "this is shard {number} of {of}, and speaks of its own trials; gkjax merge joins them all",
    "Run the other shards, and then gkjax merge.",
)
SCENE_CHANGED = FindingKind(
    "SCENE_CHANGED",
    Severity.WARNING,
    "The scene's own file is the same, but the model that it compiles to is not.",
    "a file that the scene includes, or MuJoCo itself, has changed since the study",
    "Put back the included files, or run the study again.",
)
REPLAY_DIFFERS = FindingKind(
    "REPLAY_DIFFERS",
    Severity.WARNING,
    "The replay did not end as the stored trial did.",
    "the stored trial was {status} after {seconds:g} s and {distance_m:.3f} m on {engine}; another machine or other "
    "library versions round differently",
    "Replay it on the machine and with the versions that ran the study.",
)
EPISODE_REPLAY_DIFFERS = REPLAY_DIFFERS.reworded(
    "the stored episode was a {status} of {length} steps with a return of {total:g} on {engine}; engines, machines "
    "and versions round differently"
)
NATIVE_ENDS_OTHERWISE = FindingKind(
    "NATIVE_ENDS_OTHERWISE",
    Severity.WARNING,
    "The replay shows the trial on the engine that ran it, and C MuJoCo ends it differently.",
    "this is the trial on {engine}; natively it ends as {status} after {seconds:g} s",
    "Run the study with engine=native if this one trial matters.",
)
NO_VIDEO = FindingKind(
    "NO_VIDEO",
    Severity.NOTE,
    "No video could be made of the replay.",
    "{reason}",
    "Install OpenGL, or give video=none.",
)
