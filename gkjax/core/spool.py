"""Rows that wait in a temporary file, so that a million trials need no more memory than thousands."""

import bisect
import itertools
import json
import tempfile
import weakref
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

Row = Mapping[str, Any]


class SpooledRows(Sequence[Row]):
    """A list of rows that only grows, a block at a time. Its values are what JSON can hold, or NumPy's scalars."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the rows)
        weakref.finalize(self, self._file.close)
        self._ends = [0]  # the number of rows after each block
        self._places = [0]  # and of bytes
        self._last: tuple[int, list[Row]] = (-1, [])
        self.columns: dict[str, None] = {}  # every key, in the order in which they first came

    def extend(self, rows: Sequence[Row]) -> None:
        """Add a block of rows."""
        self._file.seek(self._places[-1])
        size = self._file.write(zlib.compress(json.dumps(rows, default=lambda value: value.item()).encode(), 1))
        self._places.append(self._places[-1] + size)
        self._ends.append(len(self) + len(rows))
        self.columns |= dict.fromkeys(itertools.chain.from_iterable(rows))

    def _block(self, number: int) -> list[Row]:
        if self._last[0] != number:
            self._file.seek(self._places[number])
            packed = self._file.read(self._places[number + 1] - self._places[number])
            self._last = (number, json.loads(zlib.decompress(packed)))
        return self._last[1]

    def __len__(self) -> int:
        return self._ends[-1]

    def __iter__(self) -> Iterator[Row]:
        return itertools.chain.from_iterable(map(self._block, range(len(self._ends) - 1)))

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[number] for number in chosen]
        block = bisect.bisect_right(self._ends, chosen) - 1
        return self._block(block)[chosen - self._ends[block]]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
