"""The command that shows a stored trial."""

from pathlib import Path
from typing import Annotated, Literal, Unpack

from pydantic import Field

from gkjax.api.command import command
from gkjax.api.inputs import fingerprints, from_lab, own_functions
from gkjax.api.keys import FunctionsKey, OutputKeys, PathKey
from gkjax.errors import InvalidInput
from gkjax.result import Finding, Result
from gkjax.schema import Count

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
    """Show me that trial. Writes trajectory.npz and a video."""
    from gkjax.behavior.replay import run_replay
    from gkjax.behavior.stored import read_manifest, read_trial
    from gkjax.contract import Naming
    from gkjax.contract.readers import own
    from gkjax.physics.engine import EngineOptions
    from gkjax.physics.scene import load_scene
    from gkjax.rollout.lab import Lab
    from gkjax.rollout.subject import join

    folder = Path(result).parent if Path(result).is_file() else Path(result)
    manifest, (setup, stored) = read_manifest(folder), read_trial(folder, trial)
    if keys["out"] and Path(keys["out"]).resolve() == folder.resolve():
        raise InvalidInput(f"{folder}: out: the replay would overwrite the study's result; choose another folder")
    policy, world = policy or manifest.inputs["policy"].path, load_scene(scene or manifest.inputs["scene"].path)
    contract = own.parse_contract({"schema": None} | manifest.contract, folder / "result.json", Naming())
    subject = join(policy, contract, folder / "result.json", world, manifest.config.limits, own_functions(functions))
    lab = Lab(subject, "native", EngineOptions(threads=1, chunk=manifest.native_chunk), keys["progress"])
    inputs = fingerprints(lab)
    for name, now in inputs.items():
        if name not in manifest.inputs or now["sha256"] != manifest.inputs[name].sha256:
            key = name.partition(":")[0]
            raise InvalidInput(f"{now['path']}: this {key} is not the one that the study ran; give that as {key}=PATH")
    if world.digest != manifest.inputs["scene"].model_sha256:
        lab.note(
            Finding("SCENE_CHANGED", "a file that the scene includes, or MuJoCo itself, has changed since the study")
        )
    return from_lab(lab, run_replay(lab, trial, setup, stored, video), inputs)
