"""Writes a traced kernel as LLVM's assembly language.

The kernel becomes `run(memory, arrays, lanes, blocks)`. For each block of lanes it copies their rows of the caller's
arrays into vectors, computes, and copies the results back. LLVM's time grows faster than a function's length, so the
arithmetic is cut into short functions, which pass values on through the working memory.
"""

import struct
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gkjax.sim.engines.simd.tracing import Buffer, Copy, KernelTrace, LookupTable, Loop, Number, Scope, Store, Value

PARAMETERS = "parameters"  # the array that holds each lane's values of `KernelTrace.parameter`

_FUNCTION_LINES = 2500
_MASK_OPS = ("less", "and", "or")

# Copies `count` numbers between vectors and rows. `array` points at the first row's address and then the rows' stride.
_COPY = """
define void @copy_{name}(ptr noalias %vectors, ptr %array, ptr %lanes, i64 %count, i64 %part) noinline {{
entry:
  %base = load ptr, ptr %array
  %stride_at = getelementptr i64, ptr %array, i64 1
  %stride = load i64, ptr %stride_at
  %skipped = mul i64 %part, %count
  %first = getelementptr {type}, ptr %base, i64 %skipped
{rows}
  br label %column
column:
  %index = phi i64 [0, %entry], [%next, %column]
  %vector = getelementptr <{width} x float>, ptr %vectors, i64 %index
{moves}
  %next = add i64 %index, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %column, label %done
done:
  ret void
}}
"""
_ROW = """  %lane_at{0} = getelementptr i64, ptr %lanes, i64 {0}
  %lane{0} = load i64, ptr %lane_at{0}
  %offset{0} = mul i64 %lane{0}, %stride
  %row{0} = getelementptr i8, ptr %first, i64 %offset{0}"""
_PLACES = """  %inner{0} = getelementptr float, ptr %vector, i64 {0}
  %outer{0} = getelementptr {1}, ptr %row{0}, i64 %index
"""
_MOVES = {
    ("float", True): "  %x{0} = load float, ptr %inner{0}\n  store float %x{0}, ptr %outer{0}",
    ("float", False): "  %x{0} = load float, ptr %outer{0}\n  store float %x{0}, ptr %inner{0}",
    ("double", False): "  %x{0} = load double, ptr %outer{0}\n  %y{0} = fptrunc double %x{0} to float\n"
    "  store float %y{0}, ptr %inner{0}",
}
_RUN = """
define void @run(ptr %memory, ptr %arrays, ptr %all_lanes, i64 %blocks) {{
entry:
  br label %block
block:
  %number = phi i64 [0, %entry], [%next, %finished]
  %lanes = getelementptr [{width} x i64], ptr %all_lanes, i64 %number
{body}
  br label %finished
finished:
  %next = add i64 %number, 1
  %more = icmp ult i64 %next, %blocks
  br i1 %more, label %block, label %done
done:
  ret void
}}
"""


class Signature(NamedTuple):
    """What the caller of a kernel must give it."""

    width: int  # lanes in a block
    vectors: int  # the size of the working memory
    arrays: list[tuple[str, bool, int]]  # each one's name, whether it is float64, and the length of a part of its rows
    parameters: list[tuple[str, int]]  # the columns of the array `PARAMETERS`


@dataclass(eq=False)
class _Function:
    lines: list[str] = field(default_factory=list)
    names: dict[object, str] = field(default_factory=dict)  # what it has loaded or computed


class _Definition(NamedTuple):
    function: _Function
    line: int
    time: int


def _constant(number: float) -> str:
    """Write a float32 as LLVM wants it, which is as the bits of the equal float64."""
    return f"float 0x{struct.pack('>d', np.float32(number)).hex()}"


def _needed(scope: Scope) -> dict[Value, None]:
    """Return the values that the kernel's results depend on, in an order that is the same every time."""
    needed: dict[Value, None] = {}
    waiting: list[object] = [scope]
    while waiting:
        item = waiting.pop()
        if isinstance(item, Value):
            if item not in needed:
                needed[item] = None
                waiting += item.args
        elif isinstance(item, Scope):
            waiting += [statement for statement in item.statements if not isinstance(statement, Value)]
        elif isinstance(item, Store):
            waiting += item.values
        elif isinstance(item, Copy):
            waiting.append(item.part)
        elif isinstance(item, Loop):
            waiting.append(item.body)
    return needed


