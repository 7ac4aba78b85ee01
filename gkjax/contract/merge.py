"""Two sources of one contract. The first is the one that runs: the second fills its gaps and contests the rest."""

from collections.abc import Collection, Iterator
from typing import Any

from gkjax.contract.compare import half_unit, printed_slack, third_digit
from gkjax.contract.draft import ContractDraft
from gkjax.contract.edit import override
from gkjax.contract.model import PER_JOINT, Contract, Source
from gkjax.core.errors import GkjaxError
from gkjax.core.names import find

_OPEN = (Source.UNKNOWN, Source.INFERRED)  # a `default` is what the deployment does, so it is contested and not filled
_NOT_CONTESTED = ("sim_dt", "drive", "keyframe", "training.")  # they describe each source's own simulator
_FLOAT32 = 1e-6


def _alike(first: float, second: float, slack: float) -> bool:
    """Unitree's export keeps three significant digits, so 100.4 and 100 are alike."""
    digit = third_digit(first)
    if first != second and second == round(first, digit):
        slack = max(slack, half_unit(digit))
    return abs(first - second) <= max(slack, _FLOAT32 * abs(first))


def _differences(field: str, ours: list[Any], theirs: list[Any]) -> list[int]:
    """The places where two lists differ beyond their printed digits."""
    if not all(isinstance(value, float) for value in (*ours, *theirs)):
        return [i for i, (a, b) in enumerate(zip(ours, theirs)) if a != b]
    slack = max(printed_slack(ours, field), printed_slack(theirs, field))
    return [i for i, (a, b) in enumerate(zip(ours, theirs)) if not (_alike(a, b, slack) or _alike(b, a, slack))]


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_shown, value)) + "]"
    if isinstance(value, dict):
        return ", ".join(f"{key} {_shown(item)}" for key, item in value.items())
    return f"{value:g}" if isinstance(value, float) else "none" if value is None else str(value)


def _contest(field: str, ours: Any, theirs: Any, label: str) -> str | None:
    """What to tell the user, if the two differ. A mapping holds a value for each joint or column."""
    if not (isinstance(ours, dict) and isinstance(theirs, dict)):
        differs = _differences(field, [ours], [theirs])
        return f"{_shown(ours):.200} here, and {_shown(theirs):.200} in {label}" if differs else None
    keys = [key for key in ours if key in theirs]
    if not keys or not (places := _differences(field, [ours[k] for k in keys], [theirs[k] for k in keys])):
        return None
    first, more = keys[places[0]], f" (and {len(places) - 1} more)" * (len(places) > 1)
    return f"{first} is {_shown(ours[first])} here, and {_shown(theirs[first])} in {label}{more}"


def _values(contract: Contract, spelling: tuple[str, ...]) -> dict[str, Any]:
    """Every field in a form that compares, with its joints spelt as in `spelling`."""
    names = {own: own if (i := find(own, spelling)) is None else spelling[i] for own in contract.joints}
    values: dict[str, Any] = {}
    for path, value in contract.fields():
        section, _, key = path.rpartition(".")
        columns = contract.term_joints(section.removeprefix("terms.")) if section.startswith("terms.") else None
        if key == "joints":
            order = columns or (contract.action_joints if section else contract.joints)
            value = {f"place {i}": names[joint] for i, joint in enumerate(order)} | {"the count": len(order)}
        elif path == "action.velocity_joints":
            value = sorted(names[joint] for joint in value or ())
        elif value is not None and path in PER_JOINT:
            kept = contract.action_joints if path in ("action.scale", "action.clip") else contract.joints
            value = {names[joint]: item for joint, item in zip(contract.joints, value) if joint in kept}
        elif section.startswith("terms.") and key == "scale":
            value = {names[columns[i]] if columns else f"column {i}": item for i, item in enumerate(value)}
        values[path] = value.model_dump() if hasattr(value, "model_dump") else value
    return values


def _term_pairs(ours: Contract, theirs: Contract) -> dict[str, str]:
    """Their name for each of our terms: that of the next term of the same kind."""
    left, pairs = dict(theirs.terms), {}
    for name, term in ours.terms.items():
        if other := next((key for key, candidate in left.items() if candidate.kind == term.kind), None):
            pairs[name] = other
            del left[other]
    return pairs


def _has_terms(draft: ContractDraft) -> bool:
    return not any(gap.startswith("terms") for gap in draft.gaps)


def _layout(ours: ContractDraft, theirs: ContractDraft, label: str) -> Iterator[tuple[str, str]]:
    """The first term at which the two observations part."""
    kinds = [[term.kind for term in draft.contract.terms.values()] for draft in (ours, theirs)]
    if _has_terms(ours) and _has_terms(theirs) and kinds[0] != kinds[1]:
        place = next((i for i, (a, b) in enumerate(zip(*kinds)) if a != b), min(map(len, kinds)))
        name = list(ours.contract.terms)[min(place, len(kinds[0]) - 1)]
        yield f"terms.{name}.kind", f"the terms are {', '.join(kinds[0])} here, and {', '.join(kinds[1])} in {label}"


