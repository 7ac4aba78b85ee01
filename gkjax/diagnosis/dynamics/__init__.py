"""Boundary D, and the `residual` command: does a scene explain the motion in a trace?

The target is the scene in question, and the source is the model that the trace was simulated on. `steps` chooses the
recorded physics steps, and `inverse` finds the force that a model lacks to follow them, which is the residual.
`residual` judges its size on the target against that on the source. `equations` and `fits` then estimate which
parameters differ.
"""

from dataclasses import dataclass, field

import numpy as np

from gkjax.contract import DEFAULT_DRIVE, Contract, assumptions
from gkjax.core.errors import GkjaxError
from gkjax.core.findings import diagnosis as findings
from gkjax.core.result import STORED_INLINE, Finding, Study, Verdict
from gkjax.diagnosis.dynamics.fits import ParameterFits, fit_parameters
from gkjax.diagnosis.dynamics.inverse import InverseDynamics
from gkjax.diagnosis.dynamics.residual import Residual, measure_residual
from gkjax.diagnosis.dynamics.steps import PhysicsSteps
from gkjax.sim.robot import Robot, robot_of
from gkjax.sim.scene import load_scene
from gkjax.trace import Trace

_GOOD_FIT = 0.9  # the share of the residual that is explained


@dataclass(frozen=True)
class DynamicsSummary:
    """What boundary D found.

    Attributes:
        residual: The residual against its floor.
        rows: The number of physics steps that were judged.
        timestep: Their length in seconds.
        drive: The drive that was assumed.
        fits: The fitted parameters. It is None at the floor, and where too few steps can be fitted.
    """

    residual: Residual = field(metadata=STORED_INLINE)
    rows: int
    timestep: float
    drive: str
    fits: ParameterFits | None


@dataclass(frozen=True)
class ResidualSummary:
    """The answer of the `residual` command."""

    dynamics: DynamicsSummary = field(metadata={"key": "residual"})


def judge_residual(trace: Trace, steps: PhysicsSteps, contract: Contract, target: Robot) -> Study[ResidualSummary]:
    """Check boundary D alone. A residual is evidence and never a cause, so above the floor the verdict stays open."""
    source, source_findings = load_source(trace, contract, target)
    dynamics = check_dynamics(steps, contract, target, source)
    verdict = Verdict.PASS if dynamics.residual.status == "at_floor" else Verdict.UNDETERMINED
    found = [*source_findings, *assumptions(contract), *dynamics_findings(dynamics)]
    return Study("residual", verdict, ResidualSummary(dynamics), findings=found)


def load_source(trace: Trace, contract: Contract, target: Robot) -> tuple[Robot | None, list[Finding]]:
    """Return the robot in the trace's source model, or None and the finding that says why there is none.

    Where the source and the target are the same file, the robot is `target` itself.
    """
    path = trace.source_model
    if path is None:
        return None, [findings.NO_SOURCE_MODEL()]
    if path.resolve() == target.scene.path.resolve():
        return target, []
    try:
        return robot_of(load_scene(path), contract), []
    except GkjaxError as error:
        return None, [findings.SOURCE_MODEL_UNUSABLE(error=error)]


def check_dynamics(
    steps: PhysicsSteps, contract: Contract, target: Robot, source: Robot | None, limits: np.ndarray | None = None
) -> DynamicsSummary:
    """Measure the residual, and fit the parameters unless it is at the floor.

    Args:
        steps: The recorded physics steps.
        contract: Gives the drive and its gains.
        target: The robot in the scene that is judged.
        source: The robot in the trace's own model, which gives the floor. It may be `target`, or None.
        limits: Torque limits `(joints, 2)` that replace those of both models.
    """
    on_target = InverseDynamics(target, contract, steps, limits)
    on_source = None
    if source is target:
        on_source = on_target
    elif source is not None:
        on_source = InverseDynamics(source, contract, steps, limits)
    residual = measure_residual(on_target, on_source)
    fits = None if residual.status == "at_floor" else fit_parameters(on_target)
    return DynamicsSummary(residual, len(steps.judged), steps.timestep, contract.drive or DEFAULT_DRIVE, fits)


def dynamics_findings(dynamics: DynamicsSummary) -> list[Finding]:
    """Return what the user should know about how far the floor and the fits can be trusted."""
    found = []
    if dynamics.residual.source_explains_trace is False:
        found.append(findings.FLOOR_HIGH(drive=dynamics.drive))
    if dynamics.residual.status == "at_floor":
        return found
    fits = dynamics.fits
    if fits is None:
        return [*found, findings.NOTHING_FITTED()]

    rival_bodies = [(fit.element, fit.or_on) for fit in fits.parameters if fit.differs and fit.or_on]
    unidentified = [(each.parameter, each.element) for each in fits.not_identified]
    if rival_bodies or unidentified:
        found.append(findings.NOT_IDENTIFIED(rival_bodies=rival_bodies, parameters=unidentified))
    if fits.explained is not None and fits.explained < _GOOD_FIT:
        found.append(findings.FIT_POOR(explained=fits.explained))
    return found
