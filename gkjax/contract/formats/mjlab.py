"""The metadata that mjlab writes into an ONNX export: lists joined by commas, and lists within them by semicolons."""

from typing import Annotated, Any

from pydantic import Field

from gkjax.contract.draft import ContractDraft, draft_of
from gkjax.contract.formats.common import Open, distinct, free_name, spread, unread
from gkjax.contract.formats.onnx_metadata import entry
from gkjax.contract.model import MAX_JOINTS, MAX_STEPS_BACK, TERM_WIDTHS, Source
from gkjax.contract.naming import Naming
from gkjax.contract.terms import MAX_TERMS
from gkjax.core import names
from gkjax.core.errors import Unsupported
from gkjax.core.schema import Bounds, Count, NonNegative, Number, validate

USUAL_POLICY_DT = 0.02  # mjlab's velocity tasks: 4 steps of 5 ms
# The metadata holds each term's key and not its function. These are the keys of mjlab's velocity tasks.
_KINDS = {kind: kind for kind in TERM_WIDTHS if kind != "gait_phase"}
_KINDS |= {"joint_pos": "joint_pos_rel", "joint_vel": "joint_vel_rel", "actions": "last_action"}
_VELOCIMETER = "imu_lin_vel"
_VELOCITY_COMMANDS = (["twist"], ["base_velocity"])


class _Metadata(Open):
    joint_names: Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1, max_length=MAX_JOINTS)]
    joint_stiffness: list[NonNegative]
    joint_damping: list[NonNegative]
    default_joint_pos: list[Number]
    action_scale: list[Number]
    observation_names: Annotated[list[str], Field(min_length=1, max_length=MAX_TERMS)]
    command_names: list[str] = Field(default_factory=list)
    observation_terms_scale: list[list[Number] | Number] | None = None
    observation_terms_clip: list[Bounds] | None = None
    observation_terms_history_length: list[Annotated[Count, Field(le=MAX_STEPS_BACK)]] | None = None
    observation_terms_flatten_history_dim: list[Number] | None = None


def recognises(data: dict[str, Any]) -> bool:
    return {"joint_names", "joint_stiffness"} <= data.keys()


def _split(text: str) -> list[Any]:
    items = [item.strip() for item in text.split(",")] if text.strip() else []
    return [item.split(";") if ";" in item else item for item in items]


def _terms(meta: _Metadata, origin: object) -> tuple[dict[str, Any], dict[str, Source], dict[str, str]]:
    """The terms, the sources of what older exports leave out, and the terms that gkjax does not know."""
    kinds = _KINDS | ({"command": "velocity_commands"} if meta.command_names in _VELOCITY_COMMANDS else {})
    keys = distinct(meta.observation_names, "term", f"{origin}: observation_names")
    columns = {"scale": ("scale", 1.0), "clip": ("clip", None), "history": ("history_length", 1)}
    terms: dict[str, Any] = {}
    sources, gaps = {}, {}
    for i, key in enumerate(keys):
        term = terms[name := free_name(terms, kinds.get(key, key), key)] = {"kind": kinds[key]} if key in kinds else {}
        for field, (suffix, usual) in columns.items():
            stated = getattr(meta, label := f"observation_terms_{suffix}")
            term[field] = usual if stated is None else spread(stated, len(keys), f"{origin}: {label}")[i]
            sources[f"terms.{name}.{field}"] = Source.INFERRED if stated is None else Source.FILE
        term["history"] = max(term["history"], 1)
        if key not in kinds:
            of = f" (the commands are {', '.join(meta.command_names):.80})" * (key == "command")
            gaps[f"terms.{name}"] = f"observation_names: gkjax has no term {key:.80}{of}"
    return terms, sources, gaps


def _history(meta: _Metadata, terms: dict[str, Any], origin: object) -> dict[str, str]:
    where = f"{origin}: observation_terms_flatten_history_dim"
    flat = spread(meta.observation_terms_flatten_history_dim or 1, len(terms), where)
    if len(used := {bool(own) for own, term in zip(flat, terms.values()) if term["history"] > 1}) > 1:
        raise Unsupported(f"{where}: the terms differ in it, and a contract has one layout; export them alike")
    layout = "term_major" if all(used) else "frame_major"
    return {"layout": layout, "order": "oldest_first", "fill": "repeat_first"} if used else {}


def _imu(naming: Naming) -> str | None:
    """Where the scene has the velocimeter that mjlab's velocity tasks read."""
    sites = dict(naming.scene.velocimeters) if naming.scene else {}
    return None if (index := names.find(_VELOCIMETER, list(sites))) is None else list(sites.values())[index]


def read(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    lists = {key: _split(entry(data, key, origin)) for key in _Metadata.model_fields if key in data}
    meta = validate(_Metadata, lists, origin)
    joints = distinct(meta.joint_names, "joint", f"{origin}: joint_names")

    def per_joint(key: str) -> list[float]:
        values = getattr(meta, key)
        return spread(values[0] if len(values) == 1 else values, len(joints), f"{origin}: {key}")

    terms, sources, gaps = _terms(meta, origin)
    plain = {"joints": joints, "policy_dt": USUAL_POLICY_DT, "default_pose": per_joint("default_joint_pos")}
    plain |= {"kp": per_joint("joint_stiffness"), "kd": per_joint("joint_damping"), "terms": terms}
    plain |= {"action": {"scale": per_joint("action_scale")}, "history": _history(meta, terms, origin)}
    notes = unread(data, (*_Metadata.model_fields, "run_path"))
    if "base_lin_vel" in terms and (site := _imu(naming)):
        plain["imu"], sources["imu"] = site, Source.INFERRED
    elif "base_lin_vel" in terms:
        notes.append("mjlab reads base_lin_vel at an IMU site that the metadata does not name; set.imu=SITE names it")
    if set(zip(meta.joint_stiffness, meta.joint_damping)) == {(1, 0)}:
        gaps |= dict.fromkeys(("kp", "kd"), "the metadata holds the 1 and 0 of plain motors, and not the PD gains")
    return draft_of(plain | {"notes": notes}, origin, sources | {"policy_dt": Source.INFERRED}, gaps)
