"""A contract with gaps: what is left when a config states too little."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gkjax.contract.build import assign, build_contract
from gkjax.contract.model import Contract, Source
from gkjax.core.errors import GkjaxError, InvalidInput, Unsupported

GAP = "???"
_STAND_IN_TERM = {"kind": "constant", "value": 0.0}
_STAND_INS = {
    "joints": [GAP],
    "policy_dt": 1.0,
    "default_pose": 0.0,
    "kp": 0.0,
    "kd": 0.0,
    "action.scale": 1.0,
    "terms": {GAP: _STAND_IN_TERM},
}
PER_JOINT_GAPS = ("default_pose", "kp", "kd", "action.scale")


@dataclass(frozen=True)
class ContractDraft:
    """`contract` holds a stand-in at each gap, so that what is stated is checked, merged and edited as usual."""

    contract: Contract
    origin: object
    gaps: Mapping[str, str] = field(default_factory=dict)  # by field, or `terms.NAME`: why it is open
    described: Mapping[str, Any] = field(default_factory=dict)  # by gap: the file's fields for a term of unknown kind

    def with_contract(self, contract: Contract) -> "ContractDraft":
        """A gap closes when its field gets a source."""
        sources = contract.sources
        gaps = {gap: why for gap, why in self.gaps.items() if sources.get(gap, Source.UNKNOWN) == Source.UNKNOWN}
        return replace(self, contract=contract, gaps=gaps)

    def with_terms(self, terms: Mapping[str, Any], sources: Mapping[str, Source], origin: object) -> "ContractDraft":
        """`terms` in place of the stand-ins. Their fields are the user's, except for those in `sources`."""
        data = self.contract.model_dump(mode="json", exclude={"sources"})
        data["terms"] = {name: term for name, term in data["terms"].items() if name != GAP} | dict(terms)
        fresh = tuple(f"terms.{name}." for name in terms)
        kept = {path: source for path, source in self.contract.sources.items() if not path.startswith(fresh)}
        gaps = {gap: why for gap, why in self.gaps.items() if gap != "terms" and f"{gap}." not in fresh}
        return replace(self, contract=build_contract(data, origin, Source.USER, kept | dict(sources)), gaps=gaps)

    def complete(self) -> Contract:
        if self.gaps:
            raise self._refusal()
        return self.contract

    def _refusal(self) -> GkjaxError:
        if unknown := [gap for gap in self.gaps if gap.startswith("terms.")]:
            key = f"set.{unknown[0]}"
            return Unsupported(
                f"{self.origin}: {self.gaps[unknown[0]]}; say what it is, as with {key}.kind=custom {key}.width=N"
            )
        reasons = "; ".join(self.reasons())
        return IncompleteContract(f"{self.origin}: {reasons}; gkjax inspect writes a draft with the gaps marked")

    def reasons(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for gap, why in self.gaps.items():
            by_reason.setdefault(why, []).append(gap)
        return [f"{', '.join(gaps)}: {why}" for why, gaps in by_reason.items()]


class IncompleteContract(InvalidInput):
    """The refusal of a config that states too little. `inspect` writes its draft."""


def draft_of(
    data: dict[str, Any],
    origin: object,
    sources: Mapping[str, Source] | None = None,
    gaps: Mapping[str, str] | None = None,
) -> ContractDraft:
    """A file's plain `data`, which lacks the fields in `gaps`. A term that is a gap holds what is known of it."""
    gaps, described = dict(gaps or {}), {}
    for gap in gaps:
        if gap.startswith("terms."):
            name = gap.removeprefix("terms.")
            described[gap], data["terms"][name] = data["terms"][name], _STAND_IN_TERM
        else:
            assign(data, gap, _STAND_INS[gap])
    contract = build_contract(data, origin, Source.FILE, sources)
    unknown = [path for path in contract.sources if any(f"{path}.".startswith(f"{gap}.") for gap in gaps)]
    marked = contract.model_copy(update={"sources": contract.sources | dict.fromkeys(unknown, Source.UNKNOWN)})
    return ContractDraft(marked, origin, gaps, described)


def blank_draft(
    origin: object, why: str, data: dict[str, Any], sources: Mapping[str, Source] | None = None
) -> ContractDraft:
    """Every required field that `data` lacks is a gap, for the one reason."""
    return draft_of(data, origin, sources, {gap: why for gap in _STAND_INS if gap not in data})
