"""Merging two sources of one contract, such as a config and the metadata in its policy.

The first source, "ours", is the one that runs. The second, "theirs", fills the gaps in it. Where both state a field and
the values differ by more than their printed digits allow, the field is marked as conflicting and keeps our value.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from gkjax.contract.compare import OF_MOVED_JOINTS, half_unit, printed_slack, third_digit
from gkjax.contract.draft import ContractDraft
from gkjax.contract.edit import override
from gkjax.contract.model import PER_JOINT, Contract, Source, split_term_path
from gkjax.core.errors import GkjaxError
from gkjax.core.names import find
from gkjax.core.schema import Record

# A `default` is what the deployment really does, so it is compared and not filled.
_FILLABLE_SOURCES = (Source.UNKNOWN, Source.INFERRED)
# These describe each source's own simulator and files, so they may differ.
_NEVER_CONFLICTING = ("sim_dt", "drive", "keyframe", "training.", "motion.file", "motion.sdk_order")
_FLOAT32_PRECISION = 1e-6


class _Claim(NamedTuple):
    """What the second source states for one of our fields."""

    path: str
    value: Any
    source: Source


def _could_print_as(exact: float, printed: float, slack: float) -> bool:
    """Unitree's export keeps three significant digits, so it prints 100.4 as 100."""
    digit = third_digit(exact)
    if exact != printed and printed == round(exact, digit):
        slack = max(slack, half_unit(digit))
    return abs(exact - printed) <= max(slack, _FLOAT32_PRECISION * abs(exact))


def _differing_places(field: str, ours: list[Any], theirs: list[Any]) -> list[int]:
    """Return the indices at which two lists differ by more than their printed digits allow."""
    pairs = list(enumerate(zip(ours, theirs)))
    if not all(isinstance(value, float) for value in (*ours, *theirs)):
        return [index for index, (our, their) in pairs if our != their]
    slack = max(printed_slack(ours, field), printed_slack(theirs, field))
    places = []
    for index, (our, their) in pairs:
        if not _could_print_as(our, their, slack) and not _could_print_as(their, our, slack):
            places.append(index)
    return places


def _show(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_show, value)) + "]"
    if isinstance(value, dict):
        return ", ".join(f"{key} {_show(item)}" for key, item in value.items())
    if isinstance(value, float):
        return f"{value:g}"
    return "none" if value is None else str(value)


def _describe_difference(field: str, ours: Any, theirs: Any, label: str) -> str | None:
    """Say how two values of a field differ, or return None if they agree. A mapping is by joint or by column."""
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        if not _differing_places(field, [ours], [theirs]):
            return None
        return f"{_show(ours):.200} here, and {_show(theirs):.200} in {label}"

    shared = [key for key in ours if key in theirs]
    if not shared:
        return None
    places = _differing_places(field, [ours[key] for key in shared], [theirs[key] for key in shared])
    if not places:
        return None
    first = shared[places[0]]
    text = f"{first} is {_show(ours[first])} here, and {_show(theirs[first])} in {label}"
    if len(places) > 1:
        text += f" (and {len(places) - 1} more)"
    return text


def _comparable_value(contract: Contract, path: str, value: Any, spelt: dict[str, str]) -> Any:
    """Return one field in a form that does not depend on its source's order or spelling of the joints."""
    term, key = split_term_path(path)
    columns = contract.term_joints(term) if term is not None else None
    if key == "joints":
        order = contract.joints if path == "joints" else columns or contract.action_joints
        places: dict[str, Any] = {f"place {index}": spelt[joint] for index, joint in enumerate(order)}
        return places | {"the count": len(order)}
    if path == "action.velocity_joints":
        return sorted(spelt[joint] for joint in value or ())
    if path in PER_JOINT and value is not None:
        kept = contract.action_joints if path in OF_MOVED_JOINTS else contract.joints
        return {spelt[joint]: item for joint, item in zip(contract.joints, value) if joint in kept}
    if term is not None and key == "scale":
        if columns:
            return {spelt[joint]: item for joint, item in zip(columns, value)}
        return {f"column {index}": item for index, item in enumerate(value)}
    return value.model_dump() if isinstance(value, Record) else value


