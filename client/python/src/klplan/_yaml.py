"""Reads a YAML file as the command line does (client/files/yaml.cc).

A scalar is text until its field gives it a type, so the name `1.10` is not the number 1.1.
"""

import codecs
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from klplan._messages import is_repeated

_MAX_FILE_SIZE = 1 << 20
_MAX_ALIAS_EXPANSION_SIZE = 4 << 20
_MAX_NESTING_DEPTH = 2000  # yaml-cpp's limit. The scanner's time is quadratic in the depth.
_NULL_TEXTS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"))
    for word in words.split()
    for spelling in (word, word.upper(), word.capitalize())
}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_WHOLE_NUMBER = re.compile(r"\s*\+?0*(\d{1,10})\s*", re.ASCII)


@dataclass
class _Node:
    line: int
    text: str | None = None  # Of a scalar that is not null.
    children: "list[_Node] | None" = None  # Of a mapping, keys and values alternate.
    is_mapping: bool = False
    size: int = 1  # With the bytes of a scalar, and the children after alias expansion.
    is_open: bool = False

    @property
    def is_null(self) -> bool:
        return self.text is None and self.children is None

    @property
    def is_sequence(self) -> bool:
        return self.children is not None and not self.is_mapping


def _make_error(node: _Node, message: str) -> ValueError:
    return ValueError(f"line {node.line}: {message}")


def _compose_documents(text: str) -> list[_Node]:
    """Aliases share their nodes, so time and memory are linear in the text."""
    documents: list[_Node] = []
    open_nodes = [_Node(1, children=documents)]
    anchors: dict[str, _Node] = {}
    alias_size = 0
    for event in yaml.parse(text, yaml.CBaseLoader):
        node = _Node(event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            target = anchors.get(event.anchor)
            if target is None or target.is_open:
                raise _make_error(node, "an alias refers to no node, or to one that contains it.")
            alias_size += target.size
            if alias_size > _MAX_ALIAS_EXPANSION_SIZE:
                limit = _MAX_ALIAS_EXPANSION_SIZE >> 20
                raise _make_error(node, f"the aliases expand to more than {limit} MiB.")
            node = target
        elif isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent):
            if event.anchor:
                anchors[event.anchor] = node
            if isinstance(event, yaml.CollectionStartEvent):
                if len(open_nodes) > _MAX_NESTING_DEPTH:
                    raise _make_error(node, f"nesting is over {_MAX_NESTING_DEPTH} levels deep.")
                node.children, node.is_open = [], True
                node.is_mapping = isinstance(event, yaml.MappingStartEvent)
                open_nodes.append(node)
                continue
            if event.style or event.tag or event.value not in _NULL_TEXTS:
                node.text = event.value
                node.size += len(event.value.encode())
        elif isinstance(event, yaml.CollectionEndEvent):
            node = open_nodes.pop()
            node.is_open = False
        else:
            continue
        parent = open_nodes[-1]
        assert parent.children is not None
        parent.children.append(node)
        parent.size += node.size
    return [document for document in documents if not document.is_null]


def _list_entries(mapping: _Node) -> list[tuple[_Node, _Node]]:
    """The mapping's own entries, then those that `<<` merges under keys not yet present."""
    entries: list[tuple[_Node, _Node]] = []
    sources: list[_Node] = []
    children = mapping.children or []
    for key, value in zip(children[::2], children[1::2], strict=True):
        if key.text == "<<" and value.children is not None:
            sources += value.children if value.is_sequence else [value]
        else:
            entries.append((key, value))
    present_keys = {key.text for key, _ in entries}
    for source in sources:
        if not source.is_mapping:
            raise _make_error(source, "<< needs a mapping, or a list of mappings.")
        merged = [entry for entry in _list_entries(source) if entry[0].text not in present_keys]
        present_keys.update(key.text for key, _ in merged)
        entries += merged
    return entries


