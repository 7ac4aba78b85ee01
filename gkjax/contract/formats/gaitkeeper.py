"""gaitkeeper's contract, `gaitkeeper/contract/v3`, which a golden trace carries as contract.live.yaml."""

from typing import Annotated, Any, Literal

from pydantic import Field

from gkjax.contract.build import assign, build_contract, lookup
from gkjax.contract.draft import ContractDraft
from gkjax.contract.edit import TERM_ORDER
from gkjax.contract.formats.common import ConfigFormat, OpenRecord, in_written_form
from gkjax.contract.model import PER_JOINT, Contract, Drive, Source, split_term_path
from gkjax.contract.naming import Naming
from gkjax.contract.terms import TERM_WIDTHS
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.core.schema import Count, NonNegative, Number, validate

SCHEMA = "gaitkeeper/contract/v3"

_ACTION = "control.actions.joint_pos"
_GROUP = "policy_io.observation_groups.policy"
_COMMAND = "policy_io.commands.base_velocity"

# The contract's fields that are copied as they are, and where the file keeps each.
PLACES = {
    "joints": "policy_io.joints.names",
    "policy_dt": "timing.policy_dt",
    "sim_dt": "timing.sim_dt",
    "default_pose": "control.default_joint_pos",
    "kp": "control.actuators.kp",
    "kd": "control.actuators.kd",
    "effort_limit": "model.effort_limit",
    "velocity_limit": "model.velocity_limit",
    "action.scale": f"{_ACTION}.scale",
    "action.offset": f"{_ACTION}.offset",
    "action.delay_steps": f"{_ACTION}.delay_steps",
    "history.layout": f"{_GROUP}.history.layout",
    "history.order": f"{_GROUP}.history.order",
    "history.fill": f"{_GROUP}.history.init",
    "commands.limits": f"{_COMMAND}.limit",
    "commands.trained": f"{_COMMAND}.trained",
    "training.simulator": "source.framework.name",
    "training.armature": "model.armature",
    "training.joint_damping": "model.joint_damping",
    "training.joint_friction": "model.joint_friction",
    "training.floor_friction": "model.training_envelope.foot_friction.ranges",
}
_REQUIRED = ("joints", "policy_dt", "default_pose", "kp", "kd", "action.scale", "action.offset")
# Keys that a gkjax contract has no field for, each with the one value that needs none.
_ONLY_SUPPORTED = {
    f"{_ACTION}.kind": "joint_position",
    f"{_ACTION}.filter": "none",
    "control.ownership.owned": "all",
    "timing.target_hold": "zoh",
    "policy_io.imu.frame": "body",
    "policy_io.imu.rotation_in_root": [1, 0, 0, 0],
}
# By the actuators' `kind` and `pd_period`.
_DRIVES: dict[tuple[str, str], Drive] = {
    ("implicit_pd", "solver"): "native_implicit",
    ("explicit_pd", "sim_step"): "explicit_zoh",
}
# The fields of a clock, and their names among the term's `params`.
_CLOCK_PARAMS = {"period": "period", "zero_below": "stand_threshold"}


class _Noise(OpenRecord):
    n_min: Number = 0.0
    n_max: Number = 0.0
    std: NonNegative = 0.0


class _Term(OpenRecord):
    id: str
    scale: Any = None
    clip: Any = None
    params: dict[str, Any] | None = None
    noise: _Noise | None = None
    delay_max_lag: Count = 0


class _History(OpenRecord):
    length: Count = 1


class _Group(OpenRecord):
    terms: Annotated[list[_Term], Field(min_length=1)]
    history: _History = _History()
    clip_then_scale: Literal[True, False] = True


def _recognises(data: dict[str, Any]) -> bool:
    return str(data.get("schema", "")).startswith("gaitkeeper/contract/")


def _group(data: Any, origin: object) -> _Group:
    return validate(_Group, lookup(data, _GROUP) or {}, f"{origin}: {_GROUP}")


def stated_noise(data: Any, origin: object) -> dict[str, float]:
    """Return the half-width of the noise that was added to each term while the trace was recorded."""
    half_widths = {}
    for term in _group(data, origin).terms:
        if term.noise:
            half_widths[term.id] = max(abs(term.noise.n_min), abs(term.noise.n_max), term.noise.std)
    return half_widths


def _clock_fields(params: dict[str, Any], where: str) -> dict[str, Any]:
    unknown = params.keys() - {*_CLOCK_PARAMS.values(), "command_name"}
    if unknown:
        raise Unsupported(f"{where}: params.{min(unknown)}: not supported; describe this clock in a gkjax contract")
    return {field: params.get(param) for field, param in _CLOCK_PARAMS.items()}


