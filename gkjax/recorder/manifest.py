"""The files of a finished trace: their names, the manifest, and the archive of arrays.

The format is `gaitkeeper/trace/v1`. A harness log is one archive that holds its manifest. A golden trace is a folder
with the archive, the manifest as a file of its own, and optionally the contract of the training environment.
"""

import json
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np

SCHEMA = "gaitkeeper/trace/v1"
GOLDEN_ARRAYS = "golden.npz"
GOLDEN_MANIFEST = "manifest.json"
LIVE_CONTRACT = "contract.live.yaml"
_MUJOCO_CONVENTIONS = {"quat_order": "wxyz", "ang_vel_frame": "body", "lin_vel_frame": "world"}


def describe(kind: str, joint_names: Sequence[str], policy_dt: float, **layout: str) -> dict[str, Any]:
    """Return the manifest of a trace.

    Args:
        kind: `golden` for a trace of the training environment, and `harness` for any other.
        joint_names: The order of the joints in the state, the targets and the efforts.
        policy_dt: The policy's period in seconds.
        **layout: `quat_order`, `ang_vel_frame` or `lin_vel_frame`, where they are not MuJoCo's.
    """
    names = [str(name) for name in joint_names]
    return {
        "schema": SCHEMA,
        "kind": kind,
        "policy_dt": float(policy_dt),
        "state_layout": {"free_joint": True, "joint_names": names, **_MUJOCO_CONVENTIONS, **layout},
        "target_joint_names": names,
        "effort_joint_names": names,
    }


def write_archive(stream: IO[bytes], arrays: Mapping[str, np.ndarray], manifest: Mapping[str, Any]) -> None:
    """Write the arrays as a compressed `.npz` file, with the manifest as JSON text in the array `meta`."""
    entries: dict[str, Any] = {"meta": np.array(json.dumps(manifest, allow_nan=False)), **arrays}
    np.savez_compressed(stream, **entries)
