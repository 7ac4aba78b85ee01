"""The command that reads a contract from the user's own script."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Annotated, Unpack

from pydantic import Field

from gkjax.api.command import command
from gkjax.api.inputs import fingerprint
from gkjax.api.keys import OutputKeys
from gkjax.core.result import Result
from gkjax.core.schema import Positive, Vector
from gkjax.core.threads import usable_cores
from gkjax.report.views import to_result

Script = Annotated[
    list[str],
    Field(min_length=1, description="the command line that runs your script; write it last, after --"),
]
Given = Annotated[Vector | None, Field(description="the [vx,vy,wz] that the script commands, which gives its scale")]
Seconds = Annotated[Positive, Field(ge=2, le=120, description="how many simulated seconds to record")]
Timeout = Annotated[Positive, Field(description="how long the script may take by the clock")]


@command
def record(
    script: Script,
    *,
    command: Given = None,
    seconds: Seconds = 8.0,
    timeout_s: Timeout = 300.0,
    **keys: Unpack[OutputKeys],
) -> Result:
    """What does my own script do? Runs it, and writes trace.npz, scene.xml and contract.yaml.

    The script runs unchanged, with all of your rights, so give only one that you would run yourself.
    """
    from gkjax.diagnosis.record import record_contract
    from gkjax.diagnosis.record.script import run_script
    from gkjax.envs.legged.setup import PolicySetup
    from gkjax.rollout.evaluator import EngineChoice, Evaluator
    from gkjax.sim.engines import REFERENCE, EngineOptions

    choice = EngineChoice(REFERENCE.name, EngineOptions(usable_cores()), usual_chunk=16)

    def evaluator_for(setup: PolicySetup) -> Evaluator:
        return Evaluator.of_setup(setup, choice, keys["progress"])

    with tempfile.TemporaryDirectory() as folder:
        run = run_script(script, Path(folder), seconds, timeout_s)
        study = record_contract(run, command, evaluator_for)
    manifest = {"engine": REFERENCE.name, "inputs": {"policy": fingerprint(run.policy)}}
    return to_result(dataclasses.replace(study, manifest=manifest))
