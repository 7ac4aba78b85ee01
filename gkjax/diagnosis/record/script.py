"""Running the user's own script under the tap, and reading what it did: its model, its steps and its policy's calls."""

import itertools
import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from gkjax import recorder
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.findings import recording as findings
from gkjax.core.result import Finding
from gkjax.diagnosis.transfer.differences import ModelDifference
from gkjax.diagnosis.transfer.patch import patched_xml
from gkjax.policy import load_policy
from gkjax.sim.scene import Scene, load_scene
from gkjax.sim.scene_files import standalone

SCENE_FILE = "scene.xml"
FEWEST_CALLS = 50

_TAP_FOLDER = Path(recorder.__file__).parent / "tap"
_COPIED_ROWS = ("dof_armature", "dof_damping", "dof_frictionloss", "geom_friction", "geom_solref", "body_mass")
_COPIED_OPTIONS = ("timestep", "gravity", "integrator", "iterations", "ls_iterations", "cone", "impratio", "solver")
# The first two are in the contract's gains, and the others follow from a change or only affect the picture.
_NOT_NEEDED = ("actuator_gainprm", "actuator_biasprm", "invweight0", "subtreemass", "acc0", "dof_M0", "rgba", "length")


@dataclass(frozen=True)
class ScriptRun:
    """What a script did.

    Attributes:
        scene: Its model, with the changes that it made.
        qpos: `(steps, nq)`, before each physics step.
        qvel: `(steps, nv)`, likewise.
        torque: `(steps, nv)`, what the actuators and the script applied in each step.
        latest: `(steps,)`, the policy's latest call when each step was taken, or -1 before the first.
        policy: The file of the policy.
        obs: `(calls, width)`, the policy's input.
        action: `(calls, actions)`, its output.
        step: `(calls,)`, the physics step before which each call came.
        mujoco_version: The version of MuJoCo in the script's interpreter.
        findings: What there is to say about the run itself.
    """

    scene: Scene
    qpos: np.ndarray
    qvel: np.ndarray
    torque: np.ndarray
    latest: np.ndarray
    policy: Path
    obs: np.ndarray
    action: np.ndarray
    step: np.ndarray
    mujoco_version: str
    findings: list[Finding]

    @property
    def timestep(self) -> float:
        """The length of a physics step in s."""
        return float(self.scene.model.opt.timestep)

    @property
    def policy_dt(self) -> float:
        """The usual time between two calls of the policy, in s."""
        return round(float(np.median(np.diff(self.step))) * self.timestep, 9)


