"""What each column of a script's observation is: a copy of a signal, an older frame, a clock or a steady value.

A script may read the state itself, or its sensors, which MuJoCo computes one physics step earlier and at their own
site. So each column is compared with both instants, and with every place on the robot that carries a sensor.
"""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from gkjax.core import rotations
from gkjax.diagnosis.record.script import ScriptRun

UNKNOWN = "custom"
STEADY = "constant"
CLOCK = "gait_phase"
IMU_KINDS = ("base_ang_vel", "projected_gravity", "base_lin_vel", "base_roll_pitch")

_EXACT = 2e-4  # the largest error of a copy, as a share of the column's spread
_ALIKE = 0.15  # the usual error, as the same share, of a column that is nearly a copy
_FLOAT32 = 2e-7  # of the column's largest value
_EXACT_CLOCK = 5e-3
_SETTLING_CALLS = 5  # the first calls may come before the script has its sensors or its clock
_MOST_CHANGES = 0.2  # a command changes at fewer than this share of the calls
_DOWN = np.array([0.0, 0.0, -1.0])
_FRAME_OBJECTS = (mujoco.mjtObj.mjOBJ_SITE, mujoco.mjtObj.mjOBJ_XBODY, mujoco.mjtObj.mjOBJ_BODY)


class Signal(NamedTuple):
    """One number that a column may copy."""

    kind: str  # that of the term which holds it, or `sensor:NAME`
    number: int  # an axis, a joint's id or an action
    late: bool = False  # whether it is from one physics step before the policy's call


@dataclass(frozen=True)
class Column:
    """One column of the newest frame.

    Attributes:
        place: Where it is in the observation.
        signal: What it copies. The kinds `STEADY`, `CLOCK` and `UNKNOWN` stand for no signal.
        scale: The factor on the signal, or a clock's amplitude.
        offset: What is added to that. For a steady column it is the last value, and for a clock the phase in cycles.
        cycles: How far a clock advances in one policy step.
        nearest: For an unknown column, the kind of signal that it is most like.
    """

    place: int
    signal: Signal
    scale: float = 1.0
    offset: float = 0.0
    cycles: float = 0.0
    nearest: str = ""


def base_body(model: mujoco.MjModel) -> int:
    """Return the heaviest body with a free joint, or 0 if there is none."""
    floating = model.jnt_bodyid[model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)]
    return int(max(floating, key=lambda body: model.body_subtreemass[body], default=0))


def _mounts(model: mujoco.MjModel) -> dict[str | None, tuple[mujoco.mjtObj, int]]:
    """Return the places where an IMU may sit, by the name that a contract gives them. None is the base."""
    found: dict[str | None, tuple[mujoco.mjtObj, int]] = {None: (mujoco.mjtObj.mjOBJ_XBODY, base_body(model))}
    for kind, index in zip(map(mujoco.mjtObj, model.sensor_objtype.tolist()), model.sensor_objid.tolist()):
        if kind in _FRAME_OBJECTS:
            is_site = kind == mujoco.mjtObj.mjOBJ_SITE
            name = (model.site if is_site else model.body)(index).name
            found.setdefault(name, (kind if is_site else mujoco.mjtObj.mjOBJ_XBODY, index))
    return found


def _at_mount(model: mujoco.MjModel, data: mujoco.MjData, kind: mujoco.mjtObj, index: int) -> dict[str, np.ndarray]:
    quat = np.zeros(4)
    mujoco.mju_mat2Quat(quat, (data.site_xmat if kind == mujoco.mjtObj.mjOBJ_SITE else data.xmat)[index])
    twist = np.zeros(6)
    mujoco.mj_objectVelocity(model, data, kind, index, twist, 1)
    roll_pitch = np.array(rotations.roll_pitch_yaw(quat)[:2])
    return dict(zip(IMU_KINDS, (twist[:3], rotations.unrotate(quat, _DOWN), twist[3:], roll_pitch)))


class SignalTable:
    """Every signal that a script may have read at each call of its policy."""

    def __init__(self, run: ScriptRun) -> None:
        self.shared: dict[Signal, np.ndarray] = {}
        self.by_mount: dict[str | None, dict[Signal, np.ndarray]] = {name: {} for name in _mounts(run.scene.model)}
        self.sensors: dict[Signal, np.ndarray] = {}
        for late in (False, True):
            self._read(run, late)
        previous = np.vstack([np.zeros_like(run.action[:1]), run.action[:-1]])
        self.shared |= {Signal("last_action", index): values for index, values in enumerate(previous.T)}

    def _read(self, run: ScriptRun, late: bool) -> None:
        model = run.scene.model
        steps = np.maximum(run.step - late, 0)
        for joint in np.flatnonzero(model.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE)).tolist():
            self.shared[Signal("joint_pos_rel", joint, late)] = run.qpos[steps, model.jnt_qposadr[joint]]
            self.shared[Signal("joint_vel_rel", joint, late)] = run.qvel[steps, model.jnt_dofadr[joint]]
        first = model.jnt_qposadr[model.body_jntadr[base_body(model)]]
        self.shared[Signal("base_yaw", 0, late)] = rotations.roll_pitch_yaw(run.qpos[steps, first + 3 : first + 7])[2]
        data = mujoco.MjData(model)
        mounts = _mounts(model)
        readings = []
        sensed = []
        for step in steps:
            data.qpos = run.qpos[step]
            data.qvel = run.qvel[step]
            mujoco.mj_forward(model, data)
            readings.append({name: _at_mount(model, data, *mount) for name, mount in mounts.items()})
            sensed.append(data.sensordata.copy())
        for name, signals in self.by_mount.items():
            for kind in IMU_KINDS:
                columns = np.array([reading[name][kind] for reading in readings]).T
                signals |= {Signal(kind, axis, late): values for axis, values in enumerate(columns)}
        for sensor in map(model.sensor, range(model.nsensor)):
            columns = np.array(sensed)[:, sensor.adr[0] :][:, : sensor.dim[0]].T
            self.sensors |= {Signal(f"sensor:{sensor.name}", axis, late): own for axis, own in enumerate(columns)}