def _comparable_values(contract: Contract, spelling: tuple[str, ...]) -> dict[str, Any]:
    """Return every field in a form that compares, with the joints' names spelt as in `spelling`."""
    spelt = {}
    for joint in contract.joints:
        index = find(joint, spelling)
        spelt[joint] = joint if index is None else spelling[index]
    return {path: _comparable_value(contract, path, value, spelt) for path, value in contract.fields()}


def _knows_its_terms(draft: ContractDraft) -> bool:
    return not any(gap.startswith("terms") for gap in draft.gaps)


def _pair_terms(ours: Contract, theirs: Contract) -> dict[str, str]:
    """Return their name for each of our terms, which is that of their next unpaired term of the same kind."""
    unpaired = dict(theirs.terms)
    pairs = {}
    for name, term in ours.terms.items():
        their_name = next((key for key, other in unpaired.items() if other.kind == term.kind), None)
        if their_name:
            pairs[name] = their_name
            del unpaired[their_name]
    return pairs


def _layout_conflict(ours: ContractDraft, theirs: ContractDraft, label: str) -> dict[str, str]:
    """Return a conflict at the first term where the two observations part, or nothing if they have the same kinds."""
    our_kinds = [term.kind for term in ours.contract.terms.values()]
    their_kinds = [term.kind for term in theirs.contract.terms.values()]
    if not _knows_its_terms(ours) or not _knows_its_terms(theirs) or our_kinds == their_kinds:
        return {}
    place = 0
    while place < len(our_kinds) - 1 and our_kinds[place : place + 1] == their_kinds[place : place + 1]:
        place += 1
    name = list(ours.contract.terms)[place]
    text = f"the terms are {', '.join(our_kinds)} here, and {', '.join(their_kinds)} in {label}"
    return {f"terms.{name}.kind": text}


def _claims(ours: ContractDraft, theirs: ContractDraft) -> Iterator[_Claim]:
    """Yield what the second source states for our fields. What it only infers counts where we know nothing."""
    their_values = _comparable_values(theirs.contract, ours.contract.joints)
    their_sources = theirs.contract.sources
    their_terms = _pair_terms(ours.contract, theirs.contract) if _knows_its_terms(ours) else {}
    for path, our_source in ours.contract.sources.items():
        term, key = split_term_path(path)
        their_path = path if term is None else f"terms.{their_terms.get(term, '')}.{key}"
        source = their_sources.get(their_path, Source.UNKNOWN)
        if path == "action.offset" and source == Source.DEFAULT:  # it is their default pose
            source = their_sources["default_pose"]
        would_fill = our_source == Source.UNKNOWN and their_values.get(their_path) is not None
        if not source.assumed or (would_fill and source == Source.INFERRED):
            yield _Claim(path, their_values[their_path], source)


def _filled(contract: Contract, claim: _Claim) -> Contract | None:
    """Return the contract with a claimed value, or None if it does not fit, such as gains for only some joints."""
    value = claim.value
    term, key = split_term_path(claim.path)
    if term is not None and key == "scale":
        if not contract.term_joints(term):
            value = list(value.values())
    elif isinstance(value, dict) and claim.path in PER_JOINT:
        needed = contract.action_joints if claim.path == "action.scale" else contract.joints
        value = {joint: item for joint, item in value.items() if joint in contract.joints}
        if not value.keys() >= set(needed):
            return None
    try:
        return override(contract, {claim.path: value}, claim.source)
    except GkjaxError:
        return None


