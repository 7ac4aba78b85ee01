"""A battery's checks in words, tables and plots, for `gate`, `compare` and `attack`."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from gkjax.core.findings.risk import one_in
from gkjax.core.findings.studies import POLICY_NOT_FINITE
from gkjax.core.result import Study, Verdict
from gkjax.release.attacks.budget import budget_text
from gkjax.release.gate import BatteryCheck, GateSummary
from gkjax.release.gate_run import SuccessCount
from gkjax.release.performance import PerformanceCheck
from gkjax.release.regression import MetricComparison, RegressionCheck, SuccessComparison
from gkjax.release.risk import RiskCheck
from gkjax.release.robustness import CLEAN, AdversaryUsed, RobustnessCheck
from gkjax.release.safety import Occurrence, SafetyCheck
from gkjax.report.blocks import AMBER, BLUE, GREEN, GREY, RED, Block, Plot, Table, percent, rate
from gkjax.report.highlights import Highlight, first, has_failed, has_succeeded
from gkjax.report.views.risk import figure_of
from gkjax.report.views.run import what_varied

C = TypeVar("C")
_NAMED_CHECKS = 3
_AFTER_A_VIOLATION_S = 1.0
_MEANS = ("return", "length", "x_position", "distance_m", "tracking", "waypoints")
_ATTACK_STYLES = {"random": (GREY, "s"), "ppo": (RED, "o"), "gradient": (BLUE, "x"), "steady_gradient": (GREEN, "+")}
_WHY_TRAINING_STOPPED = {
    "won": "until it won every validation episode",
    "timesteps": "all that it had",
    "max_seconds": "until max_seconds",
}


def _performance_detail(check: PerformanceCheck) -> str:
    meaning = {
        True: f"which rules out a rate of {check.p0:.0%} or less",
        False: f"which rules out a rate of {check.p1:.0%} or more",
        None: f"which decides nothing; a pass would take at least {check.more_to_pass} more, so raise n_max",
    }
    return f"{check.counts.successes} of {check.counts.episodes} succeed, {meaning[check.decision]}"


def _occurrence(at: Occurrence, unit: str) -> str:
    time = f"step {at.step}" if at.time_s is None else f"{at.time_s:g} s"
    size = f"{at.value:.4g} {unit}".rstrip()
    return f"{size} against a limit of {at.limit:g}, at {at.joint} after {time} of trial {at.trial}"


def _safety_detail(check: SafetyCheck) -> str:
    measured = check.measured
    if measured is None:
        return "nothing was measured"
    if measured.first:
        return (
            f"exceeded in {measured.violations} of {measured.episodes} episodes, first with "
            f"{_occurrence(measured.first, measured.unit)}; the worst is {measured.worst.value:.4g}"
        )
    if not measured.worst.value and check.name != "joint_range":
        return f"0 at every step of {measured.episodes} episodes"
    return (
        f"never exceeded in {measured.episodes} episodes; the nearest is {_occurrence(measured.worst, measured.unit)}"
    )


def _success_detail(test: SuccessComparison, pairs: int) -> list[str]:
    parts = [f"{test.candidate.successes} of {pairs} succeed against the baseline's {test.baseline.successes}"]
    if test.detectable_drop:
        parts.append(f"a drop of {test.detectable_drop:.0%} could be detected")
    else:
        parts.append("no drop could be detected")
    if test.margin:
        parts.append(f"the drop is at most {test.drop_upper_bound:.1%}, for a margin of {test.margin:.1%}")
    return parts


def _metric_detail(test: MetricComparison) -> list[str]:
    parts = [f"the mean {test.metric} is {test.candidate_mean:.4g} against the baseline's {test.baseline_mean:.4g}"]
    if test.tolerance:
        parts.append(f"a drop of up to {test.tolerance:g} is not counted")
    if test.margin:
        parts.append(f"a drop under the margin of {test.margin:g} is {'shown' if test.within_margin else 'not shown'}")
    return parts


def _regression_detail(check: RegressionCheck) -> str:
    test = check.comparison
    parts = _success_detail(test, check.pairs) if isinstance(test, SuccessComparison) else _metric_detail(test)
    parts.append(f"p = {test.p_value:.3g}")
    if check.shortfall == "too few pairs":
        parts.append("raise n_pairs")
    elif check.shortfall:
        parts.append(f"allowing for the other tests p is {check.p_adjusted:.3g}, so raise n_pairs")
    return "; ".join(parts)


def _robustness_detail(check: RobustnessCheck) -> str:
    counts = check.counts
    under = "with no attack" if check.strongest == CLEAN else f"under the strongest attack, {check.strongest}"
    text = f"{counts.successes} of {counts.episodes} succeed {under}, where {check.min_success_rate:.0%} must"
    if counts.success_rate_ci95[0] < check.min_success_rate < counts.success_rate_ci95[1]:
        text += ", which is inside the 95% interval (raise n_episodes)"
    if check.cut_short_at is not None:
        text += f"; the adversary had only {check.cut_short_at:,} steps, so raise max_seconds"
    if check.edge and check.edge.breaks_at:
        text += f"; it breaks at {budget_text(check.edge.breaks_at.budgets)}"
    elif check.edge and check.edge.holds_at:
        text += f"; nothing broke it up to {budget_text(check.edge.holds_at.budgets)}"
    if check.diverged_elsewhere:
        text += ", leaving out simulations that diverged at other budgets"
    return text


def detail(check: BatteryCheck) -> str:
    """Say in one line what a check found."""
    match check:
        case PerformanceCheck():
            text = _performance_detail(check)
        case SafetyCheck():
            text = _safety_detail(check)
        case RegressionCheck():
            text = _regression_detail(check)
        case RobustnessCheck():
            text = _robustness_detail(check)
        case RiskCheck():
            text = f"it fails in {figure_of(check.risk)}, and the bound is {one_in(check.risk.bound)}"
    diverged = check.counts.diverged if isinstance(check, PerformanceCheck) else check.diverged
    return f"{text}; {diverged} of the simulations diverged, and are left out" if diverged else text


def worded(summary: GateSummary) -> GateSummary:
    """Return the summary with each check's `detail` filled in."""
    checks = []
    for check in summary.checks:
        text = detail(check)
        if check.status == Verdict.INCONCLUSIVE and check.category in summary.withheld:
            text = f"{summary.withheld[check.category].message}; {text}"
        checks.append(dataclasses.replace(check, detail=text))
    return dataclasses.replace(summary, checks=checks)


