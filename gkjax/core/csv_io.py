"""Reading a table of numbers as people and spreadsheets save it."""

import csv
import io
import re

from gkjax.core.errors import InvalidInput
from gkjax.core.files import PathLike, read_bytes

COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")  # a spreadsheet's #N/A or #DIV/0! is a bad cell, not a comment
_FEWEST_COLUMNS = 4


def separator_of(text: str) -> str:
    """Return what stands between the cells of the first line that is neither blank nor a comment."""
    lines = (line.strip() for line in text.splitlines())
    first = next((line for line in lines if line and not COMMENT.match(line)), "")
    is_between_numbers = {mark: len(re.findall(rf"[^,\s] *{mark}", first)) >= _FEWEST_COLUMNS - 1 for mark in ";\t"}
    return next((mark for mark, found in is_between_numbers.items() if found), ",")


def read_rows(path: PathLike, what: str, limit: int) -> list[tuple[int, list[str]]]:
    """Return the number and the cells of each line that is neither blank nor a comment.

    The arguments are those of `read_bytes`.
    """
    try:
        text = read_bytes(path, what, limit).decode("utf-8-sig")
        separator = separator_of(text)
        if separator != ",":  # a spreadsheet that separates with something else may write decimal commas
            text = text.replace(",", ".")
        lines = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        rows = [(lines.line_num, [cell.strip() for cell in row]) for row in lines]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InvalidInput(f"{path}: not UTF-8 CSV ({error}); save it as that") from None
    return [(number, row) for number, row in rows if any(row) and not COMMENT.match(row[0])]
