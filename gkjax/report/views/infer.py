"""The view of `infer`: the layout that a trace shows."""

from gkjax.core.findings.mismatches import HISTORY_LAYOUTS, HISTORY_ORDERS
from gkjax.core.result import Study
from gkjax.diagnosis.infer import InferSummary
from gkjax.report.blocks import Block, Table


def answer(study: Study[InferSummary]) -> list[str]:
    """Say what the observation is made of, or that the trace does not settle it."""
    layout = study.summary.layout
    if layout is None:
        return ["The trace does not settle its layout."]
    return [f"The observation is {layout.description}."]


def blocks(study: Study[InferSummary]) -> list[Block]:
    """Return the table of the terms, and that of the joints if the trace shows them."""
    layout = study.summary.layout
    if layout is None:
        return []
    rows = [[name, term.scale, term.history, term.delay_steps] for name, term in layout.terms.items()]
    note = ""
    if any(term.history > 1 for term in layout.terms.values()):
        note = f"The history is {HISTORY_LAYOUTS[layout.history.layout]}, {HISTORY_ORDERS[layout.history.order]}."
    parts: list[Block] = [Table("Observation terms, left to right", ("term", "scale", "history", "delay"), rows, note)]
    if layout.joints:
        parts.append(Table("Joints, in the policy's order", ("#", "joint"), list(enumerate(layout.joints))))
    return parts
