"""The parts of an env.yaml that bear on a contract."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from gkjax.contract.formats.common import Open
from gkjax.contract.model import MAX_JOINTS, MAX_STEPS_BACK, Period
from gkjax.core.schema import Bounds, Count, NonNegative, Number, listed

Patterns = Annotated[list[str], Field(min_length=1, max_length=MAX_JOINTS), BeforeValidator(listed)]
Gains = dict[str, NonNegative] | NonNegative | None
Limits = dict[str, float] | float | None  # 1e9 and infinity stand for none
HistoryLength = Annotated[Count, Field(le=MAX_STEPS_BACK)]
ClassName = Annotated[str, AfterValidator(lambda path: path.rpartition(":")[2])]


class Sim(Open):
    dt: Period


class Timing(Open):
    sim: Sim
    decimation: Annotated[Count, Field(ge=1, le=10_000)]


class Actuator(Open):
    class_type: ClassName
    joint_names_expr: Patterns
    stiffness: Gains
    damping: Gains
    effort_limit: Limits = None
    effort_limit_sim: Limits = None
    velocity_limit: Limits = None
    velocity_limit_sim: Limits = None
    armature: Gains = None
    max_delay: Count = 0


class InitialState(Open):
    joint_pos: dict[str, Number] | Number


class Spawn(Open):
    usd_path: str | None = None
    asset_path: str | None = None


class Articulation(Open):
    init_state: InitialState
    actuators: Annotated[dict[str, Actuator], Field(min_length=1, max_length=MAX_JOINTS)]
    spawn: Spawn | None = None
    joint_sdk_names: Annotated[list[str], Field(max_length=MAX_JOINTS)] | None = None  # unitree_rl_lab's addition


class Selection(Open):
    joint_names: Patterns | None = None
    preserve_order: bool = False


class JointAction(Selection):
    joint_names: Patterns
    scale: dict[str, Number] | Number
    offset: dict[str, Number] | Number = 0.0
    use_default_offset: bool
    clip: dict[str, Bounds] | None = None


class Group(Open):
    concatenate_terms: bool = True
    history_length: HistoryLength | None = None
    flatten_history_dim: bool = True


class Observation(Open):
    func: str
    params: dict[str, Any] | None = None
    modifiers: Any = None
    clip: Bounds | None = None
    scale: list[Number] | Number | None = None
    history_length: HistoryLength = 0
    flatten_history_dim: bool = True
