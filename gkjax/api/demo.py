"""The first look."""

import dataclasses
from typing import Annotated, Literal, Unpack

from pydantic import Field

from gkjax import example as bundled
from gkjax.api.behavior import envelope, run, task
from gkjax.api.command import command
from gkjax.api.keys import EngineKeys, StudyKeys
from gkjax.api.setup import fetch
from gkjax.errors import InvalidInput
from gkjax.result import Result

_G1_SETS = ["g1_rl_lab", "g1_unitree_mujoco"]


def _biped(keys: StudyKeys) -> list[Result]:
    from gkjax.behavior.envelope.study import LANES

    files = (bundled.POLICY, bundled.CONTRACT, bundled.SCENE)
    keys = {**keys, "chunk": keys["chunk"] or LANES}  # one size for both studies, so that replay repeats any row
    return [run(*files, seeds=256, **keys), envelope(*files, punch_n=(50, 100), **keys)]


def _g1(keys: StudyKeys, mirror: str | None) -> list[Result]:
    policy, scene = fetch(_G1_SETS, mirror=mirror, progress=keys["progress"]).summary["sets"].values()
    return [task(f"{policy}/policy.onnx", f"{policy}/deploy.yaml", f"{scene}/scene_29dof.xml", task="issue145", **keys)]


@command
def demo(
    example: Annotated[
        Literal["biped", "g1"], Field(description="the bundled biped, or g1, which downloads")
    ] = "biped",
    *,
    mirror: Annotated[str | None, Field(description="for g1: a URL to use in place of GitHub's raw host")] = None,
    **keys: Unpack[EngineKeys],
) -> Result:
    """What does gkjax do?"""
    if mirror and example != "g1":
        raise InvalidInput("mirror: only example=g1 downloads anything; remove it")
    shared: StudyKeys = {**keys, "out": None}
    parts = _g1(shared, mirror) if example == "g1" else _biped(shared)
    rows = [{"study": part.command, **row} for part in parts for row in part.trials]
    return dataclasses.replace(
        max(parts, key=lambda part: part.exit_code),
        command="demo",
        headline=" ".join(part.headline for part in parts),
        summary={part.command: part.summary for part in parts},
        findings=list(dict.fromkeys(finding for part in parts for finding in part.findings)),
        trials=[{"trial": None, **row} | {"trial": number} for number, row in enumerate(rows)],
    )
