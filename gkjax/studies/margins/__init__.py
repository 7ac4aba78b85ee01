"""`margins`: how much of each disturbance a policy takes, alone and with all the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gkjax.core import stats
from gkjax.core.findings.simulation import CONTRACT_NOT_EXCLUDED
from gkjax.core.findings.studies import BRACKET_OPEN, FALLS_WHEN_COMBINED
from gkjax.core.result import NOT_STORED, STORED_IF_SET, STORED_INLINE, Finding, Study, Verdict
from gkjax.envs.legged.params import check_params
from gkjax.envs.legged.variation import START, AxisRanges, Variation
from gkjax.envs.trial import MAX_SEEDS, Outcome, Trial, stream, trial_seed
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.search import TrialLog
from gkjax.sim.robot import Robot
from gkjax.studies.conduct import Conduct, walk_findings
from gkjax.studies.falls import fall_timing
from gkjax.studies.margins.ladders import (
    CLEAN_RUN,
    RATE,
    Criterion,
    FailureCount,
    Margin,
    find_margin,
    foot_contact,
    ladders,
)
from gkjax.studies.margins.pushes import PushMargins, push_margins


@dataclass(frozen=True)
class AllTogether:
    """How often the robot falls when every disturbance is drawn from its range at once."""

    counts: tables.FallCount = field(metadata=STORED_INLINE)
    upper_bound: float
    ranges: AxisRanges


@dataclass(frozen=True)
class ClipStretch:
    """How much of its clip each trial of a motion tracker plays, and whether each seed starts at a frame of its own."""

    clip: str
    seconds: float
    all_along: bool


@dataclass(frozen=True, kw_only=True)
class MarginsSummary:
    """What `margins` found. A policy that fails undisturbed has only `nominal`."""

    nominal: FailureCount
    varied: Variation = START  # beside the axis that is bracketed
    run_seconds: float | None = field(default=None, metadata=STORED_IF_SET)
    margins: list[Margin] = field(default_factory=list)
    pushes: PushMargins | None = None
    together: AllTogether | None = None
    trials: int | None = field(default=None, metadata=STORED_IF_SET)
    sim_seconds: float | None = field(default=None, metadata=STORED_IF_SET)
    command: tuple[float, ...] = field(metadata=NOT_STORED)
    stretch: ClipStretch | None = field(default=None, metadata=STORED_IF_SET)  # of a motion tracker
    failure_kinds: Sequence[str] = field(default=(), metadata=NOT_STORED)  # of the undisturbed trials


def usual_ranges(robot: Robot) -> dict[str, tuple[float, float]]:
    """Return a moderate gap between a model and its robot. It is an assumption, and `together=` replaces any part."""
    friction, softness = foot_contact(robot)
    reach = round(0.03 * robot.standing_height, 3)
    model = robot.scene.model
    ranges = {
        "friction": (0.5 * friction, 1.25 * friction),
        "contact_softness": (0.75 * softness, 1.5 * softness),
        "payload_kg": (0, 0.1 * robot.mass),
        "mass_scale": (0.9, 1.1),
        **dict.fromkeys(("com_x_m", "com_y_m", "com_z_m"), (-reach, reach)),
        "armature_scale": (0.5, 2),
        "joint_damping": (0, 2 * float(model.dof_damping[robot.dof_index].max()) + 0.05),
        "joint_friction": (0, 2 * float(model.dof_frictionloss[robot.dof_index].max()) + 0.05),
        **dict.fromkeys(("kp_scale", "kd_scale"), (0.9, 1.1)),
        "motor_strength": (0.9, 1),
        "action_latency_ms": (0, 10),
        "sensor_latency_ms": (0, 10),
        "drop_rate": (0, 0.02),
        "sensor_noise": (0, 1),
        "gyro_bias": (0, 0.05),
        "imu_tilt_deg": (0, 2),
        "encoder_offset": (0, 0.02),
        "slope_deg": (-3, 3),
        "push_n": (0, 4 * robot.mass),
    }
    return {name: (float(f"{low:.3g}"), float(f"{high:.3g}")) for name, (low, high) in ranges.items()}


def all_together(log: TrialLog, template: Trial, ranges: AxisRanges, seed: int, seeds: int) -> AllTogether:
    """Run trials that draw every axis uniformly and independently, as the bound requires, on seeds of their own."""
    trials = []
    for index in range(seeds):
        own = trial_seed(seed, MAX_SEEDS // 2 + index)
        params = {name: stream(own, f"together {name}").uniform(*bounds) for name, bounds in ranges.items()}
        trials.append(template.but(seed=own, params=params))
    counts = tables.FallCount.of(log.run(trials, "All disturbances together"))
    return AllTogether(counts, stats.upper_bound(counts.falls + counts.diverged, seeds), ranges)


def _rows(log: TrialLog, criterion: Criterion) -> list[dict[str, object]]:
    return [row | {"failed": bool(criterion.fails(outcome))} for row, outcome in zip(log.rows(), log.outcomes)]


def _no_margins(
    log: TrialLog, criterion: Criterion, outcomes: Sequence[Outcome], summary: MarginsSummary, judged: list[Finding]
) -> Study[MarginsSummary]:
    """Undisturbed, the policy is not shown to fail under 5% of the time, so there is nothing to measure from."""
    failed = summary.nominal.failures > 0
    _, about_falls = fall_timing(log.evaluator, outcomes)
    findings = judged + about_falls + tables.divergence(outcomes)
    if failed:
        findings.append(CONTRACT_NOT_EXCLUDED())
    return Study(
        "margins", tables.verdict_of(failed, outcomes), summary, findings=findings, trials=_rows(log, criterion)
    )


def _open_brackets(margins: Sequence[Margin]) -> list[Finding]:
    return [
        BRACKET_OPEN(value=margin.inner.value, axis=margin.axis, searched_to=margin.searched_to)
        for margin in margins
        if margin.outer is None and margin.inner.value != margin.searched_to
    ]


def run_margins(
    evaluator: Evaluator,
    template: Trial,
    *,
    axes: Sequence[str] | None,
    pushes: bool,
    ranges: AxisRanges,
    seed: int,
    seeds: int,
    variation: Variation = START,
) -> Study[MarginsSummary]:
    """Find the margins of a robot that does `template`, which has one constant command.

    Args:
        evaluator: The policy, the contract and the scene.
        template: The undisturbed trial.
        axes: The axes to bracket, or None for all.
        pushes: Whether to find the largest push survived, by direction.
        ranges: Ranges that replace the usual ones when all disturbances act together.
        seed: The base seed.
        seeds: How many trials have all disturbances together. 0 leaves that out.
        variation: What the seeds draw while each axis is bracketed.
    """
    env = evaluator.env
    log = TrialLog(evaluator)
    command = template.schedule[0][1:]
    all_along = "random" in (template.frame, env.setup.start.frame)
    stretch = ClipStretch(env.reference.clip.path.name, template.seconds, all_along) if env.reference else None
    chosen = ladders(env.robot, env.contract, env.actuated(env.shape(template)).timestep, axes)
    for end in (0, 1):
        check_params(env.robot.scene, {name: bounds[end] for name, bounds in ranges.items()})
    criterion = Criterion(template, seed, env.contract.commands.stand_threshold, variation, env)
    outcomes = log.run(criterion.trials({}, CLEAN_RUN), "Undisturbed")
    conduct = Conduct.of(outcomes, criterion.stand_threshold)
    findings = walk_findings(evaluator, outcomes, conduct)
    nominal = criterion.count(outcomes)
    if nominal.upper_bound >= RATE:
        kinds = list(conduct.failure_kinds)
        summary = MarginsSummary(
            nominal=nominal, varied=variation, command=command, stretch=stretch, failure_kinds=kinds
        )
        return _no_margins(log, criterion, outcomes, summary, findings)

    summary = MarginsSummary(
        nominal=nominal,
        varied=variation,
        run_seconds=template.seconds,
        margins=log.solve([find_margin(criterion, ladder, nominal) for ladder in chosen], "Bracketing"),
        pushes=push_margins(log, template) if pushes else None,
        together=all_together(log, template, usual_ranges(env.robot) | dict(ranges), seed, seeds) if seeds else None,
        trials=len(log.outcomes),
        sim_seconds=evaluator.simulated_s,
        command=command,
        stretch=stretch,
    )
    findings += _open_brackets(summary.margins) + tables.divergence(log.outcomes)
    combined = summary.together and summary.together.counts
    if combined and stats.lower_bound(combined.falls, combined.trials) > RATE:
        findings.append(FALLS_WHEN_COMBINED(fall_rate=combined.fall_rate))
    return Study("margins", Verdict.PASS, summary, findings=findings, trials=_rows(log, criterion))
