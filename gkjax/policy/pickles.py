"""Reading a pickle as data. Python's own unpickler is never used, so a file can import nothing and call nothing.

A pickle is a program for a small stack machine. The machine here builds plain values as usual. Where the pickle would
call a class or a function, it calls a stand-in from an allow-list, which only notes the call or builds an array.
"""

import pickletools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from gkjax.core.errors import InvalidInput

MAX_OPCODES = 2_000_000

# It is given the dotted name that the pickle calls and the call's arguments, and returns a plain value.
StandIn = Callable[[str, tuple[Any, ...]], Any]

# Opcodes that push their own argument.
_LITERALS = {
    *("NONE", "BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BINUNICODE"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8", "SHORT_BINSTRING", "BINSTRING"),
}
# Opcodes that push a fixed value, each with a function that makes it.
_MAKERS: dict[str, Callable[[], Any]] = {
    "EMPTY_DICT": dict,
    "EMPTY_LIST": list,
    "EMPTY_TUPLE": tuple,
    "NEWFALSE": lambda: False,
    "NEWTRUE": lambda: True,
}
# How many items these opcodes take from the stack. TUPLE, APPENDS and SETITEMS take all since the last mark.
_ITEM_COUNTS = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, MemoryError)


@dataclass(eq=False, repr=False)
class PickledObject:
    """The record of an object that a pickle would have made. The class itself serves as a stand-in.

    Attributes:
        name: The dotted name of the object's class.
        args: The arguments that it would have been made with.
        state: What it would then have been given, which is usually its attributes by name.
    """

    name: str
    args: tuple[Any, ...]
    state: Any = None


@dataclass(frozen=True)
class _Global:
    """A class or function that the pickle names, and that is on the allow-list."""

    name: str
    stand_in: StandIn


class _StackMachine:
    """Carries out the opcodes of the binary pickle protocols that hold data."""

    def __init__(self, allowed: Mapping[str, StandIn], persistent: Callable[[Any], Any] | None) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}
        self._allowed = allowed
        self._persistent = persistent

    def step(self, opcode: str, argument: Any) -> None:
        """Carry out one opcode."""
        if opcode == "MARK":
            self._marks.append(len(self.stack))
        elif opcode == "MEMOIZE":
            self._memo[len(self._memo)] = self.stack[-1]
        elif opcode in ("BINPUT", "LONG_BINPUT"):
            self._memo[argument] = self.stack[-1]
        elif opcode.startswith("APPEND"):
            items = self._take(_ITEM_COUNTS.get(opcode))
            list.extend(self.stack[-1], items)  # this raises a TypeError on anything but a list
        elif opcode.startswith("SETITEM"):
            self._set_items(self._take(_ITEM_COUNTS.get(opcode)))
        elif opcode == "BUILD":
            state = self.stack.pop()
            if isinstance(self.stack[-1], PickledObject):  # on anything else it sets attributes, which nobody reads
                self.stack[-1].state = state
        elif opcode not in ("PROTO", "FRAME", "STOP"):
            self.stack.append(self._value(opcode, argument))

    def _take(self, count: int | None) -> list[Any]:
        """Pop the top `count` items, or with None all since the last mark."""
        first = self._marks.pop() if count is None else len(self.stack) - count
        if first < 0:
            raise ValueError("its stack runs empty")
        items = self.stack[first:]
        del self.stack[first:]
        return items

    def _set_items(self, items: list[Any]) -> None:
        keys = items[::2]
        if not all(isinstance(key, str | int | float) for key in keys):  # hashing a nested tuple can take for ever
            raise ValueError("a key is neither text nor a number")
        dict.update(self.stack[-1], zip(keys, items[1::2], strict=True))

    def _find(self, parts: list[str]) -> _Global:
        name = ".".join(parts)
        for pattern, stand_in in self._allowed.items():
            if fnmatchcase(name, pattern):
                return _Global(name, stand_in)
        raise InvalidInput(f"its pickle names {name!r:.80}, which is not on the allow-list; nothing in it was run")

    def _value(self, opcode: str, argument: Any) -> Any:
        """Return the value that an opcode pushes."""
        if opcode in _LITERALS:
            return argument
        if opcode in _MAKERS:
            return _MAKERS[opcode]()
        if opcode.startswith("TUPLE"):
            return tuple(self._take(_ITEM_COUNTS.get(opcode)))
        if opcode in ("BINGET", "LONG_BINGET"):
            return self._memo[argument]
        if opcode == "GLOBAL":
            return self._find(argument.split(" "))
        if opcode == "STACK_GLOBAL":
            return self._find(self._take(2))
        if opcode == "INST":
            called = self._find(argument.split(" "))
            return called.stand_in(called.name, tuple(self._take(None)))
        if opcode in ("REDUCE", "NEWOBJ"):
            called, args = self._take(2)
            return called.stand_in(called.name, tuple(args))
        if opcode == "BINPERSID" and self._persistent:
            return self._persistent(self.stack.pop())
        raise ValueError(f"it uses the opcode {opcode}")


def unpickle(
    data: bytes, origin: object, allowed: Mapping[str, StandIn], persistent: Callable[[Any], Any] | None = None
) -> Any:
    """Return the plain values in a pickle. They can hold cycles and deep nesting, so bound any walk over them.

    Args:
        data: The pickle.
        origin: Its file, for a refusal.
        allowed: The stand-in for each dotted name that the pickle may use. A name may hold the wildcard `*`.
        persistent: Returns the value for a persistent id, which is how PyTorch refers to a tensor's data.
    """
    machine = _StackMachine(allowed, persistent)
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
            if count > MAX_OPCODES:
                raise InvalidInput(f"its pickle is over the limit of {MAX_OPCODES:,} instructions; save only weights")
            machine.step(opcode.name, argument)
        return machine.stack[-1]
    except InvalidInput as error:
        raise InvalidInput(f"{origin}: {error}") from None
    except _MALFORMED as error:
        raise InvalidInput(f"{origin}: its pickle cannot be read ({error!s:.100}); save the file again") from None
