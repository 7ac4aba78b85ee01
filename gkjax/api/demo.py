"""The first look: a few studies of the bundled biped, or a task for Unitree's G1."""

import dataclasses
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Literal, Unpack

from pydantic import Field

from gkjax import example as bundled
from gkjax.api.behavior import envelope, run, task
from gkjax.api.command import command
from gkjax.api.keys import EngineKeys, StudyKeys
from gkjax.api.repair import repair
from gkjax.api.setup import fetch
from gkjax.core.errors import InvalidInput
from gkjax.core.progress import Progress
from gkjax.core.result import Result, Study, Verdict
from gkjax.core.threads import usable_cores
from gkjax.sim.engines import resolve_engine
from gkjax.studies import Parts, joined

Example = Annotated[Literal["biped", "g1"], Field(description="the bundled biped, or g1, which downloads")]
Mirror = Annotated[str | None, Field(description="for g1: a URL to use in place of GitHub's raw host")]

_MISTAKE = ("joint_vel_rel: {scale: 0.05,", "joint_vel_rel: {scale: 1,")
_G1_SETS = ["g1_rl_lab", "g1_unitree_mujoco"]


def _planted(keys: StudyKeys) -> Result:
    """Repair a copy of the contract that has a common mistake in it. `repair` is told nothing of the mistake."""
    with tempfile.TemporaryDirectory() as folder:
        faulty = Path(folder, "faulty.yaml")
        faulty.write_text(bundled.CONTRACT.read_text().replace(*_MISTAKE))
        result = repair(bundled.POLICY, faulty, bundled.SCENE, **keys)
    verdict = Verdict.PASS if result.summary["status"] == "repaired" else result.verdict
    return dataclasses.replace(result, verdict=verdict, findings=[], trials=[])


def _biped(keys: StudyKeys) -> list[Result]:
    from gkjax.studies.envelope import LANES

    files = (bundled.POLICY, bundled.CONTRACT, bundled.SCENE)
    chunk = keys["chunk"] or resolve_engine(keys["engine"]).chunk or LANES
    keys = {**keys, "chunk": chunk}  # one size for both studies, so that replay repeats any row

    def behavior() -> list[Result]:
        return [run(*files, seeds=128, **keys), envelope(*files, punch_n=(50, 100), **keys)]

    if (keys["threads"] or usable_cores()) == 1:
        return [*behavior(), _planted(keys)]
    with ThreadPoolExecutor(1) as pool:  # a first run mostly compiles, which leaves a core free
        repaired = pool.submit(_planted, {**keys, "progress": Progress()})
        return [*behavior(), repaired.result()]


def _g1(keys: StudyKeys, mirror: str | None) -> list[Result]:
    policy, scene = fetch(_G1_SETS, mirror=mirror, progress=keys["progress"]).summary["sets"].values()
    files = (f"{policy}/policy.onnx", f"{policy}/deploy.yaml", f"{scene}/scene_29dof.xml")
    return [task(*files, task="issue145", **keys)]


@command
def demo(example: Example = "biped", *, mirror: Mirror = None, **keys: Unpack[EngineKeys]) -> Study[Parts[Result]]:
    """What does gkjax do?

    With the bundled biped it runs many seeds, finds the envelope, and repairs a planted mistake.
    """
    if mirror and example != "g1":
        raise InvalidInput("mirror: only example=g1 downloads anything; remove it")
    shared: StudyKeys = {**keys, "out": None}
    return joined("demo", _g1(shared, mirror) if example == "g1" else _biped(shared))