def _terms(group: _Group, origin: object) -> dict[str, Any]:
    terms: dict[str, Any] = {}
    for term in group.terms:
        where = f"{origin}: {_GROUP}.terms: {term.id}"
        params = term.params or {}
        if term.id not in TERM_WIDTHS:
            raise Unsupported(f"{where}: gkjax has no such term; {suggest(term.id, TERM_WIDTHS)}")
        if term.id in terms:
            raise InvalidInput(f"{where}: listed twice; keep one")
        if term.delay_max_lag:
            raise Unsupported(f"{where}: a random delay cannot be replayed; record with delay_max_lag 0")
        if params.get("reset", "zeros") != "zeros":
            raise Unsupported(f"{where}: params.reset: only zeros is supported, not {params['reset']!s:.60}")
        terms[term.id] = {
            "scale": 1.0 if term.scale is None else term.scale,
            "clip": term.clip,
            "history": max(group.history.length, 1),
        }
        if term.id == "gait_phase":
            terms[term.id] |= _clock_fields(params, where)
    return terms


def _check_supported(data: dict[str, Any], origin: object) -> None:
    if data["schema"] != SCHEMA:
        raise Unsupported(f"{origin}: schema: gkjax reads {SCHEMA}, not {data['schema']}")
    for field in _REQUIRED:
        if lookup(data, PLACES[field]) is None:
            raise InvalidInput(f"{origin}: {PLACES[field]}: missing; add it")
    for path, supported in _ONLY_SUPPORTED.items():
        value = lookup(data, path)
        if value not in (None, supported):
            raise Unsupported(f"{origin}: {path}: only {supported} is supported, not {value!s:.60}")
    if lookup(data, f"{_ACTION}.joints") not in (None, lookup(data, PLACES["joints"])):
        raise Unsupported(f"{origin}: {_ACTION}.joints: actions in another order than the observations' joints")
    bias = lookup(data, "control.actuators.encoder_bias")
    if isinstance(bias, dict) and any(bias.values()):
        raise Unsupported(f"{origin}: control.actuators.encoder_bias: not supported; record with the bias event off")


def _action_clip(data: dict[str, Any], origin: object) -> dict[str, Any]:
    """The file has one clip, and says whether it bounds the raw action or the target."""
    clip = lookup(data, f"{_ACTION}.clip")
    stage = lookup(data, f"{_ACTION}.clip_stage")
    if clip is None:
        return {"clip": None, "raw_clip": None}
    if stage == "raw":
        return {"raw_clip": clip}
    if stage == "processed":
        return {"clip": clip}
    raise Unsupported(f"{origin}: {_ACTION}.clip_stage: raw and processed are supported, not {stage}")


def _drive(data: dict[str, Any]) -> Drive | None:
    kind = str(lookup(data, "control.actuators.kind"))
    period = str(lookup(data, "control.actuators.pd_period"))
    return _DRIVES.get((kind, period))


def _source(data: dict[str, Any], path: str) -> Source:
    """Return the file's own record of where a value came from, which is that of the nearest section that has one."""
    records = data["provenance"] if isinstance(data.get("provenance"), dict) else {}
    while path and path not in records:
        path = path.rpartition(".")[0]
    stated = lookup(records.get(path), "from")
    return Source(stated) if stated in list(Source) else Source.FILE


def _read(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    _check_supported(data, origin)
    group = _group(data, origin)
    fields: dict[str, Any] = {
        "action": _action_clip(data, origin) | {"filter": 1.0, "relative": False},
        "terms": _terms(group, origin),
        "scale_first": not group.clip_then_scale,
        "drive": _drive(data),
    }
    sources = {}
    for field, path in PLACES.items():
        value = lookup(data, path)
        if value is not None:
            assign(fields, field, value)
            sources[field] = _source(data, path)
    if lookup(fields, "history.layout") == "time_major":
        fields["history"]["layout"] = "frame_major"
    return ContractDraft(build_contract(fields, origin, _source(data, f"{_GROUP}.terms"), sources), origin)


def _write_copied_field(data: dict[str, Any], field: str, value: Any, wanted: Contract) -> None:
    if field in PER_JOINT:
        value = in_written_form(lookup(data, PLACES[field]), value, wanted.joints)
    elif value == "frame_major":
        value = "time_major"
    assign(data, PLACES[field], value)
    if field == "joints" and lookup(data, f"{_ACTION}.joints"):
        assign(data, f"{_ACTION}.joints", list(value))


def _write(data: dict[str, Any], field: str, current: Contract, wanted: Contract) -> None:
    entries = {entry["id"]: entry for entry in lookup(data, f"{_GROUP}.terms")}
    value = lookup(wanted.model_dump(mode="json"), field)
    term, key = split_term_path(field)
    if field == TERM_ORDER:
        assign(data, f"{_GROUP}.terms", [entries[name] for name in wanted.terms])
    elif field in PLACES:
        _write_copied_field(data, field, value, wanted)
    elif term is None:
        return
    elif key == "scale":
        entries[term]["scale"] = in_written_form(entries[term].get("scale"), value)
    elif key == "clip":
        entries[term]["clip"] = value
    elif key in _CLOCK_PARAMS:
        entries[term]["params"][_CLOCK_PARAMS[key]] = value


FORMAT = ConfigFormat("a contract.live.yaml", _recognises, _read, _write)
