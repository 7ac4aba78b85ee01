"""`inspect`: the contract that some files state, or a draft of it where they state too little."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gkjax.contract import Contract, Source, assumptions, contract_data, dump_contract
from gkjax.contract.draft import GAP, ContractDraft
from gkjax.contract.formats.own import draft_data, dump_draft
from gkjax.contract.provenance import remarks
from gkjax.core.findings.studies import CONTRACT_INCOMPLETE, policy_widths_hint
from gkjax.core.result import NOT_STORED, Study, Verdict


@dataclass(frozen=True)
class StatedContract:
    """A whole contract, with the number of its fields that came from each source."""

    obs_width: int
    sources: Mapping[Source, int]
    contract: dict[str, Any]  # as contract.yaml holds it
    terms: Contract = field(metadata=NOT_STORED)
    fitted: bool = field(metadata=NOT_STORED)  # a policy was given, and its widths match


@dataclass(frozen=True)
class DraftedContract:
    """A contract with gaps, each with the reason why it is open."""

    gaps: dict[str, str]
    contract: dict[str, Any]  # as contract.yaml holds it
    file_name: str = field(metadata=NOT_STORED)
    reasons: list[str] = field(metadata=NOT_STORED)
    hints: list[str] = field(metadata=NOT_STORED)


def stated(contract: Contract, fitted: bool) -> Study[StatedContract]:
    """Return the study of a whole contract, with the contract.yaml that states it.

    Args:
        contract: The contract.
        fitted: Whether it was checked against a policy.
    """
    sources = Counter(contract.sources.values())
    summary = StatedContract(contract.obs_width, sources, contract_data(contract), contract, fitted)
    files = {"contract.yaml": dump_contract(contract).encode()}
    return Study("inspect", Verdict.PASS, summary, "L0", assumptions(contract), files=files)


def drafted(draft: ContractDraft, widths: tuple[int, int] | None) -> Study[DraftedContract]:
    """Return the study of a contract with gaps, with a contract.yaml for the user to fill in.

    Args:
        draft: What the files state.
        widths: The policy's numbers of observations and actions, if a policy was given.
    """
    hints = [policy_widths_hint(*widths)] if widths else []
    name = Path(str(draft.origin)).name
    summary = DraftedContract(dict(draft.gaps), draft_data(draft), name, list(draft.reasons()), hints)
    findings = [CONTRACT_INCOMPLETE(gap=GAP), *remarks(draft.contract)]
    files = {"contract.yaml": dump_draft(draft, hints).encode()}
    return Study("inspect", Verdict.UNDETERMINED, summary, "L0", findings, files=files)
