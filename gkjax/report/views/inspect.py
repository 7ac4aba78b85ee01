"""A contract, or a draft of one, with the source of every value."""

from collections.abc import Mapping
from typing import Any

from gkjax.contract import Source
from gkjax.contract.build import lookup
from gkjax.contract.model import PER_JOINT
from gkjax.core.result import Study
from gkjax.report.blocks import Block, Table, cell
from gkjax.studies.inspect import DraftedContract, StatedContract

_TERM_COLUMNS = ("scale", "clip", "history", "delay_steps", "filter")


def answer(study: Study[StatedContract | DraftedContract]) -> list[str]:
    """Give the contract's sizes, or say what is still open."""
    summary = study.summary
    if isinstance(summary, DraftedContract):
        text = f"{summary.file_name} states too little for a contract, so contract.yaml is a draft."
        return [text, f"Still open: {'; '.join(summary.reasons)}.", *summary.hints]
    contract = summary.terms
    text = f"The contract has {len(contract.joints)} joints at {1 / contract.policy_dt:g} Hz"
    text += f" and {contract.obs_width} observations{', which fits the policy' if summary.fitted else ''}"
    if contract.conflicts:
        text += f", but the sources disagree on {', '.join(contract.conflicts)}"
    return [f"{text}."]


def _source(name: str) -> str:
    return f"{name} (assumed)" if Source(name).assumed else str(name)


def _value(value: Any) -> Any:
    return "; ".join(f"{key} {cell(item)}" for key, item in value.items()) if isinstance(value, dict) else value


def _draft_blocks(draft: DraftedContract) -> list[Block]:
    data = draft.contract
    known = [[path, _value(lookup(data, path)), _source(source)] for path, source in data["sources"].items()]
    return [
        Table("Gaps to fill in contract.yaml", ("field", "why"), list(draft.gaps.items())),
        Table("What is known", ("field", "value", "source"), known),
    ]


def _has_own_row(path: str, sources: Mapping[str, str]) -> bool:
    """The table of terms shows a term's fields, unless they are rare, disputed, or set on top of a file."""
    if not path.startswith("terms.") or path.endswith(("period", "zero_below")):
        return True
    overridden = sources[path] == Source.USER and sources["policy_dt"] != Source.USER
    return overridden or sources[path] == Source.CONFLICTING


def blocks(study: Study[StatedContract | DraftedContract]) -> list[Block]:
    """List the joints, the terms and the other fields, or a draft's gaps."""
    if isinstance(study.summary, DraftedContract):
        return _draft_blocks(study.summary)
    data = study.summary.contract
    sources = data["sources"]
    varying = [path for path in PER_JOINT if isinstance(lookup(data, path), dict)]
    joints = [[i, name, *(lookup(data, path)[name] for path in varying)] for i, name in enumerate(data["joints"])]
    terms = [
        [name, *(term[key] for key in _TERM_COLUMNS), _source(sources[f"terms.{name}.kind"])]
        for name, term in data["terms"].items()
    ]
    others = [
        [path, "see Joints" if path in varying or path == "joints" else _value(lookup(data, path)), _source(source)]
        for path, source in sources.items()
        if _has_own_row(path, sources)
    ]
    return [
        Table("Joints, in the policy's order", ("#", "joint", *varying), joints),
        Table("Observation terms", ("term", *_TERM_COLUMNS, "source"), terms),
        Table("Fields and their sources", ("field", "value", "source"), others),
    ]
