"""A contract with gaps, which is what a reader returns.

Many configs state only part of a contract. The rest may still come from a second config or from the user's keys, so a
gap is refused only at the end, by `ContractDraft.complete`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gkjax.contract.build import assign, build_contract
from gkjax.contract.model import Contract, Source
from gkjax.core.errors import InvalidInput, Unsupported

GAP = "???"  # how a gap is written in a file
PER_JOINT_GAPS = ("default_pose", "kp", "kd", "action.scale")

_STAND_IN_TERM = {"kind": "constant", "value": 0.0}
# Every required field, with the value that stands in for it while it is a gap.
STAND_INS: dict[str, Any] = {
    "joints": [GAP],
    "policy_dt": 1.0,
    "default_pose": 0.0,
    "kp": 0.0,
    "kd": 0.0,
    "action.scale": 1.0,
    "terms": {GAP: _STAND_IN_TERM},
}


class IncompleteContract(InvalidInput):
    """The refusal of a config that states too little. `inspect` catches it and writes the draft."""


def gap_at(path: str, gaps: Iterable[str]) -> str | None:
    """Return the gap that a field lies in, if there is one. `terms.gyro.scale` lies in `terms` and in `terms.gyro`."""
    for gap in gaps:
        if path == gap or path.startswith(f"{gap}."):
            return gap
    return None


@dataclass(frozen=True)
class ContractDraft:
    """What a source states of a contract, and what it leaves open.

    Attributes:
        contract: It holds a stand-in at each gap, so that what is stated can be checked, merged and edited as usual.
        origin: The file that was read.
        gaps: Why each gap is open. A gap is a required field, or `terms.NAME` for a term of unknown kind.
        described: For each term of unknown kind, the fields that the file does state, such as its scale.
    """

    contract: Contract
    origin: object
    gaps: Mapping[str, str] = field(default_factory=dict)
    described: Mapping[str, Any] = field(default_factory=dict)

    def with_contract(self, contract: Contract) -> "ContractDraft":
        """Return the draft with an edited contract. A gap closes when its field has gained a source."""
        still_open = {}
        for gap, why in self.gaps.items():
            if contract.sources.get(gap, Source.UNKNOWN) == Source.UNKNOWN:
                still_open[gap] = why
        return replace(self, contract=contract, gaps=still_open)

    def with_terms(self, terms: Mapping[str, Any], sources: Mapping[str, Source], origin: object) -> "ContractDraft":
        """Return the draft with real terms in the place of their stand-ins.

        Args:
            terms: The terms as plain data, by name.
            sources: The sources of their fields. A field that is not listed counts as the user's.
            origin: Where the terms came from, for a refusal.
        """
        data = self.contract.model_dump(mode="json", exclude={"sources"})
        data["terms"].pop(GAP, None)
        data["terms"].update(terms)
        filled = [f"terms.{name}" for name in terms]
        kept = {path: source for path, source in self.contract.sources.items() if not gap_at(path, filled)}
        gaps = {gap: why for gap, why in self.gaps.items() if gap != "terms" and gap not in filled}
        return replace(self, contract=build_contract(data, origin, Source.USER, kept | dict(sources)), gaps=gaps)

    def complete(self) -> Contract:
        """Return the contract, or refuse it if a gap is still open."""
        for gap, why in self.gaps.items():
            if gap.startswith("terms."):
                raise Unsupported(
                    f"{self.origin}: {why}; say what it is, as with set.{gap}.kind=custom set.{gap}.width=N"
                )
        if self.gaps:
            reasons = "; ".join(self.reasons())
            raise IncompleteContract(f"{self.origin}: {reasons}; gkjax inspect writes a draft with the gaps marked")
        return self.contract

    def reasons(self) -> list[str]:
        """Return one line for each reason for a gap, which starts with the fields that it leaves open."""
        gaps_by_reason: dict[str, list[str]] = {}
        for gap, why in self.gaps.items():
            gaps_by_reason.setdefault(why, []).append(gap)
        return [f"{', '.join(gaps)}: {why}" for why, gaps in gaps_by_reason.items()]


def draft_of(
    data: dict[str, Any],
    origin: object,
    sources: Mapping[str, Source] | None = None,
    gaps: Mapping[str, str] | None = None,
) -> ContractDraft:
    """Make the draft of what a reader found in a file.

    Args:
        data: The contract's fields as plain data. Stand-ins are written into it at the gaps.
        origin: The file.
        sources: The sources of those fields whose source is not simply the file.
        gaps: Why each gap is open. For a term of unknown kind, `data` holds the fields that are known of it.
    """
    gaps = dict(gaps or {})
    described = {}
    for gap in gaps:
        if gap.startswith("terms."):
            name = gap.removeprefix("terms.")
            described[gap] = data["terms"][name]
            placing = {key: value for key, value in described[gap].items() if key in ("history", "group")}
            data["terms"][name] = _STAND_IN_TERM | placing
        else:
            assign(data, gap, STAND_INS[gap])
    contract = build_contract(data, origin, Source.FILE, sources)
    unknown = {path: Source.UNKNOWN for path in contract.sources if gap_at(path, gaps)}
    return ContractDraft(contract.with_sources(unknown), origin, gaps, described)


def blank_draft(
    origin: object, why: str, data: dict[str, Any], sources: Mapping[str, Source] | None = None
) -> ContractDraft:
    """Make a draft in which every required field that `data` lacks is a gap, for the one reason `why`."""
    return draft_of(data, origin, sources, {gap: why for gap in STAND_INS if gap not in data})
