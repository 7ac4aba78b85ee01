"""The metadata that mjlab writes into an ONNX export.

Each entry is a list joined by commas, and a list within it is joined by semicolons. Numbers have three decimals. The
entries that start with `observation_terms_` are missing from older exports. BeyondMimic's exports have the same form.
"""

from typing import Annotated, Any

from pydantic import Field

from gkjax.contract.draft import ContractDraft, draft_of
from gkjax.contract.formats.common import (
    ConfigFormat,
    DraftParts,
    Numbers,
    OpenRecord,
    distinct,
    free_name,
    spread,
    unknown_key_notes,
)
from gkjax.contract.formats.onnx_metadata import entry_text
from gkjax.contract.formats.ray_casters import MJLAB_GRID
from gkjax.contract.model import Source
from gkjax.contract.naming import Naming
from gkjax.contract.terms import MAX_JOINTS, MAX_TERMS, MOTION_KINDS, SCAN, TERM_WIDTHS, Steps
from gkjax.core import names
from gkjax.core.errors import Unsupported
from gkjax.core.schema import Bounds, NonNegative, Number, validate

USUAL_POLICY_DT_S = 0.02  # mjlab's velocity tasks take 4 steps of 5 ms, and the metadata holds no timing

# The metadata holds each term's key and not its function. These are the keys of mjlab's own tasks.
_KIND_BY_KEY = {
    **{kind: kind for kind in (*TERM_WIDTHS, SCAN, *MOTION_KINDS) if kind != "gait_phase"},
    "joint_pos": "joint_pos_rel",
    "joint_vel": "joint_vel_rel",
    "actions": "last_action",
}
_VELOCITY_COMMANDS = (["twist"], ["base_velocity"])
_VELOCIMETER = "imu_lin_vel"
# For each field of a term, the entry that lists it, and its value in an export without that entry.
_TERM_ENTRIES = {
    "scale": ("observation_terms_scale", 1.0),
    "clip": ("observation_terms_clip", None),
    "history": ("observation_terms_history_length", 1),
}


class _Metadata(OpenRecord):
    joint_names: Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1, max_length=MAX_JOINTS)]
    joint_stiffness: list[NonNegative]
    joint_damping: list[NonNegative]
    default_joint_pos: list[Number]
    action_scale: list[Number]
    observation_names: Annotated[list[str], Field(min_length=1, max_length=MAX_TERMS)]
    command_names: list[str] = Field(default_factory=list)
    anchor_body_name: list[str] | None = None
    observation_history_lengths: list[Steps] | None = None  # BeyondMimic's name for the entry of the histories
    observation_terms_scale: list[Numbers] | None = None
    observation_terms_clip: list[Bounds] | None = None
    observation_terms_history_length: list[Steps] | None = None
    observation_terms_flatten_history_dim: list[Number] | None = None


def _recognises(entries: dict[str, Any]) -> bool:
    return {"joint_names", "joint_stiffness"} <= entries.keys()


def _split(text: str) -> list[Any]:
    if not text.strip():
        return []
    items = [item.strip() for item in text.split(",")]
    return [item.split(";") if ";" in item else item for item in items]


def _per_joint(metadata: _Metadata, key: str, joints: list[str], origin: object) -> dict[str, float]:
    """Return an entry that lists a value for each of `joints`. Any other joint gets 0."""
    values = getattr(metadata, key)
    listed = spread(values[0] if len(values) == 1 else values, len(joints), f"{origin}: {key}")
    return dict.fromkeys(metadata.joint_names, 0.0) | dict(zip(joints, listed))


def _driven_joints(metadata: _Metadata, naming: Naming) -> list[str] | None:
    """Return the joints that have an actuator, or None if that is not known.

    mjlab names and observes every joint, and lists gains only for these. A scene's actuators say which they are.
    """
    count = len(metadata.joint_stiffness)
    if not 1 < count < len(metadata.joint_names) or len(metadata.joint_damping) != count:
        return metadata.joint_names
    driven = [joint for joint in metadata.joint_names if names.find(joint, naming.joints) is not None]
    return driven if len(driven) == count else None


def _add_motors(parts: DraftParts, metadata: _Metadata, naming: Naming, origin: object) -> None:
    driven = _driven_joints(metadata, naming)
    if driven is None:
        counts = f"{len(metadata.joint_stiffness)} gains for {len(metadata.joint_names)} joints"
        why = f"the metadata has {counts}, and does not say which are passive (give a scene with their actuators)"
        parts.gaps |= dict.fromkeys(("kp", "kd", "action.scale"), why)
        return
    parts.fields["kp"] = _per_joint(metadata, "joint_stiffness", driven, origin)
    parts.fields["kd"] = _per_joint(metadata, "joint_damping", driven, origin)
    parts.fields["action"] = {"scale": _per_joint(metadata, "action_scale", driven, origin)}
    if driven != metadata.joint_names:
        parts.fields["action"]["joints"] = driven
    if set(zip(metadata.joint_stiffness, metadata.joint_damping)) == {(1, 0)}:
        why = "the metadata holds the 1 and 0 of plain motors, and not the PD gains"
        parts.gaps |= {"kp": why, "kd": why}


