"""`verify`: does a trace agree with the policy and the contract, and if not, which mistake explains it?

A control loop is checked at three boundaries. Each starts from recorded inputs, so a mistake at one does not spill
into the next:

    B  observations -> actions                 `network`
    A  state -> observations                   `observations`, with `history`, `sources` and `clip_terms`
    C  actions -> joint targets -> efforts     `targets` and `gains`

A check whose channels the trace lacks says so, and is left open or skipped. `lag` allows for a state that was logged at
another moment than the observations. `explanations` names the mistake in a signal that differs, and `coverage`
says whether the trace could have shown one.
Boundary D and the closed loop are in `gkjax.diagnosis.transfer`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gkjax.contract import Contract
from gkjax.core.findings import diagnosis as findings
from gkjax.core.findings import logs as log_findings
from gkjax.core.findings.mismatches import UNEXPLAINED
from gkjax.core.findings.motion import START_AT_ANOTHER_HEADING
from gkjax.core.result import NOT_STORED, Cause, Finding, Study
from gkjax.diagnosis.config_fields import ConfigLocator
from gkjax.diagnosis.logs.conduct import find_falls, row_period
from gkjax.diagnosis.replay import ImuReading, TraceReplay, replay
from gkjax.diagnosis.verdict import CheckStatus, Evidence, TraceKind, decide
from gkjax.diagnosis.verify import gains, observations, targets
from gkjax.diagnosis.verify.checks import BoundaryCheck, BoundarySummary
from gkjax.diagnosis.verify.clip_terms import played_clip
from gkjax.diagnosis.verify.coverage import find_blind_spots
from gkjax.diagnosis.verify.lag import allow_for_lag
from gkjax.motion.playback import Reference
from gkjax.recorder.excitation import Gap
from gkjax.trace import ChannelName, Trace

_DOUBTS = [kind.code for kind in (log_findings.ROW_LAG, log_findings.RATE_DISAGREES, log_findings.JOINTS_FROM_POLICY)]
_WORST_FIRST: tuple[CheckStatus, ...] = ("fail", "open", "pass")
_PER_JOINT_KINDS = ("joint_pos_rel", "joint_vel_rel", "last_action")


@dataclass(frozen=True, eq=False)
class BoundaryResults:
    """The checks of a trace at B, A and C.

    Attributes:
        checks: Every check, in that order of the boundaries.
        gaps: What the trace lacks in order to show every mistake.
        clip_levels: The level in N m of each joint whose effort clipped.
        base_due: The height and the orientation that a tracker's clip asks of the base on each row.
    """

    checks: list[BoundaryCheck]
    gaps: list[Gap]
    clip_levels: dict[str, float]
    base_due: tuple[np.ndarray, np.ndarray] | None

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
        falls_s: The time of each fall in the trace.
        evidence: What the verdict was decided from.
    """

    reference: TraceKind
    rows: int
    episodes: int
    policy_dt: float
    boundaries: dict[str, str]
    checks: list[BoundarySummary]
    effort_clip_levels: dict[str, float]
    falls_s: list[float]
    evidence: Evidence = field(metadata=NOT_STORED)


def _lacking(trace: Trace, needs: Sequence[ChannelName]) -> str:
    return ", ".join(name for name in needs if not trace.has(name))


def _with_observed_joints(contract: Contract, replayed: TraceReplay, checked: Sequence[BoundaryCheck]) -> TraceReplay:
    """Take the joints' state from the terms that passed, which hold it without the log's own noise and skew."""
    signals = replayed.signals
    for check in checked:
        term = contract.terms.get(check.term)
        if term and check.status == "pass" and check.recorded.shape == signals.joint_pos.shape and not term.joints:
            if term.delay_steps or term.filter < 1 or 0 in term.scale:
                continue
            if term.kind == "joint_pos_rel":
                signals = signals._replace(joint_pos=check.recorded / term.scale + contract.default_pose)
            elif term.kind == "joint_vel_rel":
                signals = signals._replace(joint_vel=check.recorded / term.scale)
    return replayed._replace(signals=signals)


def _check_gains(
    trace: Trace, contract: Contract, replayed: TraceReplay, checked: Sequence[BoundaryCheck]
) -> tuple[list[BoundaryCheck], dict[str, float]]:
    if trace.has(ChannelName.KP, ChannelName.KD):
        return gains.check_sent_gains(trace, contract), {}
    needs = (*gains.NEEDS, ChannelName.ACTION if trace.has(ChannelName.ACTION) else ChannelName.TARGET)
    if not trace.has(*needs):
        return gains.gains_skipped(findings.GAINS_NOT_CHECKED(lacking=_lacking(trace, needs))), {}
    noises = (log_findings.LOGGED_NOISE.code, findings.UNSTATED_NOISE.code)
    is_noisy = any(finding.code in noises for check in checked for finding in check.findings)
    is_disturbed = is_noisy or trace.channels[ChannelName.JOINT_POS].lag_steps
    if is_disturbed and not trace.error(ChannelName.OBS):
        replayed = _with_observed_joints(contract, replayed, checked)
    return gains.check_gains(trace, contract, replayed, bool(is_disturbed))


