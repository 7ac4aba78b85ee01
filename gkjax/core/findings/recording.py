"""Findings of `record`: what a script did that gkjax could not read, and what it had to guess."""

from gkjax.core.findings import FindingKind, Severity
from gkjax.core.result import Finding

_GAP = "RECORDING_GAP"


def is_gap(finding: Finding) -> bool:
    """Say whether a finding keeps a recorded contract from counting as the script's."""
    return finding.code == _GAP


def _unknown_columns(first: int, last: int, nearest: str) -> str:
    likeness = f"; they are most like {nearest}, which the script may compute wrongly" if nearest else ""
    return f"columns {first} to {last} of the observation are no signal that gkjax knows{likeness}"


COLUMNS_NOT_RECOGNISED = FindingKind(
    _GAP,
    Severity.FAILURE,
    "Part of what the script does could not be read or proven, so its contract is not complete.",
    _unknown_columns,
    "Correct that part of contract.yaml by hand, or check the script with `gkjax verify trace.npz contract=CONFIG`.",
)
HISTORY_NOT_RECOGNISED = COLUMNS_NOT_RECOGNISED.reworded("the observation's history is in no layout that gkjax knows")
NO_PD_LAW = COLUMNS_NOT_RECOGNISED.reworded(
    "the torques of {joints} do not follow a PD law on a scaled action; the script may filter or clip its targets"
)
ACTIONS_NOT_ONE_TO_ONE = COLUMNS_NOT_RECOGNISED.reworded("not every action drives one joint of its own")
CONTRACT_DOES_NOT_RUN = COLUMNS_NOT_RECOGNISED.reworded("what was read does not make a contract that runs: {reason}")
CONTRACT_DOES_NOT_REPLAY = COLUMNS_NOT_RECOGNISED.reworded(
    "the contract does not give the script's observation in {count} columns, the first of which is {first}"
)
CONTRACT_FALLS = COLUMNS_NOT_RECOGNISED.reworded("under the contract the robot falls after {seconds:.3g} s")
CONTRACT_WALKS_OTHERWISE = COLUMNS_NOT_RECOGNISED.reworded(
    "under the contract the robot moves at {ours} in vx, vy and wz, and under the script at {theirs}"
)
MUJOCO_WALKS_OTHERWISE = COLUMNS_NOT_RECOGNISED.reworded(
    "the robot moves at {ours} in vx, vy and wz under the contract in MuJoCo {our_version}, and at {theirs} under the "
    "script in MuJoCo {their_version}; the versions alone may be the cause",
    "Record again with gkjax's version of MuJoCo in the script's environment, to tell the two causes apart.",
)
MODEL_CHANGES_LEFT_OUT = COLUMNS_NOT_RECOGNISED.reworded(
    "the script changes the model's {fields}, which scene.xml does not have", "Make the same change in scene.xml."
)
COMMAND_COLUMN_NOT_FOUND = COLUMNS_NOT_RECOGNISED.reworded(
    "no steady column of the observation clearly steers {axis}, so the contract has no command on that axis"
)
COMMAND_DIFFERS = COLUMNS_NOT_RECOGNISED.reworded(
    "command= gives {axis} {given:g}, and the column that steers {axis} holds {value:g}",
    "Give the command that the script uses.",
)
COMMAND_SCALE_GUESSED = FindingKind(
    "COMMAND_SCALE_GUESSED",
    Severity.WARNING,
    "The script's command is zero or was not given on an axis, so its scale there comes from how the robot responds.",
    "the scale of the command's {axis} is not in the recording; the robot responds as if it were {estimate:.2g}, so "
    "{written:g} is written",
    "Compare it with the script, or record again with a command that is not zero on any axis, and give it as command=.",
)
SCRIPT_ENDED_EARLY = FindingKind(
    "SCRIPT_ENDED_EARLY",
    Severity.WARNING,
    "The script failed, ended or reset the robot before the recording was over.",
    "the script {cause} after {calls} calls of its policy, and only those were used",
    "Nothing is needed if there is no gap.",
)
SCRIPT_AT_TORQUE_LIMIT = FindingKind(
    "SCRIPT_AT_TORQUE_LIMIT",
    Severity.NOTE,
    "In the script, some joints reached a limit on their torque.",
    "the torque was cut off for {joints}",
    "If these limits are the script's and not the scene's, add them as effort_limit, and give limits=contract.",
)
MODEL_CHANGES_COPIED = FindingKind(
    "SCRIPT_CHANGES_MODEL",
    Severity.NOTE,
    "The script changes its model after loading it.",
    "the script changes the model's {fields}, and scene.xml has its values",
    "Use scene.xml with the contract, and not the file that the script loads.",
)
SENSOR_NOISE_TURNED_OFF = FindingKind(
    "SENSOR_NOISE_TURNED_OFF",
    Severity.NOTE,
    "The script's model adds noise to its sensors, which would hide what each column of the observation is.",
    "MuJoCo's sensor noise was off during the recording",
    "Nothing is needed. Give vary=typical to try the policy with noise.",
)
SENSORS_A_STEP_LATE = FindingKind(
    "SENSORS_A_STEP_LATE",
    Severity.NOTE,
    "The script reads values that MuJoCo computed before its last physics step.",
    "part of the observation is {step_ms:.3g} ms old, as MuJoCo's sensors are; the contract reads the newest state",
    "Nothing is needed. The axis sensor_latency_ms shows whether such a delay matters.",
)
