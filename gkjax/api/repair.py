"""Commands that find and fix a mistake with no trace."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from pydantic import Field

from gkjax.api.command import command
from gkjax.api.inputs import study
from gkjax.api.keys import ContractKey, Natural, PathKey, PolicyKey, SceneKey, Seeds, StudyKeys
from gkjax.contract.rewrite import Rewriter
from gkjax.core.files import PathLike
from gkjax.core.findings.contract import FILES_PICKED
from gkjax.core.result import Result, Study
from gkjax.core.schema import Positive
from gkjax.report.views import view_of

if TYPE_CHECKING:
    from gkjax.rollout.evaluator import Evaluator

Budget = Annotated[Positive, Field(description="seconds after which the search for a repair stops")]


def _rewriter(evaluator: "Evaluator", contract: PathLike, keys: StudyKeys) -> Rewriter:
    return Rewriter(contract, evaluator.env.robot.scene.naming(keys["robot"]))


def _headline(part: Study[Any]) -> str:
    return view_of(part.command).answer(part)[0]


@command
def repair(
    policy: PolicyKey,
    contract: ContractKey,
    scene: SceneKey,
    *,
    budget_s: Budget = 180.0,
    max_edits: Annotated[Natural, Field(le=4, description="the most mistakes to look for at once")] = 3,
    **keys: Unpack[StudyKeys],
) -> Result:
    """Which edit of this config makes it walk? Writes repaired.yaml."""
    from gkjax.diagnosis.repair import CHUNK, RepairSummary, run_repair

    def work(evaluator: "Evaluator") -> Study[RepairSummary]:
        return run_repair(
            evaluator, _rewriter(evaluator, contract, keys), seed=keys["seed"], budget_s=budget_s, max_edits=max_edits
        )

    return study(policy, contract, scene, keys, work, CHUNK)


@command
def doctor(
    policy: Annotated[PathKey, Field(description="the policy, or a folder in which to find the three files")],
    contract: Annotated[PathKey | None, Field(description="the config; looked for if not given")] = None,
    scene: Annotated[PathKey | None, Field(description="the scene; looked for if not given")] = None,
    *,
    seeds: Annotated[Seeds, Field(description="how many seeds the sweep uses")] = 32,
    budget_s: Budget = 120.0,
    **keys: Unpack[StudyKeys],
) -> Result:
    """What is wrong with these three files, and what should I do next?"""
    from gkjax.diagnosis.discovery import FoundFiles, find_files
    from gkjax.diagnosis.doctor import DoctorSummary, run_doctor
    from gkjax.diagnosis.repair import CHUNK

    if contract and scene and not Path(policy).is_dir():
        files = FoundFiles(Path(policy), Path(contract), Path(scene))
    else:
        files = find_files(Path(policy), contract, scene, keys["robot"])

    def work(evaluator: "Evaluator") -> Study[DoctorSummary]:
        if files != (policy, contract, scene):
            evaluator.note(FILES_PICKED(**files._asdict()))
        rewrite = _rewriter(evaluator, files.contract, keys)
        return run_doctor(evaluator, rewrite, _headline, seed=keys["seed"], seeds=seeds, budget_s=budget_s)

    return study(*files, keys, work, CHUNK)