def _add_terms(parts: DraftParts, metadata: _Metadata, origin: object) -> None:
    kinds = dict(_KIND_BY_KEY)
    if metadata.command_names in _VELOCITY_COMMANDS:
        kinds["command"] = "velocity_commands"
    elif metadata.command_names == ["motion"]:
        kinds["command"] = "motion_command"
    if metadata.observation_terms_scale is None:  # mjlab scales its scan, and an older export does not say by what
        del kinds[SCAN]
    keys = distinct(metadata.observation_names, "term", f"{origin}: observation_names")

    terms: dict[str, Any] = {}
    for index, key in enumerate(keys):
        name = free_name(terms, kinds.get(key, key), key)
        term: dict[str, Any] = {}
        if key in kinds:
            term["kind"] = kinds[key]
        else:
            why = f"observation_names: gkjax has no term {key:.80}"
            if key == SCAN:
                why = "observation_names: the metadata gives neither the grid of height_scan nor its scale"
            if key == "command":
                why += f" (the commands are {', '.join(metadata.command_names):.80})"
            parts.gaps[f"terms.{name}"] = why
        for field, (entry, usual) in _TERM_ENTRIES.items():
            stated = getattr(metadata, entry)
            term[field] = usual if stated is None else spread(stated, len(keys), f"{origin}: {entry}")[index]
            parts.sources[f"terms.{name}.{field}"] = Source.INFERRED if stated is None else Source.FILE
        if term.get("kind") == SCAN:  # the metadata does not hold its grid
            term |= MJLAB_GRID
            parts.sources |= {f"terms.{name}.{field}": Source.INFERRED for field in MJLAB_GRID}
        term["history"] = max(term["history"], 1)  # 0 stands for no history
        terms[name] = term
    parts.fields["terms"] = terms


def _history(metadata: _Metadata, terms: dict[str, Any], origin: object) -> dict[str, str]:
    """Return the contract's `history`, which is left at its defaults if no term has one."""
    where = f"{origin}: observation_terms_flatten_history_dim"
    flags = spread(metadata.observation_terms_flatten_history_dim or 1, len(terms), where)
    flattened = {bool(flag) for flag, term in zip(flags, terms.values()) if term["history"] > 1}
    if not flattened:
        return {}
    if len(flattened) > 1:
        raise Unsupported(f"{where}: the terms differ in it, and a contract has one layout; export them alike")
    layout = "term_major" if flattened.pop() else "frame_major"
    return {"layout": layout, "order": "oldest_first", "fill": "repeat_first"}


def _add_imu(parts: DraftParts, naming: Naming) -> None:
    """Observe the base where the scene has the velocimeter that mjlab's velocity tasks read."""
    sites = dict(naming.scene.velocimeters) if naming.scene else {}
    index = names.find(_VELOCIMETER, list(sites))
    site = None if index is None else list(sites.values())[index]
    if site:
        parts.fields["imu"] = site
        parts.sources["imu"] = Source.INFERRED
    else:
        note = "mjlab reads base_lin_vel at an IMU site that the metadata does not name; set.imu=SITE names it"
        parts.fields["notes"].append(note)


def _read(entries: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    lists = {key: _split(entry_text(entries, key, origin)) for key in _Metadata.model_fields if key in entries}
    metadata = validate(_Metadata, lists, origin)
    if metadata.observation_terms_history_length is None:
        lengths = metadata.observation_history_lengths
        metadata = metadata.model_copy(update={"observation_terms_history_length": lengths})

    parts = DraftParts(sources={"policy_dt": Source.INFERRED})
    parts.fields["joints"] = distinct(metadata.joint_names, "joint", f"{origin}: joint_names")
    _add_terms(parts, metadata, origin)
    parts.fields |= {
        "policy_dt": USUAL_POLICY_DT_S,
        "default_pose": _per_joint(metadata, "default_joint_pos", metadata.joint_names, origin),
        "history": _history(metadata, parts.fields["terms"], origin),
        "notes": unknown_key_notes(entries, (*_Metadata.model_fields, "run_path", "body_names")),
    }
    if metadata.anchor_body_name and any(term.get("kind") in MOTION_KINDS for term in parts.fields["terms"].values()):
        parts.fields["motion"] = {"anchor": metadata.anchor_body_name[0]}
    if "base_lin_vel" in parts.fields["terms"]:
        _add_imu(parts, naming)
    _add_motors(parts, metadata, naming, origin)
    return draft_of(parts.fields, origin, parts.sources, parts.gaps)


FORMAT = ConfigFormat("an ONNX export of mjlab", _recognises, _read)
