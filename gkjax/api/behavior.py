"""Commands that ask what a policy does."""

from typing import Annotated, Unpack

from pydantic import Field

from gkjax.api.command import command
from gkjax.api.inputs import study
from gkjax.api.keys import ContractKey, Params, PolicyKey, SceneKey, Seeds, StudyKeys
from gkjax.result import Result
from gkjax.schema import Vector
from gkjax.tasks.legged.trial import Seconds, Trial, steady

CommandKey = Annotated[Vector, Field(description="[vx,vy,wz] in m/s and rad/s")]
SecondsKey = Annotated[Seconds, Field(description="the length of a trial")]


@command
def run(
    policy: PolicyKey,
    contract: ContractKey,
    scene: SceneKey,
    *,
    command: CommandKey = (0.5, 0.0, 0.0),
    seconds: SecondsKey = 10.0,
    seeds: Seeds = 64,
    params: Params = None,
    zero_action: Annotated[bool, Field(description="ignore the policy and hold the default pose")] = False,
    **keys: Unpack[StudyKeys],
) -> Result:
    """How does it behave over many seeds?"""
    from gkjax.behavior.sweep import sweep

    trial = Trial(seconds=seconds, schedule=steady(command), params=params or {}, zero_action=zero_action)
    return study(policy, contract, scene, keys, lambda lab: sweep(lab, trial, keys["seed"], seeds))
