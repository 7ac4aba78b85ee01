"""Reading Unitree's LowState and LowCmd from a ROS 2 bag or an MCAP file.

Both messages have a fixed size. So rosbags decodes one probe, which shows where each number lies, and NumPy reads the
rest. The messages have no stamp of their own, so the time is that at which the bag received them.
"""

from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gkjax.core.errors import InvalidInput, Unsupported

_CDR_HEADER = b"\x00\x01\x00\x00"  # little-endian
_PACKAGES = ("unitree_go", "unitree_hg")
_FIELDS: dict[str, dict[str, Callable[[Any], Any]]] = {
    "LowState": {
        "joint_pos": lambda state: [motor.q for motor in state.motor_state],
        "joint_vel": lambda state: [motor.dq for motor in state.motor_state],
        "quat": lambda state: state.imu_state.quaternion,
        "ang_vel": lambda state: state.imu_state.gyroscope,
    },
    "LowCmd": {
        "target": lambda command: [motor.q for motor in command.motor_cmd],
        "target_vel": lambda command: [motor.dq for motor in command.motor_cmd],
        "feedforward": lambda command: [motor.tau for motor in command.motor_cmd],
        "kp": lambda command: [motor.kp for motor in command.motor_cmd],
        "kd": lambda command: [motor.kd for motor in command.motor_cmd],
    },
}


class Topic(NamedTuple):
    """The stamp in ns of each message, and each field's values with one row for each."""

    stamps: np.ndarray
    fields: dict[str, np.ndarray]


def _own_definitions(path: Path) -> Any:
    """Return the types of any `.msg` files that lie with the bag. A bag from ROS 2 Humble or earlier holds none."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.EMPTY)
    for package in _PACKAGES:
        for file in sorted(((path if path.is_dir() else path.parent) / package / "msg").glob("*.msg")):
            store.register(get_types_from_msg(file.read_text(encoding="utf-8-sig"), f"{package}/msg/{file.stem}"))
    return store


def _read_topic(path: Path, reader: Any, kind: str, limit: int) -> Topic | None:
    """Return the busiest topic of one kind of message."""
    connections = [each for each in reader.connections if each.msgtype.endswith(f"/{kind}") and each.msgcount]
    if not connections:
        return None
    busiest = max(connections, key=lambda each: each.msgcount)
    if busiest.msgtype not in reader.typestore.fielddefs:
        package = busiest.msgtype.partition("/")[0]
        raise InvalidInput(f"{path}: it does not define {busiest.msgtype}; copy {package}/msg into the bag's folder")
    stamps = array("q")
    numbers = bytearray()
    places: dict[str, np.ndarray] = {}
    for _, stamp, raw in reader.messages([each for each in connections if each.topic == busiest.topic]):
        words = (len(raw) - len(_CDR_HEADER)) // 4
        if not places:
            counted = np.arange(words + 1, dtype="<f4").tobytes()
            probe = reader.deserialize((_CDR_HEADER + counted)[: len(raw)], busiest.msgtype)
            places = {name: np.array(read(probe), int) for name, read in _FIELDS[kind].items()}
            wanted = np.concatenate(list(places.values()))
            size = len(raw)
        if bytes(raw[:2]) != _CDR_HEADER[:2] or len(raw) != size or len(numbers) > 4 * limit:
            raise InvalidInput(f"{path}: {busiest.topic}: not Unitree's {kind}, or over {limit:,} values of it")
        stamps.append(stamp)
        numbers += np.frombuffer(raw, "<f4", words, len(_CDR_HEADER))[wanted].data
    values = np.frombuffer(numbers, "<f4").reshape(len(stamps), -1)
    ends = np.cumsum([len(own) for own in places.values()])
    return Topic(np.array(stamps), dict(zip(places, np.split(values, ends[:-1], axis=1))))


def read_bag(path: Path, limit: int) -> tuple[Topic, Topic | None]:
    """Return the states and any commands, each of which may have at most `limit` values."""
    try:
        from rosbags.highlevel import AnyReader
    except ImportError:
        raise Unsupported(f"{path}: reading a ROS bag needs rosbags; install gkjax with its extra `ros`") from None
    try:
        with AnyReader([path], default_typestore=_own_definitions(path)) as reader:
            states = _read_topic(path, reader, "LowState", limit)
            commands = _read_topic(path, reader, "LowCmd", limit)
            topics = ", ".join(reader.topics)
    except InvalidInput:
        raise
    except Exception as error:  # rosbags passes on what SQLite, its decoders and its parser of types raise
        reason = " ".join(str(error).split())
        raise InvalidInput(f"{path}: cannot be read as a ROS 2 bag ({reason:.120}); copy the whole bag again") from None
    if states is None or len(states[0]) < 2:
        raise InvalidInput(f"{path}: no topic holds LowState messages; record /lowstate (it has {topics:.120})")
    return states, commands
