"""The view of `record`: the contract that a script keeps, and how well it was proven."""

from gkjax.contract.terms import COMMAND_AXES
from gkjax.core.result import Study
from gkjax.diagnosis.record import RecordSummary
from gkjax.report.blocks import Block, Table


def answer(study: Study[RecordSummary]) -> list[str]:
    """Say that the contract is proven, or else how many gaps it has. The findings name them."""
    summary = study.summary
    if summary.gaps:
        gaps = "a gap" if len(summary.gaps) == 1 else f"{len(summary.gaps)} gaps"
        return [f"The script was recorded, but its contract has {gaps}, so it cannot stand for the script yet."]
    text = (
        f"contract.yaml gives the script's observations and torques over {summary.seconds:.3g} s, "
        "and the robot moves under it as it does under the script."
    )
    guessed = " and ".join(summary.guessed_scales)
    return [text, f"That proves nothing of the command's scale on {guessed}, which is a guess."] if guessed else [text]


def blocks(study: Study[RecordSummary]) -> list[Block]:
    """Return the terms and the two velocities."""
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
    return parts
