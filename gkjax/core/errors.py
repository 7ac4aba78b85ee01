"""The two ways in which gkjax refuses an input. Any other exception is a bug."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MAX_CHOICES_SHOWN = 30


class GkjaxError(Exception):
    """A refusal of the user's input. Its message is one line that names the file, the field and the fix.

    Attributes:
        verdict: The verdict that a command reports for this kind of refusal.
    """

    verdict: str

    def __init__(self, message: str) -> None:
        lines = message.strip().splitlines()
        super().__init__(" ".join(line.strip() for line in lines))


class InvalidInput(GkjaxError):
    """The input is missing, malformed or inconsistent."""

    verdict = "INVALID_INPUT"


class Unsupported(GkjaxError):
    """The input is well formed, but gkjax cannot represent it."""

    verdict = "UNSUPPORTED"


@contextmanager
def errors_about(subject: object) -> Iterator[None]:
    """Put `subject`, such as a file's path, in front of the message of any refusal raised in the block."""
    try:
        yield
    except GkjaxError as error:
        raise type(error)(f"{subject}: {error}") from None


def suggest(word: str, known: Iterable[str]) -> str:
    """Word the fix for an unknown name.

    Args:
        word: The name that the user gave.
        known: The names that would have been accepted.

    Returns:
        "did you mean X?" if one of the known names is close, and otherwise "choose from" with the names.
    """
    names = list(known)
    closest = difflib.get_close_matches(word, names, n=1)
    if closest:
        return f"did you mean {closest[0]}?"
    choices = ", ".join(names[:_MAX_CHOICES_SHOWN])
    if len(names) > _MAX_CHOICES_SHOWN:
        choices += ", ..."
    return f"choose from {choices}"
