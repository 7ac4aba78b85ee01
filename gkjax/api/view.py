"""The command that opens the 3D viewer on a stored trial, on a log, or on a robot that runs live."""

import importlib.util
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Unpack

from pydantic import Field

from gkjax.api.command import COMMANDS, command
from gkjax.api.diagnosis import ColumnsKey
from gkjax.api.fit import USUAL_STEP_S, log_on_scene
from gkjax.api.inputs import open_setup
from gkjax.api.keys import ContractKeys, Params, PathKey, SetupKeys
from gkjax.api.replay import open_trial
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.progress import Progress
from gkjax.core.result import Study, Verdict
from gkjax.core.schema import Count, Positive
from gkjax.envs.trial import Trial
from gkjax.rollout.stored import read_result
from gkjax.trace import load_trace

if TYPE_CHECKING:
    from gkjax.sim.footage import Footage

Ghost = Annotated[
    Count | Literal["auto", "reference", "none"],
    Field(description="a second trial's number, reference for the clip or the trace, none, or auto"),
]
_OF_A_CONFIG = [name for name in ContractKeys.__annotations__ if name not in ("out", "progress")]
_OF_A_SETUP = [name for name in SetupKeys.__annotations__ if name not in ("out", "progress")]
_OF_EVERY_MODE = ("port", "seconds", "out", "progress")


@dataclass(frozen=True)
class ViewSummary:
    """What was shown, and the port on which it was served."""

    shown: str
    port: int


class _Page(NamedTuple):
    """A sentence on what a page shows, and what fills a server with it and returns its `tick`."""

    about: str
    fill: Callable[[Any], Callable[[float], None]]


def _refuse_others(given: Mapping[str, Any], used: Collection[str], mode: str) -> None:
    for name, field in COMMANDS["view"].keys.items():
        if name not in (*used, *_OF_EVERY_MODE) and given[name] != field.default:
            raise InvalidInput(f"{name}: it has no effect on {mode}; remove this key")


def _recording(footage: "Footage", about: str, ghost: "Footage | None" = None, ghost_name: str = "") -> _Page:
    from gkjax.viewer.panels import playback

    about = f"{about}, with {ghost_name} as a ghost" if ghost else about
    return _Page(about, lambda server: playback(server, footage, ghost, about))


def _live(setup: Any, like: Trial) -> _Page:
    from gkjax.rollout.live import LiveRobot
    from gkjax.viewer.panels import steering

    robot = LiveRobot(setup, like)
    about = f"{Path(setup.policy.name).name} live in C MuJoCo"
    return _Page(about, lambda server: steering(server, robot, about))


def _log(given: Any) -> "Footage":
    from gkjax.diagnosis.logs.footage import footage_of
    from gkjax.sim.scene import load_scene
    from gkjax.trace import ChannelName

    trace = load_trace(given["trace"], columns=given["columns"])
    scene = given["scene"] or trace.source_model
    config = given["contract"] or trace.live_contract
    if not scene:
        raise InvalidInput(f"scene: {trace.path} holds no model of the robot; add scene=PATH")
    if not trace.has(ChannelName.JOINT_POS):
        raise InvalidInput(f"{trace.path}: joint_pos: missing; record the joints' positions")
    for name in (name for name in _OF_A_CONFIG if given[name] and name != "robot" and not config):
        raise InvalidInput(f"{name}: it needs a config; add contract=PATH or remove it")
    examined, _, contract, robot = log_on_scene(trace, load_scene(scene), config, None, given)
    footage = footage_of(examined, robot, contract.policy_dt if contract else USUAL_STEP_S)
    if footage is None:
        raise InvalidInput(f"{trace.path}: joint_pos: it is blank; record the joints' positions")
    return footage


def _stored_log(manifest: Mapping[str, Any], folder: Path, scene: Path | None) -> "Footage | None":
    """Return the log that a result was made from, if it was made from one."""
    config = manifest.get("config")
    if not isinstance(config, dict) or not config.get("trace"):
        return None
    stored = {name: config.get(name) for name in ("trace", "columns", "contract", "scene", *_OF_A_CONFIG)}
    given = COMMANDS["view"].checked(stored, f"{folder / 'result.json'}: config: ")
    return _log(given | {"scene": scene or given["scene"]})


def _episodes(folder: Path, manifest: Any, given: Any) -> Callable[[int], "tuple[Footage, Footage | None]"]:
    from gkjax.release.replay import open_episode
    from gkjax.rollout.recording import film_trial

    _refuse_others(given, ("result", "trial", "ghost", "policy", "scene"), "a battery's episode")

    def film(number: int) -> "tuple[Footage, Footage | None]":
        opened = open_episode(folder, manifest, number, given, given["progress"] or Progress())
        filmed = film_trial(opened.evaluator, opened.setup.trial, opened.row.engine, agent=opened.agent)
        if filmed is None:
            raise Unsupported(f"{folder}: only the environment's own code can draw it; use gkjax replay for its plots")
        return filmed

    return film