def _what_was_tested(summary: GateSummary) -> str:
    text = f"An episode succeeds with: {summary.success}."
    if summary.varied is None:
        return f"{text} Seeds varied what the environment's own reset draws."
    sentences = {name: what_varied(variation) for name, variation in summary.varied.items()}
    if len(set(sentences.values())) == 1:
        return f"{text} {next(iter(sentences.values()))}"
    return " ".join([text, *(f"In {name}: {sentence}" for name, sentence in sentences.items())])


def answer(study: Study[GateSummary]) -> list[str]:
    """Name the checks that decide the verdict."""
    checks = study.summary.checks
    if study.verdict == Verdict.PASS:
        categories = ", ".join(dict.fromkeys(check.category for check in checks))
        return [f"{len(checks)} of {len(checks)} checks pass: {categories}.", _what_was_tested(study.summary)]
    deciding = [check for check in checks if check.status == study.verdict]
    names = ", ".join(f"{check.category} {check.name}" for check in deciding[:_NAMED_CHECKS])
    if len(deciding) > _NAMED_CHECKS:
        names += f" and {len(deciding) - _NAMED_CHECKS} more"
    verb = "The policy fails" if study.verdict == Verdict.FAIL else "The evidence does not decide"
    causes = [own for own in study.findings if own.code == POLICY_NOT_FINITE.code]
    if study.verdict == Verdict.INCONCLUSIVE:
        causes += study.summary.withheld.values()
    why = [f"That is because {cause.message}." for cause in causes[:1]]
    return [f"{verb} {len(deciding)} of {len(checks)} checks: {names}.", *why]


