"""The one YAML reader: plain data only, bounded in size, and strict where YAML would guess."""

import contextlib
import re
from typing import Any

import yaml

from gkjax.core.errors import InvalidInput
from gkjax.core.files import MIB, PathLike, read_bytes

MAX_BYTES = 4 * MIB
MAX_DEPTH = 32
MAX_NODES = 500_000  # counted with every alias expanded

_TAG = "tag:yaml.org,2002:"
_DECIMAL = r"(?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?"
_SCALARS = {  # YAML 1.2's numbers, so that 1e-3 is a float and 010 is ten
    "int": r"[-+]?[0-9][0-9_]{0,30}$",
    "float": rf"(?:[-+]?{_DECIMAL}|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$",
}
_UNSEEN = {
    r"^ *\t": "a line is indented with a tab, so use spaces",
    "\u00a0": "a line holds a no-break space, so type a plain one",
    "^```": "remove the Markdown fence",
}


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode) and key.tag != _TAG + "merge":
                if key.value in seen:
                    raise _problem(f"{key.value} is given twice; keep one", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Writes lists of scalars on one line, and quotes whatever `_Loader` would read as a number."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_row(self, data: Any) -> yaml.SequenceNode:
        flat = not any(isinstance(item, dict | list | tuple) for item in data)
        return self.represent_sequence(_TAG + "seq", data, flow_style=flat)


class _RowDumper(_Dumper):
    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> yaml.SequenceNode:
        return super().represent_sequence(tag, sequence, flow_style=True)


def _problem(text: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=mark)


def _tuple(loader: _Loader, node: Any) -> list[Any]:
    return loader.construct_sequence(node, deep=True)


def _slice(loader: _Loader, node: Any) -> slice:
    return slice(*loader.construct_sequence(node))


def _refuse_tag(loader: _Loader, node: Any) -> None:
    raise _problem(f"the tag {node.tag.replace(_TAG, '!!')} is not data; write a plain value", node.start_mark)


_Loader.yaml_implicit_resolvers = {
    first: [(tag, rule) for tag, rule in rules if tag.removeprefix(_TAG) in ("bool", "null", "merge")]
    for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _kind, _rule in _SCALARS.items():
    for _side in (_Loader, _Dumper):
        _side.add_implicit_resolver(_TAG + _kind, re.compile(_rule), list("-+.0123456789"))
_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value.replace("_", "")))
_Loader.add_constructor(_TAG + "python/tuple", _tuple)
_Loader.add_constructor(_TAG + "python/object/apply:builtins.slice", _slice)
for _other in (None, _TAG + "binary", _TAG + "timestamp", _TAG + "set", _TAG + "omap", _TAG + "pairs"):
    _Loader.add_constructor(_other, _refuse_tag)  # type: ignore[arg-type]
_Dumper.add_representer(list, _Dumper.represent_row)
_Dumper.add_representer(tuple, _Dumper.represent_row)


def _check_extent(data: bytes) -> None:
    """Refuse deep nesting and alias bombs from the event stream, before anything is built."""
    count = 0
    sizes: dict[str, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise _problem(f"the alias *{event.anchor} contains itself; write it out", event.start_mark)
            count += sizes.get(event.anchor or "", 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor or ""] = count - before
        else:
            count += 1
        if len(opened) > MAX_DEPTH:
            raise _problem(f"nested over {MAX_DEPTH} levels deep; flatten it", event.start_mark)
        if count > MAX_NODES:
            raise _problem(f"expands to over {MAX_NODES} values; remove the aliases", event.start_mark)


def _field_at(data: bytes, mark: Any) -> str:
    """The keys that lead to a place in the text, such as `actions.scale: `."""
    keys: list[str | None] = []  # one for each open collection: "" in a list, and None where a key comes next
    with contextlib.suppress(yaml.YAMLError):
        for event in yaml.parse(data, _Loader):
            is_key = keys[-1:] == [None] and isinstance(event, yaml.NodeEvent)
            if is_key:
                keys[-1] = getattr(event, "value", "") or "?"
            if isinstance(event, yaml.NodeEvent) and event.start_mark and event.start_mark.index >= mark.index:
                break
            if isinstance(event, yaml.CollectionStartEvent):
                keys.append(None if isinstance(event, yaml.MappingStartEvent) else "")
            elif not is_key:
                keys = keys[:-1] if isinstance(event, yaml.CollectionEndEvent) else keys
                keys[-1:] = [key and None for key in keys[-1:]]
    return f"{path:.120}: " if (path := ".".join(filter(None, keys))) else ""


def _unseen_cause(data: bytes, error: yaml.MarkedYAMLError) -> str:
    """A syntax error is often a character that an editor does not show, on that line or the one before."""
    if not isinstance(error, yaml.scanner.ScannerError | yaml.parser.ParserError) or not (mark := error.problem_mark):
        return ""
    near = b"\n".join(data.splitlines()[max(mark.line - 1, 0) : mark.line + 1]).decode(errors="replace")
    return next((f"; {cause}" for pattern, cause in _UNSEEN.items() if re.search(pattern, near, re.MULTILINE)), "")


def read_yaml(path: PathLike, what: str) -> Any:
    """The plain data in a YAML or JSON file. `what` is the key that named the file."""
    return parse_yaml(read_bytes(path, what, MAX_BYTES), path, what)


def parse_yaml(data: bytes, path: PathLike, what: str) -> Any:
    try:
        _check_extent(data)
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        context = f" {error.context}" if error.context else ""
        line = f"{_field_at(data, mark)}line {mark.line + 1}: " if mark else ""
        raise InvalidInput(f"{path}: {line}{error.problem}{context}{_unseen_cause(data, error)}") from None
    except yaml.reader.ReaderError as error:
        raise InvalidInput(f"{path}: not text ({error.reason}); save the {what} as UTF-8 YAML") from None
    except (ValueError, TypeError, KeyError, IndexError, AttributeError) as error:
        raise InvalidInput(f"{path}: a value does not fit its YAML tag ({error}); remove the tag") from None


def dump_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def dump_row(data: Any) -> str:
    """One value on one line."""
    text: str = yaml.dump([data], Dumper=_RowDumper, sort_keys=False, allow_unicode=True, width=MAX_BYTES)
    return text.strip()[1:-1]
