"""`infer`: reading a contract from a trace.

`layouts` finds the ways to read the observation, and `draft` turns one into a contract's data. There is an answer
only if exactly one layout fits, and if the contract then replays the trace. Otherwise `infer` abstains and says why.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gkjax.contract import Contract, Source, build_contract, contract_data, dump_contract, override
from gkjax.contract.formats.own import SCHEMA
from gkjax.core.findings import diagnosis as findings
from gkjax.core.result import NOT_STORED, STORED_IF_SET, STORED_INLINE, Finding, Study, Verdict
from gkjax.core.yaml_io import dump_yaml
from gkjax.diagnosis.infer.draft import InferredContract
from gkjax.diagnosis.infer.layouts import LayoutSearch, ObservationLayout, find_resets, has_state
from gkjax.diagnosis.verify import check_boundaries
from gkjax.recorder.excitation import find_gaps
from gkjax.trace import ChannelName, Trace

# The channels without which a trace is refused. Each further one lets more of the contract be read.
NEEDS = (ChannelName.OBS, ChannelName.ACTION)


@dataclass(frozen=True)
class InferredTerm:
    """One observation term: its scale if the trace shows it, its history's length, and its delay."""

    scale: float | list[float] | None
    history: int
    delay_steps: int


@dataclass(frozen=True)
class InferredHistory:
    """How the history is arranged, and how it is filled at a reset if the trace shows that."""

    layout: str
    order: str
    fill: str | None = field(default=None, metadata=STORED_IF_SET)


@dataclass(frozen=True)
class InferredLayout:
    """What was read from a trace.

    Attributes:
        terms: The observation's terms from left to right.
        history: The arrangement of their history.
        joints: The joints in the policy's order, if the trace shows them.
        missing: The dotted fields that are null in contract.yaml.
        contract: The data of contract.yaml.
        description: The terms with their widths and history lengths, on one line.
    """

    terms: dict[str, InferredTerm]
    history: InferredHistory
    joints: list[str] | None
    missing: list[str]
    contract: Mapping[str, Any]
    description: str = field(metadata=NOT_STORED)


@dataclass(frozen=True)
class InferSummary:
    """The answer of `infer`. `layout` is None where it abstains."""

    layout: InferredLayout | None = field(metadata=STORED_INLINE)


def infer_contract(trace: Trace, base: Contract | None, overrides: Mapping[str, Any]) -> Study[InferSummary]:
    """Read a contract from a trace, and give it as the file contract.yaml.

    Args:
        trace: A trace with at least observations and actions.
        base: A contract of the same robot, which gives the fields that the trace does not show.
        overrides: The user's `set` keys. They fill missing fields, and change others once none is missing.
    """
    trace = _with_found_resets(trace)
    search = LayoutSearch(trace)
    layouts = search.layouts()
    if len(layouts) != 1:
        return _abstain(trace, _why_no_single_layout(layouts, search.columns_read, trace.obs.shape[1]))

    draft = InferredContract(trace, layouts[0])
    draft.fill_from_overrides(overrides)
    if base:
        draft.fill_from_contract(base)
    draft.derive_timed_fields()
    missing = draft.missing()
    data = {"schema": SCHEMA, **draft.data}
    text = dump_yaml(data)

    can_replay = not any(name in ("joints", "policy_dt") or name.startswith("terms.") for name in missing)
    if can_replay:
        contract = build_contract(draft.with_placeholders(), trace.path, Source.INFERRED, draft.sources)
        draft.sources |= dict.fromkeys(missing, Source.UNKNOWN)
        refutation = _refutation(trace, contract, draft)
        if refutation:
            return _abstain(trace, refutation)
        if not missing:
            if overrides:
                contract = override(contract, overrides)
            data = contract_data(contract)
            text = dump_contract(contract)

    return Study(
        command="infer",
        verdict=Verdict.PASS,
        summary=_summary(data, missing, layouts[0]),
        evidence="L0",
        findings=draft.guesses + _missing_findings(draft, missing, overrides),
        files={"contract.yaml": text.encode()},
    )


def _with_found_resets(trace: Trace) -> Trace:
    """Find the resets of a log of observations and actions that marks none."""
    if has_state(trace) or trace.reset[1:].any():
        return trace
    reset = find_resets(trace.obs, trace.action)
    return trace.with_resets(reset) if reset[1:].any() else trace


def _why_no_single_layout(layouts: list[ObservationLayout], columns_read: int, width: int) -> Finding:
    if layouts:
        return findings.SEVERAL_LAYOUTS(count=len(layouts), first=layouts[0].describe(), second=layouts[1].describe())
    if columns_read == width:
        return findings.NO_RATES_FOUND()
    return findings.UNKNOWN_COLUMNS(first=columns_read, width=width)


def _refutation(trace: Trace, contract: Contract, draft: InferredContract) -> Finding | None:
    """Return why the contract does not replay the trace, if it does not.

    Boundary C counts only if its numbers were read from the trace.
    """
    if not has_state(trace):
        return None
    control_was_read = "action.scale" not in draft.sources and "kp" not in draft.sources
    boundaries = ("A", "C") if control_was_read else ("A",)
    for check in check_boundaries(trace, contract).checks:
        if check.boundary in boundaries and check.mismatches:
            return findings.LAYOUT_REFUTED(term=check.term, mismatch=check.mismatches[0].text)
    return None


def _abstain(trace: Trace, reason: Finding) -> Study[InferSummary]:
    found = [reason]
    if has_state(trace):
        gaps = find_gaps(
            command=trace.at_steps(ChannelName.COMMAND),
            quat=trace.at_steps(ChannelName.BASE_QUAT),
            joint_vel=trace.at_steps(ChannelName.JOINT_VEL),
            reset=trace.reset,
        )
        found += [findings.UNDER_EXCITED(advice=gap.advice) for gap in gaps if gap.required]
    return Study("infer", Verdict.UNDETERMINED, InferSummary(None), "L0", found)


def _missing_findings(draft: InferredContract, missing: list[str], overrides: Mapping[str, Any]) -> list[Finding]:
    if not missing:
        return []
    found = []
    for key in overrides:
        if not any(name.startswith(key) for name in draft.sources):
            found.append(findings.OVERRIDE_NEEDS_WHOLE_CONTRACT(key=key))
            break
    return [*found, findings.FIELDS_MISSING(fields=", ".join(missing))]


def _summary(data: Mapping[str, Any], missing: list[str], layout: ObservationLayout) -> InferSummary:
    terms = {
        name: InferredTerm(term["scale"], term["history"], term["delay_steps"]) for name, term in data["terms"].items()
    }
    history = InferredHistory(**data["history"])
    return InferSummary(InferredLayout(terms, history, data["joints"], missing, data, layout.describe()))
