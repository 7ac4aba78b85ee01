"""Isaac Lab's regular expressions for joints, matched as it matches them."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import regex

from gkjax.contract.formats.isaac_lab.sections import Selection
from gkjax.core.errors import InvalidInput
from gkjax.core.names import bare

MAX_LENGTH = 512
MAX_PATTERNS = 1024
_MATCH_S = 0.5  # a pattern that backtracks without end is stopped
_LONG_REPEATS = regex.compile(r"\{[^}]*\d{3}|(?:\{.*){3}", regex.DOTALL)  # compiling writes repeats out


@functools.lru_cache(maxsize=MAX_PATTERNS)
def _compiled(pattern: str) -> Any:
    if len(pattern) > MAX_LENGTH or _LONG_REPEATS.search(pattern):
        raise regex.error("it is too long, or repeats too often")
    return regex.compile(pattern)


def matching(pattern: str, joints: Iterable[str], where: str) -> list[str]:
    """Some assets leave `_joint` off their names, so a name also matches without it."""
    try:
        match = functools.partial(_compiled(pattern).fullmatch, timeout=_MATCH_S)
        return [j for j in joints if match(j) or match(bare(j)) or match(bare(j).removesuffix("_joint"))]
    except (regex.error, TimeoutError, RecursionError, ValueError, KeyError) as error:
        raise InvalidInput(f"{where}: cannot use the pattern {pattern:.80} ({error}); list the names") from None


def _assigned(patterns: Iterable[str], joints: Sequence[str], where: str) -> dict[str, str]:
    """Each matched joint's pattern, in the patterns' order. Isaac Lab refuses the same two mistakes."""
    found: dict[str, str] = {}
    for pattern in patterns:
        if not (matched := matching(pattern, joints, where)):
            raise InvalidInput(
                f"{where}: {pattern:.80} matches none of the joints {', '.join(joints):.120}; "
                "give this robot's scene, or its joints as set.joints=[...]"
            )
        for joint in matched:
            if joint in found:
                raise InvalidInput(f"{where}: {joint} matches both {found[joint]:.80} and {pattern:.80}; keep one")
            found[joint] = pattern
    return found


def select(selection: Selection, joints: Sequence[str], where: str) -> list[str]:
    """In the articulation's order, or with `preserve_order` in that of the patterns."""
    found = _assigned(selection.joint_names or [".*"], joints, where)
    return list(found) if selection.preserve_order else [joint for joint in joints if joint in found]


def values(given: Any, joints: Sequence[str], rest: Any, where: str) -> list[Any]:
    """One value for each joint, from a number or a mapping by pattern. A joint that no key matches gets `rest`."""
    if not isinstance(given, Mapping):
        return [given] * len(joints)
    found = _assigned(given, joints, where)
    return [given[found[joint]] if joint in found else rest for joint in joints]
