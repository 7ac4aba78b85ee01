"""Which of a table's columns holds which signal: the format `gkjax/columns/v1`, known loggers, and a drafted guess."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, StrictInt

from gkjax.core import rotations
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.core.files import PathLike
from gkjax.core.findings import logs as findings
from gkjax.core.names import repeated
from gkjax.core.result import Finding
from gkjax.core.schema import MAX_MAGNITUDE, Positive, Record, listed, validate
from gkjax.core.yaml_io import read_yaml
from gkjax.trace.model import Channel, ChannelName, JointOrder, Trace, rounding_error
from gkjax.trace.tables import BAG_SUFFIXES, CLOCK, LogTable, read_table

SCHEMA = "gkjax/columns/v1"
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_ROW_PERIODS_S = (2e-4, 0.2)  # a thousandfold range, so that only one unit of time fits it
_UNIT_LENGTH = 0.02  # the tolerance on a quaternion's norm

Place = Annotated[tuple[StrictInt | str, ...] | None, BeforeValidator(listed)]


class Columns(Record):
    """Where each signal is in a table. A place is a header, a pattern with `{i}`, a number, a range, or a list."""

    version: Literal["gkjax/columns/v1"] = Field(alias="schema")
    joints: Annotated[tuple[str, ...], Field(min_length=1)] | Literal["sdk", "policy", "scene"] | None = None
    time: Place = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    dt: Positive | None = None
    reset: Place = None
    episode_step: Place = None
    obs: Place = None
    action: Place = None
    last_action: Place = None
    command: Place = None
    qpos: Place = None
    qvel: Place = None
    joint_pos: Place = None
    joint_vel: Place = None
    base_pos: Place = None
    quat: Place = None
    quat_order: Literal["wxyz", "xyzw"] = "wxyz"
    rotation: Place = None
    rpy: Place = None
    lin_vel: Place = None
    lin_vel_frame: Literal["body", "world"] | None = None
    ang_vel: Place = None
    ang_vel_frame: Literal["body", "world"] = "body"
    target: Place = None
    target_vel: Place = None
    effort: Place = None
    feedforward: Place = None
    kp: Place = None
    kd: Place = None


_SETTINGS = ("version", "joints", "time_unit", "dt", "quat_order", "lin_vel_frame", "ang_vel_frame")
SIGNALS = tuple(name for name in Columns.model_fields if name not in _SETTINGS)
_WIDTHS = {"time": 1, "reset": 1, "episode_step": 1, "quat": 4, "rotation": 9}
_WIDTHS |= dict.fromkeys(("command", "base_pos", "rpy", "lin_vel", "ang_vel"), 3)
_OF_JOINTS = ("joint_pos", "joint_vel", "target", "effort", "feedforward", "kp", "kd")

# Each logger's mapping. A table is its log if every place is there.
_LOGGERS: dict[str, dict[str, Any]] = {
    "rl_sar": {"joints": "policy", "joint_pos": "joint_pos_{i}", "joint_vel": "joint_vel_{i}"}
    | {"target": "joint_pos_target_{i}", "effort": "tau_cal_{i}"},
    "unitree_cpp_deploy": {"joints": "sdk", "time": "time", "joint_pos": "q_{i}", "joint_vel": "dq_{i}"}
    | {"target": "q_des_{i}", "rpy": "imu_rpy_{i}", "ang_vel": "ang_vel_{i}"},
    "GR00T-WholeBodyControl": {"joints": "sdk", "time": "q.time_ms", "time_unit": "ms", "joint_pos": "q"}
    | {"joint_vel": "dq", "quat": "base_quat", "ang_vel": "base_ang_vel"},
}
_ALSO_IF_PRESENT = {"GR00T-WholeBodyControl": {"last_action": "action"}}
_PLAIN_HEADERS = {"time": ("time", "t", "time_s", "time_ms", "timestamp"), "quat": ("quat_{i}", "base_quat_{i}")}
_PLAIN_HEADERS |= {name: (f"{name}_{{i}}", f"base_{name}_{{i}}") for name in ("lin_vel", "ang_vel")}
# What a family of headers may be called, for a draft. The first that fits is taken.
_GUESSES = {
    "obs": r"obs",
    "action": r"^(raw_?)?act(ion)?s?(_raw)?$",
    "time": r"^t$|time|stamp",
    "reset": r"reset",
    "kp": r"^kp$|stiff",
    "kd": r"^kd$|damp",
    "quat": r"quat|orient",
    "rpy": r"rpy|euler",
    "ang_vel": r"gyr|ang_?vel|omega",
    "lin_vel": r"lin_?vel",
    "base_pos": r"(base|root)_?pos",
    "target": r"(pos|^q).*(des|target|cmd|ref)|(des|target|cmd).*(pos|q)|^target",
    "command": r"cmd|command",
    "joint_vel": r"vel|^dq$|^qd$",
    "joint_pos": r"pos|^q$|angle",
}


def _headers(table: LogTable, place: int | str) -> list[str]:
    """Return the columns at one place, or none if it is not in the table."""
    names = list(table.columns)
    if isinstance(place, int) or place.isdecimal():
        return names[int(place) :][:1] if int(place) >= 0 else []
    span = re.fullmatch(r"(\d+) *: *(\d+)", place)
    if span:
        return names[int(span[1]) : int(span[2])] if int(span[2]) <= len(names) else []
    known = {name.lower().replace(" ", "_"): name for name in names} | {name: name for name in names}
    if table.path.is_dir():
        known = {name.partition(".")[2]: name for name in names} | known
        of_file = [name for name in names if name.startswith(f"{place}.")]
        if of_file:
            return [name for name in of_file if not CLOCK.fullmatch(name.partition(".")[2])]
    if place in known:
        return [known[place]]
    before, _, after = (place if "{i}" in place else place + "_{i}").partition("{i}")
    matches = (re.fullmatch(rf"{re.escape(before)}(\d{{1,6}}){re.escape(after)}", name) for name in known)
    numbered = sorted((int(match[1]), known[match[0]]) for match in matches if match)
    if numbered and numbered[-1][0] - numbered[0][0] != len(numbered) - 1:
        raise InvalidInput(f"{table.path}: the numbers of the columns {place} have a gap; list those columns by name")
    return [name for _, name in numbered]


def _recognised(table: LogTable) -> tuple[str, dict[str, Any]] | None:
    """Return the name of the logger that wrote a table and its mapping, or else the mapping of any plain headers."""
    for logger, mapping in _LOGGERS.items():
        if all(_headers(table, place) for key, place in mapping.items() if key in SIGNALS):
            optional = _ALSO_IF_PRESENT.get(logger, {})
            return logger, mapping | {key: place for key, place in optional.items() if _headers(table, place)}
    mapping = {}
    for key in SIGNALS:
        places = [place for place in _PLAIN_HEADERS.get(key, (key,)) if _headers(table, place)]
        if places:
            mapping[key] = places[0]
    if table.files[0].suffix.lower() in BAG_SUFFIXES:
        return "Unitree's ROS 2 driver", mapping | {"joints": "sdk", "time_unit": "s"}
    return ("", mapping) if mapping.keys() & {"obs", "qpos", "joint_pos"} else None


def draft(table: LogTable) -> str:
    """Return a guess at a table's mapping from its headers, as YAML on one line."""
    families = dict.fromkeys(re.sub(r"\d+", "{i}", name, count=1) for name in table.columns)
    guessed: dict[str, str] = {}
    for family in families:
        word = re.sub(r"[_.\[\]]*\{i\}\]?", "", family).lower()
        key = next((key for key, pattern in _GUESSES.items() if re.search(pattern, word)), None)
        if key and "'" not in family and _WIDTHS.get(key) in (None, len(_headers(table, family))):
            guessed.setdefault(key, f"'{family}'")
    if not guessed.keys() - {"time"}:
        guessed = {"time": "0", "joint_pos": "'FIRST:END'", "joint_vel": "'FIRST:END'", "target": "'FIRST:END'"}
    entries = {"schema": SCHEMA, "joints": "[NAME, ...]", **({} if "time" in guessed else {"dt": "SECONDS"}), **guessed}
    return "{" + ", ".join(f"{key}: {value}" for key, value in entries.items()) + "}"


