"""From a battery to its environment and its candidate."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from gkjax.contract import load_contract
from gkjax.core.errors import GkjaxError, InvalidInput
from gkjax.core.files import conf_dir, sha256
from gkjax.core.programs import use_disk_cache
from gkjax.core.schema import validate
from gkjax.envs.legged.scenarios import Scenario, ScenarioEnv, spaces_of
from gkjax.envs.legged.setup import PolicySetup
from gkjax.envs.legged.task_files import TaskSpec, built_in, load_task
from gkjax.envs.scored import ScoredEnv
from gkjax.envs.trial import Success
from gkjax.release.battery import COUNTS, Battery, beside
from gkjax.release.candidate import PolicySource, PolicyUnderTest, load_candidate
from gkjax.release.limits import info_limits
from gkjax.sim.robot import robot_of
from gkjax.sim.scene import load_scene

# A refusal that starts with one of these words is about a field of the battery.
_FIELDS = {"env", "max_steps", "success", "scenarios", "task", "axis", "hold", "held", "policy", *COUNTS} - {
    "performance"
}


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


def _scenarios(battery: Battery, path: Path, files: dict[str, Path]) -> dict[str, Scenario]:
    if not battery.scenarios:
        return {"": Scenario(_task(battery.task, path, "task", files), dict(battery.params))}
    scenarios = {}
    for name, own in battery.scenarios.items():
        if own.task is None:
            task = _task(battery.task, path, "task", files)
        else:
            task = _task(own.task, path, f"scenarios.{name}.task", files)
        scenarios[name] = Scenario(task, battery.params | own.params)
    return scenarios


def _open_legged(battery: Battery, path: Path, source: PolicySource, vecnormalize: Path | None) -> OpenedBattery:
    files = {name: beside(path, getattr(battery, name)) for name in ("scene", "contract")}
    scenarios = _scenarios(battery, path, files)
    scene = load_scene(files["scene"])
    changes = dict(battery.set or {})
    if battery.drive:
        changes["drive"] = battery.drive
    contract = load_contract(files["contract"], scene.naming(battery.robot), battery.preset, changes)
    candidate = load_candidate(source, vecnormalize, spaces_of(contract), files["contract"].name, "policy")
    setup = PolicySetup(candidate.policy, contract, robot_of(scene, contract))
    setup.check(contract, files["contract"])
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
