"""The command that shows a stored trial."""

from pathlib import Path
from typing import Annotated, Literal, Unpack

from pydantic import Field

from gkjax.api.command import command
from gkjax.api.inputs import fingerprints, from_evaluator, own_functions
from gkjax.api.keys import FunctionsKey, OutputKeys, PathKey
from gkjax.core.errors import InvalidInput
from gkjax.core.progress import Progress
from gkjax.core.result import Finding, Result
from gkjax.core.schema import Count

Moved = Annotated[PathKey | None, Field(description="where the study's file is now, if it has moved")]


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
    from gkjax.contract import Naming
    from gkjax.contract.formats import own
    from gkjax.envs.legged.setup import join
    from gkjax.envs.trial import Trial
    from gkjax.rollout.evaluator import Evaluator
    from gkjax.rollout.stored import StoredRow, check_unchanged, read_result, read_row, study_manifest
    from gkjax.rollout.tables import TRIAL_SCHEMA
    from gkjax.sim.plant import EngineOptions
    from gkjax.sim.scene import load_scene
    from gkjax.studies.replay import run_replay

    folder = Path(result).parent if Path(result).is_file() else Path(result)
    data = read_result(folder)
    if keys["out"] and Path(keys["out"]).resolve() == folder.resolve():
        raise InvalidInput(f"{folder}: out: the replay would overwrite the study's result; choose another folder")
    if isinstance(data.get("manifest"), dict) and "battery" in data["manifest"]:
        from gkjax.release.replay import replay_episode

        if functions:
            raise InvalidInput("functions: a battery has no terms of your own; remove this key")
        moved = {"policy": policy, "scene": scene}
        return replay_episode(folder, data["manifest"], trial, video, moved, keys["progress"] or Progress())
    manifest, (setup, stored) = study_manifest(data, folder), read_row(folder, trial, TRIAL_SCHEMA, Trial, StoredRow)
    policy, world = policy or manifest.inputs["policy"].path, load_scene(scene or manifest.inputs["scene"].path)
    contract = own.parse_contract({"schema": None} | manifest.contract, folder / "result.json", Naming())
    subject = join(policy, contract, folder / "result.json", world, manifest.config.limits, own_functions(functions))
    evaluator = Evaluator(subject, "native", EngineOptions(threads=1, chunk=manifest.native_chunk), keys["progress"])
    inputs = fingerprints(evaluator)
    check_unchanged(inputs, manifest.inputs)
    if world.digest != manifest.inputs["scene"].model_sha256:
        evaluator.note(
            Finding("SCENE_CHANGED", "a file that the scene includes, or MuJoCo itself, has changed since the study")
        )
    return from_evaluator(evaluator, run_replay(evaluator, trial, setup, stored, video), inputs)
