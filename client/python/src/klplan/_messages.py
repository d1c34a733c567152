"""The API's messages, to and from plain Python values."""

import numbers
import os
from collections.abc import Iterator, Mapping
from importlib import resources
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, json_format, message_factory, wrappers_pb2
from numpy.typing import ArrayLike

# The content of a model.yaml or a task.yaml, or its path.
Spec = Mapping[str, Any] | str | os.PathLike[str]

_FILES = descriptor_pb2.FileDescriptorSet.FromString(
    resources.files("klplan").joinpath("api.binpb").read_bytes()
)
CLASSES: dict[str, Any] = message_factory.GetMessages(_FILES.file)
METHODS = {
    method.name: (f"/{file.package}.{service.name}/{method.name}", method)
    for file in _FILES.file
    for service in file.service
    for method in service.method
}


def _repeated_fields(scope: str, kinds: Any) -> Iterator[str]:
    for kind in kinds:
        name = f"{scope}.{kind.name}"
        yield from (f"{name}.{f.name}" for f in kind.field if f.label == f.LABEL_REPEATED)
        yield from _repeated_fields(name, kind.nested_type)


_REPEATED = {name for f in _FILES.file for name in _repeated_fields(f.package, f.message_type)}


def is_repeated(field: Any) -> bool:
    return field.full_name in _REPEATED


def _json_of_field(field: Any, value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    kind = field.message_type
    if kind and kind.GetOptions().map_entry and isinstance(value, Mapping):
        entry = kind.fields_by_name["value"]
        return {str(key): _json_of_field(entry, item) for key, item in value.items()}
    if is_repeated(field):
        items = value if isinstance(value, list | tuple | range) else [value]
        return [_json_of_value(field, item) for item in items]
    return _json_of_value(field, value)


def _json_of_value(field: Any, value: Any) -> Any:
    if field.message_type:
        return _json_of_message(field.message_type, value)
    if field.enum_type and isinstance(value, str):
        spelled = [v.name for v in field.enum_type.values if v.name.endswith(f"_{value.upper()}")]
        return spelled[0] if len(spelled) == 1 else value
    if field.type == field.TYPE_STRING and isinstance(value, numbers.Number):
        return str(value)
    return value


def _json_of_message(kind: Any, value: Any) -> Any:
    """Takes the short forms that the command line takes, such as `average:` and `starts: [[0]]`."""
    if value is None:
        return {}
    if isinstance(value, list | tuple | np.ndarray) and len(kind.fields) == 1:
        value = {kind.fields[0].name: value}
    if not isinstance(value, Mapping):
        raise ValueError(f"{kind.name} must be a mapping of {', '.join(kind.fields_by_name)}.")
    known = kind.fields_by_name
    return {k: _json_of_field(known[k], v) if k in known else v for k, v in value.items()}


def make(name: str, /, **fields: Any) -> Any:
    """Refuses an unknown key or a value of the wrong kind. A field that is None is left out."""
    message = CLASSES[name.removeprefix(".")]()
    given = {key: value for key, value in fields.items() if value is not None}
    try:
        return json_format.ParseDict(_json_of_message(message.DESCRIPTOR, given), message)
    except json_format.ParseError as error:
        raise ValueError(str(error)) from None


def add_doubles(message: Any, field: str, doubles: ArrayLike) -> None:
    """Extends a repeated field, numbered below 16, with no Python object for each number.

    On the wire, packed doubles differ from a field of bytes only in their tag.
    """
    if raw := np.asarray(doubles, dtype="<f8").tobytes():
        tag = message.DESCRIPTOR.fields_by_name[field].number << 3 | 2
        wire = wrappers_pb2.BytesValue(value=raw).SerializeToString()
        message.MergeFromString(bytes([tag]) + wire[1:])


def to_dict(message: Any) -> dict[str, Any]:
    """Has the keys of the command line's --json, zero and false values included."""
    result = json_format.MessageToDict(message, preserving_proto_field_name=True)
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            result.setdefault(field.name, {})
        elif is_repeated(field):
            plain = [to_dict(item) for item in value] if field.message_type else []
            result[field.name] = plain or result.get(field.name, [])
        elif field.message_type and field.name in result:
            result[field.name] = to_dict(value)
        elif not field.has_presence:
            result.setdefault(field.name, value)
    return result
