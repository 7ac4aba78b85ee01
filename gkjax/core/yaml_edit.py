"""Changing the values in a YAML file's text, and leaving its comments, order and layout as they are."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from gkjax.core.yaml_io import dump_row

_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_BOM = "\ufeff"


@dataclass
class _Node:
    """A scalar, an alias or a collection, with the span of text that it covers."""

    event: Any  # the parser's event that opens it
    start: int
    end: int
    children: list["_Node"] = field(default_factory=list)  # in a mapping, keys and values take turns

    @property
    def is_block(self) -> bool:
        """Whether it is a collection that is laid out by indentation, and not in brackets."""
        return isinstance(self.event, yaml.CollectionStartEvent) and not self.event.flow_style


class _Entry(NamedTuple):
    """The text of one entry of a mapping."""

    lead: str  # the line breaks, commas and comments between the entry before and this one
    text: str  # from its key to the end of its value, with a comment on the same line


def _same(old: Any, new: Any) -> bool:
    """Unlike `==`, this also compares the order of keys."""
    return repr(old) == repr(new)


class _Editor:
    """Renders each node of a document for its new value, and copies the text of all that has not changed."""

    def __init__(self, text: str) -> None:
        self._text = text
        breaks = list(_LINE_BREAK.finditer(text))
        self._line_starts = [0, *(found.end() for found in breaks), len(text)]
        self._newline = breaks[0].group() if breaks else "\n"
        self._anchored: dict[str, Any] = {}  # each anchor's new value

    def edit(self, old: Any, new: Any) -> str:
        """Return the whole text, changed from the data `old` to the data `new`."""
        root = self._parse()
        return self._splice(0, len(self._text), [(root, self._render(root, old, new))])

    def _offset(self, mark: Any) -> int:
        return int(self._line_starts[mark.line] + mark.column)

    def _line_end(self, offset: int) -> int:
        found = _LINE_BREAK.search(self._text, offset)
        return found.start() if found else len(self._text)

    def _parse(self) -> _Node:
        document = _Node(None, 0, 0)
        open_nodes = [document]
        for event in yaml.parse(self._text, yaml.CSafeLoader):
            if isinstance(event, yaml.NodeEvent):
                node = _Node(event, self._offset(event.start_mark), self._offset(event.end_mark))
                open_nodes[-1].children.append(node)
                if isinstance(event, yaml.CollectionStartEvent):
                    open_nodes.append(node)
            elif isinstance(event, yaml.CollectionEndEvent):
                node = open_nodes.pop()
                node.end = self._line_end(node.children[-1].end) if node.is_block else self._offset(event.end_mark)
        return document.children[0]

    def _splice(self, start: int, end: int, replacements: list[tuple[_Node, str]]) -> str:
        """Return the text from `start` to `end`, with other text in the place of some nodes."""
        pieces = []
        for node, text in replacements:
            pieces.append(self._text[start : node.start])
            pieces.append(text)
            start = node.end
        pieces.append(self._text[start:end])
        return "".join(pieces)

    def _render(self, node: _Node, old: Any, new: Any) -> str:
        """Return the text for the value `new` of a node that now holds `old`."""
        anchor = node.event.anchor
        unchanged = self._text[node.start : node.end]
        if isinstance(node.event, yaml.AliasEvent):
            still_holds = _same(self._anchored.get(anchor or "", old), new)
            return unchanged if still_holds else dump_row(new)
        if anchor:
            self._anchored[anchor] = new

        if isinstance(old, dict) and isinstance(new, dict) and old and old.keys() <= new.keys():
            return self._render_mapping(node, old, new)
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            items = zip(node.children, old, new)
            rendered = [(child, self._render(child, before, after)) for child, before, after in items]
            return self._splice(node.start, node.end, rendered)
        if old == new:
            return unchanged

        if type(old) is int and isinstance(new, float) and new.is_integer():
            new = int(new)
        text = dump_row(new)
        if anchor:
            text = f"&{anchor} {text}"
        if node.is_block or not unchanged:  # it may have begun right at its key's colon or in its key's column
            text = f" {text}"
        return text

    def _entries(self, node: _Node, old: dict[Any, Any], new: dict[Any, Any]) -> tuple[dict[Any, _Entry], int]:
        """Return a mapping's entries by key with the added ones last, and the offset at which the old ones end."""
        keys = node.children[::2]
        values = node.children[1::2]
        name_by_text = {str(name): name for name in old}
        separator = self._newline + " " * keys[0].event.start_mark.column if node.is_block else ", "

        entries: dict[Any, _Entry] = {}
        end = keys[0].start
        for key, value in zip(keys, values):
            name = name_by_text.get(getattr(key.event, "value", ""), key.start)  # a merge key goes by its offset
            lead = self._text[end : key.start] if entries else separator
            end = self._line_end(value.end) if node.is_block else value.end
            replacements = []
            if name in old:
                replacements.append((value, self._render(value, old[name], new[name])))
            entries[name] = _Entry(lead, self._splice(key.start, end, replacements))

        for name, value in new.items():
            comes_from_merge_key = name in old and _same(old[name], value)
            if name not in entries and not comes_from_merge_key:
                entries[name] = _Entry(separator, f"{dump_row(name)}: {dump_row(value)}")
        return entries, end

    def _render_mapping(self, node: _Node, old: dict[Any, Any], new: dict[Any, Any]) -> str:
        """An entry that moves takes along the comments above it and after it."""
        entries, end = self._entries(node, old, new)
        order = list(entries)
        if list(new)[: len(old)] != list(old):
            merge_keys = [name for name in entries if name not in new]
            order = merge_keys + [name for name in new if name in entries]

        first, *others = (entries[name] for name in order)
        body = first.lead.lstrip() if node.is_block else ""
        body += first.text
        body += "".join(entry.lead + entry.text for entry in others)
        return self._text[node.start : node.children[0].start] + body + self._text[end : node.end]


def edit_yaml(text: str, old: Any, new: Any) -> str:
    """Change a YAML document as little as it takes to hold other data.

    Args:
        text: The document.
        old: The plain data that it holds now.
        new: The plain data that it should hold.
    """
    edited = _Editor(text.removeprefix(_BOM)).edit(old, new)
    return _BOM + edited if text.startswith(_BOM) else edited
