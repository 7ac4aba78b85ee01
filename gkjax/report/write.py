"""The files that a command leaves in its `out` folder."""

import csv
import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gkjax.errors import InvalidInput
from gkjax.files import replacing, write_text
from gkjax.report.html import render_html
from gkjax.result import RESULT_SCHEMA, Result

_LAST_COLUMNS = ("schema", "setup")


def plain(value: Any) -> Any:
    """`value` as strict JSON can hold it: no NumPy, and null in place of NaN or infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def result_json(result: Result) -> str:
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


def _write_trials(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    columns = sorted(dict.fromkeys(key for row in rows for key in row), key=lambda key: key in _LAST_COLUMNS)
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(map(_csv_cell, columns))
        writer.writerows([_csv_cell(row.get(key)) for key in columns] for row in rows)


def write_result(result: Result, out: Path) -> None:
    """result.json is written last, so a folder that holds a new one is complete."""
    inputs = {Path(file["path"]).resolve() for file in result.manifest["inputs"].values()}
    for name in (*result.files, "trials.csv", "result.json"):
        if (out / name).resolve() in inputs:
            raise InvalidInput(f"{out / name}: out: this input would be overwritten; choose another folder")
    for name, content in result.files.items():
        with replacing(out / name) as scratch:
            scratch.write_bytes(content)
    if result.trials:
        _write_trials(result.trials, out / "trials.csv")
    write_text(out / "report.html", render_html(result))
    write_text(out / "result.json", result_json(result))
