"""Writing the manifest and the archive of a `gaitkeeper/trace/v1` trace."""

import json
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np

SCHEMA = "gaitkeeper/trace/v1"
GOLDEN_ARRAYS, GOLDEN_MANIFEST, LIVE_CONTRACT = "golden.npz", "manifest.json", "contract.live.yaml"


def describe(kind: str, joint_names: Sequence[str], policy_dt: float, **layout: str) -> dict[str, Any]:
    """The manifest of a trace whose state, targets and efforts all list the joints as `joint_names` does."""
    names = [str(name) for name in joint_names]
    mujoco = {"quat_order": "wxyz", "ang_vel_frame": "body", "lin_vel_frame": "world"}
    return {
        "schema": SCHEMA,
        "kind": kind,
        "policy_dt": float(policy_dt),
        "state_layout": {"free_joint": True, "joint_names": names, **mujoco, **layout},
        "target_joint_names": names,
        "effort_joint_names": names,
    }


def write_archive(stream: IO[bytes], arrays: Mapping[str, np.ndarray], manifest: Mapping[str, Any]) -> None:
    entries: dict[str, Any] = {"meta": np.array(json.dumps(manifest, allow_nan=False)), **arrays}
    np.savez_compressed(stream, **entries)
