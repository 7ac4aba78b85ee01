"""The search for the smallest share of a budget at which some attack breaks the policy."""

from collections.abc import Callable, Sequence

LARGEST_SCALE = 8.0
_PRECISION = 0.25  # of the share that breaks it
_MOST_HALVINGS = 10


def bracket(attacks: Sequence[str], breaks: Callable[[str, float], bool]) -> tuple[float, float | None, list[str]]:
    """A share that holds, a share that breaks or None, and the attacks that break it there.

    It doubles the budget until one breaks, and then bisects. An attack that fails at some share is not
    tried at a smaller one, and a broken episode is usually short, so the search is cheap.
    """
    holds, broken = 0.0, 1.0
    while not (winners := [name for name in attacks if breaks(name, broken)]):
        holds, broken = broken, 2 * broken
        if broken > LARGEST_SCALE:
            return holds, None, []
    for _ in range(_MOST_HALVINGS):
        if broken - holds <= _PRECISION * broken:
            break
        middle = (holds + broken) / 2
        if still := [name for name in winners if breaks(name, middle)]:
            broken, winners = middle, still
        else:
            holds = middle
    return holds, broken, winners
