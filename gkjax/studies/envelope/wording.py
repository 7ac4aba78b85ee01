"""An envelope's findings and headline."""

from collections.abc import Mapping, Sequence
from typing import Any

from gkjax.contract import Contract
from gkjax.core.result import Finding
from gkjax.envs.legged.judge import AXES, UNITS, describe
from gkjax.studies.envelope.edges import Edge

Summary = Mapping[str, Any]


def _dead_zones(contract: Contract, edges: Sequence[Edge], by_design: bool) -> list[list[Edge]]:
    """The edges that ignore something, by axis."""
    chosen = [edge for edge in edges if edge.steps and edge.by_design(contract) == by_design]
    return [own for axis in range(3) if (own := [edge for edge in chosen if edge.axis == axis])]


def _zone(edges: Sequence[Edge]) -> str:
    """The ignored stretch of one axis."""
    axis, ends = edges[0].axis, [0, *(edge.value for edge in edges)]
    whole = len(edges) == 2 and all(edge.beyond is None for edge in edges)
    return f"{AXES[axis]} from {min(ends):g} to {max(ends):g} {UNITS[axis]}" + " (its whole range)" * whole


def _probe_findings(summary: Summary) -> list[Finding]:
    found = []
    lasting = [row for row in summary["standstill"] if row["state"] == "still" and row["after_kick"] != "still"]
    for command, after in dict.fromkeys((tuple(row["command"]), row["after_kick"]) for row in lasting):
        code, verb = ("HYSTERESIS", "keeps moving") if after == "moving" else ("KICK_NOT_SURVIVED", after)
        found.append(Finding(code, f"at {describe(command)} the robot stands still, but after a kick it {verb}"))
    for name, row in (summary["pushes"] or {}).items():
        if row["falls"] and not summary["falls"]:
            text = f"{row['survived']} of {row['trials']} seeds survive {name} every 5 s for {row['seconds']:g} s"
            found.append(Finding("PUSHES_NOT_SURVIVED", text))
    for row in summary["fragility"] or ():
        if row["fragile"]:
            ((name, value),) = row["change"].items()
            cause = "; the drive is numerically unstable there" if row["numerical"] else ""
            found.append(
                Finding("FRAGILE", f"with {name} {value:g}, {row['walks']} of {row['trials']} seeds walk{cause}")
            )
    return found


def findings(contract: Contract, summary: Summary, edges: Sequence[Edge]) -> list[Finding]:
    found = []
    if summary["falls"]:
        found.append(
            Finding("FALLS", f"it falls on {summary['falls']} of {summary['commands']} commands, with no push")
        )
    for own in _dead_zones(contract, edges, by_design=False):
        found.append(Finding("DEAD_ZONE", f"from standing, it ignores {_zone(own)}"))
    if designed := _dead_zones(contract, edges, by_design=True):
        axes, threshold = ", ".join(AXES[own[0].axis] for own in designed), contract.commands.stand_threshold
        found.append(
            Finding("STANDS_BY_DESIGN", f"it ignores {axes} below the contract's stand threshold of {threshold:g}")
        )
    for axis, curve in summary["response"].items():
        if wrong := [f"{point['command']:g}" for point in curve if point["response"] == "opposed"]:
            found.append(Finding("WRONG_SIGN", f"it moves the opposite way at {axis} {', '.join(wrong)}"))
    if not (contract.commands.limits or contract.commands.trained):
        text = "the contract states no command range, so a usual one was swept; give it with set.commands.limits"
        found.append(Finding("RANGE_ASSUMED", text))
    return found + _probe_findings(summary)


def headline(contract: Contract, summary: Summary, edges: Sequence[Edge], opposed: bool) -> str:
    if summary["falls"] == summary["commands"]:
        return "The robot falls at every command, so it has no envelope and no dead zone."
    if summary["falls"]:
        return f"The robot falls at {summary['falls']} of {summary['commands']} commands inside its range."
    if any(point["response"] == "diverged" for curve in summary["response"].values() for point in curve):
        return "Simulations diverged, so the envelope is incomplete."
    if opposed or not summary["follows"]:
        return "The robot stays upright but " + ("moves against some commands." if opposed else "follows no command.")
    if zones := "; ".join(_zone(own) for own in _dead_zones(contract, edges, by_design=False)):
        return f"In short runs the robot stays upright at every command, but from standing it ignores {zones}."
    return "In short runs the robot stays upright and follows commands across its whole range."
