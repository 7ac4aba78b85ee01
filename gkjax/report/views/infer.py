"""The layout that a trace shows."""

from gkjax.core.result import Result
from gkjax.diagnosis.history import LAYOUTS, ORDERS
from gkjax.report.blocks import Block, Table


def blocks(result: Result) -> list[Block]:
    summary, history = result.summary, result.summary["history"]
    terms = [[name, term["scale"], term["history"], term["delay_steps"]] for name, term in summary["terms"].items()]
    stacked = any(term["history"] > 1 for term in summary["terms"].values())
    note = f"The history is {LAYOUTS[history['layout']]}, {ORDERS[history['order']]}." if stacked else ""
    parts: list[Block] = [Table("Observation terms, left to right", ("term", "scale", "history", "delay"), terms, note)]
    if summary["joints"]:
        parts.append(Table("Joints, in the policy's order", ("#", "joint"), list(enumerate(summary["joints"]))))
    return parts
