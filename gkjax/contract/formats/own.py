"""gkjax's own contract file, `gkjax/contract/v1`: reading and writing."""

from collections.abc import Iterator
from typing import Any

from gkjax.contract.build import assign, build_contract, lookup
from gkjax.contract.draft import GAP, ContractDraft
from gkjax.contract.from_scene import borrow
from gkjax.contract.model import PER_JOINT, ActionMapping, Contract, History, Source
from gkjax.contract.naming import Naming, name_slots
from gkjax.contract.terms import OUTSIDE_KINDS, Term
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.core.yaml_io import dump_yaml

SCHEMA = "gkjax/contract/v1"


def recognises(data: dict[str, Any]) -> bool:
    return str(data.get("schema", "")).startswith("gkjax/contract/")


def _is_default(contract: Contract, path: str, value: Any) -> bool:
    section, key = path.split(".")[0], path.split(".")[-1]
    if path == "action.offset":
        return bool(value == contract.default_pose)
    if section == "terms" and key == "scale":
        return set(value) == {1.0}
    record = {"terms": Term, "action": ActionMapping, "history": History}.get(section, Contract)
    return key in record.model_fields and bool(record.model_fields[key].default == value)  # type: ignore[attr-defined]


def _gaps(data: Any, path: str = "") -> Iterator[str]:
    if data == GAP:
        yield path.lstrip(".")
    for key, value in data.items() if isinstance(data, dict) else ():
        yield from _gaps(value, f"{path}.{key}")


def read(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    return ContractDraft(parse_contract(data, origin, naming), origin)


def parse_contract(data: dict[str, Any], origin: object, naming: Naming) -> Contract:
    data = dict(data)
    if gaps := ", ".join(_gaps(data)):
        raise InvalidInput(f"{origin}: {gaps:.200}: the draft still has {GAP} there; fill it in")
    if (schema := data.pop("schema")) != SCHEMA:
        raise Unsupported(f"{origin}: schema: this gkjax reads {SCHEMA}, not {schema}; upgrade gkjax")
    listed = data.pop("sources", None) or {}
    if not isinstance(listed, dict):
        raise InvalidInput(f"{origin}: sources: should map each field to its source")
    for path, source in listed.items():
        if source not in list(Source):
            raise InvalidInput(f"{origin}: sources.{path}: {suggest(str(source), list(Source))}")
    data, borrowed = borrow(data, origin, naming)
    contract = build_contract(data, origin, Source.USER, {path: Source(s) for path, s in listed.items()} | borrowed)
    edited = {  # a gap that someone has filled in by hand since the file was written
        path: Source.USER
        for path, value in contract.fields()
        if contract.sources[path] in (Source.DEFAULT, Source.UNKNOWN)
        and value is not None
        and path != "joints"
        and not _is_default(contract, path, value)
    }
    return name_slots(contract.model_copy(update={"sources": contract.sources | edited}), origin, naming)


def contract_data(contract: Contract) -> dict[str, Any]:
    """The contract as plain data, with per-joint values by name, or once where all joints agree."""
    data = {"schema": SCHEMA, **contract.model_dump(mode="json")}
    for path, value in contract.fields():
        is_scale = path.startswith("terms.") and path.endswith(".scale")
        if value is not None and (is_scale or path in PER_JOINT):
            if len(set(value)) == 1:
                assign(data, path, value[0])
            elif not is_scale:
                assign(data, path, dict(zip(contract.joints, value)))
    for name, term in contract.terms.items():
        own = data["terms"][name] = {key: data["terms"][name][key] for key, _ in term.fields()}
        if term.kind in OUTSIDE_KINDS:
            own["width"] = term.width
    return {key: value for key, value in data.items() if value or key not in ("conflicts", "notes")}


def dump_contract(contract: Contract) -> str:
    return dump_yaml(contract_data(contract))


def draft_data(draft: ContractDraft) -> dict[str, Any]:
    """Only what is known, so that the gaps stand out."""
    whole, data = contract_data(draft.contract), {"schema": SCHEMA}
    sources = {}
    for path, source in draft.contract.sources.items():
        if gap := next((gap for gap in draft.gaps if f"{path}.".startswith(f"{gap}.")), None):
            assign(data, gap, GAP)
        elif path == "joints" or (source not in (Source.DEFAULT, Source.UNKNOWN) and lookup(whole, path) is not None):
            assign(data, path, lookup(whole, path))
            sources[path] = str(source)
    return data | {key: whole[key] for key in ("conflicts", "notes") if key in whole} | {"sources": sources}


def dump_draft(draft: ContractDraft, hints: list[str]) -> str:
    lines = [f"A draft. Replace each {GAP}, and give this file as contract=. See docs/your-policy.md.", *hints]
    lines += draft.reasons()
    plain = ("".join(letter if letter.isprintable() else " " for letter in line) for line in lines)
    return "".join(f"# {line}\n" for line in plain) + dump_yaml(draft_data(draft))