def _execute(command: Sequence[str], archive: Path, seconds: float, timeout_s: float) -> str:
    """Run the command with the tap. Return how it failed, or nothing if it did not."""
    paths = [str(_TAP_FOLDER), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = json.dumps({"path": str(archive), "seconds": seconds})
    one_thread = {"OMP_NUM_THREADS": "1"}  # a policy is small, and idle threads that spin only slow it
    environment = one_thread | dict(os.environ) | {"PYTHONPATH": os.pathsep.join(paths), "GKJAX_TAP": settings}
    try:
        ended = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            timeout=timeout_s,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise InvalidInput(
            f"{_named(command)}: not done after {timeout_s:g} s; raise timeout_s, unless it waits for a key"
        ) from None
    except OSError as error:
        raise InvalidInput(f"{command[0]}: cannot be run ({error.strerror}); write -- python script.py") from None
    if not ended.returncode:
        return ""
    return f"{_last_error(ended.stderr):.300}" or f"exit code {ended.returncode}"


def _last_error(stderr: str) -> str:
    """Return the exception that ends a traceback, which may take several lines, or else the last line."""
    _, traceback, rest = stderr.rpartition('\n  File "')
    if not traceback:
        return stderr.strip().rpartition("\n")[2]
    lines = itertools.dropwhile(lambda line: line.startswith(" "), rest.splitlines()[1:])
    return " ".join(" ".join(lines).split())


def _named(command: Sequence[str]) -> str:
    return next((word for word in command if word.endswith(".py")), command[-1])


def _shipped_scene(origin: Mapping[str, str], folder: Path, script: str) -> Scene:
    if "path" in origin:
        return load_scene(origin["path"])
    if "xml" not in origin:
        raise Unsupported(f"{script}: its model does not come from an XML file, text or spec; load it from MJCF")
    try:
        spec = mujoco.MjSpec.from_string(origin["xml"])
        spec.modelfiledir = origin["folder"]
        (folder / SCENE_FILE).write_text(standalone(spec).to_xml(), encoding="utf-8")
    except ValueError as error:
        raise Unsupported(f"{script}: its model cannot be built again ({error}); load it from a file") from None
    return load_scene(folder / SCENE_FILE)


def _scene_as_run(shipped: Scene, arrays: Mapping[str, np.ndarray], folder: Path) -> tuple[Scene, list[Finding]]:
    """Write the scene with the script's changes to its model, and say which were copied and which were not."""
    changed = {name.removeprefix("changed."): values for name, values in arrays.items() if name.startswith("changed.")}
    differences = []
    left_out = []
    for field, (before, after) in changed.items():
        if field.removeprefix("opt.") in _COPIED_OPTIONS:
            differences.append(ModelDifference("", "option", field, None, before, after))
        elif field in _COPIED_ROWS and after.shape == getattr(shipped.model, field).shape:
            rows = np.flatnonzero((before != after).reshape(len(after), -1).any(axis=1)).tolist()
            if field.startswith("dof_") and not set(rows) <= set(shipped.model.jnt_dofadr.tolist()):
                left_out.append(field)  # MJCF has one value for all six of a free joint's
            else:
                differences += [ModelDifference("", field, field, row, before[row], after[row]) for row in rows]
        elif not field.endswith(_NOT_NEEDED):
            left_out.append(field)
    (folder / SCENE_FILE).write_text(patched_xml(shipped, differences), encoding="utf-8")
    found = list(shipped.changes)
    if differences:
        found.append(findings.MODEL_CHANGES_COPIED(fields=", ".join(dict.fromkeys(own.field for own in differences))))
    if left_out:
        found.append(findings.MODEL_CHANGES_LEFT_OUT(fields=", ".join(left_out)))
    return load_scene(folder / SCENE_FILE), found


def _policy_calls(arrays: Mapping[str, np.ndarray], networks: list[str], script: str) -> tuple[str, Path]:
    """Return the prefix of the policy's arrays, and its file. A network that is called only at start-up is ignored."""
    busy = [index for index in range(len(networks)) if len(arrays[f"network{index}.step"]) >= FEWEST_CALLS]
    if len(busy) > 1:
        names = " and ".join(Path(networks[index]).name for index in busy)
        raise Unsupported(f"{script}: it calls {names}, and record reads one network; write a contract with encoder=")
    if not networks[busy[0]]:
        raise Unsupported(f"{script}: its policy is loaded from bytes; load it from its file")
    return f"network{busy[0]}", Path(networks[busy[0]])


def _of_width(arrays: Mapping[str, np.ndarray], prefix: str, width: int, script: str) -> np.ndarray:
    """Return the policy's input or output of this width. The others are its recurrent state."""
    for name, values in arrays.items():
        if name.startswith(prefix) and values.shape[1] == width:
            return values
    raise Unsupported(f"{script}: the policy is not called with one robot's whole observation; write a contract")


def _refuse_too_little(meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray], failure: str, script: str) -> None:
    calls = max((len(values) for name, values in arrays.items() if name.endswith(".step")), default=0)
    if "qpos" in arrays and calls >= FEWEST_CALLS:
        return
    if failure:
        raise InvalidInput(f"{script}: it failed after {calls} calls of a policy ({failure}); make it run by itself")
    if "qpos" not in arrays:
        raise Unsupported(f"{script}: it never called mujoco.mj_step; record needs a script on Python MuJoCo")
    if not calls:
        raise Unsupported(f"{script}: it called no policy through onnxruntime or torch.jit.load; record needs one")
    cause = "was reset" if meta["ending"] == "reset" else "ended"
    raise InvalidInput(f"{script}: it {cause} after {calls} calls of its policy; let it run for {FEWEST_CALLS} or more")


def run_script(command: Sequence[str], folder: Path, seconds: float, timeout_s: float) -> ScriptRun:
    """Run a script for so many simulated seconds, and return what it did. Its scene is written into `folder`."""
    script = _named(command)
    archive = folder / "tap.npz"
    failure = _execute(command, archive, seconds, timeout_s)
    arrays = dict(np.load(archive)) if archive.exists() else {}
    meta = json.loads(str(arrays.get("meta", "{}")))
    _refuse_too_little(meta, arrays, failure, script)
    prefix, path = _policy_calls(arrays, meta["networks"], script)
    policy = load_policy(path)
    scene, found = _scene_as_run(_shipped_scene(meta["model"], folder, script), arrays, folder)
    if arrays["qpos"].shape[1] != scene.model.nq:
        raise Unsupported(f"{script}: its robot has no free joint for a base; give the model one, or write a contract")
    step = arrays[f"{prefix}.step"]
    kept = (step < len(arrays["qpos"])) & (step != np.append(step[1:], -1))  # of calls with no step between, the last
    if failure or meta["ending"] != "done":
        cause = f"failed ({failure})" if failure else {"reset": "reset the robot", "exit": "ended"}[meta["ending"]]
        found.append(findings.SCRIPT_ENDED_EARLY(cause=cause, calls=int(kept.sum())))
    if meta["silenced"]:
        found.append(findings.SENSOR_NOISE_TURNED_OFF())
    if not np.isfinite(arrays["qpos"]).all() or kept.sum() < FEWEST_CALLS:
        raise InvalidInput(f"{script}: its simulation broke down, or stood still; make it run by itself")
    return ScriptRun(
        scene=scene,
        qpos=arrays["qpos"],
        qvel=arrays["qvel"],
        torque=arrays["torque"],
        latest=np.searchsorted(arrays[f"{prefix}.call"][kept], arrays["calls"], side="right") - 1,
        policy=path,
        obs=_of_width(arrays, f"{prefix}.in", policy.obs_width, script)[kept],
        action=_of_width(arrays, f"{prefix}.out", policy.action_width, script)[kept],
        step=step[kept],
        mujoco_version=meta["mujoco"],
        findings=found,
    )
