"""From a battery to its environment and its candidate."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gkjax.contract import Contract, load_contract
from gkjax.contract.edit import with_shorthands
from gkjax.core.errors import GkjaxError, InvalidInput
from gkjax.core.files import conf_dir, sha256
from gkjax.core.programs import use_disk_cache
from gkjax.core.schema import validate
from gkjax.envs.legged.scenarios import Scenario, ScenarioEnv, spaces_of
from gkjax.envs.legged.setup import Limits, PolicySetup
from gkjax.envs.legged.start import Start
from gkjax.envs.legged.task_files import TaskSpec, built_in, load_task
from gkjax.envs.legged.variation import variation_of
from gkjax.envs.scored import ScoredEnv
from gkjax.envs.trial import MAX_SECONDS, Success
from gkjax.motion.playback import Reference
from gkjax.release.battery import COUNTS, Battery, ScenarioSpec, beside
from gkjax.release.candidate import PolicySource, PolicyUnderTest, load_candidate
from gkjax.release.limits import info_limits
from gkjax.sim.actuators import scene_limits
from gkjax.sim.robot import Robot, robot_of
from gkjax.sim.scene import load_scene

# A refusal that starts with one of these words is about a field of the battery.
_FIELDS = {"env", "max_steps", "success", "scenarios", "task", "axis", "hold", "held", "policy", "vary", "limits"}
_FIELDS |= set(COUNTS) - {"performance"}


class OpenedBattery(NamedTuple):
    """What a battery's files hold."""

    env: ScoredEnv
    candidate: PolicyUnderTest
    inputs: dict[str, dict[str, str]]  # the path and hash of each file that was read


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the battery's name in front of a refusal of one of its fields."""
    try:
        yield
    except GkjaxError as error:
        message = str(error)
        first_word = message.partition(":")[0].replace(" ", ".").split(".")[0]
        if first_word not in _FIELDS or message.startswith(str(path)):
            raise
        raise type(error)(f"{path}: {message}") from error.__cause__


def _wanted_infos(battery: Battery) -> dict[str, str]:
    """Return the infos that the battery reads as numbers, each with the field that asks for it."""
    wanted = {}
    if battery.success and battery.success.key:
        wanted[battery.success.key] = "success.key"
    if battery.regression and battery.regression.metric not in ("return", "length"):
        wanted.setdefault(battery.regression.metric, "regression.metric")
    return wanted


def _task(given: Any, path: Path, field: str, files: dict[str, Path]) -> TaskSpec:
    """Return the task that a field names or spells out. A file that is read is added to `files`."""
    if isinstance(given, str):
        is_built_in = given in (file.stem for file in (conf_dir() / "tasks").iterdir())
        files[field] = built_in(given) if is_built_in else beside(path, given)
        return load_task(files[field])
    if not isinstance(given, dict):
        raise InvalidInput(
            f"{path}: {field}: give a task's name or file, or keys as in {{command: [0.5, 0, 0], seconds: 10}}"
        )
    keys = dict(given)
    if isinstance(keys.get("command"), list) and "schedule" not in keys:
        keys["schedule"] = [[0, *keys.pop("command")]]
    return validate(TaskSpec, keys, f"{path}: {field}")


def _clip_task(given: Any, path: Path, field: str, setup: PolicySetup, reference: Reference) -> TaskSpec:
    """Return a motion tracker's task, which is its whole clip unless it gives `seconds`."""
    keys = {} if given is None else given
    if not isinstance(keys, dict) or keys.keys() & {"command", "schedule", "tour"}:
        raise InvalidInput(
            f"{path}: {field}: this policy tracks a clip and takes no commands; give only seconds, pushes or hold, or "
            "remove the task"
        )
    frame = setup.start.frame
    if frame == "random" and "seconds" not in keys:
        raise InvalidInput(f"{path}: {field}: with start.frame random, say how long an episode is; add seconds")
    whole = min(reference.seconds(frame if isinstance(frame, int) else None), MAX_SECONDS)
    task = validate(TaskSpec, {"seconds": whole, **keys, "schedule": [[0, 0, 0, 0]]}, f"{path}: {field}")
    if task.length > whole:
        raise InvalidInput(
            f"{path}: {field}: seconds: the clip ends after {whole:g} s; give at most that, or remove it"
        )
    return task