def _claims(ours: ContractDraft, theirs: ContractDraft) -> Iterator[tuple[str, Any, Source]]:
    """What the second source states, by our fields."""
    mine, other = ours.contract, theirs.contract
    values, pairs = _values(other, mine.joints), _term_pairs(mine, other) if _has_terms(ours) else {}
    for path in mine.sources:
        there, (section, _, key) = path, path.rpartition(".")
        if section.startswith("terms."):
            there = f"terms.{pairs.get(section.removeprefix('terms.'), '')}.{key}"
        source = other.sources.get(there, Source.UNKNOWN)
        if path == "action.offset" and source == Source.DEFAULT:
            source = other.sources["default_pose"]
        gap = mine.sources[path] == Source.UNKNOWN and values.get(there) is not None
        if not source.assumed or (gap and source == Source.INFERRED):
            yield path, values[there], source


def _filled(contract: Contract, path: str, value: Any, source: Source) -> Contract | None:
    """None where the value does not fit the rest, such as gains for only some of the joints."""
    if path.endswith(".scale") and path.startswith("terms."):
        columns = contract.term_joints(path.split(".")[1])
        value = value if columns else list(value.values())
    elif isinstance(value, dict) and path in PER_JOINT:
        needed = contract.action_joints if path == "action.scale" else contract.joints
        value = {joint: item for joint, item in value.items() if joint in contract.joints}
        if not value.keys() >= set(needed):
            return None
    try:
        return override(contract, {path: value}, source)
    except GkjaxError:
        return None


def _matters(contract: Contract, path: str) -> bool:
    if path.startswith("history."):
        return any(term.history > 1 for term in contract.terms.values())
    if path == "scale_first":
        return any(term.clip for term in contract.terms.values())
    return contract.sources[path] != Source.UNKNOWN and not path.startswith(_NOT_CONTESTED)


def _take_terms(ours: ContractDraft, theirs: ContractDraft) -> ContractDraft:
    other = theirs.contract
    if "terms" not in ours.gaps or not _has_terms(theirs) or other.joints != ours.contract.joints:
        return ours
    sources = {path: source for path, source in other.sources.items() if path.startswith("terms.")}
    return ours.with_terms(other.model_dump(mode="json")["terms"], sources, theirs.origin)


def _strangers(ours: ContractDraft, theirs: ContractDraft, label: str) -> str | None:
    """Sources with no joint in common say nothing of each other."""
    mine, other = ours.contract.joints, theirs.contract.joints
    if "joints" in (*ours.gaps, *theirs.gaps) or any(find(joint, mine) is not None for joint in other):
        return None
    return f"none of the {len(mine)} here is among the {len(other)} in {label}, so nothing else was compared"


def _with_conflicts(
    draft: ContractDraft, contract: Contract, conflicts: dict[str, str], settled: Collection[str]
) -> ContractDraft:
    stated = [path for path in conflicts if contract.sources[path] != Source.UNKNOWN and path not in settled]
    sources = contract.sources | dict.fromkeys(stated, Source.CONFLICTING)
    update = {"sources": sources, "conflicts": contract.conflicts | conflicts}
    return draft.with_contract(contract.model_copy(update=update))


def merge(ours: ContractDraft, theirs: ContractDraft, label: str, settled: Collection[str] = ()) -> ContractDraft:
    """`label` names the second source. A field in `settled` has its disagreement shown, and keeps its source."""
    if text := _strangers(ours, theirs, label):
        return _with_conflicts(ours, ours.contract, {"joints": text}, settled)
    wordless, ours = "terms" in ours.gaps, _take_terms(ours, theirs)
    contract, conflicts = ours.contract, dict(_layout(ours, theirs, label))
    own = _values(contract, contract.joints)
    follows = contract.sources["action.offset"] == Source.DEFAULT
    opened = (*("history.", "scale_first") * wordless, *("action.offset",) * ("default_pose" in ours.gaps))
    for path, value, source in _claims(ours, theirs):
        fillable = contract.sources[path] in _OPEN or path.startswith(opened)
        if fillable and not path.endswith(("kind", "joints")) and (got := _filled(contract, path, value, source)):
            contract, own = got, _values(got, got.joints)
        elif _matters(contract, path) and not (follows and path == "action.offset" and "default_pose" in conflicts):
            if text := _contest(path, own[path], value, label):
                conflicts[path] = text
            elif contract.sources[path].assumed and contract.sources[path] != Source.CONFLICTING:
                confirmed = {} if path == "action.offset" and follows else {path: source}
                contract = contract.model_copy(update={"sources": contract.sources | confirmed})
    if "joints" in conflicts:  # every list of joints then differs, for the one reason
        conflicts = {path: text for path, text in conflicts.items() if not path.endswith(".joints")}
    return _with_conflicts(ours, contract, conflicts, settled)