def origins(manifest: Mapping[str, Any]) -> list[tuple[str, str]]:
    """List what it takes to run a battery again: its files, its seed, its engine and the versions."""
    files = [(name, f"{file['path']} sha256:{file['sha256']}") for name, file in manifest["inputs"].items()]
    versions = ", ".join(f"{name} {version}" for name, version in manifest["versions"].items())
    return [*files, ("base seed", str(manifest["base_seed"])), ("engine", manifest["engine"]), ("versions", versions)]


def _successes(counts: SuccessCount) -> str:
    return rate(counts.successes, counts.episodes, counts.success_rate_ci95)


def _performance_blocks(checks: Sequence[PerformanceCheck]) -> list[Block]:
    def draw(figure: Any) -> None:
        panel = figure.subplots()
        for check in checks:
            panel.plot(check.log_likelihood_ratio, marker=".", label=check.name)
        for bound, color in zip(checks[0].bounds, (RED, GREEN)):
            panel.axhline(bound, color=color, linestyle="--", linewidth=1)
        panel.set(xlabel="episodes, in the order of their seeds", ylabel="log-likelihood ratio")
        panel.locator_params(axis="x", integer=True)
        panel.legend()

    means = [name for name in _MEANS if any(name in check.means for check in checks)]
    rows = [[check.name, _successes(check.counts), *map(check.means.get, means)] for check in checks]
    return [
        Table("Performance", ("check", "successes (95% interval)", *(f"mean {name}" for name in means)), rows),
        Plot("The sequential test", draw, note="It passes at the upper line, and fails at the lower."),
    ]


def _safety_table(checks: Sequence[SafetyCheck]) -> Table:
    rows = []
    for check in checks:
        measured = check.measured
        if measured:
            worst = measured.worst
            violations = rate(measured.violations, measured.episodes, measured.violation_rate_ci95)
            size = f"{worst.value:.4g} {measured.unit}".rstrip()
            rows.append([check.name, violations, size, worst.limit, worst.joint, worst.trial, worst.time_s])
    return Table("Safety", ("signal", "violations (95% interval)", "worst", "limit", "at", "trial", "time, s"), rows)


def _regression_cells(test: SuccessComparison | MetricComparison) -> list[Any]:
    if isinstance(test, MetricComparison):
        return [test.baseline_mean, test.candidate_mean, f"rank-biserial {test.rank_biserial:.2f}", None]
    ratio = "infinite" if test.lost else "undefined"
    if test.odds_ratio is not None:
        ratio = f"{test.odds_ratio:.3g}"
    effect = f"{test.lost} lost, {test.won} won, odds ratio {ratio}"
    return [_successes(test.baseline), _successes(test.candidate), effect, percent(test.detectable_drop)]


def _regression_table(checks: Sequence[RegressionCheck]) -> Table:
    columns = ("check", "baseline", "candidate", "effect", "detectable drop", "p", "p, Holm")
    rows = [[own.name, *_regression_cells(own.comparison), own.comparison.p_value, own.p_adjusted] for own in checks]
    return Table(
        "Regression", columns, rows, "Both policies play the same seeds. A small p says that the candidate is worse."
    )


def _attack_curve(check: RobustnessCheck) -> Plot:
    def draw(figure: Any) -> None:
        panel = figure.subplots()
        for name, (color, marker) in _ATTACK_STYLES.items():
            if name not in check.attacks:
                continue
            points = [point for point in check.curve if point.counts.episodes and point.attack in (name, CLEAN)]
            scales = [point.scale for point in points]
            rates = [point.counts.success_rate for point in points]
            lows = [point.counts.success_rate_ci95[0] for point in points]
            highs = [point.counts.success_rate_ci95[1] for point in points]
            panel.plot(scales, rates, marker=marker, markersize=9, fillstyle="none", color=color, label=name)
            panel.vlines(scales, lows, highs, color=color, alpha=0.3)
        panel.axhline(check.min_success_rate, color=AMBER, linestyle="--", linewidth=1)
        panel.set(xlabel=f"times the budget of {budget_text(check.budgets)}", ylabel="success", ylim=(-0.05, 1.05))
        panel.legend()

    note = "Dashed is the least success that passes, and the bars are 95% intervals. PPO was trained at 1."
    return Plot(f"Success against budget: {check.name}", draw, note=note)


