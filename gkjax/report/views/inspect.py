"""A contract, with the source of every value."""

from typing import Any

from gkjax.contract import Source
from gkjax.contract.build import lookup
from gkjax.contract.model import PER_JOINT
from gkjax.core.result import Result
from gkjax.report.blocks import Block, Table, cell

_TERM_COLUMNS = ("scale", "clip", "history", "delay_steps", "filter")


def _source(name: str) -> str:
    return f"{name} (assumed)" if Source(name).assumed else str(name)


def _value(value: Any) -> Any:
    return "; ".join(f"{key} {cell(item)}" for key, item in value.items()) if isinstance(value, dict) else value


def blocks(result: Result) -> list[Block]:
    data = result.summary["contract"]
    sources = data["sources"]
    if "gaps" in result.summary:
        stated = [[path, _value(lookup(data, path)), _source(source)] for path, source in sources.items()]
        return [
            Table("Gaps to fill in contract.yaml", ("field", "why"), [*map(list, result.summary["gaps"].items())]),
            Table("What is known", ("field", "value", "source"), stated),
        ]
    varying = [path for path in PER_JOINT if isinstance(lookup(data, path), dict)]
    joints = [[i, name, *(lookup(data, path)[name] for path in varying)] for i, name in enumerate(data["joints"])]
    terms = [
        [name, *(term[key] for key in _TERM_COLUMNS), _source(sources[f"terms.{name}.kind"])]
        for name, term in data["terms"].items()
    ]
    others = [
        [path, "see Joints" if path in varying or path == "joints" else _value(lookup(data, path)), _source(source)]
        for path, source in sources.items()
        if not path.startswith("terms.")
        or path.endswith(("period", "zero_below"))
        or source == Source.CONFLICTING
        or source == Source.USER != sources["policy_dt"]
    ]
    return [
        Table("Joints, in the policy's order", ("#", "joint", *varying), joints),
        Table("Observation terms", ("term", *_TERM_COLUMNS, "source"), terms),
        Table("Fields and their sources", ("field", "value", "source"), others),
    ]
