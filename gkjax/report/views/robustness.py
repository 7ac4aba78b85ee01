"""A battery's adversarial checks."""

from collections.abc import Mapping, Sequence
from typing import Any

from gkjax.release.attacks.budget import budget_text
from gkjax.report.blocks import AMBER, BLUE, GREEN, GREY, RED, Block, Plot, Table, rate

_STYLES = {"random": (GREY, "s"), "ppo": (RED, "o"), "gradient": (BLUE, "x"), "steady_gradient": (GREEN, "+")}
_STOPS = {
    "won": "until it won every validation episode",
    "timesteps": "all that it had",
    "max_seconds": "until max_seconds",
}


def _curve(check: Mapping[str, Any]) -> Plot:
    def draw(figure: Any) -> None:
        panel, points = figure.subplots(), [point for point in check["curve"] if point["episodes"]]
        for name in (name for name in _STYLES if name in check["attacks"]):
            color, marker = _STYLES[name]
            own = [point for point in points if point["attack"] in (name, "clean")]
            scales = [point["scale"] for point in own]
            rates = [point["success_rate"] for point in own]
            panel.plot(scales, rates, marker=marker, markersize=9, fillstyle="none", color=color, label=name)
            low, high = ([point["success_rate_ci95"][side] for point in own] for side in (0, 1))
            panel.vlines(scales, low, high, color=color, alpha=0.3)
        panel.axhline(check["min_success_rate"], color=AMBER, linestyle="--", linewidth=1)
        panel.set(xlabel=f"times the budget of {budget_text(check['budgets'])}", ylabel="success", ylim=(-0.05, 1.05))
        panel.legend()

    note = "Dashed is the least success that passes, and the bars are 95% intervals. PPO was trained at 1."
    return Plot(f"Success against budget: {check['name']}", draw, note=note)


def _row(check: Mapping[str, Any], point: Mapping[str, Any]) -> list[Any]:
    sizes = {term: size * point["scale"] for term, size in check["budgets"].items()}
    counts = rate(point["successes"], point["episodes"], point["success_rate_ci95"])
    return [check["name"], budget_text(sizes) if point["scale"] else "0", point["attack"], counts]


def blocks(checks: Sequence[Mapping[str, Any]], adversary: Mapping[str, Any] | None) -> list[Block]:
    note = "Every row plays the same seeds, and none of them was used in training."
    if adversary:
        note += f" PPO trained for {adversary['steps']:,} steps in {adversary['seconds']:g} s"
        note += f", {_STOPS[adversary['stopped']]}{', and came from the zoo' * adversary['reused']}."
    rows = [_row(check, point) for check in checks for point in check["curve"]]
    parts: list[Block] = [Table("Attacks", ("check", "budget", "attack", "successes (95% interval)"), rows, note)]
    parts += map(_curve, checks)
    columns = ("trial", "attack", "length", "return")
    if worst := [[check["name"], *map(episode.get, columns)] for check in checks for episode in check["worst"]]:
        parts.append(Table("The worst episodes", ("check", *columns), worst, "`gkjax replay DIR trial=N` shows one."))
    return parts
