"""What is wrong and what to do next, and then every study."""

import dataclasses
from typing import Any

from gkjax.core.result import Study
from gkjax.report import views
from gkjax.report.blocks import Block, Table


def blocks(study: Study[Any]) -> list[Block]:
    advice, steps, studies = study.summary
    rows = [["fix" if own.serious else "note", own.problem, own.next] for own in advice]
    lead = Table("What is wrong, and what to do next", ("", "what", "next"), rows, place="lead")
    parts: list[Block] = [lead] if rows else []
    parts.append(Table("Studies", ("study", "verdict", "answer"), [list(step.values()) for step in steps]))
    order = sorted((step["study"] for step in steps), key=lambda name: (name != "repair", name == "inspect"))
    for name in order:
        for block in views.of_part(studies[name]):
            titled = dataclasses.replace(block, title=f"{name}: {block.title}")
            parts.append(dataclasses.replace(titled, place="detail") if isinstance(titled, Table) else titled)
    return parts
