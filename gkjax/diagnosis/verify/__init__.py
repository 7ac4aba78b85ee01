"""`verify`: does a trace agree with the policy and the contract, and if not, which mistake explains it?

A control loop is checked at three boundaries. Each starts from recorded inputs, so a mistake at one does not spill
into the next:

    B  observations -> actions                 `network`
    A  state -> observations                   `observations`, with `history`, `sources` and `clip_terms`
    C  actions -> joint targets -> efforts     `targets` and `gains`

Each of those modules lists the channels of a trace that it needs in `NEEDS`. A trace without those of boundary A is
refused, and any other check is skipped. `explanations` names the mistake in a signal that differs, and `coverage`
says whether the trace could have shown one. Boundary D and the closed loop are in `gkjax.diagnosis.transfer`.
"""

from dataclasses import dataclass, field

from gkjax.contract import Contract
from gkjax.core.errors import InvalidInput
from gkjax.core.findings import diagnosis as findings
from gkjax.core.findings.mismatches import UNEXPLAINED
from gkjax.core.findings.motion import START_AT_ANOTHER_HEADING
from gkjax.core.result import NOT_STORED, Cause, Finding, Study
from gkjax.diagnosis.config_fields import ConfigLocator
from gkjax.diagnosis.replay import replay
from gkjax.diagnosis.verdict import CheckStatus, Evidence, TraceKind, decide
from gkjax.diagnosis.verify import gains, observations, targets
from gkjax.diagnosis.verify.checks import BoundaryCheck, BoundarySummary
from gkjax.diagnosis.verify.clip_terms import played_clip
from gkjax.diagnosis.verify.coverage import find_blind_spots
from gkjax.motion.playback import Reference
from gkjax.recorder.excitation import Gap
from gkjax.trace import Trace

# The channels without which a trace is refused.
NEEDS = observations.NEEDS
_WORST_FIRST: tuple[CheckStatus, ...] = ("fail", "open", "pass")
_PER_JOINT_KINDS = ("joint_pos_rel", "joint_vel_rel", "last_action")


@dataclass(frozen=True, eq=False)
class BoundaryResults:
    """The checks of a trace at B, A and C.

    Attributes:
        checks: Every check, in that order of the boundaries.
        gaps: What the trace lacks in order to show every mistake.
        clip_levels: The level in N m of each joint whose effort clipped.
    """

    checks: list[BoundaryCheck]
    gaps: list[Gap]
    clip_levels: dict[str, float]

    def status(self, boundary: str) -> CheckStatus:
        """Return the worst status among a boundary's checks. It is `skipped` only if they all were."""
        statuses = {check.status for check in self.checks if check.boundary == boundary}
        for status in _WORST_FIRST:
            if status in statuses:
                return status
        return "skipped"


@dataclass(frozen=True)
class VerifySummary:
    """What `verify` found at boundaries B, A and C.

    Attributes:
        reference: The kind of trace.
        rows: The number of policy steps in the trace.
        episodes: The number of episodes that they belong to.
        policy_dt: The policy's period in seconds.
        boundaries: The status of each boundary, by its letter.
        checks: Each term's own check.
        effort_clip_levels: The level in N m of each joint whose effort clipped.
        evidence: What the verdict was decided from.
    """

    reference: TraceKind
    rows: int
    episodes: int
    policy_dt: float
    boundaries: dict[str, str]
    checks: list[BoundarySummary]
    effort_clip_levels: dict[str, float]
    evidence: Evidence = field(metadata=NOT_STORED)


