"""Boundary D as evidence, and as the `residual` command's result."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gkjax.contract import DEFAULT_DRIVE, Contract
from gkjax.core.errors import GkjaxError
from gkjax.core.names import bare
from gkjax.core.result import Finding, Result, Verdict
from gkjax.diagnosis.dynamics.fits import fit_parameters
from gkjax.diagnosis.dynamics.inverse import Playback
from gkjax.diagnosis.dynamics.residual import Status, measure_residual
from gkjax.diagnosis.dynamics.steps import MIN_ROWS, Steps
from gkjax.sim.robot import Robot, robot_of
from gkjax.sim.scene import load_scene
from gkjax.trace import Trace

NEEDS_STEPS = (
    f"record p/qpos, p/qvel, p/ctrl, p/step and p/substep for at least {MIN_ROWS} physics steps in a row, "
    "and list every push in the manifest"
)
_NAMED = 6
_GOOD_FIT = 0.9


@dataclass(frozen=True)
class Dynamics:
    status: Status
    summary: dict[str, Any]
    findings: list[Finding]
    above: list[str]


def listed(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")


def load_source(trace: Trace, contract: Contract, target: Robot) -> tuple[Robot | None, list[Finding]]:
    """The robot in the trace's own model, which is `target` itself where they are one file."""
    if (path := trace.source_model) is None:
        reason = "the trace names no MuJoCo source model; ship the simulated MJCF as model.xml in its manifest"
    elif path.resolve() == target.scene.path.resolve():
        return target, []
    else:
        try:
            return robot_of(load_scene(path), contract), []
        except GkjaxError as error:
            reason = f"the source model cannot be used ({error})"
    text = f"{reason}. Without it D is uncalibrated and there is no counterfactual, which rules out PHYSICS"
    return None, [Finding("NO_SOURCE_MODEL", text)]


def _fit_findings(fits: dict[str, Any] | None) -> list[Finding]:
    if fits is None:
        return [Finding("NOT_IDENTIFIED", "no parameter was fitted: too few steps have joints that move freely")]
    parts = []
    for fit in fits["parameters"]:
        if fit["differs"] and fit["or_on"]:
            parts.append(f"mass on {fit['element']} is not told from mass on {listed(fit['or_on'])}")
    if unknown := [f"{fit['parameter']} of {fit['element']}" for fit in fits["not_identified"]]:
        parts.append(f"the motion does not determine the {listed(unknown)}")
    findings = [Finding("NOT_IDENTIFIED", "; ".join(parts))] if parts else []
    if fits["explained"] is not None and fits["explained"] < _GOOD_FIT:
        text = f"the fitted parameters explain only {fits['explained']:.0%} of the residual that no contact could"
        findings.append(Finding("FIT_POOR", f"{text}; the model differs in something else, so take them as hints"))
    return findings


def check_dynamics(
    steps: Steps, contract: Contract, target: Robot, source: Robot | None, limits: np.ndarray | None = None
) -> Dynamics:
    """`limits (joints, 2)` replaces both models' torque limits. At the floor there is nothing to fit."""
    played, drive = Playback(target, contract, steps, limits), contract.drive or DEFAULT_DRIVE
    reference = None
    if source:
        reference = played if source is target else Playback(source, contract, steps, limits)
    residual, findings, fits = measure_residual(played, reference), [], None
    if residual.source_explains is False:
        text = f"the source model does not explain its own trace under the drive {drive}, so its floor is high"
        findings.append(Finding("FLOOR_HIGH", f"{text}; give the drive= that was used, or the model as simulated"))
    if residual.status != "at_floor":
        findings += _fit_findings(fits := fit_parameters(played))
    summary = residual.data() | {"rows": len(steps.rows), "timestep": steps.timestep, "drive": drive, "fits": fits}
    return Dynamics(residual.status, summary, findings, [bare(name) for name in residual.above])


def describe(dynamics: Dynamics) -> str:
    force = f"{dynamics.summary['root']['force']['rms']:,.2f} N at the root"
    return {
        "at_floor": f"The residual is at the floor, with {force}.",
        "above_floor": f"The residual is above the floor at {listed(dynamics.above)}, with {force}.",
        "uncalibrated": f"The residual is {force}, with no floor to judge it by.",
    }[dynamics.status]


def residual_result(dynamics: Dynamics, findings: list[Finding]) -> Result:
    """A residual is evidence and never a cause, so above the floor the verdict stays open."""
    matched = dynamics.status == "at_floor"
    headline = describe(dynamics) + ("" if matched else " Whether the policy minds is a question for verify scene=.")
    verdict = Verdict.PASS if matched else Verdict.UNDETERMINED
    return Result("residual", verdict, headline, "L1", {"residual": dynamics.summary}, findings + dynamics.findings)
