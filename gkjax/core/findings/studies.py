"""Findings about what a policy does: from `run`, `task`, `grid`, `envelope`, `margins`, `check` and a sweep."""

from collections.abc import Mapping, Sequence

from gkjax.core.findings import FindingKind, Severity
from gkjax.core.findings.simulation import ENGINES_DISAGREE, KEY_FOR_ANOTHER_ENGINE, SHARD

Command = Sequence[float]
_AXES = ("vx", "vy", "wz")
_UNITS = ("m/s", "m/s", "rad/s")


def describe(command: Command) -> str:
    """Return a velocity command in words, such as `vx 0.5 m/s, wz 0.2 rad/s`."""
    parts = [f"{axis} {value:g} {unit}" for axis, value, unit in zip(_AXES, command, _UNITS) if value]
    return ", ".join(parts) or "standing"


def some(names: Sequence[str], shown: int = 4) -> str:
    """List the first few names, and say how many more there are."""
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def ignored_stretch(axis: int, low: float, high: float, whole: bool) -> str:
    """Word the commands that are ignored on one axis."""
    return f"{_AXES[axis]} from {low:g} to {high:g} {_UNITS[axis]}" + (" (its whole range)" if whole else "")


# Walking and falling

COMMAND_IGNORED = FindingKind(
    "COMMAND_IGNORED",
    Severity.WARNING,
    "The robot hardly responds to the command on one axis.",
    "{axis}: {achieved:.3f} achieved for a command of {command:g}",
    "Run gkjax envelope to see which commands it follows.",
)
COMMAND_NOT_FOLLOWED = FindingKind(
    "COMMAND_NOT_FOLLOWED",
    Severity.FAILURE,
    "On one axis the robot moves far from its command: too little, too much, the wrong way, or unasked.",
    "{axis}: {achieved:.2f} achieved for a command of {command:g} ({kind}), in {count} of {trials} trials",
    "Run gkjax repair. If the config is right, the policy needs more training.",
)
POLICY_HABIT = FindingKind(
    "POLICY_HABIT",
    Severity.NOTE,
    "The robot follows its command imperfectly, by no more than healthy policies do.",
    "{axis}: {achieved:.2f} achieved for a command of {command:g} ({kind}); healthy policies have such habits",
    "Nothing is needed, unless the robot must track more closely.",
)
JITTER = FindingKind(
    "JITTER",
    Severity.FAILURE,
    "The joint targets swing back and forth at every control step, which would shake real motors.",
    "the joint targets reverse by {size:.2g} rad rms at every step, and {line:g} is the most that passes",
    "Check the control rate and the scale of the joint velocities, or train with a penalty on the action rate.",
)
TREMOR = POLICY_HABIT.reworded(
    "the joint targets reverse by {size:.2g} rad rms at every step, which is high, but under the line of {line:g}"
)
POLICY_NOT_FINITE = FindingKind(
    "POLICY_NOT_FINITE",
    Severity.FAILURE,
    "The policy gave an action that is NaN, infinite or absurdly large. The trial ends there, and fails.",
    "{policy} gives an action that is not a usable number in {count} of {trials} trials, first after {first_s:g} s",
    "Check the export and its normaliser for a division by zero, or the root or logarithm of a negative number.",
)
TRACKING_NOT_JUDGED = FindingKind(
    "NOT_JUDGED",
    Severity.WARNING,
    "Some commands were too brief or too small to tell a robot that follows them from one that does not.",
    "{count} trials were judged on falls alone; tracking takes {seconds:g} s or more of a command to judge",
    "Hold the command for longer.",
)
SEGMENTS_NOT_JUDGED = TRACKING_NOT_JUDGED.reworded(
    lambda starts: f"the commands at {some([f'{start:g} s' for start in starts])} are too brief or too small to judge"
)
TORQUE_SATURATED = FindingKind(
    "TORQUE_SATURATED",
    Severity.WARNING,
    "Some joints spend much of the time at their torque limit.",
    lambda shares: "time at the torque limit: " + ", ".join(f"{joint} {share:.0%}" for joint, share in shares.items()),
    "Compare the scene's torque limits with those of training.",
)
PD_MARGIN_EXCEEDED = FindingKind(
    "PD_MARGIN_EXCEEDED",
    Severity.WARNING,
    "The drive is numerically unstable, so the falls may not be the policy's.",
    "{drive} is unstable here: {joint} has a PD margin of {margin:.3g}, over {limit}; the falls say little about the "
    "policy",
    "Use a smaller step, an implicit drive, or the armature that training had.",
)
FALL_TIME = FindingKind(
    "FALL_TIME",
    Severity.NOTE,
    "When the robot falls, beside how long it lasts with no policy at all.",
    "the median fall comes at {median:.3g} s; with zero actions it falls at {zero_action:.3g} s",
    "If it falls sooner than with zero actions, the policy is pushing it over: run gkjax repair.",
)
FALL_TIME_STANDS_LIMP = FALL_TIME.reworded(
    "the median fall comes at {median:.3g} s; with zero actions it stays up for {seconds:g} s"
)

