"""The `gkjax` program."""

import contextlib
import gc
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from importlib import metadata

from gkjax.cli import commands, overview, usage
from gkjax.cli.job import complain, failure, leave_refusal, used
from gkjax.core.errors import GkjaxError, InvalidInput, suggest

_HELP = ("-h", "--help")
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class _Terminated(KeyboardInterrupt):
    """SIGTERM, as a scheduler sends it. It unwinds as Ctrl-C does."""


def _terminate(*_: object) -> None:
    raise _Terminated


@contextlib.contextmanager
def _catching_sigterm() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _terminate))
        yield


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["--version"]:
        print(f"gkjax {metadata.version('gkjax')}")
        return 0
    if not words or words[0] in (*_HELP, "help"):
        print(overview())
        return 0
    # Hydra is slow to import, and the overview does not need it.
    from gkjax.cli.arguments import MULTIRUN, out_of, parse, split_script
    from gkjax.cli.launch import launch

    name = words.pop(1 if words[0] in MULTIRUN and len(words) > 1 else 0)
    if name not in commands():
        raise InvalidInput(f"{name}: unknown command; {suggest(name, commands())}")
    if any(word in _HELP for word in split_script(words)[0]):
        print(usage(name))
        return 0
    try:
        return launch(name, commands()[name], parse(commands()[name], words))
    except GkjaxError as error:
        return complain(leave_refusal(name, error, used(out_of(words))))


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    try:
        with _catching_sigterm():
            return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt as interruption:
        print("gkjax: interrupted", *getattr(interruption, "__notes__", ()), sep="; ", file=sys.stderr)
        return 128 + (signal.SIGTERM if isinstance(interruption, _Terminated) else signal.SIGINT)
    except Exception as error:
        return complain(failure("", error))


def program() -> int:
    """Run `main` in a process of its own, where the many objects that JAX's import leaves need no collecting."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    code = main()
    gc.freeze()
    return code
