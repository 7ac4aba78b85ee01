"""A battery's reports for continuous integration: junit.xml for a dashboard, and report.md for a pull request."""

import re
from collections.abc import Iterable, Mapping
from typing import Any
from xml.etree import ElementTree

from gkjax.core.result import Result, Verdict
from gkjax.report import views
from gkjax.report.blocks import Table

_JUNIT_TAGS: dict[str, str] = {Verdict.FAIL: "failure", Verdict.INCONCLUSIVE: "error"}
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_MARKUP = re.compile(r"[][\\`*<>|&~#!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def _add(parent: ElementTree.Element, tag: str, attributes: Mapping[str, Any]) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})


def render_junit(result: Result) -> str:
    """Return the checks as JUnit test cases. An undecided check is an error, so that no dashboard shows it green."""
    from gkjax.report.views.gate import origins  # it imports JAX, which most commands' reports do not need

    assert result._study
    summary = result._study.summary
    root = ElementTree.Element("testsuites")
    about = {"name": f"gkjax {result.command}: {summary.arena}", "time": result.manifest["wall_s"]}
    counts = {f"{tag}s": sum(own.status == status for own in summary.checks) for status, tag in _JUNIT_TAGS.items()}
    suite = _add(root, "testsuite", {**about, "tests": len(summary.checks), **counts, "skipped": 0})
    properties = _add(suite, "properties", {})
    for name, value in origins(result.manifest):
        _add(properties, "property", {"name": name, "value": value})
    for check in summary.checks:
        case = _add(suite, "testcase", {"classname": f"gkjax.{check.category}", "name": check.name})
        if check.status in _JUNIT_TAGS:
            _add(case, _JUNIT_TAGS[check.status], {"type": check.status, "message": check.detail})
        _add(case, "system-out", {}).text = check.detail
    _add(suite, "system-out", {}).text = "\n".join(f"{found.code}: {found.message}" for found in result.findings)
    ElementTree.indent(root)
    text = _NOT_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _escaped(text: str) -> str:
    """Return text on one line, with nothing that Markdown would read as markup or as a link."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def render_markdown(result: Result) -> str:
    """Return the answer, the findings and the tables as Markdown."""
    parts = [f"# gkjax {result.command}: {result.verdict}", _escaped(" ".join([result.headline, *result.remarks]))]
    if result.findings:
        parts.append("\n".join(f"- `{finding.code}` {_escaped(finding.message)}" for finding in result.findings))
    for block in views.blocks(result):
        if isinstance(block, Table):
            rows = [_table_row(block.columns), "|---" * len(block.columns) + "|", *map(_table_row, block.cells())]
            parts += [f"## {_escaped(block.title)}", "\n".join(rows), _escaped(block.note)]
    return "\n\n".join(filter(None, parts)) + "\n"
