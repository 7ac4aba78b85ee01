"""What the judge says of many trials: how many fail and in what way, the findings, and the verdict."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gkjax.core import stats
from gkjax.core.findings import studies as catalogue
from gkjax.core.result import NOT_STORED, Finding, Verdict
from gkjax.envs.legged.axes import acting_on
from gkjax.envs.legged.judge import AXES, FAILURES, JITTER_RAD, STEADY_S, Judgement, judge_axes, judge_trial
from gkjax.envs.trial import Outcome
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.studies.crossings import crossing_findings
from gkjax.studies.motion import clip_findings

ENDINGS = ("fall", "bad action")


@dataclass(frozen=True)
class Conduct:
    """How many of some trials did not do what was asked. Those that diverged are left out of the rate."""

    failed: int
    failure_rate_ci95: list[float]
    failure_kinds: dict[str, int]  # the commonest first
    habits: dict[str, int]
    not_judged: int  # upright to the end, with a command whose tracking could not be judged
    judgements: Sequence[Judgement] = field(metadata=NOT_STORED, repr=False)  # of each trial

    @staticmethod
    def of(outcomes: Sequence[Outcome], stand_threshold: float | None) -> "Conduct":
        """Judge these outcomes, and count them."""
        return Conduct.counted(outcomes, [judge_trial(outcome, stand_threshold) for outcome in outcomes])

    @staticmethod
    def counted(outcomes: Sequence[Outcome], judgements: Sequence[Judgement]) -> "Conduct":
        """Count outcomes that have been judged."""
        sane = [outcome for outcome in outcomes if not outcome.diverged]
        own = [judgement for outcome, judgement in zip(outcomes, judgements) if not outcome.diverged]
        failed = sum(bool(judgement.failures) for judgement in own)
        return Conduct(
            failed=failed,
            failure_rate_ci95=tables.rate_interval(failed, sane),
            failure_kinds=dict(Counter(kind for judgement in own for kind in judgement.failures).most_common()),
            habits=dict(Counter(kind for judgement in own for kind in judgement.remarks).most_common()),
            not_judged=sum(not (judgement.judged or judgement.failures) for judgement in own),
            judgements=judgements,
        )

    @staticmethod
    def joined(parts: Sequence["Conduct"], totals: tables.Totals) -> "Conduct":
        """Add up the counts of all the trials in `totals`. Their own judgements are left out."""
        failed = sum(part.failed for part in parts)
        sane = totals.trials - totals.diverged
        return Conduct(
            failed=failed,
            failure_rate_ci95=list(stats.shared_interval(failed, sane, min(totals.independent_trials, sane))),
            failure_kinds=dict(sum((Counter(part.failure_kinds) for part in parts), Counter[str]()).most_common()),
            habits=dict(sum((Counter(part.habits) for part in parts), Counter[str]()).most_common()),
            not_judged=sum(part.not_judged for part in parts),
            judgements=(),
        )

    @property
    def astray(self) -> list[str]:
        """The kinds of failure of the robots that stayed upright, the commonest first."""
        return [kind for kind in self.failure_kinds if kind not in ENDINGS]

    def columns(self) -> list[dict[str, object]]:
        """Return each trial's own columns of trials.csv."""
        return [{"failed": bool(own.failures), "failure": ", ".join(own.failures)} for own in self.judgements]

    def verdict(self, outcomes: Sequence[Outcome]) -> Verdict:
        """Return the verdict. Only trials that were too short to track anything can pass unjudged."""
        verdict = tables.verdict_of(self.failed > 0, outcomes)
        trial = outcomes[0].trial
        if (
            verdict == Verdict.PASS
            and self.not_judged
            and (trial.seconds >= STEADY_S or acting_on("ground", trial.params))
        ):
            return Verdict.UNDETERMINED
        return verdict


def mean_velocity(outcome: Outcome) -> np.ndarray:
    """Return the velocity of a trial of one command: over its judged part, or over all of it if pushes left none."""
    segment = outcome.segments[0]
    return segment.velocity if segment.judged_s or not segment.reached_s else segment.smoothed[1]


def bad_action_findings(evaluator: Evaluator, outcomes: Sequence[Outcome]) -> list[Finding]:
    """Return a finding that names the policy, if it gave an action that is not a number."""
    times = [outcome.seconds for outcome in outcomes if outcome.bad_action]
    if not times:
        return []
    policy = Path(evaluator.env.setup.policy.name).name
    return [catalogue.POLICY_NOT_FINITE(policy=policy, count=len(times), trials=len(outcomes), first_s=min(times))]


def jitter_findings(outcomes: Sequence[Outcome]) -> list[Finding]:
    """Return a finding if the joint targets shake: in any trial past the line, or in the usual one near it."""
    sizes = [max(segment.jitter for segment in outcome.segments) for outcome in outcomes if outcome.upright]
    if not sizes or outcomes[0].trial.seconds < STEADY_S:
        return []
    if max(sizes) > JITTER_RAD[1]:
        return [catalogue.JITTER(size=max(sizes), line=JITTER_RAD[1])]
    usual = float(np.median(sizes))
    return [catalogue.TREMOR(size=usual, line=JITTER_RAD[1])] if usual > JITTER_RAD[0] else []


def _axis_findings(outcomes: Sequence[Outcome], conduct: Conduct, stand_threshold: float | None) -> list[Finding]:
    """Give a failure on an axis with the trials that show it, and a habit only if most trials have it."""
    command = outcomes[0].trial.schedule[0][1:]
    seen: dict[tuple[int, str], list[float]] = {}
    for outcome, judgement in zip(outcomes, conduct.judgements):
        if outcome.upright and judgement.judged:
            velocity = mean_velocity(outcome)
            for axis, kind in enumerate(judge_axes(command, velocity, stand_threshold)):
                if kind and kind in (*judgement.failures, *judgement.remarks):
                    seen.setdefault((axis, kind), []).append(velocity[axis])
    findings = []
    for (axis, kind), values in sorted(seen.items()):
        facts = {"axis": AXES[axis], "command": command[axis], "achieved": float(np.mean(values))}
        if kind == "dead zone":
            findings.append(catalogue.COMMAND_IGNORED(**facts))
        elif kind in FAILURES:
            findings.append(catalogue.COMMAND_NOT_FOLLOWED(kind=kind, count=len(values), trials=len(outcomes), **facts))
        elif len(values) > len(outcomes) / 2:
            findings.append(catalogue.POLICY_HABIT(kind=kind, **facts))
    return findings


def walk_findings(evaluator: Evaluator, outcomes: Sequence[Outcome], conduct: Conduct) -> list[Finding]:
    """Return the failures and the habits of trials that all have one constant command, or a clip."""
    findings = bad_action_findings(evaluator, outcomes)
    if evaluator.env.reference:
        findings += clip_findings(outcomes, conduct.judgements)
    else:
        findings += _axis_findings(outcomes, conduct, evaluator.env.contract.commands.stand_threshold)
    on_terrain = crossing_findings(evaluator.env, outcomes)
    findings += on_terrain + jitter_findings(outcomes)
    if conduct.not_judged and not (on_terrain and outcomes[0].trial.seconds >= STEADY_S):
        findings.append(catalogue.TRACKING_NOT_JUDGED(count=conduct.not_judged, seconds=STEADY_S))
    return findings
