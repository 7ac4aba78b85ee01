"""gkjax's own contract file, `gkjax/contract/v1`. docs/contracts.md describes it."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gkjax.contract.build import assign, build_contract, lookup
from gkjax.contract.draft import GAP, STAND_INS, ContractDraft, blank_draft, gap_at
from gkjax.contract.edit import TERM_ORDER
from gkjax.contract.formats.common import ConfigFormat, clip_path, in_written_form
from gkjax.contract.from_scene import fill_from_scene
from gkjax.contract.model import PER_JOINT, ActionMapping, Contract, History, Motion, Source, split_term_path
from gkjax.contract.naming import Naming, name_placeholders
from gkjax.contract.terms import EULER_WIDTHS, OUTSIDE_KINDS, Term
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.core.schema import Record
from gkjax.core.yaml_io import dump_yaml

SCHEMA = "gkjax/contract/v1"
STILL_OPEN = f"the draft still has {GAP} there"

_RECORD_BY_SECTION: dict[str, type[Record]] = {
    "terms": Term,
    "action": ActionMapping,
    "history": History,
    "motion": Motion,
}
_UNSTATED = (Source.DEFAULT, Source.UNKNOWN)


def _recognises(data: dict[str, Any]) -> bool:
    return str(data.get("schema", "")).startswith("gkjax/contract/")


def _gaps(data: Any, path: str = "") -> Iterator[str]:
    """Yield the dotted path of each value that is still `???`."""
    if data == GAP:
        yield path.lstrip(".")
    elif isinstance(data, dict):
        for key, value in data.items():
            yield from _gaps(value, f"{path}.{key}")


def _listed_sources(listed: Any, origin: object) -> dict[str, Source]:
    if not isinstance(listed, dict):
        raise InvalidInput(f"{origin}: sources: should map each field to its source")
    for path, source in listed.items():
        if source not in list(Source):
            raise InvalidInput(f"{origin}: sources.{path}: {suggest(str(source), list(Source))}")
    return {path: Source(source) for path, source in listed.items()}


def _is_default(contract: Contract, path: str, value: Any) -> bool:
    term, key = split_term_path(path)
    if path == "action.offset":
        return bool(value == contract.default_pose)
    if term is not None and key == "scale":
        return set(value) == {1.0}
    fields = _RECORD_BY_SECTION.get(path.split(".")[0], Contract).model_fields
    return key in fields and bool(fields[key].default == value)


def _edited_by_hand(contract: Contract) -> list[str]:
    """Return the fields that the file lists as unstated, and that someone has since given a value."""
    edited = []
    for path, value in contract.fields():
        has_value = value is not None and path != "joints"  # unnamed joints have placeholders for names
        if contract.sources[path] in _UNSTATED and has_value and not _is_default(contract, path, value):
            edited.append(path)
    return edited


def parse_contract(data: dict[str, Any], origin: object, naming: Naming) -> Contract:
    """Return the contract in the plain data of a gkjax contract file, such as `contract_data` gives."""
    data = dict(data)
    gaps = ", ".join(_gaps(data))
    if gaps:
        raise InvalidInput(f"{origin}: {gaps:.200}: {STILL_OPEN}; fill it in")
    schema = data.pop("schema")
    if schema != SCHEMA:
        raise Unsupported(f"{origin}: schema: this gkjax reads {SCHEMA}, not {schema}; upgrade gkjax")
    sources = _listed_sources(data.pop("sources", None) or {}, origin)
    data, sources_from_scene = fill_from_scene(data, origin, naming)
    clip = lookup(data, "motion.file")
    if clip and isinstance(clip, str):
        data["motion"] = data["motion"] | {"file": clip_path(origin, clip)}
    contract = build_contract(data, origin, Source.USER, sources | sources_from_scene)
    contract = contract.with_sources(dict.fromkeys(_edited_by_hand(contract), Source.USER))
    return name_placeholders(contract, origin, naming)


def _read(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    """A required field that is still `???` is a gap, which another source may fill."""
    gaps = dict.fromkeys(_gaps(data), STILL_OPEN)
    if not gaps or not gaps.keys() <= STAND_INS.keys():
        return ContractDraft(parse_contract(data, origin, naming), origin)
    if "joints" in gaps and not naming.order:  # nothing else can be read until the joints are known
        return replace(blank_draft(origin, STILL_OPEN, {}), gaps=gaps)

    data = copy.deepcopy(data)
    named = {}
    if gaps.pop("joints", None):
        data["joints"] = list(naming.order)
        named["joints"] = naming.order_source
    for gap in gaps:
        assign(data, gap, STAND_INS[gap])
    contract = parse_contract(data, origin, naming)
    unknown = {path: Source.UNKNOWN for path in contract.sources if gap_at(path, gaps)}
    return ContractDraft(contract.with_sources(unknown | named), origin, gaps)


def contract_data(contract: Contract) -> dict[str, Any]:
    """Return a contract as plain data. A per-joint field is given by joint name, or once if all joints agree."""
    data = {"schema": SCHEMA, **contract.model_dump(mode="json")}
    for path, value in contract.fields():
        term_name, key = split_term_path(path)
        is_term_scale = term_name is not None and key == "scale"
        if value is None or not (is_term_scale or path in PER_JOINT):
            continue
        if len(set(value)) == 1:
            assign(data, path, value[0])
        elif path in PER_JOINT:
            assign(data, path, dict(zip(contract.joints, value)))

    for name, term in contract.terms.items():
        data["terms"][name] = {key: data["terms"][name][key] for key, _ in term.fields()}
        if term.kind in OUTSIDE_KINDS and term.kind not in EULER_WIDTHS:
            data["terms"][name]["width"] = term.width
    if contract.history.frames is None:
        del data["history"]["frames"]
    for key in ("conflicts", "notes"):
        if not data[key]:
            del data[key]
    return data


def dump_contract(contract: Contract) -> str:
    """Return the text of a contract file, which reads back as the same contract."""
    return dump_yaml(contract_data(contract))


def draft_data(draft: ContractDraft) -> dict[str, Any]:
    """Return a draft as plain data, with `???` at each gap. Defaults are left out, so that the gaps stand out."""
    whole = contract_data(draft.contract)
    data: dict[str, Any] = {"schema": SCHEMA}
    sources = {}
    for path, source in draft.contract.sources.items():
        gap = gap_at(path, draft.gaps)
        value = lookup(whole, path)
        if gap:
            assign(data, gap, GAP)
        elif path == "joints" or (source not in _UNSTATED and value is not None):
            assign(data, path, value)
            sources[path] = str(source)
    for key in ("conflicts", "notes"):
        if key in whole:
            data[key] = whole[key]
    data["sources"] = sources
    return data


def dump_draft(draft: ContractDraft, hints: list[str]) -> str:
    """Return the text of a draft, headed by comments that give the `hints` and the reason for each gap."""
    heading = f"A draft. Replace each {GAP}, and give this file as contract=. See docs/your-policy.md."
    comments = ""
    for line in (heading, *hints, *draft.reasons()):
        # A reason may quote the user's text, and a line break in that would end the comment.
        printable = "".join(letter if letter.isprintable() else " " for letter in line)
        comments += f"# {printable}\n"
    return comments + dump_yaml(draft_data(draft))


def _write(data: dict[str, Any], field: str, current: Contract, wanted: Contract) -> None:
    """A per-joint field keeps the form that its author chose, patterns included."""
    if field == TERM_ORDER:
        data["terms"] = {name: data["terms"][name] for name in wanted.terms}
        return
    value = lookup(wanted.model_dump(mode="json"), field)
    term, key = split_term_path(field)
    if field in PER_JOINT:
        value = in_written_form(lookup(data, field), value, wanted.joints)
    elif term is not None and key == "scale":
        value = in_written_form(lookup(data, field), value, wanted.term_joints(term))
    assign(data, field, value)
    if isinstance(data.get("sources"), dict) and field in data["sources"]:
        data["sources"][field] = Source.INFERRED.value


FORMAT = ConfigFormat(f"a gkjax contract (schema: {SCHEMA})", _recognises, _read, _write)
