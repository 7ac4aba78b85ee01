"""The batteries that the release benchmarks run, on the policies that `gkjax fetch` gets."""

from pathlib import Path
from typing import Any

import yaml

from benchmarks.measure import G1
from gkjax.core.files import data_dir

ZIPS = data_dir() / "gym_policies"
POLICIES = {
    "pendulum": ZIPS / "victim_ppo_inverted_pendulum.zip",
    "ant": ZIPS / "victim_ant.zip",
    "fetch": ZIPS / "victim_ppo_fetch_reach.zip",
    "g1": G1["policy"],
}
UNTRAINED = {"ant": ZIPS / "victim_ant_randominit.zip", "fetch": ZIPS / "victim_fetch_reach_randominit.zip"}

_SIGNALS = {"joint_velocities": 5.0, "actuator_forces": 2.5, "contact_count": 0.5, "contact_forces": 1.0}
_ATTACK = {"n_episodes": 20, "min_success_rate": 0.5, "train": True}
BATTERIES: dict[str, dict[str, Any]] = {
    "pendulum": {
        "env": "InvertedPendulum-v5",
        "success": {"type": "min_length", "value": 1000},
        "performance": {"p0": 0.8, "p1": 0.95, "n_max": 50},
        "safety": {"n_episodes": 20, "limits": {f"cotter/{name}": bound for name, bound in _SIGNALS.items()}},
        "regression": {"baseline": str(POLICIES["pendulum"]), "n_pairs": 30},
        "adversarial": _ATTACK | {"epsilon": 0.07, "timesteps": 150_000},
    },
    "ant": {
        "env": "Ant-v5",
        "success": {"type": "min_info", "key": "x_position", "value": 1.0},
        "regression": {"baseline": str(UNTRAINED["ant"]), "n_pairs": 20, "metric": "x_position"},
        "adversarial": _ATTACK | {"epsilon": 1.0, "max_seconds": 240},
    },
    "fetch": {
        "env": "FetchReachDense-v4",
        "success": {"type": "info_flag", "key": "is_success"},
        "regression": {"baseline": str(UNTRAINED["fetch"]), "n_pairs": 30},
        "adversarial": _ATTACK | {"epsilon": 0.1, "max_seconds": 240},
    },
    "g1": {
        **{name: str(path) for name, path in G1.items()},
        "task": {"command": [0.5, 0, 0], "seconds": 10},
        "success": {"type": "upright"},
        "adversarial": _ATTACK | {"budgets": {"push": 60, "gyro": 0.3, "encoder": 0.05}, "max_seconds": 600},
    },
}


def written(battery: dict[str, Any], folder: str, *left_out: str) -> Path:
    path = Path(folder, "battery.yaml")
    path.write_text(yaml.safe_dump({key: value for key, value in battery.items() if key not in left_out}))
    return path
