"""gaitkeeper's contract, `gaitkeeper/contract/v3`, which a golden trace carries as contract.live.yaml."""

from typing import Annotated, Any, Literal

from pydantic import Field

from gkjax.contract.build import build_contract, lookup
from gkjax.contract.draft import ContractDraft
from gkjax.contract.formats.common import Open
from gkjax.contract.model import TERM_WIDTHS, Drive, Source
from gkjax.contract.naming import Naming
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.core.schema import Count, NonNegative, Number, validate

SCHEMA = "gaitkeeper/contract/v3"
ACTION, GROUP = "control.actions.joint_pos", "policy_io.observation_groups.policy"
_COMMAND = "policy_io.commands.base_velocity"

# Fields that are copied as they are, and where the file keeps them.
PLACES = {
    "joints": "policy_io.joints.names",
    "policy_dt": "timing.policy_dt",
    "sim_dt": "timing.sim_dt",
    "default_pose": "control.default_joint_pos",
    "kp": "control.actuators.kp",
    "kd": "control.actuators.kd",
    "effort_limit": "model.effort_limit",
    "velocity_limit": "model.velocity_limit",
    "action.scale": f"{ACTION}.scale",
    "action.offset": f"{ACTION}.offset",
    "action.delay_steps": f"{ACTION}.delay_steps",
    "history.layout": f"{GROUP}.history.layout",
    "history.order": f"{GROUP}.history.order",
    "history.fill": f"{GROUP}.history.init",
    "commands.limits": f"{_COMMAND}.limit",
    "commands.trained": f"{_COMMAND}.trained",
    "training.simulator": "source.framework.name",
    "training.armature": "model.armature",
    "training.joint_damping": "model.joint_damping",
    "training.joint_friction": "model.joint_friction",
    "training.floor_friction": "model.training_envelope.foot_friction.ranges",
}
_REQUIRED = ("joints", "policy_dt", "default_pose", "kp", "kd", "action.scale", "action.offset")
_ONLY = {  # what gkjax has no field for, with the values that need none
    f"{ACTION}.kind": ("joint_position",),
    f"{ACTION}.filter": ("none",),
    "control.ownership.owned": ("all",),
    "timing.target_hold": ("zoh",),
    "policy_io.imu.frame": ("body",),
    "policy_io.imu.rotation_in_root": ([1, 0, 0, 0],),
}
_DRIVES: dict[tuple[str, str], Drive] = {
    ("implicit_pd", "solver"): "native_implicit",
    ("explicit_pd", "sim_step"): "explicit_zoh",
}


class _Noise(Open):
    n_min: Number = 0.0
    n_max: Number = 0.0
    std: NonNegative = 0.0


class _Term(Open):
    id: str
    scale: Any = None
    clip: Any = None
    params: dict[str, Any] | None = None
    noise: _Noise | None = None
    delay_max_lag: Count = 0


class _History(Open):
    length: Count = 1


class _Group(Open):
    terms: Annotated[list[_Term], Field(min_length=1)]
    history: _History = _History()
    clip_then_scale: Literal[True, False] = True


def recognises(data: dict[str, Any]) -> bool:
    return str(data.get("schema", "")).startswith("gaitkeeper/contract/")


def _group(data: Any, origin: object) -> _Group:
    return validate(_Group, lookup(data, GROUP) or {}, f"{origin}: {GROUP}")


def stated_noise(data: Any, origin: object) -> dict[str, float]:
    """The half-width of the noise that was on while the trace was recorded, by term."""
    noisy = [(term.id, term.noise) for term in _group(data, origin).terms if term.noise]
    return {name: max(abs(noise.n_min), abs(noise.n_max), noise.std) for name, noise in noisy}