def is_steady(values: np.ndarray) -> bool:
    """Say whether a column behaves as a command does: it seldom changes, or it ramps up and then stays."""
    changes = np.diff(values) != 0
    return bool(changes.mean() < _MOST_CHANGES or not changes[len(changes) // 2 :].any())


def older_copies(obs: np.ndarray) -> dict[int, int]:
    """Return, for each column that repeats another one step later, that other column."""
    varying = [place for place in range(obs.shape[1]) if not is_steady(obs[:, place])]
    by_past = {obs[_SETTLING_CALLS:-1, place].tobytes(): place for place in varying}
    pairs = {place: by_past.get(obs[_SETTLING_CALLS + 1 :, place].tobytes()) for place in varying}
    return {place: newer for place, newer in pairs.items() if newer is not None}


def _as_copy(place: int, values: np.ndarray, signals: dict[Signal, np.ndarray]) -> Column:
    """Return the first signal that a column copies exactly. Where the column sits at a bound, it need not."""
    values = values[_SETTLING_CALLS:]
    inside = (values > values.min()) & (values < values.max())
    inside |= inside.sum() < 10
    sources = np.array(list(signals.values()))[:, _SETTLING_CALLS:][:, inside]
    means = sources.mean(axis=1)
    centred = sources - means[:, None]
    wanted = values[inside] - values[inside].mean()
    scales = centred @ wanted / ((centred * centred).sum(axis=1) + 1e-30)
    errors = np.abs(centred * scales[:, None] - wanted)
    exact = errors.max(axis=1) <= _EXACT * wanted.std() + _FLOAT32 * max(np.abs(values).max(), 1)
    if not exact.any():
        best = int(errors.std(axis=1).argmin())
        is_like = errors[best].std() < _ALIKE * wanted.std()
        return Column(place, Signal(UNKNOWN, 0), nearest=list(signals)[best].kind if is_like else "")
    best = int(exact.argmax())
    return Column(place, list(signals)[best], scales[best], values[inside].mean() - scales[best] * means[best])


def _as_clock(place: int, values: np.ndarray) -> Column | None:
    """Return a column as a sine wave of the policy's steps, if it is one."""
    values = values[_SETTLING_CALLS:]
    middle = values[1:-1]
    turn = np.arccos(np.clip(middle @ (values[2:] + values[:-2]) / (2 * middle @ middle), -1, 1))
    angle = turn * (_SETTLING_CALLS + np.arange(len(values)))
    waves = np.column_stack([np.sin(angle), np.cos(angle)])
    along, across = np.linalg.lstsq(waves, values, rcond=None)[0]
    amplitude = float(np.hypot(along, across))
    if angle[-1] < 2 * np.pi or np.abs(waves @ (along, across) - values).max() > _EXACT_CLOCK * amplitude:
        return None
    return Column(place, Signal(CLOCK, 0), amplitude, np.arctan2(across, along) / (2 * np.pi), turn / (2 * np.pi))


def identify(run: ScriptRun, table: SignalTable, places: list[int]) -> tuple[list[Column], str | None]:
    """Return what the columns at these places are, and the place of the IMU that explains the most of them."""
    known: dict[int, Column] = {}
    for place in places:
        values = run.obs[:, place]
        if is_steady(values):
            known[place] = Column(place, Signal(STEADY, 0), offset=values[-1])
        else:
            known[place] = _as_clock(place, values) or _as_copy(place, values, table.shared | table.by_mount[None])
    by_mount: dict[str | None, dict[int, Column]] = {None: known}
    doubtful = [place for place in places if known[place].signal.kind in (UNKNOWN, *IMU_KINDS)]
    for name, signals in table.by_mount.items():
        if name and any(known[place].signal.kind == UNKNOWN for place in doubtful):
            by_mount[name] = known | {place: _as_copy(place, run.obs[:, place], signals) for place in doubtful}
    imu = min(by_mount, key=lambda name: sum(own.signal.kind == UNKNOWN for own in by_mount[name].values()))
    columns = []
    for place, column in by_mount[imu].items():
        if column.signal.kind == UNKNOWN and table.sensors:
            as_sensor = _as_copy(place, run.obs[:, place], table.sensors)
            column = dataclasses.replace(as_sensor, nearest=column.nearest)
        columns.append(column)
    return columns, imu