def check_boundaries(
    trace: Trace, contract: Contract, policy_check: BoundaryCheck | None = None, reference: Reference | None = None
) -> BoundaryResults:
    """Check boundaries A and C.

    Args:
        trace: A trace that has the channels in `NEEDS`, and the contract's widths.
        contract: What the recorded code should do.
        policy_check: The outcome of `network.check_policy`, or None if no policy was given.
        reference: The clip, if the contract tracks one. Its skeleton takes the contract's joints.
    """
    played = played_clip(trace, contract, reference) if reference else None
    of_clip = played.terms if played else {}
    replayed = replay(trace, contract, {name: term.values for name, term in of_clip.items()})
    if not replayed.known.any():
        raise InvalidInput(f"{trace.path}: reset: no episode begins in this short trace; record from a reset")

    checks = [policy_check or BoundaryCheck("B", "policy", "skipped", findings=[findings.POLICY_NOT_CHECKED()])]
    checks += observations.check_observations(trace, contract, replayed, of_clip)
    checks += targets.check_rate(trace, contract)
    if trace.has(*targets.NEEDS):
        checks.append(targets.check_targets(trace, contract, replayed))
    else:
        checks.append(BoundaryCheck("C", "target", "skipped", findings=[findings.TARGETS_NOT_CHECKED()]))
    if trace.has(*gains.NEEDS):
        gain_checks, clip_levels = gains.check_gains(trace, contract, replayed)
        checks += gain_checks
    else:
        checks.append(BoundaryCheck("C", "kp", "skipped", findings=[findings.GAINS_NOT_CHECKED()]))
        checks.append(BoundaryCheck("C", "kd", "skipped"))
        clip_levels = {}
    gaps = find_blind_spots(trace, contract, replayed)
    if played and played.hides_alignment:
        gaps.append(Gap(START_AT_ANOTHER_HEADING, required=False))
    return BoundaryResults(checks, gaps, clip_levels)


def verify_trace(
    trace: Trace,
    contract: Contract,
    config: ConfigLocator,
    policy_check: BoundaryCheck | None = None,
    reference: Reference | None = None,
) -> Study[VerifySummary]:
    """Judge a trace at boundaries B, A and C.

    `config` is the contract's file, which causes point into. The other arguments are those of `check_boundaries`.
    """
    results = check_boundaries(trace, contract, policy_check, reference)
    evidence = Evidence(
        reference="own" if trace.written_by_evaluator else trace.manifest.kind,
        observations=results.status("A"),
        policy=results.status("B"),
        control=results.status("C"),
        excited=not any(gap.required for gap in results.gaps),
    )
    summary = VerifySummary(
        reference=evidence.reference,
        rows=len(trace.obs),
        episodes=int(trace.reset[1:].sum()) + 1,
        policy_dt=trace.manifest.policy_dt or contract.policy_dt,
        boundaries=dict(evidence.boundaries),
        checks=[check.summary() for check in results.checks],
        effort_clip_levels=results.clip_levels,
        evidence=evidence,
    )
    decision = decide(evidence)
    causes = _causes(results.checks, contract, config)
    return Study("verify", decision.verdict, summary, decision.level, _findings(trace, results), causes)


def _findings(trace: Trace, results: BoundaryResults) -> list[Finding]:
    found: list[Finding] = []
    skipped_last = sorted(results.checks, key=lambda check: check.status == "skipped")
    for check in skipped_last:
        found += check.findings
    required = [gap.advice for gap in results.gaps if gap.required]
    if required:
        found.append(findings.UNDER_EXCITED(advice="; ".join(required)))
    optional = [gap.advice for gap in results.gaps if not gap.required]
    if optional:
        found.append(findings.RECORD_NEXT(advice="; ".join(optional)))
    if trace.written_by_evaluator:
        found.append(findings.SELF_CONSISTENT())
    if trace.unfinished:
        found.append(findings.RECORDING_UNFINISHED(rows=len(trace.obs)))
    return found


def _causes(checks: list[BoundaryCheck], contract: Contract, config: ConfigLocator) -> list[Cause]:
    causes = []
    for check in checks:
        for mismatch in check.mismatches:
            place = None
            if check.boundary != "B" and mismatch.pattern != UNEXPLAINED:
                place = config.locate(_contract_field(check, mismatch.key, contract))
            causes.append(findings.contract_cause(check.boundary, check.term, mismatch.pattern, mismatch.text, place))
    return causes


def _contract_field(check: BoundaryCheck, key: str, contract: Contract) -> str:
    """Return the dotted field of the contract that a mismatch at A or C concerns. `key` is the mismatch's."""
    if key.startswith("motion."):
        return key
    if check.term == "target":
        if key in ("joints", "policy_dt"):
            return key
        return f"action.{key}" if key else "action"
    if check.boundary == "C":
        return check.term
    if check.term not in contract.terms:
        return f"history.{key}" if key else "history"

    kind = contract.terms[check.term].kind
    if key == "joints" and kind in _PER_JOINT_KINDS:
        return "joints"
    if key == "offset" and kind == "joint_pos_rel":
        return "default_pose"
    if key in ("", "joints", "offset"):
        return f"terms.{check.term}"
    return f"terms.{check.term}.{key.removeprefix('raw_')}"
