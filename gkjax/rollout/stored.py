"""Reading a trial back from the folder that a study wrote."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import ConfigDict, Field

from gkjax.contract.build import lookup
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import MIB, existing_file, read_bytes
from gkjax.core.result import RESULT_SCHEMA
from gkjax.core.schema import Count, Number, Record, validate
from gkjax.envs.outcome import Status

_MAX_RESULT, _MAX_TABLE, _MAX_CELL = 1024 * MIB, 4096 * MIB, 4 * MIB
S = TypeVar("S", bound=Record)
R = TypeVar("R", bound=Record)


class Lenient(Record):
    model_config = ConfigDict(extra="ignore")


class Input(Lenient):
    path: str
    sha256: str
    model_sha256: str | None = None


class _Config(Lenient):
    limits: Literal["scene", "contract"] = "scene"


class Manifest(Lenient):
    """What it takes to build the study's evaluator again."""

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


def study_manifest(data: dict[str, Any], folder: Path) -> Manifest:
    if not all(lookup(data, f"manifest.{key}") for key in ("contract", "inputs.policy", "inputs.scene")):
        raise InvalidInput(f"{folder}: this {data.get('command')} result holds no trials; give a study's folder")
    return validate(Manifest, data["manifest"], f"{folder / 'result.json'}: manifest")


def check_unchanged(inputs: Mapping[str, Mapping[str, str]], stored: Mapping[str, Input | None]) -> None:
    for name, now in inputs.items():
        if not (then := stored.get(name)) or now["sha256"] != then.sha256:
            key = name.partition(":")[0]
            fix = f"give that as {key}=PATH" if key in ("policy", "scene") else "put that back"
            raise InvalidInput(f"{now['path']}: this {key} is not the one that the study ran; {fix}")


def read_row(folder: Path, number: int, schema: str, setup: type[S], outcome: type[R]) -> tuple[S, R]:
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
    if str(row["schema"]).startswith("gkjax/") and row["schema"] != schema:
        raise Unsupported(f"{where}: schema: this gkjax reads {schema}, not {row['schema']}; upgrade gkjax")
    stored = validate(outcome, {key: value for key, value in row.items() if key}, where)
    return validate(setup, _json(row["setup"] or "", f"{where}: setup"), f"{where}: setup"), stored
