"""Reading a trial back from the folder that a study wrote."""

import csv
import json
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from gkjax.behavior.tables import TRIAL_SCHEMA
from gkjax.contract.build import lookup
from gkjax.errors import InvalidInput, Unsupported
from gkjax.files import MIB, existing_file, read_bytes
from gkjax.result import RESULT_SCHEMA
from gkjax.schema import Count, Number, Record, validate
from gkjax.tasks.legged.outcome import Status
from gkjax.tasks.legged.trial import Trial

_MAX_RESULT, _MAX_TABLE, _MAX_CELL = 1024 * MIB, 4096 * MIB, 4 * MIB


class Lenient(Record):
    model_config = ConfigDict(extra="ignore")


class Input(Lenient):
    path: str
    sha256: str
    model_sha256: str | None = None


class _Config(Lenient):
    limits: Literal["scene", "contract"] = "scene"


class Manifest(Lenient):
    """What it takes to build the study's lab again."""

    inputs: dict[str, Input]
    contract: dict[str, Any]
    config: _Config
    native_chunk: Count = Field(ge=1, le=2**16)


class StoredRow(Lenient):
    status: Status
    seconds: Number
    distance_m: Number
    engine: str


def _json(text: str | bytes, where: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{where}: not the JSON that gkjax wrote ({error}); run the study again") from None


def read_result(folder: Path) -> dict[str, Any]:
    file = folder / "result.json"
    data = _json(read_bytes(file, "result", _MAX_RESULT), file)
    if not isinstance(data, dict) or not str(data.get("schema")).startswith("gkjax/result/"):
        raise InvalidInput(f"{file}: schema: not a gkjax result; give a folder that a study wrote")
    if data["schema"] != RESULT_SCHEMA:
        raise Unsupported(f"{file}: schema: this gkjax reads {RESULT_SCHEMA}, not {data['schema']}; upgrade gkjax")
    return data


def read_manifest(folder: Path) -> Manifest:
    data = read_result(folder)
    if not all(lookup(data, f"manifest.{key}") for key in ("contract", "inputs.policy", "inputs.scene")):
        raise InvalidInput(f"{folder}: this {data.get('command')} result holds no trials; give a study's folder")
    return validate(Manifest, data["manifest"], f"{folder / 'result.json'}: manifest")


def read_trial(folder: Path, number: int) -> tuple[Trial, StoredRow]:
    """The row whose `trial` column holds `number`, wherever a spreadsheet has sorted it to."""
    file = existing_file(folder / "trials.csv", "trials", _MAX_TABLE)
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL))
    try:
        with file.open(encoding="utf-8-sig", newline="") as stream:
            rows = csv.DictReader(stream)
            if not {"trial", "schema", "setup"} <= set(rows.fieldnames or ()):
                raise InvalidInput(f"{file}: needs the columns trial, schema and setup, separated by commas")
            row = next((row for row in rows if row["trial"] == str(number)), None)
    except (UnicodeDecodeError, csv.Error, OSError) as error:
        raise InvalidInput(f"{file}: not the CSV that gkjax wrote ({error}); run the study again") from None
    if row is None:
        raise InvalidInput(f"{file}: trial: there is no trial {number}; give a number from its first column")
    where = f"{file}: trial {number}"
    if str(row["schema"]).startswith("gkjax/trials/") and row["schema"] != TRIAL_SCHEMA:
        raise Unsupported(f"{where}: schema: this gkjax reads {TRIAL_SCHEMA}, not {row['schema']}; upgrade gkjax")
    stored = validate(StoredRow, {key: value for key, value in row.items() if key}, where)
    return validate(Trial, _json(row["setup"] or "", f"{where}: setup"), f"{where}: setup"), stored
