"""The view of `record`: the contract that a script keeps, and how well it was proven."""

from gkjax.contract.terms import COMMAND_AXES
from gkjax.core.result import Study
from gkjax.diagnosis.record import RecordSummary
from gkjax.report.blocks import Block, Listing, Table


def headline(study: Study[RecordSummary]) -> str:
    """Say that the contract is proven, or what its first gap is."""
    summary = study.summary
    if summary.gaps:
        others = f" ({len(summary.gaps) - 1} more gaps are listed)" if len(summary.gaps) > 1 else ""
        return f"The script was recorded, but its contract is not complete: {summary.gaps[0]}{others}."
    guessed = " and ".join(summary.guessed_scales)
    caveat = f" That proves nothing of the command's scale on {guessed}, which is a guess." if guessed else ""
    return (
        f"contract.yaml gives the script's observations and torques over {summary.seconds:.3g} s, "
        f"and the robot moves under it as it does under the script.{caveat}"
    )


def blocks(study: Study[RecordSummary]) -> list[Block]:
    """Return the terms, the two velocities, and the command to run next."""
    summary = study.summary
    parts: list[Block] = []
    if summary.terms:
        rows = [[name, term.width, term.scale, term.history] for name, term in summary.terms.items()]
        parts.append(Table("Observation terms, left to right", ("term", "width", "scale", "history"), rows))
    unknown = [None] * len(COMMAND_AXES)
    speeds = zip(
        COMMAND_AXES, summary.command or unknown, summary.script_velocity, summary.contract_velocity or unknown
    )
    note = "Base-frame means over the second half of the recording, in m/s and rad/s."
    parts.append(Table("Velocity", ("axis", "command", "script", "contract"), list(speeds), note))
    if not summary.gaps:
        line = f"gkjax doctor --policy '{summary.policy}' contract=contract.yaml scene=scene.xml"
        parts.append(Listing("Next, in the output folder", line))
    return parts