def _terms(group: _Group, origin: object) -> dict[str, Any]:
    terms: dict[str, Any] = {}
    for term in group.terms:
        where, params = f"{origin}: {GROUP}.terms: {term.id}", term.params or {}
        if term.id not in TERM_WIDTHS:
            raise Unsupported(f"{where}: gkjax has no such term; {suggest(term.id, TERM_WIDTHS)}")
        if term.id in terms:
            raise InvalidInput(f"{where}: listed twice; keep one")
        if term.delay_max_lag:
            raise Unsupported(f"{where}: a random delay cannot be replayed; record with delay_max_lag 0")
        if params.get("reset", "zeros") != "zeros":
            raise Unsupported(f"{where}: params.reset: only zeros is supported, not {params['reset']!s:.60}")
        if term.id == "gait_phase" and (others := params.keys() - {"period", "stand_threshold", "command_name"}):
            raise Unsupported(f"{where}: params.{min(others)}: not supported; describe this clock in a gkjax contract")
        scale = 1.0 if term.scale is None else term.scale
        terms[term.id] = {"scale": scale, "clip": term.clip, "history": max(group.history.length, 1)}
        if term.id == "gait_phase":
            terms[term.id] |= {"period": params.get("period"), "zero_below": params.get("stand_threshold")}
    return terms


def _check_supported(data: dict[str, Any], origin: object) -> None:
    if data["schema"] != SCHEMA:
        raise Unsupported(f"{origin}: schema: gkjax reads {SCHEMA}, not {data['schema']}")
    for field in _REQUIRED:
        if lookup(data, PLACES[field]) is None:
            raise InvalidInput(f"{origin}: {PLACES[field]}: missing; add it")
    for path, allowed in _ONLY.items():
        if (value := lookup(data, path)) not in (None, *allowed):
            raise Unsupported(f"{origin}: {path}: only {allowed[0]} is supported, not {value!s:.60}")
    if lookup(data, f"{ACTION}.joints") not in (None, lookup(data, PLACES["joints"])):
        raise Unsupported(f"{origin}: {ACTION}.joints: actions in another order than the observations' joints")
    bias = lookup(data, "control.actuators.encoder_bias")
    if isinstance(bias, dict) and any(bias.values()):
        raise Unsupported(f"{origin}: control.actuators.encoder_bias: not supported; record with the bias event off")


def _clip(data: dict[str, Any], origin: object) -> dict[str, Any]:
    clip, stage = lookup(data, f"{ACTION}.clip"), lookup(data, f"{ACTION}.clip_stage")
    if clip is None:
        return {"clip": None, "raw_clip": None}
    if stage not in ("raw", "processed"):
        raise Unsupported(f"{origin}: {ACTION}.clip_stage: raw and processed are supported, not {stage}")
    return {"raw_clip" if stage == "raw" else "clip": clip}


def _source(data: dict[str, Any], path: str) -> Source:
    """The file's own record of where a value came from: that of the nearest section which has one."""
    records = data["provenance"] if isinstance(data.get("provenance"), dict) else {}
    while path and path not in records:
        path = path.rpartition(".")[0]
    stated = lookup(records.get(path), "from")
    return Source(stated) if stated in list(Source) else Source.FILE


def read(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    _check_supported(data, origin)
    group = _group(data, origin)
    plain: dict[str, Any] = {"action": _clip(data, origin) | {"filter": 1.0, "relative": False}}
    plain |= {"terms": _terms(group, origin), "scale_first": not group.clip_then_scale}
    kind, period = (str(lookup(data, f"control.actuators.{key}")) for key in ("kind", "pd_period"))
    plain["drive"] = _DRIVES.get((kind, period))
    sources = {}
    for field, path in PLACES.items():
        if (value := lookup(data, path)) is not None:
            section, _, key = field.rpartition(".")
            (plain.setdefault(section, {}) if section else plain)[key] = value
            sources[field] = _source(data, path)
    if lookup(plain, "history.layout") == "time_major":
        plain["history"]["layout"] = "frame_major"
    return ContractDraft(build_contract(plain, origin, _source(data, f"{GROUP}.terms"), sources), origin)
