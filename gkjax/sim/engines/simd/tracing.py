"""Records arithmetic on SIMD lanes, so that physics can be written as ordinary Python for one simulation.

A `Value` stands for one float32 in every lane. It mixes freely with Python's floats, and with NumPy arrays of dtype
object. What involves only floats is computed at once, which is how a model's constants disappear from the kernel. An
operation is recorded once however often it is asked for, in the outermost loop that has all of its inputs.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

Number = Any  # a Value or a float
Mask = Any  # a Value that comes from a comparison, or a bool


@dataclass(eq=False)
class Scope:
    """The kernel, or the body of one of its loops."""

    depth: int
    statements: list[Any] = field(default_factory=list)
    known: dict[tuple[Any, ...], "Value"] = field(default_factory=dict)


@dataclass(eq=False)
class Buffer:
    """So many consecutive vectors in the kernel's working memory."""

    size: int


@dataclass(eq=False)
class LookupTable:
    """Constant rows of float32, which a kernel can look up by number."""

    rows: np.ndarray


class Store(NamedTuple):
    """A statement that fills a buffer."""

    buffer: Buffer
    values: Sequence[Number]


class Copy(NamedTuple):
    """A statement that copies between a buffer and each lane's row of one of the caller's arrays."""

    array: str
    double: bool  # whether the array is float64
    buffer: Buffer
    part: Number  # a row may consist of several parts, each as long as the buffer
    outward: bool


class Loop(NamedTuple):
    """A statement that runs its body until `again` is zero in every lane."""

    body: Scope
    again: Buffer


class Value:
    """The result of the operation `op` on `args`, in every lane."""

    __slots__ = ("args", "op", "scope")

    def __init__(self, op: str, args: tuple[Any, ...], scope: Scope) -> None:
        self.op = op
        self.args = args
        self.scope = scope

    def __add__(self, other: Number) -> Number:
        if isinstance(other, np.ndarray):
            return NotImplemented
        return self if _equals(other, 0) else _record("fadd", self, other)

    def __mul__(self, other: Number) -> Number:
        if isinstance(other, np.ndarray):
            return NotImplemented
        if isinstance(other, Value) or other not in (0, 1, -1):
            return _record("fmul", self, other)
        if other == 0:
            return 0.0
        return self if other == 1 else -self

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Number) -> Number:
        if isinstance(other, np.ndarray):
            return NotImplemented
        return self if _equals(other, 0) else _record("fsub", self, other)

    def __rsub__(self, other: Number) -> Number:
        return -self if _equals(other, 0) else _record("fsub", other, self)

    def __truediv__(self, other: Number) -> Number:
        return self * (1 / other)

    def __rtruediv__(self, other: Number) -> Number:
        return _record("fdiv", 1.0, self) * other

    def __neg__(self) -> Number:
        return self.args[0] if self.op == "fneg" else _record("fneg", self)

    def __abs__(self) -> Number:
        return _record("fabs", self)

    def __lt__(self, other: Number) -> Mask:
        return _record("less", self, other)

    def __gt__(self, other: Number) -> Mask:
        return _record("less", other, self)

    def __and__(self, other: Mask) -> Mask:
        if isinstance(other, Value):
            return _record("and", self, other)
        return self if other else False

    def __or__(self, other: Mask) -> Mask:
        if isinstance(other, Value):
            return _record("or", self, other)
        return True if other else self

    __rand__ = __and__
    __ror__ = __or__

    def __bool__(self) -> bool:
        raise TypeError("a traced value differs from lane to lane; choose with where()")


def _equals(number: Number, constant: float) -> bool:
    return not isinstance(number, Value) and bool(number == constant)


def is_zero(number: Number) -> bool:
    """Say whether a number is known to be zero in every lane."""
    return _equals(number, 0)


def _record(op: str, *args: Any) -> Value:
    scope = max((arg.scope for arg in args if isinstance(arg, Value)), key=operator.attrgetter("depth"))
    key = (op, *args)
    if key not in scope.known:
        scope.known[key] = Value(op, args, scope)
        scope.statements.append(scope.known[key])
    return scope.known[key]


def where(mask: Mask, if_true: Number, if_false: Number) -> Number:
    """Choose between two numbers in each lane. A comparison with NaN is false."""
    if not isinstance(mask, Value):
        return if_true if mask else if_false
    if if_true is if_false or (not isinstance(if_true, Value) and _equals(if_false, if_true)):
        return if_true
    return _record("select", mask, if_true, if_false)


