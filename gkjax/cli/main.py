"""The `gkjax` program."""

import sys
from collections.abc import Sequence
from importlib import metadata

from gkjax.cli.commands import commands, overview, usage
from gkjax.cli.job import complain
from gkjax.cores import reserve_spare_thread
from gkjax.errors import InvalidInput, suggest

_HELP = ("-h", "--help")
_INTERRUPTED = 130


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["--version"]:
        print(f"gkjax {metadata.version('gkjax')}")
        return 0
    if not words or words[0] in (*_HELP, "help"):
        print(overview())
        return 0
    from gkjax.cli.arguments import MULTIRUN, parse  # Hydra is slow to import, and help does not need it
    from gkjax.cli.launch import launch

    name = words.pop(1 if words[0] in MULTIRUN and len(words) > 1 else 0)
    if name not in commands():
        raise InvalidInput(f"{name}: unknown command; {suggest(name, commands())}")
    if any(word in _HELP for word in words):
        print(usage(name))
        return 0
    return launch(name, commands()[name], parse(commands()[name], words))


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit code."""
    reserve_spare_thread()
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        print("gkjax: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except Exception as error:
        return complain(error)
