"""The first look."""

import dataclasses
from typing import Annotated, Literal, Unpack

from pydantic import Field

from gkjax import example as bundled
from gkjax.api.behavior import run
from gkjax.api.command import command
from gkjax.api.keys import EngineKeys
from gkjax.result import Result


@command
def demo(
    example: Annotated[Literal["biped"], Field(description="the bundled biped")] = "biped",
    **keys: Unpack[EngineKeys],
) -> Result:
    """What does gkjax do?"""
    result = run(bundled.POLICY, bundled.CONTRACT, bundled.SCENE, seeds=256, **keys | {"out": None})
    return dataclasses.replace(result, command="run")