def minimum(first: Number, second: Number) -> Number:
    """Return the smaller number in each lane."""
    return first if _equals(second, math.inf) else where(first < second, first, second)


def maximum(first: Number, second: Number) -> Number:
    """Return the larger number in each lane."""
    return first if _equals(second, -math.inf) else where(first > second, first, second)


def clip(number: Number, low: Number, high: Number) -> Number:
    """Keep a number between two bounds. NaN becomes `low`."""
    return minimum(maximum(number, low), high)


def sqrt(number: Number) -> Number:
    """Return the square root."""
    return _record("sqrt", number) if isinstance(number, Value) else math.sqrt(number)


def floor(number: Number) -> Number:
    """Round down to a whole number."""
    return _record("floor", number) if isinstance(number, Value) else float(math.floor(number))


def vector(numbers: Iterable[Number]) -> np.ndarray:
    """Return numbers as an array with which NumPy's arithmetic is traced."""
    return np.array(list(numbers), object)


def shared_row(table: LookupTable, index: Value) -> np.ndarray:
    """Return a row of a table, for an index that is the same in every lane."""
    return vector(_record("shared_entry", index, table, column) for column in range(table.rows.shape[1]))


def own_row(table: LookupTable, index: Value) -> np.ndarray:
    """Return each lane's own row of a table. This is many times slower than `shared_row`."""
    within = clip(index, 0.0, float(len(table.rows) - 1))
    return vector(_record("own_entry", within, table, column) for column in range(table.rows.shape[1]))


class KernelTrace:
    """A kernel that is being recorded: what it reads, its loops, and what it writes."""

    def __init__(self) -> None:
        self.outermost = Scope(0)
        self._scope = self.outermost

    def _loaded(self, buffer: Buffer) -> np.ndarray:
        return vector(Value("load", (buffer, index), self._scope) for index in range(buffer.size))

    def parameter(self, name: str, index: int) -> Value:
        """Return an entry of a named array that each lane is given. Only entries that are used are passed in."""
        return Value("parameter", (name, index), self.outermost)

    def read(self, array: str, size: int, part: Number = 0.0, double: bool = False) -> np.ndarray:
        """Return `size` numbers from each lane's row of one of the caller's arrays."""
        buffer = Buffer(size)
        self._scope.statements.append(Copy(array, double, buffer, part, outward=False))
        return self._loaded(buffer)

    def write(self, array: str, values: Iterable[Number], part: Number = 0.0) -> None:
        """Put numbers into each lane's row of one of the caller's float32 arrays."""
        self._scope.statements.append(Copy(array, False, self._stored(values), part, outward=True))

    def _stored(self, values: Iterable[Number]) -> Buffer:
        listed = list(values)
        buffer = Buffer(len(listed))
        self._scope.statements.append(Store(buffer, listed))
        return buffer

    def stack(self, rows: Sequence[Sequence[Number]]) -> Callable[[Value], np.ndarray]:
        """Keep rows of numbers, and return a function that gives one by an index which is the same in every lane.

        The function is meant for a loop that begins after this call.
        """
        buffer = self._stored(number for row in rows for number in row)
        width = len(rows[0])
        return lambda index: vector(_record("stacked", index, buffer, width, column) for column in range(width))

    def repeat(self, body: Callable[..., tuple[Sequence[Any], Mask]], *start: Any) -> list[Any]:
        """Run `body` once, and again for as long as any lane asks for it. Return what it returned last.

        A lane that is done goes on with the others, so the body must then leave that lane's numbers as they are.

        Args:
            body: Takes the carried numbers, and returns their next values and whether to go round again.
            start: Their first values, each a number or a vector.
        """
        cuts = np.cumsum([np.size(part) for part in start])[:-1]
        buffer = self._stored(np.hstack([np.asarray(part, object) for part in start]))

        def carried() -> list[Any]:
            parts = np.split(self._loaded(buffer), cuts)
            return [part if np.ndim(first) else part[0] for part, first in zip(parts, start)]

        outer = self._scope
        self._scope = Scope(outer.depth + 1)
        following, again = body(*carried())
        loop = Loop(self._scope, self._stored([where(again, 1.0, 0.0)]))
        self._scope.statements.append(Store(buffer, list(np.hstack([np.asarray(part, object) for part in following]))))
        self._scope = outer
        outer.statements.append(loop)
        return carried()