def _scenarios(battery: Battery, path: Path, files: dict[str, Path], setup: PolicySetup) -> dict[str, Scenario]:
    reference = setup.reference(setup.contract)
    scenarios = {}
    for name, own in (battery.scenarios or {"": ScenarioSpec()}).items():
        given, field = (battery.task, "task") if own.task is None else (own.task, f"scenarios.{name}.task")
        task = _clip_task(given, path, field, setup, reference) if reference else _task(given, path, field, files)
        params = battery.params | own.params
        vary = own.vary or battery.vary or "start"
        if isinstance(vary, dict) and not own.vary:  # a scenario may fix an axis that the others draw
            vary = {axis: bounds for axis, bounds in vary.items() if axis not in own.params} or "start"
        scenarios[name] = Scenario(task, params, variation_of(vary, setup.robot, setup.contract, params))
    return scenarios


def _with_torque_limits(battery: Battery, robot: Robot, contract: Contract) -> tuple[Contract, Limits]:
    """Return the contract and whose limits act. Unless the battery chooses, a release must keep within both."""
    if battery.limits == "contract" and contract.effort_limit is None:
        raise InvalidInput("limits: the contract states no effort_limit; add preset or set.effort_limit, or remove it")
    if battery.limits or contract.effort_limit is None:
        return contract, battery.limits or "scene"
    of_scene = np.abs(scene_limits(robot)[0]).min(axis=1)
    tighter = np.minimum(contract.effort_limit, of_scene)
    if np.allclose(tighter, of_scene):
        return contract, "scene"
    return contract.model_copy(update={"effort_limit": tuple(tighter.tolist())}), "contract"


def _open_legged(battery: Battery, path: Path, source: PolicySource, vecnormalize: Path | None) -> OpenedBattery:
    names = [name for name in ("scene", "contract", "also") if getattr(battery, name)]
    files = {name: beside(path, getattr(battery, name)) for name in names}
    scene = load_scene(files["scene"])
    clip = beside(path, battery.motion) if battery.motion else None
    changes = with_shorthands(battery.set, battery.drive, clip, battery.motion_fps)
    joints = scene.naming(battery.robot)
    contract = load_contract(files["contract"], joints, battery.preset, changes, also=files.get("also"))
    encoder = beside(path, battery.encoder) if battery.encoder else None
    spaces = spaces_of(contract)
    candidate = load_candidate(source, vecnormalize, spaces, files["contract"].name, "policy", contract.inputs, encoder)
    robot = robot_of(scene, contract)
    contract, limits = _with_torque_limits(battery, robot, contract)
    setup = PolicySetup(candidate.policy, contract, robot, limits, start=battery.start or Start())
    setup.check(contract, files["contract"])
    if contract.motion and contract.motion.file:
        files["motion"] = Path(contract.motion.file)
    scenarios = _scenarios(battery, path, files, setup)
    inputs = {name: {"path": str(file), "sha256": sha256(file)} for name, file in files.items()}
    env = ScenarioEnv(setup, scenarios, battery.success or Success(type="task"), _wanted_infos(battery))
    return OpenedBattery(env, candidate, candidate.inputs | inputs)


def open_battery(battery: Battery, path: Path, source: PolicySource | None) -> OpenedBattery:
    """Make a battery's environment, and load `source` or else the policy that the battery names."""
    use_disk_cache()
    if source is None:
        if battery.policy is None:
            raise InvalidInput("policy: missing; give policy=PATH, or name it in the battery")
        source = beside(path, battery.policy)
    vecnormalize = beside(path, battery.vecnormalize) if battery.vecnormalize else None
    if battery.env is None:
        return _open_legged(battery, path, source, vecnormalize)
    from gkjax.envs.gym.env import GymEnv  # Gymnasium is an extra

    assert battery.success
    limited = {key: f"safety.limits.{key}" for key in info_limits(battery.safety.limits if battery.safety else {})}
    env = GymEnv(battery.env, battery.success, battery.max_steps, _wanted_infos(battery), limited)
    candidate = load_candidate(source, vecnormalize, env.spaces, env.name, "policy")
    return OpenedBattery(env, candidate, candidate.inputs)
