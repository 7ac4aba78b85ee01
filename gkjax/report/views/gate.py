"""A battery's checks, with the statistics of each category."""

from collections.abc import Mapping, Sequence
from typing import Any

from gkjax.core.result import Result
from gkjax.report.blocks import GREEN, RED, Block, Plot, Table, percent, rate
from gkjax.report.views import robustness

Checks = Sequence[Mapping[str, Any]]


def origins(result: Result) -> list[tuple[str, str]]:
    """What it takes to run it again."""
    manifest = result.manifest
    files = [(name, f"{file['path']} sha256:{file['sha256']}") for name, file in manifest["inputs"].items()]
    versions = ", ".join(f"{name} {version}" for name, version in manifest["versions"].items())
    return [*files, ("base seed", str(manifest["base_seed"])), ("engine", manifest["engine"]), ("versions", versions)]


def success(counts: Mapping[str, Any]) -> str:
    return rate(counts["successes"], counts["episodes"], counts["success_rate_ci95"])


def _performance(checks: Checks) -> list[Block]:
    def draw(figure: Any) -> None:
        panel = figure.subplots()
        for check in checks:
            panel.plot(check["log_likelihood_ratio"], marker=".", label=check["name"])
        for bound, color in zip(checks[0]["bounds"], (RED, GREEN)):
            panel.axhline(bound, color=color, linestyle="--", linewidth=1)
        panel.set(xlabel="episodes, in the order of their seeds", ylabel="log-likelihood ratio")
        panel.locator_params(axis="x", integer=True)
        panel.legend()

    means = [
        name
        for name in ("return", "length", "x_position", "distance_m", "tracking", "waypoints")
        if any(name in check["means"] for check in checks)
    ]
    rows = [[check["name"], success(check), *map(check["means"].get, means)] for check in checks]
    return [
        Table("Performance", ("check", "successes (95% interval)", *(f"mean {name}" for name in means)), rows),
        Plot("The sequential test", draw, note="It passes at the upper line, and fails at the lower."),
    ]


def _safety(checks: Checks) -> list[Block]:
    rows = [
        [
            check["name"],
            rate(check["violations"], check["episodes"], check["violation_rate_ci95"]),
            f"{check['worst']['value']:.4g} {check['unit']}".rstrip(),
            *(check["worst"][key] for key in ("limit", "joint", "trial", "time_s")),
        ]
        for check in checks
        if "worst" in check
    ]
    return [Table("Safety", ("signal", "violations (95% interval)", "worst", "limit", "at", "trial", "time, s"), rows)]


def _regression(checks: Checks) -> list[Block]:
    def row(check: Mapping[str, Any]) -> list[Any]:
        if check["test"] == "McNemar":
            ratio = f"{check['odds_ratio']:.3g}" if check["won"] else "infinite" if check["lost"] else "undefined"
            effect = f"{check['lost']} lost, {check['won']} won, odds ratio {ratio}"
            own = [success(check["baseline"]), success(check["candidate"]), effect, percent(check["detectable_drop"])]
        else:
            own = [check["baseline_mean"], check["candidate_mean"], f"rank-biserial {check['rank_biserial']:.2f}", None]
        return [check["name"], *own, check["p_value"], check["p_adjusted"]]

    columns = ("check", "baseline", "candidate", "effect", "detectable drop", "p", "p, Holm")
    note = "Both policies play the same seeds. A small p says that the candidate is worse."
    return [Table("Regression", columns, [row(check) for check in checks], note)]


_VIEWS = {"performance": _performance, "safety": _safety, "regression": _regression}


def blocks(result: Result) -> list[Block]:
    summary, checks = result.summary, result.summary["checks"]
    rows = [[check[key] for key in ("category", "name", "status", "detail")] for check in checks]
    note = f"An episode succeeds with: {summary['success']}."
    parts: list[Block] = [Table(f"Checks in {summary['arena']}", ("category", "check", "status", "detail"), rows, note)]
    for category, view in _VIEWS.items():
        if own := [check for check in checks if check["category"] == category]:
            parts += view(own)
    if attacked := [check for check in checks if check["category"] == "adversarial"]:
        parts += robustness.blocks(attacked, summary.get("adversary"))
    return [
        *parts,
        Table("Inputs, seed and versions", ("what", "which"), origins(result), "trials.csv lists each seed."),
    ]
