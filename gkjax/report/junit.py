"""junit.xml: a battery's checks as test cases. An undecided check is an error, so that no dashboard shows it green."""

import re
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

from gkjax.core.result import Result, Verdict
from gkjax.report.views.gate import origins

_TAGS = {Verdict.FAIL: "failure", Verdict.INCONCLUSIVE: "error"}
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def _add(parent: ElementTree.Element, tag: str, attributes: Mapping[str, Any]) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})


def render_junit(result: Result) -> str:
    checks, root = result.summary["checks"], ElementTree.Element("testsuites")
    counts = {f"{tag}s": sum(check["status"] == status for check in checks) for status, tag in _TAGS.items()}
    own = {"name": f"gkjax {result.command}: {result.summary['arena']}", "time": result.manifest["wall_s"]}
    suite = _add(root, "testsuite", own | {"tests": len(checks), **counts, "skipped": 0})
    properties = _add(suite, "properties", {})
    for name, value in origins(result):
        _add(properties, "property", {"name": name, "value": value})
    for check in checks:
        case = _add(suite, "testcase", {"classname": f"gkjax.{check['category']}", "name": check["name"]})
        if tag := _TAGS.get(check["status"]):
            _add(case, tag, {"type": check["status"], "message": check["detail"]})
        _add(case, "system-out", {}).text = check["detail"]
    _add(suite, "system-out", {}).text = "\n".join(f"{found.code}: {found.message}" for found in result.findings)
    ElementTree.indent(root)
    text = _NOT_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'