def _can_conflict(contract: Contract, path: str) -> bool:
    """Return whether a difference in this field would change how our contract runs."""
    if path.startswith("history."):
        return any(term.history > 1 for term in contract.terms.values())
    if path == "scale_first":
        return any(term.clip for term in contract.terms.values())
    return contract.sources[path] != Source.UNKNOWN and not path.startswith(_NEVER_CONFLICTING)


def _with_their_terms(ours: ContractDraft, theirs: ContractDraft) -> ContractDraft:
    """Take over the second source's terms, if we have none and it has the same joints in the same order."""
    other = theirs.contract
    if "terms" not in ours.gaps or not _knows_its_terms(theirs) or other.joints != ours.contract.joints:
        return ours
    sources = {path: source for path, source in other.sources.items() if path.startswith("terms.")}
    return ours.with_terms(other.model_dump(mode="json")["terms"], sources, theirs.origin)


def _are_different_robots(ours: ContractDraft, theirs: ContractDraft) -> bool:
    if "joints" in ours.gaps or "joints" in theirs.gaps:
        return False
    return all(find(joint, ours.contract.joints) is None for joint in theirs.contract.joints)


def _opened_by_gaps(draft: ContractDraft) -> tuple[str, ...]:
    """Return the beginnings of the paths of fields that have a default only because a gap leaves them open too."""
    opened = []
    if "terms" in draft.gaps:
        opened += ["history.", "scale_first"]
    if "default_pose" in draft.gaps:
        opened.append("action.offset")
    return tuple(opened)


def _with_conflicts(contract: Contract, conflicts: dict[str, str], settled: Collection[str]) -> Contract:
    marked = [path for path in conflicts if contract.sources[path] != Source.UNKNOWN and path not in settled]
    contract = contract.with_sources(dict.fromkeys(marked, Source.CONFLICTING))
    return contract.model_copy(update={"conflicts": contract.conflicts | conflicts})


def merge(ours: ContractDraft, theirs: ContractDraft, label: str, settled: Collection[str] = ()) -> ContractDraft:
    """Fill one draft's gaps from a second, and record where the two disagree.

    Args:
        ours: The source that runs.
        theirs: The second source.
        label: What to call the second source in the text of a conflict.
        settled: Fields that the user has chosen. A disagreement over one is still shown, but it keeps its source.
    """
    if _are_different_robots(ours, theirs):
        text = (
            f"none of the {len(ours.contract.joints)} here is among the {len(theirs.contract.joints)} in {label}, "
            "so nothing else was compared"
        )
        return ours.with_contract(_with_conflicts(ours.contract, {"joints": text}, settled))

    opened = _opened_by_gaps(ours)
    ours = _with_their_terms(ours, theirs)
    contract = ours.contract
    conflicts = _layout_conflict(ours, theirs, label)
    our_values = _comparable_values(contract, contract.joints)
    offset_follows_pose = contract.sources["action.offset"] == Source.DEFAULT

    for claim in _claims(ours, theirs):
        path = claim.path
        our_source = contract.sources[path]
        is_open = our_source in _FILLABLE_SOURCES or path.startswith(opened)
        filled = _filled(contract, claim) if is_open and not path.endswith(("kind", "joints")) else None
        if filled is not None:
            contract = filled
            our_values = _comparable_values(contract, contract.joints)
            continue

        is_only_the_pose = path == "action.offset" and offset_follows_pose
        if not _can_conflict(contract, path) or (is_only_the_pose and "default_pose" in conflicts):
            continue
        difference = _describe_difference(path, our_values[path], claim.value, label)
        if difference:
            conflicts[path] = difference
        elif our_source.assumed and our_source != Source.CONFLICTING and not is_only_the_pose:
            contract = contract.with_sources({path: claim.source})  # they confirm what we had assumed

    if "joints" in conflicts:  # every subset of the joints then differs too, for the same reason
        conflicts = {path: text for path, text in conflicts.items() if not path.endswith(".joints")}
    return ours.with_contract(_with_conflicts(contract, conflicts, settled))