# task and grid

TASK_NOT_ATTRIBUTED = FindingKind(
    "TASK_NOT_ATTRIBUTED",
    Severity.NOTE,
    "A task failed, and there is no training model on which to try it too.",
    "with no source model to run the same task on, the failure cannot be laid on the policy or on the physics",
    "Record a trace in the training simulator, and run gkjax verify with the same task.",
)
LENGTH_ASSUMED = FindingKind(
    "LENGTH_ASSUMED",
    Severity.NOTE,
    "The schedule does not say when it ends.",
    "the task ends at {seconds:g} s; set seconds to change that",
    "Give seconds= if the last command should last longer or shorter.",
)
NOTHING_HELD = FindingKind(
    "NOTHING_HELD",
    Severity.WARNING,
    "The task holds the arms, and the robot has none.",
    "this robot has no arms to hold",
    "Name the joints to hold with hold=.",
)
COMMAND_OUT_OF_RANGE = FindingKind(
    "COMMAND_OUT_OF_RANGE",
    Severity.WARNING,
    "The task gives a command that the policy was not trained for.",
    lambda at, command: f"at {at:g} s, {describe(command)} is outside the contract's command range",
    "Keep the schedule inside the range.",
)
AXIS_WITHOUT_EFFECT = FindingKind(
    "AXIS_WITHOUT_EFFECT",
    Severity.WARNING,
    "Every value of an axis gave the same motion, so the axis tested nothing.",
    "{axis} changes nothing in this scene at these values",
    "Choose other values, or an axis that this scene responds to.",
)

# envelope

FALLS = FindingKind(
    "FALLS",
    Severity.FAILURE,
    "The robot falls at some commands inside its range, with nothing disturbing it.",
    "it falls on {falls} of {commands} commands, with no push",
    "Run gkjax repair, or keep the commands inside what it follows.",
)
DEAD_ZONE = FindingKind(
    "DEAD_ZONE",
    Severity.WARNING,
    "From standing, the robot ignores small commands on an axis.",
    lambda **stretch: f"from standing, it ignores {ignored_stretch(**stretch)}",
    "Keep commands outside that range, or train with more small commands. Do not scale the command.",
)
STANDS_BY_DESIGN = FindingKind(
    "STANDS_BY_DESIGN",
    Severity.NOTE,
    "The robot ignores the commands at which it was trained to stand.",
    "it ignores {axes} below the contract's stand threshold of {threshold:g}",
    "Nothing is needed.",
)
WRONG_SIGN = FindingKind(
    "WRONG_SIGN",
    Severity.FAILURE,
    "The robot moves against its command.",
    lambda axis, commands: f"it moves the opposite way at {axis} {', '.join(f'{value:g}' for value in commands)}",
    "Check the signs of the command and of the IMU's axes.",
)
SMALL_WRONG_SIGN = POLICY_HABIT.reworded(
    lambda axis, commands: (
        f"it moves the opposite way at {axis} {', '.join(f'{value:g}' for value in commands)}, and the right way at "
        "larger commands; that is the policy's own habit"
    )
)
AXIS_NOT_FOLLOWED = FindingKind(
    "AXIS_NOT_FOLLOWED",
    Severity.FAILURE,
    "In one direction the robot follows none of the large commands, from standing or while it walks.",
    "{axis} is not followed, from standing or while walking: at best {achieved:.2f} for a command of {command:g}",
    "Check the command's scale, or train on that axis. If it is not meant to be used, state set.commands.limits.",
)
BASIC_COMMAND_NOT_FOLLOWED = COMMAND_NOT_FOLLOWED.reworded(
    lambda command, achieved, kinds: (
        f"at {describe(command)} it achieves vx {achieved[0]:.2f}, vy {achieved[1]:.2f}, wz {achieved[2]:.2f} "
        f"({', '.join(kinds)})"
    )
)
PROBE_KEYS_UNUSED = KEY_FOR_ANOTHER_ENGINE.reworded("with probes=false, nothing uses {keys}")
RANGE_ASSUMED = FindingKind(
    "RANGE_ASSUMED",
    Severity.NOTE,
    "No file says which commands the policy is meant to follow.",
    "the contract states no command range, so a usual one was swept; give it with set.commands.limits",
    "Give the range with set.commands.limits.",
)
BACKWARDS_NOT_PROMISED = FindingKind(
    "BACKWARDS_NOT_PROMISED",
    Severity.WARNING,
    "The robot fails only when it is told to walk backwards, which many policies are never trained to do.",
    "it {fails} when told to walk backwards, and no file says whether it was trained to",
    "Give the range that it was trained for with set.commands.limits, and keep the commands inside it.",
)


