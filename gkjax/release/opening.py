"""From a battery to its arena."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from gkjax.core.errors import GkjaxError, InvalidInput
from gkjax.core.files import conf_dir, sha256
from gkjax.core.programs import use_disk_cache
from gkjax.core.schema import validate
from gkjax.envs.scored import Arena, Success
from gkjax.release.battery import Battery, beside
from gkjax.release.limits import info_limits
from gkjax.release.victim import Source, Victim, load_victim

_FIELDS = (
    "env",
    "max_steps",
    "success",
    "safety",
    "regression",
    "adversarial",
    "scenarios",
    "task",
    "axis",
    "hold",
    "held",
    "policy",
)


class Opened(NamedTuple):
    arena: Arena
    victim: Victim
    inputs: dict[str, dict[str, str]]


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the battery's name in front of a refusal of one of its fields."""
    try:
        yield
    except GkjaxError as error:
        if str(error).partition(":")[0].replace(" ", ".").split(".")[0] not in _FIELDS or str(error).startswith(
            str(path)
        ):
            raise
        raise type(error)(f"{path}: {error}") from error.__cause__


def _scalars(battery: Battery) -> dict[str, str]:
    wanted = {battery.success.key: "success.key"} if battery.success and battery.success.key else {}
    if battery.regression and battery.regression.metric not in ("return", "length"):
        wanted.setdefault(battery.regression.metric, "regression.metric")
    return wanted


def _task(given: Any, path: Path, field: str, files: dict[str, Path]) -> Any:
    from gkjax.envs.legged.task_files import TaskSpec, built_in, load_task

    if isinstance(given, str):
        named = given in (file.stem for file in (conf_dir() / "tasks").iterdir())
        files[field] = built_in(given) if named else beside(path, given)
        return load_task(files[field])
    if not isinstance(given, dict):
        raise InvalidInput(
            f"{path}: {field}: give a task's name or file, or keys as in {{command: [0.5, 0, 0], seconds: 10}}"
        )
    if isinstance(command := given.get("command"), list) and "schedule" not in given:
        given = {key: value for key, value in given.items() if key != "command"} | {"schedule": [[0, *command]]}
    return validate(TaskSpec, given, f"{path}: {field}")


def _open_legged(battery: Battery, path: Path, source: Source, vecnormalize: Path | None) -> Opened:
    from gkjax.contract import load_contract
    from gkjax.envs.legged.scenarios import LeggedArena, Scenario, spaces_of
    from gkjax.envs.legged.setup import PolicySetup
    from gkjax.sim.robot import robot_of
    from gkjax.sim.scene import load_scene

    files = {name: beside(path, getattr(battery, name)) for name in ("scene", "contract")}
    scenarios = {}
    for name, own in (battery.scenarios or {"": battery}).items():
        given, field = (battery.task, "task") if own.task is None or not name else (own.task, f"scenarios.{name}.task")
        scenarios[name] = Scenario(_task(given, path, field, files), battery.params | own.params)
    scene, drive = load_scene(files["scene"]), {"drive": battery.drive} if battery.drive else {}
    contract = load_contract(
        files["contract"], scene.naming(battery.robot), battery.preset, (battery.set or {}) | drive
    )
    spaces = spaces_of(contract)
    victim = load_victim(source, vecnormalize, spaces, files["contract"].name, "policy")
    subject = PolicySetup(victim.policy, contract, robot_of(scene, contract))
    subject.check(contract, files["contract"])
    inputs = {name: {"path": str(file), "sha256": sha256(file)} for name, file in files.items()}
    arena = LeggedArena(subject, scenarios, battery.success or Success(type="task"), _scalars(battery))
    return Opened(arena, victim, victim.inputs | inputs)


def open_arena(battery: Battery, path: Path, source: Source | None) -> Opened:
    use_disk_cache()
    if source is None:
        if battery.policy is None:
            raise InvalidInput("policy: missing; give policy=PATH, or name it in the battery")
        source = beside(path, battery.policy)
    vecnormalize = beside(path, battery.vecnormalize) if battery.vecnormalize else None
    if battery.env is None:
        return _open_legged(battery, path, source, vecnormalize)
    from gkjax.envs.gym.env import GymArena

    assert battery.success
    limited = {key: f"safety.limits.{key}" for key in info_limits(battery.safety.limits if battery.safety else {})}
    arena = GymArena(battery.env, battery.success, battery.max_steps, _scalars(battery), limited)
    victim = load_victim(source, vecnormalize, arena.spaces, arena.name, "policy")
    return Opened(arena, victim, victim.inputs)