def _stored(given: Any) -> _Page:
    from gkjax.rollout.recording import film_trial

    folder = given["result"].parent if given["result"].name in ("result.json", "report.html") else given["result"]
    if folder.exists() and not (folder / "result.json").exists():
        raise InvalidInput(f"{folder}: result: it holds no result.json; give a study's folder, or a log as trace=PATH")
    if given["out"] and given["out"].resolve() == folder.resolve():
        raise InvalidInput(f"{folder}: out: this would overwrite the study's result; choose another folder")
    data = read_result(folder)
    manifest = data["manifest"] if isinstance(data.get("manifest"), dict) else {}
    if not (folder / "trials.csv").exists():
        log = _stored_log(manifest, folder, given["scene"])
        if log:
            _refuse_others(given, ("result", "scene"), "the log of a result that has no trials")
            return _recording(log, Path(manifest["config"]["trace"]).name)
    shown = manifest.get("shown") if isinstance(manifest.get("shown"), list) else None
    first, *beside = shown or [0]
    number = first if given["trial"] is None else given["trial"]

    def opened(number: int) -> Any:
        return open_trial(folder, data, number, given, given["functions"], given["progress"] or Progress())

    def film_row(number: int) -> Any:
        own = opened(number)
        return film_trial(own.evaluator, own.trial, own.stored.engine)

    if "battery" in manifest:
        film = _episodes(folder, manifest, given)
    elif given["live"]:
        _refuse_others(
            given, ("result", "trial", "live", "policy", "scene", "functions"), "a stored trial's live robot"
        )
        own = opened(number)
        return _live(own.evaluator.env.setup, own.trial)
    else:
        _refuse_others(given, ("result", "trial", "ghost", "policy", "scene", "functions"), "a stored trial")
        film = film_row

    footage, clip = film(number)
    about = f"trial {number} of {folder.resolve().name}"
    ghost = given["ghost"]
    if ghost == "auto" and beside and number == first and not clip and footage.stage.model is None:
        ghost = beside[0]
    if isinstance(ghost, int):
        return _recording(footage, about, film(ghost)[0].moved_onto(footage), f"trial {ghost}")
    if ghost == "none" or clip:
        return _recording(footage, about, None if ghost == "none" else clip, "its clip")
    log = _stored_log(manifest, folder, given["scene"])
    if ghost == "reference" and not log:
        raise InvalidInput("ghost: this study has neither a clip nor a trace; give a trial's number")
    return _recording(footage, about, log and log.moved_onto(footage), "the trace")


def _page(given: Any) -> _Page:
    if given["result"]:
        return _stored(given)
    if given["trace"]:
        _refuse_others(given, ("trace", "columns", "contract", "scene", *_OF_A_CONFIG), "a log")
        return _recording(_log(given), given["trace"].name)
    files = [given[name] for name in ("policy", "contract", "scene")]
    if not all(files):
        raise InvalidInput("result: missing; give a study's folder, trace=PATH, or policy=, contract= and scene=")
    _refuse_others(given, ("policy", "contract", "scene", "params", "live", *_OF_A_SETUP), "a live robot")
    return _live(open_setup(files[0], files[1], files[2], given), Trial(noiseless=True, params=given["params"] or {}))


@command
def view(
    result: Annotated[PathKey | None, Field(description="the folder that a study wrote")] = None,
    trial: Annotated[Count | None, Field(description="a number in its trials.csv; else the one in its report")] = None,
    *,
    ghost: Ghost = "auto",
    trace: Annotated[PathKey | None, Field(description="a log or a trace to show, in place of a result")] = None,
    columns: ColumnsKey = None,
    live: Annotated[bool, Field(description="run the trial's robot live, to be steered and pushed")] = False,
    policy: Annotated[PathKey | None, Field(description="the policy to run live, or a result's that has moved")] = None,
    contract: Annotated[PathKey | None, Field(description="the config of a live robot or of a log")] = None,
    scene: Annotated[PathKey | None, Field(description="the scene, or a result's that has moved")] = None,
    params: Params = None,
    port: Annotated[Count, Field(ge=1, le=64535, description="the port on loopback, or the next free one")] = 8080,
    seconds: Annotated[Positive | None, Field(description="close after so long, and not at Ctrl-C")] = None,
    **keys: Unpack[SetupKeys],
) -> Study[ViewSummary]:
    """Show me that trial or log in 3D, or let me steer and push the robot."""
    if not importlib.util.find_spec("viser"):
        raise Unsupported("view: it needs viser; install gkjax with its view extra, as in pip install '.[view]'")
    from gkjax.viewer.window import keep_open, serving

    sources = {"result": result, "trial": trial, "ghost": ghost, "trace": trace, "columns": columns, "live": live}
    page = _page(sources | {"policy": policy, "contract": contract, "scene": scene, "params": params, **keys})
    with serving(port) as server:
        keep_open(server, seconds, page.fill(server))
        return Study("view", Verdict.PASS, ViewSummary(page.about, server.get_port()))
