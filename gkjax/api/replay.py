"""The command that shows a stored trial."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Unpack

from pydantic import Field

from gkjax.api.command import command
from gkjax.api.inputs import fingerprints, from_evaluator, own_functions
from gkjax.api.keys import FunctionsKey, OutputKeys, PathKey
from gkjax.core.errors import InvalidInput
from gkjax.core.findings.simulation import SCENE_CHANGED
from gkjax.core.progress import Progress
from gkjax.core.result import Result
from gkjax.core.schema import Count
from gkjax.envs.trial import Trial
from gkjax.report.views import to_result
from gkjax.rollout.stored import StoredRow, check_unchanged, read_result, read_row, study_manifest

if TYPE_CHECKING:
    from gkjax.rollout.evaluator import Evaluator

Moved = Annotated[PathKey | None, Field(description="where the study's file is now, if it has moved")]


class OpenedTrial(NamedTuple):
    """A stored trial that is ready to run again, with how it ended and the files that it reads."""

    evaluator: "Evaluator"
    trial: Trial
    stored: StoredRow
    inputs: dict[str, Any]


def open_trial(
    folder: Path, data: dict[str, Any], number: int, moved: Mapping[str, Any], functions: Any, progress: Progress
) -> OpenedTrial:
    """Open a row of a legged robot's study. `data` is its result.json, and `moved` has any new `policy` and `scene`."""
    from gkjax.contract import Naming
    from gkjax.contract.formats import own
    from gkjax.envs.legged.setup import join
    from gkjax.envs.legged.start import Start
    from gkjax.rollout.evaluator import EngineChoice, Evaluator
    from gkjax.rollout.tables import TRIAL_SCHEMA
    from gkjax.sim.scene import load_scene

    manifest = study_manifest(data, folder)
    trial, stored = read_row(folder, number, TRIAL_SCHEMA, Trial, StoredRow)
    policy = moved["policy"] or manifest.inputs["policy"].path
    scene = load_scene(moved["scene"] or manifest.inputs["scene"].path)
    contract = own.parse_contract({"schema": None} | manifest.contract, folder / "result.json", Naming())
    encoder = manifest.inputs["encoder"].path if "encoder" in manifest.inputs else None
    origin = folder / "result.json"
    limits = manifest.config.limits or "scene"
    start = manifest.config.start
    if stored.progress_m is None:  # before that column, terrain changed neither the heading nor the commands
        start = (start or Start()).model_copy(update={"yaw_deg": "random", "steer": 0.0})
    setup = join(policy, contract, origin, scene, limits, own_functions(functions), encoder, start)
    evaluator = Evaluator.of_setup(setup, EngineChoice(*manifest.engine_to_replay(stored.engine)), progress)
    inputs = fingerprints(evaluator)
    check_unchanged(inputs, manifest.inputs)
    if scene.digest != manifest.inputs["scene"].model_sha256:
        evaluator.note(SCENE_CHANGED())
    return OpenedTrial(evaluator, trial, stored, inputs)


@command
def replay(
    result: Annotated[PathKey, Field(description="the folder that a study wrote")],
    trial: Annotated[Count, Field(description="a number from the first column of its trials.csv")] = 0,
    *,
    video: Annotated[
        Literal["auto", "gif", "mp4", "none"], Field(description="gif, mp4, none, or auto for a GIF where OpenGL works")
    ] = "auto",
    policy: Moved = None,
    scene: Moved = None,
    functions: FunctionsKey = None,
    **keys: Unpack[OutputKeys],
) -> Result:
    """Show me that trial. Writes its trajectory and a video."""
    folder = Path(result).parent if Path(result).is_file() else Path(result)
    data = read_result(folder)
    if keys["out"] and Path(keys["out"]).resolve() == folder.resolve():
        raise InvalidInput(f"{folder}: out: the replay would overwrite the study's result; choose another folder")
    moved = {"policy": policy, "scene": scene}
    progress = keys["progress"] or Progress()
    if not (isinstance(data.get("manifest"), dict) and "battery" in data["manifest"]):
        from gkjax.studies.replay import run_replay

        evaluator, own, stored, inputs = open_trial(folder, data, trial, moved, functions, progress)
        return from_evaluator(evaluator, to_result(run_replay(evaluator, trial, own, stored, video)), inputs)
    from gkjax.release.replay import replay_episode

    if functions:
        raise InvalidInput("functions: a battery has no terms of your own; remove this key")
    return to_result(replay_episode(folder, data["manifest"], trial, video, moved, progress))
