"""The keys that commands share. The command line's schema and help are made from these annotations."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, InstanceOf, with_config
from typing_extensions import TypedDict

from gkjax.contract import Drive
from gkjax.contract.model import FrameRate
from gkjax.core.progress import Progress
from gkjax.core.schema import Count, NonNegative, Number, listed
from gkjax.envs.legged.start import Start, StartFrame, StartHeight, StartYaw
from gkjax.envs.trial import MAX_SEEDS, Vary
from gkjax.sim import engines


def _is_given(value: Any) -> Any:
    if value == "":
        raise ValueError("should be a path")
    return value


PATH_MARK = AfterValidator(lambda path: Path(path).expanduser())
PathKey = Annotated[str | Path, BeforeValidator(_is_given), PATH_MARK]
Natural = Annotated[Count, Field(ge=1)]

Names = Annotated[list[str], BeforeValidator(listed)]

PolicyKey = Annotated[PathKey, Field(description="the policy, as ONNX or TorchScript")]
ContractKey = Annotated[PathKey, Field(description="a config that gkjax reads, or a policy with metadata")]
EncoderKey = Annotated[PathKey | None, Field(description="the encoder of a policy that comes in two files")]
SceneKey = Annotated[PathKey, Field(description="the MJCF scene, with its floor")]
Seeds = Annotated[Natural, Field(le=MAX_SEEDS // 2, description="how many seeds")]
Params = Annotated[dict[str, Number] | None, Field(description="axes or model fields to fix, as {payload_kg:5}")]
VaryKey = Annotated[Vary, Field(description="what seeds draw: start, typical, training, or as {friction:[0.4,1]}")]


_ENGINES = engines.choices()
if TYPE_CHECKING:
    EngineName = str
else:
    EngineName = Literal[_ENGINES]


class NamedFunction(str):
    """A function from the Python API. A manifest holds only its name."""

    function: Callable[..., Any]


def _named(functions: dict[str, Any] | None) -> dict[str, Any] | None:
    def named(term: str, given: Any) -> str:
        if isinstance(given, str):
            return given
        if not callable(given):
            raise ValueError(f"{term} should be module:function or file.py:function")
        name = NamedFunction(f"{getattr(given, '__module__', '')}:{getattr(given, '__qualname__', term)}")
        name.function = given
        return name

    return functions and {term: named(term, given) for term, given in functions.items()}


FunctionsKey = Annotated[
    dict[str, Any] | None,
    AfterValidator(_named),
    Field(description="your own terms, as functions.NAME=file.py:function"),
]


def key(default: Any, description: str) -> Any:
    """Declare a shared key's default, and its line in the help."""
    return Field(default=default, description=description)


@with_config(ConfigDict(extra="forbid"))
class OutputKeys(TypedDict, total=False):
    """The keys of every command."""

    out: Annotated[PathKey | None, key(None, "the folder to write to")]
    progress: Annotated[InstanceOf[Progress] | None, key(None, "told of the progress (Python only)")]


class ContractKeys(OutputKeys, total=False):
    """The keys that complete or change a contract."""

    also: Annotated[PathKey | None, key(None, "a second config, which fills the first's gaps and is compared with it")]
    robot: Annotated[str | None, key(None, "names for a deploy.yaml's slots: g1, h1, go2, or scene for its actuators")]
    preset: Annotated[str | None, key(None, "named training facts that fill the contract's gaps")]
    set: Annotated[dict[str, Any] | None, key(None, "contract overrides, as set.action.scale=0.5")]
    drive: Annotated[Drive | None, key(None, "native_implicit, explicit_zoh, python_pd, standin_implicit or scene")]
    motion: Annotated[PathKey | None, key(None, "a motion tracker's clip, as CSV, NPZ or ONNX, if no file names it")]
    motion_fps: Annotated[FrameRate | None, key(None, "how many of the clip's frames are played in a second")]


class MachineKeys(OutputKeys, total=False):
    """The keys that choose the engine and tune it."""

    engine: Annotated[EngineName, key("auto", f"{', '.join(_ENGINES[1:])}, or auto for the best")]
    confirm: Annotated[Literal["audit", "all"], key("audit", "replay natively a sample of the trials, or all failures")]
    threads: Annotated[Annotated[Natural, Field(le=1024)] | None, key(None, "CPU threads; all cores if not given")]
    chunk: Annotated[Annotated[Natural, Field(le=2**16)] | None, key(None, "trials that are stepped at once")]
    solver_iterations: Annotated[Annotated[Natural, Field(le=1000)] | None, key(None, "MJX's solver budget")]
    max_contacts: Annotated[Annotated[Natural, Field(le=4096)] | None, key(None, "Warp's contact buffer, per trial")]


class EngineKeys(MachineKeys, total=False):
    """The keys of a command that runs seeded trials."""

    seed: Annotated[Count, Field(lt=2**31), key(0, "the base seed")]


@with_config(ConfigDict(extra="forbid"))
class StartKeys(TypedDict, total=False):
    """The entries of the key `start`."""

    height: StartHeight
    yaw_deg: StartYaw
    frame: StartFrame
    steer: NonNegative | None


StartKey = Annotated[
    StartKeys | None, key(None, "start.height= metres, ground or scene; start.yaw_deg=; start.steer=; start.frame=")
]


def start_of(start: StartKeys | None) -> Start:
    """Return what the key `start` asks for."""
    return Start(**(start or {}))


class SetupKeys(ContractKeys, total=False):
    """The keys that say how a policy, a contract and a scene are put together."""

    limits: Annotated[Literal["scene", "contract"], key("scene", "whose torque limits act: scene or contract")]
    start: StartKey
    functions: Annotated[FunctionsKey, Field(default=None)]
    encoder: Annotated[EncoderKey, Field(default=None)]


class StudyKeys(SetupKeys, EngineKeys, total=False):
    """The keys of a study of a policy, a contract and a scene."""


class PartKeys(OutputKeys, total=False):
    """The keys that split a study into shards."""

    shards: Annotated[Natural | None, key(None, "split the study into so many parts, for merge to join")]
    shard: Annotated[Count | None, key(None, "which part to run, from 0")]


class ShardKeys(StudyKeys, PartKeys, total=False):
    """The keys of a study that can be split into shards."""