def _read_columns(path: PathLike) -> Columns:
    data = read_yaml(path, "columns")
    schema = data.get("schema") if isinstance(data, dict) else None
    if schema != SCHEMA and str(schema).startswith("gkjax/columns/"):
        raise Unsupported(f"{path}: schema: this gkjax reads {SCHEMA}, not {schema}; upgrade gkjax")
    columns = validate(Columns, data, path)
    if isinstance(columns.joints, tuple) and repeated(columns.joints):
        raise InvalidInput(f"{path}: joints: {repeated(columns.joints)[0]} is listed twice; list each joint once")
    for rivals in (("time", "dt"), ("quat", "rotation", "rpy"), ("action", "last_action")):
        given = [key for key in rivals if getattr(columns, key) is not None]
        if len(given) > 1:
            raise InvalidInput(f"{path}: {given[1]}: {given[0]} is given too; keep one of them")
    return columns


def _signals(table: LogTable, columns: Columns, origin: object) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each signal that the mapping places, as it is written."""
    for key in SIGNALS:
        names = []
        for place in getattr(columns, key) or ():
            if not _headers(table, place):
                is_numbered = re.fullmatch(r"[-\d: ]+", str(place))
                fix = f"it has {len(table.columns)}, from 0" if is_numbered else suggest(str(place), table.columns)
                raise InvalidInput(f"{origin}: {key}: {table.path} has no column {place}; {fix}")
            names += _headers(table, place)
        if names and len(names) != _WIDTHS.get(key, len(names)):
            raise InvalidInput(f"{origin}: {key}: {len(names)} columns; give {_WIDTHS[key]}")
        if names:
            yield key, table.numbers(names)


def _usable_rows(path: Path, signals: dict[str, np.ndarray], notes: list[Finding]) -> np.ndarray:
    """Say which rows were filled in and have a number in every cell that is used."""
    measured = [values for key, values in signals.items() if key in ("obs", "qpos", "joint_pos", "quat", "rotation")]
    filled = np.any([values.any(axis=1) for values in measured], axis=0)
    if "obs" in signals and signals["obs"].any(axis=1).mean() > filled.mean() / 2:
        filled &= signals["obs"].any(axis=1)
    whole = np.ones(len(filled), bool)
    for key, values in signals.items():
        is_number = (np.abs(values) < (np.inf if key == "time" else MAX_MAGNITUDE)).all(axis=1)
        if is_number.mean() < 0.5:
            raise InvalidInput(f"{path}: {key}: most rows have an empty cell or a NaN there; leave it out of columns=")
        if not is_number.all():
            notes.append(findings.ROWS_INCOMPLETE(count=(~is_number).sum(), key=key, first=is_number.argmin()))
        whole &= is_number
    if (filled & whole).sum() < 2:
        raise InvalidInput(f"{path}: it has fewer than 2 rows that are filled in; record a longer log")
    if not filled.all():
        notes.append(findings.ROWS_UNFILLED(count=(~filled).sum(), rows=len(filled)))
    return np.asarray(filled & whole)


def _seconds(path: Path, stamps: np.ndarray, unit: str | None) -> np.ndarray:
    """Return the time in s since the first row. A unit that is not stated is the one that gives a likely rate."""
    steps = np.diff(stamps)
    if not (steps > 0).any():
        raise InvalidInput(f"{path}: time: it never advances; give dt: in its place in columns=")
    usual = np.median(steps[steps > 0])
    if unit is None:
        low, high = _ROW_PERIODS_S
        unit = next((name for name, size in _SECONDS.items() if low <= usual * size < high), None)
    if unit is None:
        raise InvalidInput(f"{path}: time: rows are {usual:g} apart, in no usual unit; give time_unit: in columns=")
    return np.append(0, np.cumsum(np.where(steps < -10 * usual, usual, steps))) * _SECONDS[unit]  # a clock may restart


def _orientation(path: Path, signals: dict[str, np.ndarray], order: str) -> np.ndarray | None:
    """Return unit quaternions in wxyz order, from whichever form the log has."""
    if "quat" in signals:
        norm = np.linalg.norm(signals["quat"], axis=1, keepdims=True)
        if np.abs(norm - 1).max() > _UNIT_LENGTH:
            row = np.abs(norm - 1).argmax()
            raise InvalidInput(f"{path}: quat: row {row} has a length of {norm[row, 0]:.3g}, not 1; check its columns")
        return np.roll(signals["quat"] / norm, int(order == "xyzw"), axis=1)
    if not signals.keys() & {"rotation", "rpy"}:
        return None
    from scipy.spatial.transform import Rotation

    if "rpy" in signals:
        in_degrees = np.abs(signals["rpy"][:, :2]).max() > np.pi + 0.01
        return np.asarray(Rotation.from_euler("xyz", signals["rpy"], in_degrees).as_quat(scalar_first=True))
    matrices = signals["rotation"].reshape(-1, 3, 3)
    if np.abs(matrices @ matrices.mT - np.eye(3)).max() > _UNIT_LENGTH or (np.linalg.det(matrices) < 0).any():
        raise InvalidInput(f"{path}: rotation: these are not rotation matrices, row by row; check its columns")
    return np.asarray(Rotation.from_matrix(matrices).as_quat(scalar_first=True))


def _split_mujoco_state(origin: object, signals: dict[str, np.ndarray]) -> None:
    """Replace `qpos` and `qvel`, which begin with a floating base, by their parts."""
    parts = {
        "qpos": {"base_pos": 3, "quat": 7, "joint_pos": None},
        "qvel": {"lin_vel": 3, "ang_vel": 6, "joint_vel": None},
    }
    for key in parts.keys() & signals.keys():
        values = signals.pop(key)
        ends = [end for end in parts[key].values() if end]
        if values.shape[1] <= ends[-1]:
            raise InvalidInput(
                f"{origin}: {key}: {values.shape[1]} columns; give the floating base and then the joints"
            )
        for name, part in zip(parts[key], np.split(values, ends, axis=1)):
            signals.setdefault(name, part)


def _channels(
    table: LogTable, columns: Columns, signals: dict[str, np.ndarray], times: np.ndarray
) -> dict[ChannelName, Channel]:
    """Convert the signals to the channels' frames."""
    errors = {key: rounding_error(values) for key, values in signals.items()}
    names = columns.joints if isinstance(columns.joints, tuple) else ()
    channels = {}
    for key in ("obs", *_OF_JOINTS, "action", "command", "base_pos"):
        if key in signals:
            channels[ChannelName(key)] = Channel(times, signals[key], names * (key in _OF_JOINTS), error=errors[key])
    if "last_action" in signals:
        following = np.vstack([signals["last_action"][1:], signals["last_action"][-1:]])
        channels[ChannelName.ACTION] = Channel(times, following, error=errors["last_action"], assumed=True)
    if "episode_step" in signals:
        channels[ChannelName.EPISODE_STEP] = Channel(times, signals["episode_step"][:, 0].astype(int))
        channels[ChannelName.RESET] = Channel(times, signals["episode_step"][:, 0] == 0)
    elif "reset" in signals:
        channels[ChannelName.RESET] = Channel(times, signals["reset"][:, 0] > 0)

    quat = _orientation(table.path, signals, columns.quat_order)
    if quat is not None:
        error = max(np.max(errors.get(key, 0.0)) for key in ("quat", "rotation", "rpy"))
        channels[ChannelName.BASE_QUAT] = Channel(times, quat, error=error)
    if "ang_vel" in signals and (quat is not None or columns.ang_vel_frame == "body"):
        spin = signals["ang_vel"] if columns.ang_vel_frame == "body" else rotations.unrotate(quat, signals["ang_vel"])
        channels[ChannelName.BASE_ANG_VEL] = Channel(times, spin, error=np.max(errors["ang_vel"]))
    if "lin_vel" in signals and quat is not None:
        frame = columns.lin_vel_frame or ("world" if columns.qvel else None)
        speed = signals["lin_vel"] if frame == "world" else rotations.rotate(quat, signals["lin_vel"])
        channels[ChannelName.BASE_LIN_VEL] = Channel(times, speed, error=np.max(errors["lin_vel"]), assumed=not frame)
    return channels