_IN_THE_PRESENT = {"fell": "falls", "diverged": "diverges"}


def _stands_still(commands: Sequence[tuple[float, ...]]) -> str:
    others = f" and at {len(commands) - 1} more small commands" if len(commands) > 2 else ""
    named = commands[:1] if others else commands
    return f"at {' and at '.join(map(describe, named))}{others} the robot stands still"


HYSTERESIS = FindingKind(
    "HYSTERESIS",
    Severity.WARNING,
    "At one command the robot either stands or walks, depending on what it did before.",
    lambda commands: f"{_stands_still(commands)}, but after a kick it keeps moving",
    "Command zero to stop, and not a small speed.",
)
KICK_NOT_SURVIVED = FindingKind(
    "KICK_NOT_SURVIVED",
    Severity.WARNING,
    "A moderate kick fells the robot while it stands.",
    lambda commands, status: f"{_stands_still(commands)}, but after a kick it {_IN_THE_PRESENT.get(status, status)}",
    "Train with pushes while standing.",
)
PUSHES_NOT_SURVIVED = FindingKind(
    "PUSHES_NOT_SURVIVED",
    Severity.WARNING,
    "Repeated kicks or punches fell the robot while it walks.",
    "{survived} of {trials} seeds survive {kind} every 5 s for {seconds:g} s",
    "Find the push that it does take with gkjax margins, and train with pushes if that is small.",
)
FRAGILE = FindingKind(
    "FRAGILE",
    Severity.WARNING,
    "One change to the physics stops the robot from walking.",
    "with {axis} {value:g}, {walks} of {trials} seeds walk",
    "Randomise that quantity in training, or make sure of it on the robot.",
)
FRAGILE_NUMERICALLY = FRAGILE.reworded(
    f"{FRAGILE.wording}; the drive is numerically unstable there", "Use a smaller step or an implicit drive."
)
EDGE_MOVED = ENGINES_DISAGREE.reworded(
    "the {axis} edge found on {engine} at {found:+.2f} is at {exact:+.2f} natively; the native one is reported"
)

# margins

BRACKET_OPEN = FindingKind(
    "BRACKET_OPEN",
    Severity.NOTE,
    "Beyond a margin, the failure rate was not shown to be over 5% either.",
    "past {value:g}, {axis} is neither shown safe nor shown to fail up to {searched_to:g}",
    "Run gkjax grid on that axis with more seeds.",
)
FALLS_WHEN_COMBINED = FindingKind(
    "FALLS_WHEN_COMBINED",
    Severity.WARNING,
    "Moderate disturbances fell the robot when they all act at once.",
    "with all disturbances together, each in the range listed, it falls in {fall_rate:.0%} of trials",
    "Narrow the ranges with together= to find which of them matter.",
)

# check

_STABLE_DRIVE = "use a smaller step, an implicit drive, or the armature that training had"


def _unlike_sides(pairs: int, mismatched: Mapping[str, Sequence[Sequence[str]]]) -> str:
    parts = []
    for name, own in mismatched.items():
        if own:
            parts.append(f"{name} on {len(own)} ({some([left for left, _ in own], 2)})")
    return f"of {pairs} mirrored pairs, the sides differ in {'; '.join(parts)}; is a list in the wrong joint order?"


def largest_pd_margin(margin: float, joint: str, step_s: float, limit: float) -> str:
    """Word the PD margin of the joint that is nearest to being unstable."""
    return f"the largest is {margin:.3g}, on {joint} at {step_s * 1e3:.4g} ms (limit {limit})"


def counted_modes(drive: str, unstable: int, tipping: int, drift: int) -> str:
    """Word how many modes of each kind grow."""
    kinds = f"{unstable} unstable and {tipping} tipping, beside {drift} of slow drift"
    return f"modes outside the unit circle under {drive}: {kinds}"