def check_boundaries(
    trace: Trace,
    contract: Contract,
    policy_check: BoundaryCheck | None = None,
    reference: Reference | None = None,
    imus: Mapping[str, ImuReading] | None = None,
) -> BoundaryResults:
    """Check boundaries A and C, as far as the trace's channels allow.

    Args:
        trace: A trace that has the contract's widths.
        contract: What the recorded code should do.
        policy_check: The outcome of `network.check_policy`, or None if no policy was given.
        reference: The clip, if the contract tracks one. Its skeleton takes the contract's joints.
        imus: What an IMU would read on each of the scene's bodies and sites.
    """
    has_obs = trace.has(ChannelName.OBS)
    has_pose = trace.has(ChannelName.JOINT_POS, ChannelName.BASE_QUAT)
    played = played_clip(trace, contract, reference) if reference and has_obs and has_pose else None
    of_clip = played.terms if played else {}
    replayed = replay(trace, contract, {name: term.values for name, term in of_clip.items()}, imus)

    if has_obs:
        checks = [policy_check or BoundaryCheck("B", "policy", "skipped", findings=[findings.POLICY_NOT_CHECKED()])]
        checks += observations.check_observations(trace, contract, replayed, of_clip)
        checks += targets.check_rate(trace, contract)
    else:
        checks = [BoundaryCheck("A", "obs", "open", findings=[log_findings.NO_OBSERVATIONS()])]
    needs = (*targets.NEEDS, *[ChannelName.JOINT_POS] * contract.action.relative)
    if trace.has(*needs) and has_obs:
        checks += targets.check_targets(trace, contract, replayed)
    else:
        reason = findings.TARGETS_NOT_CHECKED(lacking=_lacking(trace, (*needs, ChannelName.OBS)))
        checks.append(BoundaryCheck("C", "target", "skipped", findings=[reason]))
    gain_checks, clip_levels = _check_gains(trace, contract, replayed, checks)
    gaps = find_blind_spots(trace, contract, replayed) if has_obs else []
    if played and played.hides_alignment:
        gaps.append(Gap(START_AT_ANOTHER_HEADING, required=False))
    return BoundaryResults(checks + gain_checks, gaps, clip_levels, played.base_due() if played else None)


def verify_trace(
    trace: Trace,
    contract: Contract,
    config: ConfigLocator,
    of_log: Sequence[Finding] = (),
    policy_check: BoundaryCheck | None = None,
    reference: Reference | None = None,
    read_imus: Callable[[Trace], Mapping[str, ImuReading]] = lambda _: {},
) -> Study[VerifySummary]:
    """Judge a trace at boundaries B, A and C.

    Args:
        trace: The trace, as `logs.examine` returns it.
        contract: What the recorded code should do.
        config: The contract's file, which causes point into.
        of_log: What `logs.examine` found.
        policy_check: As for `check_boundaries`.
        reference: Likewise.
        read_imus: Gives `imus` for a trace, if there is a scene.
    """
    if policy_check and policy_check.status == "pass":  # the policy confirms actions that were derived
        trace = trace.with_channel(ChannelName.ACTION, trace.action, assumed=False)
    trace, of_lag = allow_for_lag(trace, contract)
    results = check_boundaries(trace, contract, policy_check, reference, read_imus(trace))
    of_log = [*of_log, *of_lag]
    period = row_period(trace, contract)
    is_judged = contract.motion is None or results.base_due is not None  # a dance may crouch or roll
    falls = find_falls(trace, period, results.base_due) if is_judged else np.zeros(0, int)
    seconds = trace.times - trace.times[0] if trace.time_unit == "seconds" else np.arange(len(trace.times)) * period
    evidence = Evidence(
        reference="own" if trace.written_by_evaluator else trace.manifest.kind,
        observations=results.status("A"),
        policy=results.status("B"),
        control=results.status("C"),
        excited=not any(gap.required for gap in results.gaps),
        log_in_doubt=any(finding.code in _DOUBTS for finding in of_log),
        falls=bool(len(falls)),
    )
    summary = VerifySummary(
        reference=evidence.reference,
        rows=len(trace.times),
        episodes=int(trace.reset[1:].sum()) + 1,
        policy_dt=trace.manifest.policy_dt or contract.policy_dt,
        boundaries=dict(evidence.boundaries),
        checks=[check.summary() for check in results.checks],
        effort_clip_levels=results.clip_levels,
        falls_s=seconds[falls].round(3).tolist(),
        evidence=evidence,
    )
    decision = decide(evidence)
    found = [log_findings.ROBOT_FALLS(times=summary.falls_s)] if len(falls) else []
    found += [*of_log, *_findings(trace, results)]
    return Study("verify", decision.verdict, summary, decision.level, found, _causes(results.checks, contract, config))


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
        found.append(findings.RECORDING_UNFINISHED(rows=len(trace.times)))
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
    if key.startswith("motion.") or key == "imu":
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
