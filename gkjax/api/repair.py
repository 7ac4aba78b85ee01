"""Commands that find and fix a mistake with no trace."""

from typing import TYPE_CHECKING, Annotated, Unpack

from pydantic import Field

from gkjax.api.command import command
from gkjax.api.inputs import study
from gkjax.api.keys import ContractKey, Natural, PolicyKey, SceneKey, StudyKeys
from gkjax.result import Result
from gkjax.schema import Positive

if TYPE_CHECKING:
    from gkjax.rollout.lab import Lab

Budget = Annotated[Positive, Field(description="seconds after which the search for a repair stops")]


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
    from gkjax.contract.rewrite import Rewriter
    from gkjax.diagnosis.repair.study import LANES, run_repair

    def work(lab: "Lab") -> Result:
        rewrite = Rewriter(contract, lab.robot.scene.naming(keys["robot"]))
        return run_repair(lab, rewrite, seed=keys["seed"], budget_s=budget_s, max_edits=max_edits)

    return study(policy, contract, scene, keys, work, LANES)
