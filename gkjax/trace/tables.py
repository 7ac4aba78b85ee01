"""Opening a log that is a table: a CSV or Parquet file, a folder with one such file for each signal, or a ROS bag.

What the columns mean is left to `columns`. PyArrow is imported only when a table is read.
"""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gkjax.core.csv_io import COMMENT, separator_of
from gkjax.core.errors import InvalidInput
from gkjax.core.files import MIB, existing_file
from gkjax.core.findings.logs import LAST_LINE_CUT
from gkjax.core.names import repeated
from gkjax.core.result import Finding
from gkjax.recorder.manifest import GOLDEN_ARRAYS
from gkjax.trace.bags import Topic, read_bag

MAX_BYTES = 4096 * MIB
MAX_VALUES = 250_000_000
MAX_COLUMNS = 20_000
MAX_FILES = 64
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq")
BAG_SUFFIXES = (".mcap", ".db3")
CLOCK = re.compile(r"index|t|tick|.*time.*|.*stamp.*", re.IGNORECASE)  # a header that holds no signal
_OPENING_CHARACTERS = MIB


@dataclass(frozen=True, eq=False)
class LogTable:
    """The named columns of a log. A file without a header has its columns' numbers as their names.

    In a folder, each name begins with the stem of its file, as in `q.q_0`.
    """

    path: Path
    files: tuple[Path, ...]
    columns: dict[str, Any]  # NumPy arrays, or PyArrow's for columns of text
    notes: tuple[Finding, ...] = ()

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """Return some columns side by side. An empty cell is NaN."""
        values = np.empty((len(self.columns[names[0]]), len(names)))
        for place, name in enumerate(names):
            column = self.columns[name]
            if not isinstance(column, np.ndarray):
                cells = (str(cell) for cell in column.drop_null().to_pylist())
                cell = next((cell for cell in cells if not _is_number(cell)), "text")
                raise InvalidInput(f"{self.path}: column {name}: {cell!r:.40} is not a number; correct that cell")
            values[:, place] = column
        return values

    def release(self) -> None:
        """Forget the columns, and hand their memory back. PyArrow would otherwise keep it."""
        import pyarrow

        self.columns.clear()
        pyarrow.default_memory_pool().release_unused()


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)|", text.strip(), re.IGNORECASE))


def _members(folder: Path, suffixes: Collection[str]) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.suffix.lower() in suffixes and file.name[0] != ".")


def holds_table(path: Path) -> bool:
    """Say whether a path is a table or a bag, or a folder of them that is no golden trace."""
    suffixes = (*TABLE_SUFFIXES, *BAG_SUFFIXES)
    if path.is_dir():
        return not (path / GOLDEN_ARRAYS).exists() and bool(_members(path, set(suffixes) - {".txt"}))
    return path.suffix.lower() in suffixes


def _read_csv(path: Path, notes: list[Finding]) -> Iterator[tuple[str, Any]]:
    from pyarrow import csv as arrow_csv

    with path.open(encoding="utf-8-sig") as stream:
        lines = [line.strip() for line in stream.read(_OPENING_CHARACTERS).splitlines()]
    first = next((number for number, line in enumerate(lines) if line and not COMMENT.match(line)), None)
    if first is None:
        raise InvalidInput(f"{path}: it has no rows; give the log that the robot wrote")
    separator = separator_of(lines[first])
    if separator not in lines[first]:
        separator = " "

    def cells(line: str) -> list[str]:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]

    names = cells(lines[first])
    has_header = not any(cell and _is_number(cell) for cell in names)
    body = [line for line in lines[first + has_header :] if line and not COMMENT.match(line)]
    if not body:
        return iter(())
    width = len(cells(body[0]))
    if not has_header:
        comment = cells(lines[first - 1].lstrip("# ") or "#") if first else []  # where `numpy.savetxt` puts a header
        names = comment if len(comment) == width else [str(number) for number in range(width)]
    if len(list(filter(None, names))) not in (width, width - 1) or width > MAX_COLUMNS:
        raise InvalidInput(
            f"{path}: line {first + 1}: the header has {len(list(filter(None, names)))} names, and the first row "
            f"{width} cells; name every column on one line, and remove any title above it"
        )
    if repeated(filter(None, names)):
        raise InvalidInput(f"{path}: column {repeated(filter(None, names))[0]} is named twice; rename one")

    with path.open("rb") as tail:
        tail.seek(max(path.stat().st_size - _OPENING_CHARACTERS, 0))
        last_line = tail.read().decode(errors="replace").rstrip("\r\n").rpartition("\n")[2].strip()

    def skip_if_no_row(row: Any) -> str:
        text = row.text.strip()
        if text == last_line and row.actual_columns < row.expected_columns and not COMMENT.match(text):
            notes.append(LAST_LINE_CUT(file=path.name))
        return "skip" if not text or COMMENT.match(text) or text == last_line else "error"

    has_decimal_commas = separator in ";\t" and bool(re.search(r"\d,\d", body[0])) and "[" not in body[0]
    table = arrow_csv.read_csv(
        path,
        arrow_csv.ReadOptions(
            skip_rows=first + has_header, column_names=list(map(str, range(width))), block_size=4 * MIB
        ),
        arrow_csv.ParseOptions(delimiter=separator, invalid_row_handler=skip_if_no_row),
        arrow_csv.ConvertOptions(decimal_point="," if has_decimal_commas else ".", strings_can_be_null=True),
    )
    return ((name, column) for name, column in zip(names, table.columns) if name and column.null_count < len(column))


