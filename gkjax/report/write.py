"""The files that a command leaves in its `out` folder."""

import csv
import dataclasses
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gkjax.core.errors import InvalidInput
from gkjax.core.files import replacing, write_text
from gkjax.core.result import RESULT_SCHEMA, Result
from gkjax.report.ci import render_junit, render_markdown
from gkjax.report.html import render_html

_LAST_COLUMNS = ("schema", "setup")


def plain(value: Any) -> Any:
    """Return `value` as strict JSON can hold it: no NumPy, and null in place of NaN or infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def result_json(result: Result) -> str:
    """Return the text of result.json."""
    data = {
        "schema": RESULT_SCHEMA,
        "command": result.command,
        "verdict": result.verdict,
        "exit_code": result.exit_code,
        "evidence": result.evidence,
        "headline": result.headline,
        "causes": [dataclasses.asdict(cause) for cause in result.causes],
        "findings": [dataclasses.asdict(finding) for finding in result.findings],
        "summary": result.summary,
        "manifest": result.manifest,
    }
    return json.dumps(plain(data), indent=2, allow_nan=False) + "\n"


def _csv_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    value = plain(value)
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value
    return int(value) if isinstance(value, bool) else value


def write_trials(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    """Write the rows as CSV, with every column that any of them has."""
    columns = sorted(dict.fromkeys(key for row in rows for key in row), key=lambda key: key in _LAST_COLUMNS)
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(map(_csv_cell, columns))
        writer.writerows([_csv_cell(row.get(key)) for key in columns] for row in rows)


_CHECK_REPORTS = {"junit.xml": render_junit, "report.md": render_markdown}
_REPORTS = {"report.html": render_html, "result.json": result_json}


def _spare_inputs(result: Result, targets: Iterable[Path], key: str) -> None:
    inputs = {Path(file["path"]).resolve() for file in result.manifest["inputs"].values()}
    for target in targets:
        if target.resolve() in inputs:
            raise InvalidInput(f"{target}: {key}: this input would be overwritten; choose another folder")


def write_copies(result: Result) -> None:
    """Write the reports that a battery asks for at places of its own."""
    places = {name: Path(place) for name, place in result.manifest.get("reports", {}).items()}
    _spare_inputs(result, places.values(), "report")
    for name, place in places.items():
        write_text(place, (_CHECK_REPORTS | _REPORTS)[name](result))


def write_result(result: Result, out: Path) -> None:
    """Write all of a result's files. result.json comes last, so a folder that holds a new one is complete."""
    _spare_inputs(result, (out / name for name in (*result.files, "trials.csv", "result.json")), "out")
    for name, content in result.files.items():
        with replacing(out / name) as scratch:
            scratch.write_bytes(content)
    if result.trials:
        write_trials(result.trials, out / "trials.csv")
    for name, render in ((_CHECK_REPORTS if "battery" in result.manifest else {}) | _REPORTS).items():
        write_text(out / name, render(result))
