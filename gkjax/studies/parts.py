"""Several studies as one result."""

import dataclasses
from collections.abc import Sequence

from gkjax.core.result import Result


def joined(command: str, parts: Sequence[Result]) -> Result:
    """Each part's summary stands under its command's name, and the worst verdict is the whole's."""
    rows = [{"study": part.command, **row} for part in parts for row in part.trials]
    return dataclasses.replace(
        max(parts, key=lambda part: (part.exit_code, part.verdict != "UNDETERMINED", bool(part.trials))),
        command=command,
        headline=" ".join(part.headline for part in parts),
        summary={part.command: part.summary for part in parts},
        findings=list(dict.fromkeys(finding for part in parts for finding in part.findings)),
        trials=[{"trial": None, **row} | {"trial": number} for number, row in enumerate(rows)],
        files={name: content for part in parts for name, content in part.files.items()},
    )
