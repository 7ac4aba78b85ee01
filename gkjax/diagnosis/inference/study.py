"""`infer` as a result: one reading that replays the trace, or an abstention with its reason."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from gkjax.contract import Contract, Source, build_contract, contract_data, dump_contract, override
from gkjax.contract.build import lookup
from gkjax.contract.formats.own import SCHEMA
from gkjax.core.result import Finding, Result, Verdict
from gkjax.core.yaml_io import dump_yaml
from gkjax.diagnosis.boundaries import check_boundaries
from gkjax.diagnosis.inference import draft as drafts
from gkjax.diagnosis.inference.draft import Draft
from gkjax.diagnosis.inference.kinematics import find_resets
from gkjax.diagnosis.inference.parse import Parse, Parser
from gkjax.diagnosis.replay import signals
from gkjax.recorder.excitation import find_gaps
from gkjax.trace import Trace
from gkjax.trace.load import steps_since


def _abstain(trace: Trace, reason: str) -> Result:
    findings = [Finding("AMBIGUOUS", reason)]
    if trace.qpos.size:
        speeds = signals(trace, np.arange(len(trace.joints))).joint_vel
        gaps = find_gaps(trace.command, trace.qpos[:, 3:7], speeds, trace.reset)
        findings += [Finding("UNDER_EXCITED", gap.advice) for gap in gaps if gap.required]
    return Result("infer", Verdict.UNDETERMINED, "The trace does not settle its layout.", "L0", findings=findings)


def _describe(parse: Parse) -> str:
    return " + ".join(f"{kind} {block.shape[2]}x{block.shape[1]}" for kind, block in parse.blocks.items())


def _no_single_parse(parser: Parser, parses: list[Parse], width: int) -> str:
    if parses:
        return f"{len(parses)} layouts fit, such as [{_describe(parses[0])}] and [{_describe(parses[1])}]"
    if parser.reached == width:
        return "no columns are the rates of change of others, as gyro and joint velocities are; record the state too"
    return (
        f"the columns from {parser.reached} of {width} on are no known term, or fit two alike; each column must "
        "vary, with no noise, clip or filter"
    )


def _refuted(trace: Trace, contract: Contract, draft: Draft) -> str | None:
    """Why the contract does not replay the trace. Numbers that came from elsewhere are not on trial."""
    if not trace.qpos.size:
        return None
    on_trial = "AC" if not draft.sources.keys() & {"action.scale", "kp"} else "A"
    for check in check_boundaries(trace, contract).checks:
        if check.boundary in on_trial and check.differences:
            return f"under the only layout that fits, {check.term} {check.differences[0].text}"
    return None


def _draft(trace: Trace, parse: Parse, base: Contract | None, changes: Mapping[str, Any]) -> Draft:
    draft = drafts.from_trace(trace, parse)
    for path in draft.missing():
        draft.fill(path, changes.get(path, lookup(changes, path)), Source.USER)
    if base:
        drafts.borrow(draft, base)
    drafts.finish(draft, trace, parse)
    return draft


def _stand_ins(draft: Draft) -> dict[str, Any]:
    """The data with zero gains and a unit action where those are missing, so that A can still be replayed."""
    data = draft.data | {name: 0 for name in ("default_pose", "kp", "kd") if draft.data[name] is None}
    return data | ({"action": {"scale": 1}} if None in draft.data["action"].values() else {})


def infer_contract(trace: Trace, base: Contract | None, changes: Mapping[str, Any]) -> Result:
    if not trace.qpos.size and not trace.reset[1:].any() and (reset := find_resets(trace.obs, trace.action))[1:].any():
        trace = dataclasses.replace(trace, reset=reset, step=steps_since(reset))
    parser = Parser(trace)
    if len(parses := parser.parses()) != 1:
        return _abstain(trace, _no_single_parse(parser, parses, trace.obs.shape[1]))
    draft = _draft(trace, parses[0], base, changes)
    missing, data = draft.missing(), {"schema": SCHEMA, **draft.data}
    findings, text = [Finding("APPROXIMATE", guess) for guess in draft.guesses], dump_yaml(data)
    if not any(path in ("joints", "policy_dt") or path.startswith("terms.") for path in missing):
        contract = build_contract(_stand_ins(draft), trace.path, Source.INFERRED, draft.sources)
        draft.sources |= dict.fromkeys(missing, Source.UNKNOWN)
        if reason := _refuted(trace, contract, draft):
            return _abstain(trace, reason)
        if not missing:
            contract = override(contract, changes) if changes else contract
            data, text = contract_data(contract), dump_contract(contract)
    if missing and (unused := [key for key in changes if not any(p.startswith(key) for p in draft.sources)]):
        findings.append(Finding("KEY_UNUSED", f"set.{unused[0]} applies only once no field is missing"))
    if missing:
        advice = "they are null in contract.yaml; fill them in, or give contract=PATH or set.FIELD=VALUE"
        findings.append(Finding("FIELDS_MISSING", f"the trace does not show {', '.join(missing)}, so {advice}"))
    terms = {
        name: {key: term[key] for key in ("scale", "history", "delay_steps")} for name, term in data["terms"].items()
    }
    summary = {
        "terms": terms,
        "history": data["history"],
        "joints": data["joints"],
        "missing": missing,
        "contract": data,
    }
    headline = f"The observation is {_describe(parses[0])}."
    return Result("infer", Verdict.PASS, headline, "L0", summary, findings, files={"contract.yaml": text.encode()})
