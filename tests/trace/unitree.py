"""Bags of LowState and LowCmd that rosbags writes. The types have Unitree's names, and only some of its fields."""

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

SLOTS = {"unitree_go": 20, "unitree_hg": 35}


def definitions(package):
    return {
        "IMUState": "float32[4] quaternion\nfloat32[3] gyroscope\nint8 temperature",
        "MotorState": "uint8 mode\nfloat32 q\nfloat32 dq\nfloat32 tau_est",
        "MotorCmd": "uint8 mode\nfloat32 q\nfloat32 dq\nfloat32 tau\nfloat32 kp\nfloat32 kd",
        "LowState": f"uint8[2] head\nuint32 t\nIMUState imu_state\nMotorState[{SLOTS[package]}] motor_state\nuint8 x",
        "LowCmd": f"uint8 mode\nMotorCmd[{SLOTS[package]}] motor_cmd\nuint32 crc",
    }


def wave(joints, rows, seed=0):
    """Return the arrays of a log at 500 Hz, in which the joints follow sine waves and the base turns steadily."""
    rng = np.random.default_rng(seed)
    time = 0.002 * np.arange(rows)
    rates = rng.uniform(2, 8, joints)
    angle = time[:, None] * rates + rng.uniform(0, 6, joints)
    arrays = {
        "joint_pos": 0.3 * np.sin(angle),
        "joint_vel": 0.3 * rates * np.cos(angle),
        "target": 0.3 * np.sin(angle + 0.1),
        "quat": np.c_[np.cos(0.1 * time), 0 * time, 0 * time, np.sin(0.1 * time)],
        "ang_vel": np.tile([0, 0, 0.2], (rows, 1)),
        "kp": np.full((rows, joints), 20.0),
        "kd": np.full((rows, joints), 0.5),
    }
    return {"time": time} | {key: values.astype(np.float32) for key, values in arrays.items()}


def write_bag(path, arrays, package="unitree_go", storage="SQLITE3"):
    store = get_typestore(Stores.EMPTY)
    for name, text in definitions(package).items():
        store.register(get_types_from_msg(text, f"{package}/msg/{name}"))
    kinds = {name: store.types[f"{package}/msg/{name}"] for name in definitions(package)}
    spare = SLOTS[package] - arrays["joint_pos"].shape[1]
    with Writer(path, version=9, storage_plugin=StoragePlugin[storage]) as writer:
        states = writer.add_connection("/lowstate", f"{package}/msg/LowState", typestore=store)
        commands = writer.add_connection("/lowcmd", f"{package}/msg/LowCmd", typestore=store)
        for row, time in enumerate(arrays["time"]):
            q, dq, target, kp, kd = (
                arrays[key][row].tolist() + [0.0] * spare for key in ("joint_pos", "joint_vel", "target", "kp", "kd")
            )
            imu = kinds["IMUState"](*(arrays[key][row].astype(np.float32) for key in ("quat", "ang_vel")), 40)
            motors = [kinds["MotorState"](1, *values, 0.0) for values in zip(q, dq)]
            state = kinds["LowState"](np.array([254, 239], np.uint8), row, imu, motors, 0)
            sent = kinds["LowCmd"](
                0, [kinds["MotorCmd"](1, own, 0.0, 0.0, *gains) for own, *gains in zip(target, kp, kd)], 0
            )
            stamp = 1_700_000_000 * 10**9 + round(time * 1e9)
            writer.write(states, stamp, store.serialize_cdr(state, states.msgtype))
            writer.write(commands, stamp + 200_000, store.serialize_cdr(sent, commands.msgtype))
    return path
