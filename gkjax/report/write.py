"""The files that a command leaves in its `out` folder."""

import csv
import dataclasses
import json
import math
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gkjax.core.errors import InvalidInput
from gkjax.core.files import replacing, sha256, write_text
from gkjax.core.findings.outputs import EARLIER_FILES_MOVED, FILE_KEPT
from gkjax.core.result import RESULT_SCHEMA, Finding, Result, Verdict
from gkjax.core.seals import SEAL, sealed
from gkjax.core.spool import SpooledRows
from gkjax.report.ci import render_junit, render_markdown
from gkjax.report.folder import PREVIOUS, RESULT, TRIALS, OutputFolder, clear_copy, writing_to
from gkjax.report.html import render_html
from gkjax.report.wording import merged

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


def result_json(result: Result, files: Mapping[str, str] | None = None) -> str:
    """Return the text of result.json. `files` holds the hash of each file that is written with it."""
    data = {
        "schema": RESULT_SCHEMA,
        "command": result.command,
        "verdict": result.verdict,
        "exit_code": result.exit_code,
        "evidence": result.evidence,
        "headline": result.headline,
        "remarks": result.remarks,
        "causes": [dataclasses.asdict(cause) for cause in result.causes],
        "findings": [dataclasses.asdict(finding) for finding in result.findings],
        "summary": result.summary,
        "manifest": result.manifest,
        "files": files or {},
        "checksum": SEAL,
    }
    return sealed(json.dumps(plain(data), indent=2, allow_nan=False) + "\n")


def _csv_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if type(value) is float:  # most cells are, and a study may have millions
        return value if math.isfinite(value) else None
    value = value if type(value) in (int, str, bool) else plain(value)
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value
    return int(value) if isinstance(value, bool) else value


def write_trials(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    """Write the rows as CSV, with every column that any of them has."""
    keys = rows.columns if isinstance(rows, SpooledRows) else dict.fromkeys(key for row in rows for key in row)
    columns = sorted(keys, key=lambda key: key in _LAST_COLUMNS)
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(map(_csv_cell, columns))
        writer.writerows([_csv_cell(row.get(key)) for key in columns] for row in rows)


def _with_seal(render: Callable[[Result], str]) -> Callable[[Result], str]:
    """Return a renderer that ends its text with a checksum, in a comment that HTML, XML and Markdown all hide."""
    return lambda result: sealed(f"{render(result).rstrip()}\n\n<!-- {SEAL} -->\n")


_CHECK_REPORTS = {"junit.xml": _with_seal(render_junit), "report.md": _with_seal(render_markdown)}
_REPORTS = {"report.html": _with_seal(render_html), RESULT: result_json}


def report_names(battery: bool, trials: bool) -> list[str]:
    """Return the reports that a command writes, by whether it runs a battery and whether it runs trials."""
    return [*_REPORTS, *(_CHECK_REPORTS if battery else ()), *[TRIALS] * trials]


def _inputs(result: Result) -> set[Path]:
    return {Path(file["path"]).resolve() for file in result.manifest["inputs"].values()}


def _spare_inputs(result: Result, targets: Iterable[Path], key: str) -> None:
    for target in targets:
        if target.resolve() in _inputs(result):
            raise InvalidInput(f"{target}: {key}: this input would be overwritten; choose another folder")


def write_copies(result: Result, out: Path | None) -> None:
    """Write the reports that a battery asks for at places of its own."""
    places = {name: Path(place) for name, place in result.manifest.get("reports", {}).items()}
    _spare_inputs(result, places.values(), "report")
    for name, place in places.items():
        if not out or place.resolve() != (out / name).resolve():
            clear_copy(place, "report")
            write_text(place, (_CHECK_REPORTS | _REPORTS)[name](result))


def _beside_the_users(result: Result, out: Path, own: Collection[str]) -> tuple[dict[str, bytes], list[Finding]]:
    """Return the result's further files by name. One whose name the user has taken gets another."""
    files = {}
    findings = []
    for name, content in result.files.items():
        path = out / name
        if name in own or not os.path.lexists(path):
            files[name] = content
        elif not path.is_file() or path.read_bytes() != content:
            other = f"{path.stem}.new{path.suffix}"
            files[other] = content
            findings.append(FILE_KEPT(kept=name, written=other))
    return files, findings


def write_result(result: Result, out: Path) -> Result:
    """Write all of a result's files or none, and return it with any findings about the folder."""
    _spare_inputs(result, (out / name for name in (*result.files, TRIALS, RESULT)), "out")
    folder = OutputFolder(out)
    with writing_to(out):
        out.mkdir(parents=True, exist_ok=True)
        own = folder.own()
        files, findings = _beside_the_users(result, out, own)
        names = [*files, *report_names("battery" in result.manifest, bool(result.trials))]
        folder.refuse_foreign(names)
        read = {name for name in own - set(names) if (out / name).resolve() in _inputs(result)}
        stale = sorted(own - set(names) - read)
        moved = [name for name in stale if name not in report_names(battery=True, trials=True)]
        if moved:
            findings.append(EARLIER_FILES_MOVED(files=", ".join(moved), folder=out / PREVIOUS))
        result = dataclasses.replace(result, findings=merged([*findings, *result.findings]))
        hashes = {name: sha256(out / name) for name in sorted(read)}
        try:
            _stage(result, folder.staging, files, names, hashes)
        except BaseException:
            shutil.rmtree(folder.staging, ignore_errors=True)
            raise
    folder.publish(names, stale)
    return result


def _stage(
    result: Result, staging: Path, files: Mapping[str, bytes], names: Sequence[str], kept: dict[str, str]
) -> None:
    """Write the named files into `staging`. result.json lists them, and the `kept` files of an earlier run."""
    staging.mkdir(exist_ok=True)
    others = [name for name in names if name != RESULT]
    for name in others:
        if name in files:
            (staging / name).write_bytes(files[name])
        elif name == TRIALS:
            write_trials(result.trials, staging / name)
        else:
            write_text(staging / name, (_CHECK_REPORTS | _REPORTS)[name](result))
    write_text(staging / RESULT, result_json(result, kept | {name: sha256(staging / name) for name in others}))


def write_refusal(refusal: Result, out: Path, clear: bool) -> None:
    """Leave a refusal as the folder's result.json, unless that name is taken. `clear` sets earlier reports aside."""
    folder = OutputFolder(out)
    with folder.claimed():
        if clear:
            folder.set_reports_aside()
        if refusal.verdict != Verdict.UNFINISHED and not os.path.lexists(out / RESULT):
            write_text(out / RESULT, result_json(refusal))