class _Writer:
    def __init__(self, trace: KernelTrace, width: int) -> None:
        self._width = width
        self._floats = f"<{width} x float>"
        self._masks = f"<{width} x i1>"
        self._needed = _needed(trace.outermost)
        self._count = 0
        self._vectors = 0
        self._starts: dict[Buffer, int] = {}
        self._homes: dict[Value, int] = {}  # where in the working memory a value is kept
        self._definitions: dict[Value, _Definition] = {}
        self._last_loads: dict[int, int] = {}
        self._tables: dict[LookupTable, str] = {}
        self._arrays: dict[str, tuple[str, bool, int]] = {}
        self._main = _Function()
        self._functions = [_Function()]
        self._parameters = sorted((value for value in self._needed if value.op == "parameter"), key=lambda v: v.args)
        buffer = Buffer(len(self._parameters))
        self._homes.update({value: self._start(buffer) + index for index, value in enumerate(self._parameters)})
        self._copy(Copy(PARAMETERS, False, buffer, 0.0, outward=False))
        self._scope(trace.outermost)

    def _start(self, buffer: Buffer) -> int:
        if buffer not in self._starts:
            self._starts[buffer] = self._vectors
            self._vectors += buffer.size
        return self._starts[buffer]

    def _emit(self, function: _Function, instruction: str) -> str:
        self._count += 1
        function.lines.append(f"%v{self._count} = {instruction}")
        return f"%v{self._count}"

    def _address(self, function: _Function, slot: int | str) -> str:
        return self._emit(function, f"getelementptr {self._floats}, ptr %memory, i64 {slot}")

    def _store(self, name: str, slot: int) -> str:
        self._count += 1
        address = f"%v{self._count} = getelementptr {self._floats}, ptr %memory, i64 {slot}"
        return f"{address}\nstore {self._floats} {name}, ptr %v{self._count}"

    def _store_where_defined(self, value: Value, slot: int) -> None:
        function, line, _ = self._definitions[value]
        function.lines[line] += "\n" + self._store(function.names[value], slot)

    def _home(self, value: Value) -> int:
        if value.op == "load":
            buffer, index = value.args
            return self._start(buffer) + index
        if value not in self._homes:
            self._homes[value] = self._start(Buffer(1))
            self._store_where_defined(value, self._homes[value])
        return self._homes[value]

    def _use(self, function: _Function, number: Number) -> str:
        """Return a number's name in a function. A mask is compared again, and anything else is loaded."""
        if not isinstance(number, Value):
            return f"splat ({_constant(number)})"
        if number not in function.names:
            if number.op in _MASK_OPS:
                function.names[number] = self._compute(function, number)
            else:
                slot = self._home(number)
                address = self._address(function, slot)
                function.names[number] = self._emit(function, f"load {self._floats}, ptr {address}")
                self._last_loads[slot] = self._count
        return function.names[number]

    def _whole_number(self, function: _Function, number: Number) -> str:
        """Return as an integer a number that is the same in every lane."""
        if not isinstance(number, Value):
            return str(int(number))
        if ("whole", number) not in function.names:
            first = self._emit(function, f"extractelement {self._floats} {self._use(function, number)}, i64 0")
            function.names["whole", number] = self._emit(function, f"fptosi float {first} to i64")
        return function.names["whole", number]

    def _table(self, table: LookupTable) -> str:
        name = self._tables.setdefault(table, f"@table{len(self._tables)}")
        return f"[{table.rows.shape[1]} x float], ptr {name}"

    def _look_up(self, function: _Function, value: Value) -> str:
        floats = self._floats
        width = self._width
        index, source, *_, column = value.args
        if value.op == "own_entry":
            rows = self._emit(function, f"fptosi {floats} {self._use(function, index)} to <{width} x i32>")
            at = self._emit(function, f"getelementptr {self._table(source)}, <{width} x i32> {rows}, i32 {column}")
            arguments = f"<{width} x ptr> {at}, i32 4, {self._masks} splat (i1 true), {floats} poison"
            return self._emit(function, f"call {floats} @llvm.masked.gather.v{width}f32.v{width}p0({arguments})")
        row = self._whole_number(function, index)
        if value.op == "stacked":
            first = self._address(function, self._start(source) + column)
            at = self._emit(function, f"getelementptr [{value.args[2]} x {floats}], ptr {first}, i64 {row}")
            return self._emit(function, f"load {floats}, ptr {at}")
        at = self._emit(function, f"getelementptr {self._table(source)}, i64 {row}, i64 {column}")
        entry = self._emit(function, f"load <1 x float>, ptr {at}")
        spread = f"shufflevector <1 x float> {entry}, <1 x float> poison, <{width} x i32> zeroinitializer"
        return self._emit(function, spread)

    def _compute(self, function: _Function, value: Value) -> str:
        floats = self._floats
        op = value.op
        if op in ("own_entry", "shared_entry", "stacked"):
            return self._look_up(function, value)
        args = [self._use(function, arg) for arg in value.args]
        if op == "select":
            instruction = f"select {self._masks} {args[0]}, {floats} {args[1]}, {floats} {args[2]}"
        elif op == "less":
            instruction = f"fcmp olt {floats} {args[0]}, {args[1]}"
        elif op in ("and", "or"):
            instruction = f"{op} {self._masks} {args[0]}, {args[1]}"
        elif op in ("sqrt", "fabs", "floor"):
            instruction = f"call {floats} @llvm.{op}.v{self._width}f32({floats} {args[0]})"
        else:
            instruction = f"{op} contract nsz {floats} {', '.join(args)}"
        return self._emit(function, instruction)

    def _current(self) -> _Function:
        if len(self._functions[-1].lines) > _FUNCTION_LINES:
            self._end_function()
        return self._functions[-1]

    def _end_function(self) -> None:
        if self._functions[-1].lines:
            self._main.lines.append(f"call void @part{len(self._functions) - 1}(ptr %memory)")
            self._functions.append(_Function())
        self._main.names.clear()

    def _fill(self, store: Store, scope: Scope) -> None:
        """Store each value right where it is computed, unless what it replaces is still read after that."""
        for slot, number in enumerate(store.values, self._start(store.buffer)):
            definition = self._definitions.get(number) if isinstance(number, Value) else None
            if definition and number.scope is scope and self._last_loads.get(slot, 0) < definition.time:
                self._store_where_defined(number, slot)
            else:
                function = self._current()
                function.lines.append(self._store(self._use(function, number), slot))

    def _copy(self, copy: Copy) -> None:
        if not copy.buffer.size:
            return
        self._end_function()
        main = self._main
        self._arrays[copy.array] = (copy.array, copy.double, copy.buffer.size)
        array = self._emit(main, f"getelementptr [2 x i64], ptr %arrays, i64 {list(self._arrays).index(copy.array)}")
        vectors = self._address(main, self._start(copy.buffer))
        part = self._whole_number(main, copy.part)
        name = f"{'double' if copy.double else 'float'}_{copy.outward}"
        main.lines.append(
            f"call void @copy_{name}(ptr {vectors}, ptr {array}, ptr %lanes, i64 {copy.buffer.size}, i64 {part})"
        )

    def _loop(self, loop: Loop) -> None:
        self._end_function()
        main = self._main
        label = f"loop{len(main.lines)}"
        main.lines += [f"br label %{label}", f"{label}:"]
        self._scope(loop.body)
        again = self._emit(main, f"load {self._floats}, ptr {self._address(main, self._start(loop.again))}")
        asking = self._emit(main, f"fcmp ogt {self._floats} {again}, zeroinitializer")
        anyone = self._emit(main, f"call i1 @llvm.vector.reduce.or.v{self._width}i1({self._masks} {asking})")
        main.lines += [f"br i1 {anyone}, label %{label}, label %after_{label}", f"after_{label}:"]

    def _scope(self, scope: Scope) -> None:
        for statement in scope.statements:
            if isinstance(statement, Store):
                self._fill(statement, scope)
            elif isinstance(statement, Copy):
                self._copy(statement)
            elif isinstance(statement, Loop):
                self._loop(statement)
            elif statement in self._needed and statement.op not in _MASK_OPS:
                function = self._current()
                function.names[statement] = self._compute(function, statement)
                self._definitions[statement] = _Definition(function, len(function.lines) - 1, self._count)
        self._end_function()

    def text(self) -> str:
        width = self._width
        floats = self._floats
        parts = [f"declare {floats} @llvm.{op}.v{width}f32({floats})" for op in ("sqrt", "fabs", "floor")]
        parts.append(f"declare i1 @llvm.vector.reduce.or.v{width}i1({self._masks})")
        gathered = f"<{width} x ptr>, i32, {self._masks}, {floats}"
        parts.append(f"declare {floats} @llvm.masked.gather.v{width}f32.v{width}p0({gathered})")
        for table, name in self._tables.items():
            entries = ", ".join(map(_constant, table.rows.ravel()))
            parts.append(f"{name} = private constant [{table.rows.size} x float] [{entries}]")
        rows = "\n".join(_ROW.format(lane) for lane in range(width))
        for (kind, outward), move in _MOVES.items():
            moves = "\n".join((_PLACES + move).format(lane, kind) for lane in range(width))
            parts.append(_COPY.format(name=f"{kind}_{outward}", type=kind, width=width, rows=rows, moves=moves))
        for number, function in enumerate(self._functions):
            header = f"define internal void @part{number}(ptr noalias %memory) noinline {{"
            parts += [header, *function.lines, "ret void\n}"]
        parts.append(_RUN.format(width=width, body="\n".join(self._main.lines)))
        return "\n".join(parts)

    def signature(self) -> Signature:
        parameters = [(value.args[0], value.args[1]) for value in self._parameters]
        return Signature(self._width, self._vectors, list(self._arrays.values()), parameters)


def write_assembly(trace: KernelTrace, width: int) -> tuple[str, Signature]:
    """Return a kernel's assembly for blocks of `width` lanes, and what its caller must give it."""
    writer = _Writer(trace, width)
    return writer.text(), writer.signature()