def _read_parquet(path: Path) -> Iterator[tuple[str, Any]]:
    from pyarrow import parquet

    file = parquet.ParquetFile(path)
    groups = [file.metadata.row_group(number) for number in range(file.metadata.num_row_groups)]
    count = sum(group.column(number).num_values for group in groups for number in range(group.num_columns))
    if count > MAX_VALUES:
        raise InvalidInput(f"{path}: {count:,} values are over the limit of {MAX_VALUES:,}; cut the log")
    table = file.read()
    return zip(table.column_names, table.columns)


def _plain_columns(path: Path, name: str, column: Any) -> Iterator[tuple[str, Any]]:
    """Yield a column as numbers. One whose cells are lists, or JSON text of lists, gives `name_0` and so on."""
    import pyarrow
    from pyarrow import compute, types

    is_text = types.is_string(column.type) or types.is_large_string(column.type)
    if is_text and compute.all(compute.match_substring_regex(column, r"^\s*[\[(][-+\d.,eE\s]+[\])]\s*$")).as_py():
        column = compute.split_pattern_regex(compute.utf8_trim(column, "[]() "), r"[,\s]+")
    if types.is_nested(column.type) and hasattr(column.type, "value_type"):
        if column.null_count or len(compute.unique(compute.list_value_length(column))) > 1:
            raise InvalidInput(f"{path}: column {name}: its lists differ in length; give each row the same number")
        values = compute.list_flatten(column).cast(pyarrow.float64()).to_numpy().reshape(len(column), -1)
        yield from ((f"{name}_{place}", own) for place, own in enumerate(values.T))
    elif types.is_timestamp(column.type):
        yield name, (column.to_numpy() - column.to_numpy()[0]) / np.timedelta64(1, "s")
    elif types.is_floating(column.type) or types.is_integer(column.type) or types.is_boolean(column.type):
        yield name, column.cast(pyarrow.float64(), safe=False).to_numpy()
    else:
        yield name, column


def _read_file(path: Path, notes: list[Finding]) -> dict[str, Any]:
    import pyarrow

    existing_file(path, "trace", MAX_BYTES)
    try:
        found = _read_parquet(path) if path.suffix.lower() in (".parquet", ".pq") else _read_csv(path, notes)
        return dict(plain for name, column in found for plain in _plain_columns(path, name, column))
    except UnicodeDecodeError:
        raise InvalidInput(f"{path}: not UTF-8 text; save it as UTF-8 CSV") from None
    except (pyarrow.ArrowException, OSError, csv.Error) as error:
        reason = " ".join(str(error).split())
        raise InvalidInput(f"{path}: cannot be read as a table ({reason:.120}); correct it, or copy it again") from None


def latest_rows(times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the sample that is in force at each wanted time, or -1. One stamped under half a row later counts."""
    return np.searchsorted(times, wanted + 0.49 * np.median(np.diff(wanted)), side="right") - 1


def _joined(folder: Path, tables: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Put the files of a folder side by side, by their first column if that is a counter or a clock."""
    keys = {stem: next(iter(table.items())) for stem, table in tables.items()}
    is_keyed = all(CLOCK.fullmatch(name) and isinstance(key, np.ndarray) for name, key in keys.values())
    lengths = {len(key) for _, key in keys.values()}
    if len(lengths) > 1 and not is_keyed:
        raise InvalidInput(f"{folder}: its files differ in length; begin each with a column `time` or `index`")
    leader = max((key for _, key in keys.values()), key=len)
    columns = {}
    for stem, table in tables.items():
        key_name, key = keys[stem]
        rows = latest_rows(key, leader) if is_keyed and len(leader) > 1 else np.arange(len(leader))
        is_absent = (rows < 0) | ((key[rows] != leader) if key_name == "index" else False)
        for name, column in table.items():
            if isinstance(column, np.ndarray):
                is_clock = is_keyed and name == key_name
                columns[f"{stem}.{name}"] = leader if is_clock else np.where(is_absent, np.nan, column[rows])
    return columns


def _joined_topics(states: Topic, commands: Topic | None) -> dict[str, np.ndarray]:
    """Return a column for each number, with a row for each state. A row has the command that was then in force."""
    stamps, fields = states
    times = (stamps - stamps[0]) * 1e-9
    slots = int(np.flatnonzero(fields["joint_pos"].any(axis=0)).max(initial=0)) + 1  # the rest have no motor
    if commands:
        rows = latest_rows((commands.stamps - stamps[0]) * 1e-9, times)
        fields |= {name: np.where(rows[:, None] < 0, np.nan, values[rows]) for name, values in commands.fields.items()}
    columns = {"time": times}
    for name, values in fields.items():
        used = values if name in ("quat", "ang_vel") else values[:, :slots]
        columns |= {f"{name}_{place}": column for place, column in enumerate(used.T)}
    return columns


def read_table(path: Path) -> LogTable:
    """Read whatever `holds_table` accepts."""
    bags = _members(path, BAG_SUFFIXES) if path.is_dir() else [path] * (path.suffix.lower() in BAG_SUFFIXES)
    if bags:
        return LogTable(path, tuple(bags), _joined_topics(*read_bag(path, MAX_VALUES)))
    notes: list[Finding] = []
    files = [file for file in _members(path, TABLE_SUFFIXES) if file.suffix != ".txt"] if path.is_dir() else [path]
    if len(files) > MAX_FILES:
        raise InvalidInput(f"{path}: {len(files)} tables are over the limit of {MAX_FILES}; give one run's files")
    if path.is_dir():
        tables = {file.stem: _read_file(file, notes) for file in files if file.stat().st_size}
        tables = {stem: table for stem, table in tables.items() if table}
        columns = _joined(path, tables) if tables else {}
    else:
        columns = _read_file(path, notes)
    if not columns:
        raise InvalidInput(f"{path}: it has no rows; give the log that the robot wrote")
    return LogTable(path, tuple(files), columns, tuple(dict.fromkeys(notes)))