def _attack_blocks(checks: Sequence[RobustnessCheck], adversary: AdversaryUsed | None) -> list[Block]:
    note = "Every row plays the same seeds, and none of them was used in training."
    if adversary:
        note += f" PPO trained for {adversary.steps:,} steps in {adversary.seconds:g} s, "
        note += _WHY_TRAINING_STOPPED[adversary.stopped]
        note += ", and came from the zoo." if adversary.reused else "."
    rows = []
    worst = []
    for check in checks:
        for point in check.curve:
            sizes = {term: size * point.scale for term, size in check.budgets.items()}
            rows.append(
                [check.name, budget_text(sizes) if point.scale else "0", point.attack, _successes(point.counts)]
            )
        worst += [[check.name, *dataclasses.astuple(episode)] for episode in check.worst]
    parts: list[Block] = [Table("Attacks", ("check", "budget", "attack", "successes (95% interval)"), rows, note)]
    parts += map(_attack_curve, checks)
    if worst:
        columns = ("check", "trial", "attack", "length", "return")
        parts.append(Table("The worst episodes", columns, worst, "`gkjax replay DIR trial=N` shows one."))
    return parts


def _of_kind(summary: GateSummary, kind: type[C]) -> list[C]:
    return [check for check in summary.checks if isinstance(check, kind)]


def blocks(study: Study[GateSummary]) -> list[Block]:
    """Lay out every check, then the statistics of each category, and then the inputs."""
    summary = study.summary
    worst_first = sorted(summary.checks, key=lambda check: (check.status != Verdict.FAIL, check.status == Verdict.PASS))
    rows = [[check.category, check.name, check.status, check.detail] for check in worst_first]
    note = "" if study.verdict == Verdict.PASS else _what_was_tested(summary)
    parts: list[Block] = [Table(f"Checks in {summary.arena}", ("category", "check", "status", "detail"), rows, note)]
    if _of_kind(summary, PerformanceCheck):
        parts += _performance_blocks(_of_kind(summary, PerformanceCheck))
    if _of_kind(summary, SafetyCheck):
        parts.append(_safety_table(_of_kind(summary, SafetyCheck)))
    if _of_kind(summary, RegressionCheck):
        parts.append(_regression_table(_of_kind(summary, RegressionCheck)))
    if summary.attacks:
        parts += _attack_blocks(_of_kind(summary, RobustnessCheck), summary.attacks.adversary)
    inputs = origins(study.manifest)
    return [
        *parts,
        Table("Inputs, seed and versions", ("what", "which"), inputs, "trials.csv lists each seed.", "detail"),
    ]


def worth_watching(study: Study[GateSummary]) -> list[Highlight]:
    """Show an episode that breaks a check, beside the baseline's on the same seed or else one that succeeds."""
    rows = study.trials
    own = [row for row in rows if row["policy"] == "policy"]
    success = first("An episode that succeeds", own, has_succeeded)
    failing = [check for check in study.summary.checks if check.status != Verdict.PASS]
    for check in failing:
        if isinstance(check, SafetyCheck) and check.measured and check.measured.first:
            at = check.measured.first
            until_s = None if at.time_s is None else at.time_s + _AFTER_A_VIOLATION_S
            return [Highlight("An episode that exceeds a limit", rows[at.trial], until_s=until_s)]
        category = [row for row in own if row["category"] == check.category]
        for failure in first("An episode that fails", category, has_failed):
            alike = [row for row in rows if all(row[key] == failure.row[key] for key in ("seed", "scenario"))]
            baseline = first("The baseline", alike, lambda row: row["policy"] == "baseline", True)
            unattacked = first("With no attack", alike, lambda row: has_succeeded(row) and not row["attack"], True)
            return [failure, *(baseline or unattacked or success)]
    return success