SYMMETRY = FindingKind(
    "SYMMETRY",
    Severity.FAILURE,
    "The contract gives the left and right sides different poses or gains.",
    _unlike_sides,
    "Compare those fields with the training config, with gkjax deviation.",
)
PD_MARGIN = FindingKind(
    "PD_MARGIN",
    Severity.FAILURE,
    "A joint's gains are too high for an explicit PD loop at this step.",
    lambda drive, joints, **worst: (
        f"{largest_pd_margin(**worst)}; {drive} is unstable on {some(joints)}: {_STABLE_DRIVE}"
    ),
    "Use a smaller physics step or an implicit drive, or add armature to the scene.",
)
PD_MARGIN_IF_EXPLICIT = PD_MARGIN.reworded(
    lambda drive, **worst: f"{largest_pd_margin(**worst)}; {drive} is safe, but an explicit PD loop would not be"
)
PD_MARGIN_NOT_SEEN = PD_MARGIN.reworded(
    lambda drive, **worst: f"{largest_pd_margin(**worst)}, but in simulations under {drive} no such joint vibrates"
)
LINEAR_MODES = FindingKind(
    "LINEAR_MODES",
    Severity.FAILURE,
    "The robot under its PD drive, with no policy, has a vibration that grows, and a simulation shows it.",
    lambda fastest_s, joint, **counts: (
        f"{counted_modes(**counts)}; the fastest grows in {fastest_s:.2g} s, mostly at {joint}: {_STABLE_DRIVE}"
    ),
    "Use a smaller physics step or an implicit drive, or add armature to the scene.",
)
COMMAND_RANGE = FindingKind(
    "COMMAND_RANGE",
    Severity.WARNING,
    "Some commands that the robot may be given are untrained, or ignored.",
    lambda problems: "; ".join(problem.message for problem in problems),
    "Keep commands inside what the policy follows.",
)
LIMITS_EXCEED_TRAINED = COMMAND_RANGE.reworded("the {axis} limits {limits} exceed the trained {trained}")
LIMIT_IN_DEAD_ZONE = COMMAND_RANGE.reworded("the {axis} limit {limit:g} lies in a dead zone")
SCHEDULED_OUTSIDE = COMMAND_RANGE.reworded(
    lambda command, trained: (
        f"the scheduled {describe(command)} is outside the {'trained range' if trained else 'limits'}"
    )
)
SCHEDULED_IN_DEAD_ZONE = COMMAND_RANGE.reworded(
    lambda command: f"the scheduled {describe(command)} lies in a dead zone"
)
LIMIT_DIFFERENCE_ACTIVE = FindingKind(
    "LIMIT_DIFFERENCE_ACTIVE",
    Severity.WARNING,
    "The contract and the scene limit a joint's torque differently, and a walk reaches the lower limit.",
    lambda rows: (
        "contract and scene differ, and a walk reaches the lower limit, on "
        + some([f"{row.joint} ({row.contract:g} against {row.scene:g})" for row in rows])
    ),
    "Give the scene the torque limits of training, or run with limits=contract.",
)
PROVENANCE = FindingKind(
    "PROVENANCE",
    Severity.FAILURE,
    "The files give different values for a field of the contract.",
    lambda fields: f"sources disagree on {some(fields)}; settle it with set.",
    "State those fields with set=, or with a preset.",
)
START_POSE = FindingKind(
    "START_POSE",
    Severity.WARNING,
    "The robot starts off the ground, inside it, or with parts of itself overlapping.",
    lambda problems, overlaps_m: "; ".join(
        [problem.message for problem in problems]
        + [f"{pair} overlap by {depth * 1e3:.0f} mm" for pair, depth in overlaps_m.items()]
    ),
    "Correct the base's height in the scene, or the default pose.",
)
CTRLRANGE = FindingKind(
    "CTRLRANGE",
    Severity.WARNING,
    "A loop that uses the scene's own position actuators would clamp the policy's targets.",
    lambda rows: (
        "the scene's position actuators would clamp a walk's targets on "
        + some([f"{row.joint} by {row.excess_rad:.2f} rad" for row in rows])
        + "; gkjax's drive does not"
    ),
    "Widen the actuators' ctrlrange in the scene.",
)
WALK_FAILED = FindingKind(
    "WALK_FAILED",
    Severity.FAILURE,
    "The short walk on which some checks rest did not reach its end, or did not follow its command.",
    "the short walk {status} after {seconds:g} s, so checks that rest on it saw little; try gkjax run",
    "Run gkjax run, and then gkjax repair.",
)
WALK_ASTRAY = WALK_FAILED.reworded("the short walk does not do what is asked ({kinds}); try gkjax run")

# inspect, and a sweep


def policy_widths_hint(observations: int, actions: int) -> str:
    """Tell someone who is filling in a draft what the contract must add up to."""
    return f"The policy takes {observations} observations and gives {actions} actions."


CONTRACT_INCOMPLETE = FindingKind(
    "CONTRACT_INCOMPLETE",
    Severity.FAILURE,
    "The files state too little for a contract, so a draft was written.",
    "replace each {gap} in contract.yaml, and give it as contract=",
    "Fill in the draft, and give it as contract=.",
)
JOBS_ARE_SHARDS = SHARD.reworded(
    "these jobs are shards; give this folder to gkjax merge for the whole study", "Run gkjax merge on this folder."
)
JOBS_UNFINISHED = FindingKind(
    "JOBS_UNFINISHED",
    Severity.FAILURE,
    "Some jobs of a sweep were stopped, or crashed.",
    "{jobs} did not finish; repeat with the same out to go on",
    "Repeat the command with the same out.",
)