def _check_joint_widths(origin: object, columns: Columns, signals: dict[str, np.ndarray]) -> None:
    """Give one gain to every joint, put a wheel's velocity among the targets, and refuse unequal numbers of joints."""
    given = [key for key in (*_OF_JOINTS, "target_vel") if key in signals]
    if not given:
        return
    count = len(columns.joints) if isinstance(columns.joints, tuple) else signals[given[0]].shape[1]
    for key in given:
        if key in ("kp", "kd") and signals[key].shape[1] == 1:
            signals[key] = np.repeat(signals[key], count, axis=1)
        if signals[key].shape[1] != count:
            raise InvalidInput(
                f"{origin}: {key}: {signals[key].shape[1]} columns for {count} joints; give one for each"
            )
    if signals.keys() >= {"target", "target_vel", "kp"}:
        is_wheel = ~signals["kp"].any(axis=0) & signals["target_vel"].any(axis=0)
        signals["target"][:, is_wheel] = signals["target_vel"][:, is_wheel]


def load_table(path: Path, mapping: PathLike | None) -> Trace:
    """Read a table as a trace, by the mapping in a file, or else by its headers."""
    columns = _read_columns(mapping) if mapping else None
    table = read_table(path)
    notes = list(table.notes)
    if columns is None:
        recognised = _recognised(table)
        if recognised is None:
            raise InvalidInput(
                f"{path}: columns: its headers are not those of a known logger; "
                f"correct this guess, save it as columns.yaml and add columns=columns.yaml: {draft(table)}"
            )
        logger, places = recognised
        columns = Columns.model_validate({"schema": SCHEMA, **places})
        notes.append(findings.COLUMNS_RECOGNISED(logger=logger, signals=[key for key in places if key in SIGNALS]))
    origin = mapping or path
    signals = dict(_signals(table, columns, origin))
    table.release()
    if not signals.keys() & {"obs", "qpos", "joint_pos"}:
        raise InvalidInput(f"{origin}: joint_pos: missing; say where the joint positions or the observations are")
    usable = _usable_rows(path, signals, notes)
    if not usable.all():
        signals = {key: values[usable] for key, values in signals.items()}
    _split_mujoco_state(origin, signals)
    _check_joint_widths(origin, columns, signals)
    if "time" in signals:
        times = _seconds(path, signals.pop("time")[:, 0], columns.time_unit)
    else:
        times = (np.flatnonzero(usable) - usable.argmax()) * (columns.dt or 1.0)
    order: JointOrder = "named" if isinstance(columns.joints, tuple) else columns.joints or "unknown"
    return Trace(
        path=path,
        files=table.files,
        channels=_channels(table, columns, signals, times),
        time_unit="seconds" if columns.time or columns.dt else "steps",
        is_table=True,
        joint_order=order,
        notes=tuple(notes),
    )
