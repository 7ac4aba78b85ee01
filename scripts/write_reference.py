"""Write docs/keys.md and docs/findings.md from the code: python -m scripts.write_reference"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from gkjax.cli import commands, default_of
from gkjax.core.findings import Severity, catalogue

DOCS = Path(__file__).parents[1] / "docs"
_SHARED_BY = 6  # a key that so many commands have alike is listed once
_NOTICE = "<!-- Written by `python -m scripts.write_reference`. Change the code, and run that again. -->"
_SEVERITIES = {
    Severity.FAILURE: ("Failures", "Each of these is a reason for a verdict other than a pass."),
    Severity.WARNING: ("Warnings", "These may matter to you, but they change no verdict."),
    Severity.NOTE: ("Notes", "These say how a study ran, or what it assumed. The console shows them with `more=true`."),
}


def _table(columns: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(columns)
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(_as_text(cell) for cell in line) + " |" for line in lines)


def _as_text(cell: str) -> str:
    return cell.replace("|", "\\|").replace("<", "&lt;")


def keys_page() -> str:
    """Return the page that lists every key of every command."""
    users: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for name, command in commands().items():
        for key, field in command.keys.items():
            default = "required" if field.is_required() else default_of(field) and f"`{default_of(field)}`"
            meaning = str(field.description)
            users[f"`{key}`", default, f"{meaning[0].upper()}{meaning[1:]}"].append(name)
    shared = [row for row, names in users.items() if len(names) >= _SHARED_BY]
    parts = [
        "# Keys",
        _NOTICE,
        "This page lists every key of every command, as `gkjax COMMAND --help` does. [Commands](commands.md) says how\n"
        "to type them. Each is also an argument of the [Python function](python.md) of the same name.",
        "## Shared keys",
        _table(("Key", "Default", "Meaning"), shared),
    ]
    for name, command in commands().items():
        parts += [f"## {name}", (command.function.__doc__ or "").splitlines()[0]]
        own = [row for row, names in users.items() if name in names and row not in shared]
        parts += [_table(("Key", "Default", "Meaning"), own)] if own else []
        parts.append(f"Shared keys: {', '.join(row[0] for row in shared if name in users[row])}.")
    return "\n\n".join(parts) + "\n"


def findings_page() -> str:
    """Return the page that lists every finding."""
    parts = [
        "# Findings",
        _NOTICE,
        "A finding is something that a result has to tell you beside its verdict. Each has a code that never changes,\n"
        "so a program can look for it, and a message for people. A result holds each code at most once.",
    ]
    for severity, (title, sentence) in _SEVERITIES.items():
        kinds = [kind for kind in catalogue().values() if kind.severity == severity]
        rows = [(f"`{kind.code}`", kind.meaning, kind.next_step) for kind in kinds]
        parts += [f"## {title}", sentence, _table(("Code", "What it means", "What to do"), rows)]
    return "\n\n".join(parts) + "\n"


PAGES = {"keys.md": keys_page, "findings.md": findings_page}

if __name__ == "__main__":
    for file, page in PAGES.items():
        (DOCS / file).write_text(page())
