"""An edit: one mistake undone, as new values for some of a contract's fields."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from gkjax.contract import Contract
from gkjax.contract.edit import TERM_ORDER

# Costs are in nats: each one makes an edit e times less likely, before anything has run.
COMMON, UNCOMMON, RARE = 3.0, 4.5, 6.0


@dataclass(frozen=True, eq=False)
class Edit:
    term: str  # what it is about: a term's name, or one of docs/repair.md's list
    text: str
    cost: float
    values: Mapping[str, Any]  # by dotted field, in full
    dial: bool = False  # its values are sizes, so their neighbours may work too


def times(values: Iterable[float], factors: Iterable[float] | float) -> tuple[float, ...]:
    """Products as a person would write them."""
    values = tuple(values)
    factors = factors if isinstance(factors, Iterable) else (factors,) * len(values)
    return tuple(float(f"{value * factor:.6g}") + 0.0 for value, factor in zip(values, factors))


def value_of(contract: Contract, field: str) -> Any:
    part: Any = contract
    for key in field.split("."):
        part = part[key] if isinstance(part, dict) else getattr(part, key)
    return part


def _with(part: Any, keys: list[str], value: Any) -> Any:
    if not keys:
        return value
    if isinstance(part, dict):
        return part | {keys[0]: _with(part[keys[0]], keys[1:], value)}
    return part.model_copy(update={keys[0]: _with(getattr(part, keys[0]), keys[1:], value)})


def applied(contract: Contract, values: Mapping[str, Any]) -> Contract:
    """`override` without its checks, which would cost more than ranking a candidate does."""
    for field, value in values.items():
        if field == TERM_ORDER:
            field, value = "terms", {name: contract.terms[name] for name in value}
        contract = _with(contract, field.split("."), value)
    return contract


def differences(original: Contract, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `values` that `original` does not already have, in a fixed order."""
    return {
        field: values[field]
        for field in sorted(values)
        if values[field] != (tuple(original.terms) if field == TERM_ORDER else value_of(original, field))
    }
