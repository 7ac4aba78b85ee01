"""Changing the values in a YAML file's text, and leaving its comments, order and layout as they are."""

import itertools
import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from gkjax.core.yaml_io import dump_row

_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_BOM = "\ufeff"


@dataclass
class _Node:
    event: Any
    start: int
    end: int
    children: list["_Node"] = field(default_factory=list)  # a mapping's keys and values take turns

    @property
    def is_block(self) -> bool:
        return isinstance(self.event, yaml.CollectionStartEvent) and not self.event.flow_style


def _same(old: Any, new: Any) -> bool:
    return repr(old) == repr(new)  # which also compares the order of keys


class _Editor:
    def __init__(self, text: str) -> None:
        self.text = text
        self._lines = [0, *(found.end() for found in _BREAK.finditer(text)), len(text)]
        self._newline = found.group() if (found := _BREAK.search(text)) else "\n"
        self._anchored: dict[str, Any] = {}  # each anchor's new value

    def parse(self) -> _Node:
        opened = [_Node(None, 0, 0)]
        for event in yaml.parse(self.text, yaml.CSafeLoader):
            start, end = (self._lines[mark.line] + mark.column for mark in (event.start_mark, event.end_mark))  # type: ignore[union-attr]
            if isinstance(event, yaml.NodeEvent):
                opened[-1].children.append(node := _Node(event, start, end))
                if isinstance(event, yaml.CollectionStartEvent):
                    opened.append(node)
            elif isinstance(event, yaml.CollectionEndEvent):
                node = opened.pop()
                node.end = self._line_end(node.children[-1].end) if node.is_block else end
        return opened[0].children[0]

    def _line_end(self, index: int) -> int:
        return found.start() if (found := _BREAK.search(self.text, index)) else len(self.text)

    def _filled(self, start: int, end: int, parts: list[tuple[_Node, str]]) -> str:
        pieces = []
        for node, text in parts:
            pieces += [self.text[start : node.start], text]
            start = node.end
        return "".join(pieces) + self.text[start:end]

    def render(self, node: _Node, old: Any, new: Any) -> str:
        """The node's text for the value `new`."""
        event, as_it_is = node.event, self.text[node.start : node.end]
        if isinstance(event, yaml.AliasEvent):
            return as_it_is if _same(self._anchored.get(event.anchor or "", old), new) else dump_row(new)
        if event.anchor:
            self._anchored[event.anchor] = new
        if isinstance(old, dict) and isinstance(new, dict) and old and old.keys() <= new.keys():
            return self._mapping(node, old, new)
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            items = [(item, self.render(item, a, b)) for item, a, b in zip(node.children, old, new)]
            return self._filled(node.start, node.end, items)
        if old == new:
            return as_it_is
        whole = type(old) is int and isinstance(new, float) and new.is_integer()
        anchor = f"&{event.anchor} " if event.anchor else ""
        return " " * (node.is_block or not as_it_is) + anchor + dump_row(int(new) if whole else new)

    def _mapping(self, node: _Node, old: dict[Any, Any], new: dict[Any, Any]) -> str:
        """An entry moves with the comments above it and after it."""
        keys, values, names = node.children[::2], node.children[1::2], {str(name): name for name in old}
        between = self._newline + " " * keys[0].event.start_mark.column if node.is_block else ", "
        entries: dict[Any, tuple[str, str]] = {}
        end = keys[0].start
        for key, value in zip(keys, values):
            name = names.get(getattr(key.event, "value", ""), key.start)  # a merge key has no name
            lead = self.text[end : key.start] if entries else between
            end = self._line_end(value.end) if node.is_block else value.end
            parts = [(value, self.render(value, old[name], new[name]))] if name in old else []
            entries[name] = lead, self._filled(key.start, end, parts)
        for name, value in new.items():
            if name not in entries and not (name in old and _same(old[name], value)):
                entries[name] = between, f"{dump_row(name)}: {dump_row(value)}"
        moved = list(new)[: len(old)] != list(old)
        order = [name for name in entries if name not in new] + [name for name in new if name in entries]
        (lead, first), *rest = (entries[name] for name in (order if moved else entries))
        body = (lead.lstrip() if node.is_block else "") + first + "".join(itertools.chain(*rest))
        return self.text[node.start : keys[0].start] + body + self.text[end : node.end]


def edit_yaml(text: str, old: Any, new: Any) -> str:
    """`text`, which holds the data `old`, changed as little as it takes to hold `new`."""
    editor = _Editor(text.removeprefix(_BOM))
    root = editor.parse()
    edited = editor.text[: root.start] + editor.render(root, old, new) + editor.text[root.end :]
    return _BOM * text.startswith(_BOM) + edited