def _convert_scalar(node: _Node, text: str, field: Any) -> Any:
    if field.type == field.TYPE_DOUBLE:
        match = _NUMBER.fullmatch(text)
        # The command line refuses underflow to zero too.
        if match and math.isfinite(number := float(text)) and (number or not match[1].strip("0.")):
            return number
        expected = "a finite number, with a point for decimals"
    elif field.type == field.TYPE_UINT32:
        match = _WHOLE_NUMBER.fullmatch(text)
        if match and int(match[1]) < 1 << 32:
            return int(match[1])
        expected = "a whole number"
    elif field.type == field.TYPE_BOOL:
        if text in _BOOLEANS:
            return _BOOLEANS[text]
        expected = "true or false"
    else:
        return text
    raise _make_error(node, f'{field.name} must be {expected}, not "{text[:120]}".')


def _convert_value(node: _Node, field: Any) -> Any:
    if field.message_type:
        return _convert_message(node, field.message_type)
    if node.is_null:
        raise _make_error(node, f"{field.name} has no value.")
    if node.text is None:
        raise _make_error(node, f"{field.name} needs a single value. Put an expression in quotes.")
    return _convert_scalar(node, node.text, field)


def _convert_map(node: _Node, field: Any) -> dict[Any, Any]:
    if not node.is_mapping:
        raise _make_error(node, f"{field.name} needs names with values, as in {{name: 1}}.")
    key_field, value_field = field.message_type.fields
    result = {}
    for key, value in _list_entries(node):
        name = _convert_value(key, key_field)
        if name in result:
            raise _make_error(key, f'"{name}" is given twice.')
        result[name] = _convert_value(value, value_field)
    return result


def _convert_field(node: _Node, field: Any) -> Any:
    if field.message_type and field.message_type.GetOptions().map_entry:
        return _convert_map(node, field)
    if not is_repeated(field):
        return _convert_value(node, field)
    items = (node.children or []) if node.is_sequence or node.is_null else [node]
    return [_convert_value(item, field) for item in items]


def _convert_message(node: _Node, descriptor: Any) -> dict[str, Any]:
    fields = list(descriptor.fields)
    if node.is_sequence and len(fields) == 1:
        return {fields[0].name: _convert_field(node, fields[0])}
    if node.text is not None and fields and fields[0].name == "task":
        return {"task": node.text}
    if not node.is_mapping and not node.is_null:
        raise _make_error(node, "keys with values are needed here.")
    fields_by_key = {
        key: field for field in fields for key in (field.name, field.json_name.lower())
    }
    result = {}
    for key, value in _list_entries(node):
        field = fields_by_key.get((key.text or "").lower())
        if field is None:
            known_keys = ", ".join(descriptor.fields_by_name) or "none"
            raise _make_error(key, f'unknown key "{key.text}". The keys here are {known_keys}.')
        if field.name in result:
            raise _make_error(key, f"{field.name} is given twice.")
        result[field.name] = _convert_field(value, field)
    return result


def _parse_yaml(data: bytes, descriptor: Any) -> dict[str, Any]:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    documents = _compose_documents(text.replace("\N{NO-BREAK SPACE}", " "))
    if not documents:
        raise ValueError("line 1: the file is empty.")
    if len(documents) > 1:
        raise _make_error(documents[1], 'a second document starts here. Remove the "---".')
    return _convert_message(documents[0], descriptor)


def read_yaml(path: Path, descriptor: Any) -> dict[str, Any]:
    """Returns the fields of a message of type `descriptor`, or raises ValueError with the line."""
    with path.open("rb") as file:
        data = file.read(_MAX_FILE_SIZE + 1)
    if len(data) > _MAX_FILE_SIZE:
        raise ValueError(f"{path} is over the limit of {_MAX_FILE_SIZE >> 20} MiB.")
    try:
        return _parse_yaml(data, descriptor)
    except ValueError as error:
        raise ValueError(f"{path} {error}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path} is not YAML: {error}") from None
