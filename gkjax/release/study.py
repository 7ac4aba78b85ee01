"""Running a battery's categories, and reducing their checks to one verdict."""

from collections.abc import Sequence
from pathlib import Path

from gkjax.core.errors import InvalidInput
from gkjax.core.progress import Progress
from gkjax.core.result import Finding, Result, Verdict
from gkjax.release.attacks.budget import Budget
from gkjax.release.battery import Battery, Category, beside
from gkjax.release.bench import Bench, Check
from gkjax.release.limits import parse_limit
from gkjax.release.opening import naming, open_arena
from gkjax.release.performance import check_performance
from gkjax.release.player import Player
from gkjax.release.regression import check_regression
from gkjax.release.robustness import check_robustness
from gkjax.release.safety import check_safety
from gkjax.release.victim import Source, Victim, load_victim
from gkjax.sim.plant import EngineOptions

_NAMED_CHECKS = 3


def load_baseline(battery: Battery, path: Path, bench: Bench, source: Source | None) -> Victim:
    section, arena = battery.regression, bench.arena
    assert section
    if source is None:
        if section.baseline is None:
            raise InvalidInput("regression.baseline: missing; add it, or give baseline=PATH")
        source = beside(path, section.baseline)
    statistics = beside(path, section.vecnormalize) if section.vecnormalize else None
    return load_victim(source, statistics, arena.spaces, arena.name, "baseline")


def _checks(bench: Bench, battery: Battery, baseline: Source | None) -> list[Check]:
    """Whatever can be refused is refused before the first episode."""
    given = battery.safety.limits if battery.safety else {}
    limits = [parse_limit(bench.arena, key, bound) for key, bound in given.items()]
    before = battery.regression and load_baseline(battery, bench.path, bench, baseline)
    budget = battery.adversarial and Budget.of(battery.adversarial.sizes, bench.arena)
    checks = check_performance(bench, battery.performance) if battery.performance else []
    if battery.safety:
        checks += check_safety(bench, battery.safety, limits)
    if battery.regression and before:
        bench.inputs |= before.inputs
        checks += check_regression(bench, battery.regression, before)
    if battery.adversarial and budget:
        checks += check_robustness(bench, battery.adversarial, budget)
    return checks


def _conclude(checks: Sequence[Check]) -> tuple[Verdict, str]:
    for verdict, verb in ((Verdict.FAIL, "Failed"), (Verdict.INCONCLUSIVE, "Undecided")):
        if found := [check for check in checks if check["status"] == verdict]:
            names = ", ".join(f"{check['category']} {check['name']}" for check in found[:_NAMED_CHECKS])
            more = f" and {len(found) - _NAMED_CHECKS} more" if len(found) > _NAMED_CHECKS else ""
            return verdict, f"{verb} in {len(found)} of {len(checks)} checks: {names}{more}."
    categories = ", ".join(dict.fromkeys(check["category"] for check in checks))
    return Verdict.PASS, f"{len(checks)} of {len(checks)} checks pass: {categories}."


def _remarks(battery: Battery, victim: Victim, left_out: Sequence[Category]) -> list[Finding]:
    findings = []
    if left_out:
        findings.append(Finding("SECTIONS_LEFT_OUT", f"the verdict does not cover {', '.join(left_out)}"))
    if battery.algo and victim.algorithms and battery.algo not in victim.algorithms:
        own = " or ".join(victim.algorithms)
        findings.append(Finding("ALGO_DIFFERS", f"the battery says {battery.algo}; the zip is {own}, and is read so"))
    if any(section.n_workers for section in (battery, *battery.sections.values())):
        findings.append(Finding("KEY_UNUSED", "n_workers changes nothing, since episodes run in batches; see threads="))
    return findings


def run_battery(
    command: str,
    whole: Battery,
    path: Path,
    only: Sequence[Category],
    sources: tuple[Source | None, Source | None],
    machine: tuple[str, EngineOptions, Progress],
) -> Result:
    """`sources` are the candidate and the baseline, where they are not the battery's own."""
    battery = whole.keeping(only)
    with naming(path):
        arena, victim, inputs = open_arena(battery, path, sources[0])
        bench = Bench(path, battery.base_seed, Player(arena, *machine), victim, inputs)
        checks = _checks(bench, battery, sources[1])
    left_out = [name for name in whole.sections if name not in only and command == "gate"]
    summary = {"arena": arena.name, "success": str(arena.success), "checks": checks, **bench.summary}
    summary |= {"episodes": len(bench.rows), "steps": bench.player.steps}
    manifest = bench.player.manifest() | {"inputs": bench.inputs, "base_seed": battery.base_seed, **bench.manifest}
    manifest |= {"versions": arena.versions, "battery": battery.model_dump(exclude_none=True)}
    findings = [*bench.findings, *_remarks(battery, victim, left_out), *arena.findings, *bench.player.findings()]
    verdict, headline = _conclude(checks)
    return Result(command, verdict, headline, "L1", summary, findings, (), manifest, bench.rows, bench.files)
