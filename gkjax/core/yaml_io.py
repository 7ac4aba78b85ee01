"""The one YAML reader and writer: plain data only, bounded in size, and strict where YAML would guess."""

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
# The numbers of YAML 1.2, in which 1e-3 is a float and 010 is ten. PyYAML's own are those of YAML 1.1.
_NUMBER_PATTERNS = {
    "int": r"[-+]?[0-9][0-9_]{0,30}$",
    "float": rf"(?:[-+]?{_DECIMAL}|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$",
}
# Causes of syntax errors that are easy to overlook in an editor, by the pattern that finds each.
_HIDDEN_CAUSES = {
    r"^ *\t": "a line is indented with a tab, so use spaces",
    "\u00a0": "a line holds a no-break space, so type a plain one",
    "^```": "remove the Markdown fence",
}


def _problem(text: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=mark)


class _Loader(yaml.CSafeLoader):
    """Refuses a key that is given twice, where PyYAML would silently keep the last."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """Check the keys of a mapping, and then build it."""
        pairs = node.value if isinstance(node, yaml.MappingNode) else ()
        seen = set()
        for key, _ in pairs:
            if isinstance(key, yaml.ScalarNode) and key.tag != _TAG + "merge":
                if key.value in seen:
                    raise _problem(f"{key.value} is given twice; keep one", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Writes lists of scalars on one line, and quotes any text that `_Loader` would read as a number."""

    def ignore_aliases(self, data: Any) -> bool:
        """Write a value out each time that it occurs."""
        return True

    def represent_row(self, data: Any) -> yaml.SequenceNode:
        """Represent a list or a tuple, in brackets if it holds only scalars."""
        is_flat = not any(isinstance(item, dict | list | tuple) for item in data)
        return self.represent_sequence(_TAG + "seq", data, flow_style=is_flat)


class _RowDumper(_Dumper):
    """Writes everything on one line."""

    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> yaml.SequenceNode:
        """Represent a list in brackets, which puts all that it holds in brackets too."""
        return super().represent_sequence(tag, sequence, flow_style=True)


def _construct_int(loader: _Loader, node: Any) -> int:
    return int(node.value.replace("_", ""))


def _construct_tuple(loader: _Loader, node: Any) -> list[Any]:
    return loader.construct_sequence(node, deep=True)


def _construct_slice(loader: _Loader, node: Any) -> slice:
    return slice(*loader.construct_sequence(node))


def _refuse_tag(loader: _Loader, node: Any) -> None:
    raise _problem(f"the tag {node.tag.replace(_TAG, '!!')} is not data; write a plain value", node.start_mark)


def _configure() -> None:
    """Set the scalars and tags that the loader and the dumper know."""
    kept = (_TAG + "bool", _TAG + "null", _TAG + "merge")
    _Loader.yaml_implicit_resolvers = {}
    for first_letter, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items():
        _Loader.yaml_implicit_resolvers[first_letter] = [(tag, rule) for tag, rule in resolvers if tag in kept]
    for kind, pattern in _NUMBER_PATTERNS.items():
        for side in (_Loader, _Dumper):
            side.add_implicit_resolver(_TAG + kind, re.compile(pattern), list("-+.0123456789"))

    _Loader.add_constructor(_TAG + "int", _construct_int)
    # Isaac Lab writes these two Python tags.
    _Loader.add_constructor(_TAG + "python/tuple", _construct_tuple)
    _Loader.add_constructor(_TAG + "python/object/apply:builtins.slice", _construct_slice)
    for kind in ("binary", "timestamp", "set", "omap", "pairs"):
        _Loader.add_constructor(_TAG + kind, _refuse_tag)
    _Loader.add_constructor(None, _refuse_tag)  # type: ignore[arg-type]  # None stands for every other tag

    _Dumper.add_representer(list, _Dumper.represent_row)
    _Dumper.add_representer(tuple, _Dumper.represent_row)


_configure()


