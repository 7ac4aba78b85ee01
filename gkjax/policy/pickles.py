"""Reading a pickle as data. Python's own unpickler is never used, so a file can import and call nothing."""

import pickletools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from gkjax.core.errors import InvalidInput

MAX_OPCODES = 2_000_000

StandIn = Callable[[str, tuple[Any, ...]], Any]  # (the dotted name, the call's arguments) -> a plain value

_LITERALS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE"}
_LITERALS |= {"BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8", "SHORT_BINSTRING", "BINSTRING", "NONE"}
_MAKERS = {"EMPTY_DICT": dict, "EMPTY_LIST": list, "EMPTY_TUPLE": tuple, "NEWFALSE": bool, "NEWTRUE": lambda: True}
_COUNTS = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}


@dataclass(eq=False, repr=False)
class Instance:
    """The stand-in that only takes notes: an object's class, its arguments and the state that it was given."""

    name: str
    args: tuple[Any, ...]
    state: Any = None


@dataclass(frozen=True)
class Name:
    """A class or function that the pickle names."""

    name: str
    stand_in: StandIn


class _Machine:
    def __init__(self, allowed: Mapping[str, StandIn], persistent: Callable[[Any], Any] | None) -> None:
        self.allowed, self.persistent = allowed, persistent
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}

    def take(self, count: int | None) -> list[Any]:
        """The top `count` items, or all since the last mark."""
        first = self.marks.pop() if count is None else len(self.stack) - count
        if first < 0:
            raise ValueError("its stack runs empty")
        items, self.stack[first:] = self.stack[first:], []
        return items

    def find(self, *parts: str) -> Name:
        name = ".".join(parts)
        for pattern, stand_in in self.allowed.items():
            if fnmatchcase(name, pattern):
                return Name(name, stand_in)
        raise InvalidInput(f"its pickle names {name!r:.80}, which is not on the allow-list; nothing in it was run")

    def fill(self, code: str) -> None:
        items = self.take(_COUNTS.get(code))
        if code.startswith("APPEND"):
            list.extend(self.stack[-1], items)
        elif all(isinstance(key, str | int | float) for key in items[::2]):  # hashing a nested tuple can take for ever
            dict.update(self.stack[-1], zip(items[::2], items[1::2], strict=True))
        else:
            raise ValueError("a key is neither text nor a number")

    def value(self, code: str, argument: Any) -> Any:
        """What an opcode that pushes a value pushes."""
        if code in _LITERALS:
            return argument
        if code in _MAKERS:
            return _MAKERS[code]()  # type: ignore[operator]
        if code.startswith("TUPLE"):
            return tuple(self.take(_COUNTS.get(code)))
        if code in ("BINGET", "LONG_BINGET"):
            return self.memo[argument]
        if code in ("GLOBAL", "INST", "STACK_GLOBAL"):
            found = self.find(*(self.take(2) if code == "STACK_GLOBAL" else argument.split(" ")))
            return found.stand_in(found.name, tuple(self.take(None))) if code == "INST" else found
        if code in ("REDUCE", "NEWOBJ"):
            called, args = self.take(2)
            return called.stand_in(called.name, tuple(args))
        if code == "BINPERSID" and self.persistent:
            return self.persistent(self.stack.pop())
        raise ValueError(f"it uses the opcode {code}")

    def step(self, code: str, argument: Any) -> None:
        if code == "MARK":
            self.marks.append(len(self.stack))
        elif code in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self.memo[len(self.memo) if argument is None else argument] = self.stack[-1]
        elif code.startswith(("APPEND", "SETITEM")):
            self.fill(code)
        elif code == "BUILD":
            state = self.stack.pop()
            if isinstance(self.stack[-1], Instance):  # on anything else it sets attributes, which nobody reads
                self.stack[-1].state = state
        elif code not in ("PROTO", "FRAME", "STOP"):
            self.stack.append(self.value(code, argument))


def unpickle(
    data: bytes, origin: object, allowed: Mapping[str, StandIn], persistent: Callable[[Any], Any] | None = None
) -> Any:
    """The plain values in a pickle. `allowed` maps the names that it may use, or globs of them, to stand-ins.

    The result can hold cycles and deep nesting, so whoever walks it bounds the walk.
    """
    machine = _Machine(allowed, persistent)
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
            if count > MAX_OPCODES:
                raise InvalidInput(f"its pickle is over the limit of {MAX_OPCODES:,} instructions; save only weights")
            machine.step(opcode.name, argument)
        return machine.stack[-1]
    except InvalidInput as error:
        raise InvalidInput(f"{origin}: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, MemoryError) as error:
        raise InvalidInput(f"{origin}: its pickle cannot be read ({error!s:.100}); save the file again") from None
