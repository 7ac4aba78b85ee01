"""The view of `residual`: the residual against its floor, and the parameters that were fitted."""

from gkjax.core.findings.diagnosis import short_list
from gkjax.core.names import bare
from gkjax.core.result import Study
from gkjax.diagnosis.dynamics import DynamicsSummary, ResidualSummary
from gkjax.diagnosis.dynamics.fits import ParameterFits
from gkjax.report.blocks import Block, Table, percent


def answer(study: Study[ResidualSummary]) -> list[str]:
    """Say how large the residual is, and what it leaves open unless it is at the floor."""
    dynamics = study.summary.dynamics
    if dynamics.residual.status == "at_floor":
        return [residual_sentence(dynamics)]
    return [residual_sentence(dynamics), "Whether the policy minds is a question for verify with this scene."]


def blocks(study: Study[ResidualSummary]) -> list[Block]:
    """Return the tables of the residual and of the fits."""
    return residual_tables(study.summary.dynamics)


def residual_sentence(dynamics: DynamicsSummary) -> str:
    """Say where the residual is above the floor, and how large its force at the root is."""
    residual = dynamics.residual
    force = f"{residual.root.force.rms:,.2f} N at the root"
    if residual.status == "at_floor":
        return f"The residual is at the floor, with {force}."
    if residual.status == "above_floor":
        places = short_list([bare(name) for name in residual.above])
        return f"The residual is above the floor at {places}, with {force}."
    return f"The residual is {force}, with no floor to judge it by."


def residual_tables(dynamics: DynamicsSummary) -> list[Block]:
    """Return the table of the residual, and that of the fitted parameters if any of them differs."""
    parts: list[Block] = [_levels(dynamics)]
    if dynamics.fits and any(fit.differs for fit in dynamics.fits.parameters):
        parts.append(_differing_parameters(dynamics.fits))
    return parts


def _levels(dynamics: DynamicsSummary) -> Table:
    root = dynamics.residual.root
    levels = [("root force", "all", "", root.force), ("root torque", "all", "", root.torque)]
    for chain in dynamics.residual.chains:
        first = bare(chain.joints[0])
        last = bare(chain.joints[-1])
        name = first if first == last else f"{first} to {last}"
        levels.append((name, "clean", bare(chain.clean.joint), chain.clean.level))
        levels.append((name, "loaded", bare(chain.loaded.joint), chain.loaded.level))
    rows = [
        [part, steps, joint or None, level.rms, level.floor, level.above]
        for part, steps, joint, level in levels
        if level.rms is not None
    ]
    note = (
        f"N for the root force, else N m, over {dynamics.rows} steps of {dynamics.timestep * 1e3:.4g} ms under "
        f"{dynamics.drive}. Clean rows have no contact below the joint. Above is over 3 times the floor."
    )
    return Table("Residual", ("part", "rows", "worst joint", "rms", "floor", "above"), rows, note)


def _differing_parameters(fits: ParameterFits) -> Table:
    columns = ("parameter", "element", "scene", "trace", "scene less trace", "95% interval")
    rows = [
        [fit.parameter, fit.element, fit.scene, fit.trace, fit.excess, fit.ci95]
        for fit in fits.parameters
        if fit.differs
    ]
    note = (
        "Fitted from the trace alone, and no part of the verdict. Armature is not told from a link's own inertia "
        "about the joint, nor damping from an error in kd. "
        f"The fit explains {percent(fits.explained) or 'none'} of what no contact could."
    )
    return Table("Fitted parameters that differ", columns, rows, note)
