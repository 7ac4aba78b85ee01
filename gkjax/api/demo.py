"""The first look: a few studies of the bundled biped, or a task for Unitree's G1."""

import dataclasses
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Literal, Unpack

from pydantic import Field

from gkjax import example as bundled
from gkjax.api.behavior import envelope, run, task
from gkjax.api.command import COMMANDS, command
from gkjax.api.keys import EngineKeys, StudyKeys
from gkjax.api.repair import repair
from gkjax.api.setup import fetch
from gkjax.core.errors import InvalidInput
from gkjax.core.progress import Progress
from gkjax.core.result import Result, Verdict
from gkjax.core.threads import usable_cores
from gkjax.report.views import to_result
from gkjax.sim.engines import resolve_engine
from gkjax.studies import joined

Example = Annotated[Literal["biped", "g1"], Field(description="the bundled biped, or g1, which downloads")]
Mirror = Annotated[str | None, Field(description="for g1: a URL to use in place of GitHub's raw host")]

_MISTAKE = ("joint_vel_rel: {scale: 0.05,", "joint_vel_rel: {scale: 1,")
_FILES = {"policy": bundled.POLICY, "scene": bundled.SCENE}
_G1_SETS = ["g1_rl_lab", "g1_unitree_mujoco"]


def _planted(keys: StudyKeys) -> Result:
    """Repair a copy of the contract that has a common mistake in it. `repair` is told nothing of the mistake."""
    with tempfile.TemporaryDirectory() as folder:
        faulty = Path(folder, "faulty.yaml")
        faulty.write_text(bundled.CONTRACT.read_text().replace(*_MISTAKE))
        own = COMMANDS[repair.__name__]  # its work, unlike the function, leaves the pictures to be drawn later
        result = to_result(own.work(**own.checked({**_FILES, "contract": faulty, **keys})))
    verdict = Verdict.PASS if result.summary["status"] == "repaired" else result.verdict
    pictures = (  # its trials are not among the demo's, so their numbers would mislead
        dataclasses.replace(own, title=title, caption=re.sub(r"^Trial \d+", "The biped", own.caption))
        for own, title in zip(result._pictures, ("With the planted mistake", "Repaired"))
    )
    return dataclasses.replace(result, verdict=verdict, findings=[], trials=[], _pictures=pictures)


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
    files = {
        "policy": f"{policy}/policy.onnx",
        "contract": f"{policy}/deploy.yaml",
        "scene": f"{scene}/scene_29dof.xml",
    }
    own = COMMANDS[task.__name__]
    return [to_result(own.work(**own.checked({**files, "task": "issue145", **keys})))]


@command
def demo(example: Example = "biped", *, mirror: Mirror = None, **keys: Unpack[EngineKeys]) -> Result:
    """What does gkjax do?

    With the bundled biped it runs many seeds, finds the envelope, and repairs a planted mistake.
    """
    if mirror and example != "g1":
        raise InvalidInput("mirror: only example=g1 downloads anything; remove it")
    shared: StudyKeys = {**keys, "out": None}
    parts = _g1(shared, mirror) if example == "g1" else _biped(shared)
    whole = to_result(joined("demo", parts))
    manifest = {name: value for name, value in whole.manifest.items() if name != "shown" or len(parts) == 1}
    return dataclasses.replace(whole, manifest=manifest, _pictures=parts[-1]._pictures)
