"""The view of `demo`: one answer for all of its studies, and then each study's own."""

from gkjax.core.result import Result, Study
from gkjax.report import views
from gkjax.report.blocks import Block, Table
from gkjax.studies import Parts

_QUESTIONS = {
    "run": "Does it walk?",
    "envelope": "Which commands does it follow?",
    "repair": "What if its config had a mistake?",
}
worded = views.worded_parts


def answer(study: Study[Parts[Result]]) -> list[str]:
    """Say how the bundled biped walks, and whether the mistake that was planted in its config was found."""
    parts = study.summary.studies
    if "repair" not in parts:
        return [sentence for part in parts.values() for sentence in (part.headline, *part.remarks)]
    rows = parts["run"].trials
    walks = f"walks in {sum(not row['failed'] for row in rows)} of {len(rows)} trials"
    found = "finds and repairs" if parts["repair"].summary["status"] == "repaired" else "does not repair"
    return [f"The bundled biped {walks}, and gkjax {found} a mistake that was planted in a copy of its config."]


def blocks(study: Study[Parts[Result]]) -> list[Block]:
    """Return each study's answer, and then their blocks."""
    parts = study.summary.studies
    own = [block for part in parts.values() for block in views.of_part(part)]
    if "repair" not in parts:
        return own
    rows = [[name, _QUESTIONS[name], part.headline] for name, part in parts.items()]
    return [Table("Three questions", ("command", "question", "answer"), rows, place="lead"), *own]
