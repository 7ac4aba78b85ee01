"""Edits in gaitkeeper's contract."""

from typing import Any

from gkjax.contract.build import assign, lookup
from gkjax.contract.edit import TERM_ORDER
from gkjax.contract.formats.gaitkeeper import ACTION, GROUP, PLACES
from gkjax.contract.model import PER_JOINT, Contract
from gkjax.contract.writers.own import in_form


def put(data: dict[str, Any], field: str, now: Contract, wanted: Contract) -> None:
    terms = {term["id"]: term for term in lookup(data, f"{GROUP}.terms")}
    value = lookup(wanted.model_dump(mode="json"), field)
    if field == TERM_ORDER:
        assign(data, f"{GROUP}.terms", [terms[name] for name in wanted.terms])
    elif field in PLACES:
        own = lookup(data, PLACES[field])
        value = "time_major" if value == "frame_major" else value
        assign(data, PLACES[field], in_form(own, value, wanted.joints) if field in PER_JOINT else value)
        if field == "joints" and lookup(data, f"{ACTION}.joints"):
            assign(data, f"{ACTION}.joints", list(value))
    elif field.startswith("terms."):
        _, name, key = field.split(".")
        if key in ("scale", "clip"):
            terms[name][key] = in_form(terms[name].get(key), value, None) if key == "scale" else value
        elif key in ("period", "zero_below"):
            terms[name]["params"]["period" if key == "period" else "stand_threshold"] = value
