"""Reading a trial back from the folder that a study wrote."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import ConfigDict, Field

from gkjax.contract.build import lookup
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import MIB, existing_file, read_bytes
from gkjax.core.result import RESULT_SCHEMA
from gkjax.core.schema import Count, Number, Record, validate
from gkjax.envs.legged.start import Start
from gkjax.envs.trial import Status
from gkjax.sim.engines import ENGINES, REFERENCE, EngineOptions

_MAX_RESULT = 1024 * MIB
_MAX_TABLE = 4096 * MIB
_MAX_CELL = 4 * MIB
S = TypeVar("S", bound=Record)
R = TypeVar("R", bound=Record)


class Lenient(Record):
    """A stored record, of which only some keys are needed."""

    model_config = ConfigDict(extra="ignore")


class StoredInput(Lenient):
    """A file that a study read."""

    path: str
    sha256: str
    model_sha256: str | None = None


class _StoredConfig(Lenient):
    solver_iterations: Annotated[Count, Field(ge=1, le=1000)] | None = None
    limits: Literal["scene", "contract"] | None = None
    start: Start | None = Start(height="scene")  # a result without the key ran from the scene's height


_Chunk = Annotated[Count, Field(ge=1, le=2**16)]


class StoredManifest(Lenient):
    """What it takes to build a result's evaluator again."""

    inputs: dict[str, StoredInput]
    config: _StoredConfig
    native_chunk: _Chunk
    block: _Chunk | None = None

    def engine_to_replay(self, ran_on: str) -> tuple[str, EngineOptions]:
        """Return the engine on which to replay a row, with the settings under which it repeats exactly.

        That is the row's own engine if it steps on the host. The others take minutes to compile, on a device that may
        not be here, so the reference stands in for them.
        """
        kind = ENGINES.get(ran_on, REFERENCE)
        if kind.exact or not kind.on_host:
            return REFERENCE.name, EngineOptions(1, self.native_chunk, block=self.block)
        return kind.name, EngineOptions(1, self.native_chunk, self.config.solver_iterations, block=self.block)


class StudyManifest(StoredManifest):
    """The manifest of a study of a legged robot."""

    contract: dict[str, Any]


class StoredRow(Lenient):
    """How a trial of a study ended, as trials.csv has it."""

    status: Status
    seconds: Number
    distance_m: Number
    engine: str
    progress_m: str | None = None  # only whether the column is there matters


def _json(text: str | bytes, where: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{where}: not the JSON that gkjax wrote ({error}); run the study again") from None


def read_result(folder: Path) -> dict[str, Any]:
    """Return the content of a folder's result.json, or refuse one that this gkjax cannot read."""
    file = folder / "result.json"
    data = _json(read_bytes(file, "result", _MAX_RESULT), file)
    if not isinstance(data, dict) or not str(data.get("schema")).startswith("gkjax/result/"):
        raise InvalidInput(f"{file}: schema: not a gkjax result; give a folder that a study wrote")
    if data["schema"] != RESULT_SCHEMA:
        raise Unsupported(f"{file}: schema: this gkjax reads {RESULT_SCHEMA}, not {data['schema']}; upgrade gkjax")
    return data


def study_manifest(data: dict[str, Any], folder: Path) -> StudyManifest:
    """Return the manifest of a result, or refuse a result that holds no trials of a legged robot."""
    if not all(lookup(data, f"manifest.{key}") for key in ("contract", "inputs.policy", "inputs.scene")):
        raise InvalidInput(f"{folder}: this {data.get('command')} result holds no trials; give a study's folder")
    return validate(StudyManifest, data["manifest"], f"{folder / 'result.json'}: manifest")


def check_unchanged(inputs: Mapping[str, Mapping[str, str]], stored: Mapping[str, StoredInput | None]) -> None:
    """Refuse a file whose hash is not the one that the study stored."""
    for name, now in inputs.items():
        then = stored.get(name)
        if not then or now["sha256"] != then.sha256:
            key = name.partition(":")[0]
            fix = f"give that as {key}=PATH" if key in ("policy", "scene") else "put that back"
            raise InvalidInput(f"{now['path']}: this {key} is not the one that the study ran; {fix}")


def read_row(folder: Path, number: int, schema: str, setup: type[S], outcome: type[R]) -> tuple[S, R]:
    """Return the setup and the outcome in the row of trial `number`, wherever a spreadsheet has sorted it to."""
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