def _check_extent(data: bytes) -> None:
    """Refuse deep nesting and alias bombs from the parser's events, before any value is built."""
    count = 0
    size_by_anchor: dict[str, int] = {}
    open_collections: list[tuple[str | None, int]] = []  # each one's anchor, and the count at which it opened
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_collections):
                raise _problem(f"the alias *{event.anchor} contains itself; write it out", event.start_mark)
            count += size_by_anchor.get(event.anchor or "", 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, count))
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, count_before = open_collections.pop()
            size_by_anchor[anchor or ""] = count - count_before
        else:
            count += 1
        if len(open_collections) > MAX_DEPTH:
            raise _problem(f"nested over {MAX_DEPTH} levels deep; flatten it", event.start_mark)
        if count > MAX_NODES:
            raise _problem(f"expands to over {MAX_NODES} values; remove the aliases", event.start_mark)


def _field_at(data: bytes, mark: Any) -> str:
    """Return the keys that lead to a place in the text, such as `actions.scale`. They may be none."""
    # One entry for each open collection: "" in a list, and in a mapping the current key, or None if a key is next.
    keys: list[str | None] = []
    with contextlib.suppress(yaml.YAMLError):
        for event in yaml.parse(data, _Loader):
            is_node = isinstance(event, yaml.NodeEvent)
            is_key = is_node and keys[-1:] == [None]
            if is_key:
                keys[-1] = getattr(event, "value", "") or "?"
            if is_node and event.start_mark and event.start_mark.index >= mark.index:
                break
            if isinstance(event, yaml.MappingStartEvent):
                keys.append(None)
            elif isinstance(event, yaml.SequenceStartEvent):
                keys.append("")
            elif not is_key:
                if isinstance(event, yaml.CollectionEndEvent):
                    keys.pop()
                if keys and keys[-1]:  # a mapping's value has ended
                    keys[-1] = None
    return ".".join(key for key in keys if key)


def _hidden_cause(data: bytes, error: yaml.MarkedYAMLError) -> str | None:
    """Look for a common cause of a syntax error on its line and on the line before."""
    mark = error.problem_mark
    if not mark or not isinstance(error, yaml.scanner.ScannerError | yaml.parser.ParserError):
        return None
    lines = data.splitlines()[max(mark.line - 1, 0) : mark.line + 1]
    nearby = b"\n".join(lines).decode(errors="replace")
    for pattern, cause in _HIDDEN_CAUSES.items():
        if re.search(pattern, nearby, re.MULTILINE):
            return cause
    return None


def _describe(data: bytes, error: yaml.MarkedYAMLError) -> str:
    """Word an error as `field: line N: problem; likely cause`, with as many of these parts as are known."""
    text = str(error.problem)
    if error.context:
        text += f" {error.context}"
    mark = error.problem_mark or error.context_mark
    if mark:
        text = f"line {mark.line + 1}: {text}"
        field = _field_at(data, mark)
        if field:
            text = f"{field:.120}: {text}"
    cause = _hidden_cause(data, error)
    return f"{text}; {cause}" if cause else text


def read_yaml(path: PathLike, what: str) -> Any:
    """Return the plain data in a YAML or JSON file. `what` says what the file should be, such as "contract"."""
    return parse_yaml(read_bytes(path, what, MAX_BYTES), path, what)


def parse_yaml(data: bytes, path: PathLike, what: str) -> Any:
    """Return the plain data in the content of a YAML or JSON file. `path` and `what` are used in refusals."""
    try:
        _check_extent(data)
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        raise InvalidInput(f"{path}: {_describe(data, error)}") from None
    except yaml.reader.ReaderError as error:
        raise InvalidInput(f"{path}: not text ({error.reason}); save the {what} as UTF-8 YAML") from None
    except (ValueError, TypeError, KeyError, IndexError, AttributeError) as error:
        raise InvalidInput(f"{path}: a value does not fit its YAML tag ({error}); remove the tag") from None


def dump_yaml(data: Any) -> str:
    """Return plain data as a YAML document, with its keys in their own order."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def dump_row(data: Any) -> str:
    """Return one value as YAML on one line."""
    bracketed: str = yaml.dump([data], Dumper=_RowDumper, sort_keys=False, allow_unicode=True, width=MAX_BYTES)
    return bracketed.strip()[1:-1]
