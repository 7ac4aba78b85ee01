"""The two ways in which gkjax refuses an input. Any other exception is a bug."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class GkjaxError(Exception):
    """A refusal. Its message is one line that names the file, the field and the fix."""

    verdict: str

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(part.strip() for part in message.strip().splitlines()))


class InvalidInput(GkjaxError):
    """The input is missing, malformed or inconsistent."""

    verdict = "INVALID_INPUT"


class Unsupported(GkjaxError):
    """The input is well formed, but gkjax cannot represent it."""

    verdict = "UNSUPPORTED"


def suggest(word: str, known: Iterable[str]) -> str:
    """The fix for an unknown name: its nearest neighbour, or the choices."""
    names = list(known)
    if near := difflib.get_close_matches(word, names, n=1):
        return f"did you mean {near[0]}?"
    return "choose from " + ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")


@contextmanager
def errors_about(subject: object) -> Iterator[None]:
    """Put `subject` in front of any refusal raised in the block."""
    try:
        yield
    except GkjaxError as error:
        raise type(error)(f"{subject}: {error}") from None
