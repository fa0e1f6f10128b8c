"""Between parsed JSON and the author's own types, such as dataclasses."""

import dataclasses
import re
import sys
from collections import Counter, abc, deque
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import cache
from types import NoneType
from typing import Any, get_args, get_origin, is_typeddict
from uuid import UUID

from ._errors import WeirError
from ._hints import annotations_of, is_optional, resolve, unwrap, without_none

Convert = Callable[[Any], Any]
# The hints being worked on, outermost first, so that a recursive one ends.
Enclosing = tuple[Any, ...]

_NATIVE = (Any, object, NoneType, bool, int, float, str)
_LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_DICTS = (dict, abc.Mapping, abc.MutableMapping)
_FROM_SCALAR: dict[type, Convert] = {
    bytes: lambda items: items.encode() if isinstance(items, str) else bytes(_a(list, items)),
    Decimal: lambda number: Decimal(str(number)),
    UUID: UUID,
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    time: time.fromisoformat,
}


def to_json(value: Any) -> Any:
    """One step from a value that JSON lacks towards one that it has."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {name: getattr(value, name) for name in _field_names(value.__class__)}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Decimal | UUID):
        return str(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, bytes | bytearray | deque):
        return list(value)
    raise TypeError(f"JSON has no {type(value).__name__}")


@cache
def _field_names(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]


def converter(hint: Any, enclosing: Enclosing = ()) -> Convert | None:
    """What makes a `hint` from parsed JSON, or None if parsed JSON is one already."""
    hint = unwrap(hint)
    if hint in enclosing:
        return _deferred(hint) if dataclasses.is_dataclass(hint) else None
    choices = [_converter(member, (*enclosing, hint)) for member in without_none(hint)]
    if len(choices) > 1 and any(choices):
        raise WeirError(f"JSON does not say which of `{hint}` it holds; take a dict instead")
    convert = choices[0] if choices else None
    if convert is None or not is_optional(hint):
        return convert
    return lambda value: None if value is None else convert(value)


def _deferred(hint: Any) -> Convert:
    make = cache(lambda: converter(hint) or _same)
    return lambda value: make()(value)


def _converter(hint: Any, enclosing: Enclosing) -> Convert | None:
    cls, arguments = get_origin(hint) or hint, get_args(hint)
    if cls in _NATIVE or not isinstance(cls, type):
        return None
    if cls in _FROM_SCALAR:
        return _FROM_SCALAR[cls]
    if issubclass(cls, Enum):
        return cls
    if dataclasses.is_dataclass(cls):
        return _deferred(cls) if cls in enclosing[:-1] else _dataclass(cls, (*enclosing, cls))
    if is_typeddict(cls):
        return _typed_dict(cls, enclosing)
    if issubclass(cls, tuple):
        return _tuple(cls, arguments, enclosing)
    if cls in (*_LISTS, set, frozenset, deque):
        return _sequence(cls, converter(arguments[0], enclosing) if arguments else None)
    if cls in (*_DICTS, Counter):
        return _mapping(cls, arguments, enclosing)
    raise WeirError(f"cannot read a `{cls.__name__}` from JSON; use a dataclass or a dict")


def _same(value: Any) -> Any:
    return value


def _a(cls: type, value: Any) -> Any:
    if not isinstance(value, cls):
        raise TypeError(f"expected a {cls.__name__}, not {type(value).__name__}")
    return value


def _members(cls: type, enclosing: Enclosing) -> dict[str, Convert]:
    """The fields of a class that need converting."""
    found = {}
    for base in reversed(cls.__mro__):
        namespace = {**vars(sys.modules[base.__module__]), cls.__name__: cls}
        for name, annotation in annotations_of(base).items():
            if not re.match(r"(typing\.)?ClassVar\b", str(annotation)):
                found[name] = converter(resolve(annotation, namespace), enclosing)
    return {name: convert for name, convert in found.items() if convert}


def _convert_members(members: dict[str, Convert], value: dict[str, Any]) -> dict[str, Any]:
    for name, convert in members.items():
        if name in value:
            value[name] = convert(value[name])
    return value


def _dataclass(cls: Any, enclosing: Enclosing) -> Convert:
    members = _members(cls, enclosing)
    passed = {field.name for field in dataclasses.fields(cls) if field.init}
    assigned = [field.name for field in dataclasses.fields(cls) if not field.init]

    def convert(value: Any) -> Any:
        value = _convert_members(members, _a(dict, value))
        if value.keys() <= passed:
            return cls(**value)
        made = cls(**{name: item for name, item in value.items() if name in passed})
        for name in assigned:
            if name in value:
                object.__setattr__(made, name, value[name])
        return made

    return convert


def _typed_dict(cls: type, enclosing: Enclosing) -> Convert | None:
    if cls in enclosing[:-1] or not (members := _members(cls, (*enclosing, cls))):
        return None
    return lambda value: _convert_members(members, _a(dict, value))


def _tuple(cls: Any, arguments: tuple[Any, ...], enclosing: Enclosing) -> Convert | None:
    if hasattr(cls, "_fields"):
        members = _members(cls, enclosing)

        def named(value: Any) -> Any:
            fields = value if isinstance(value, dict) else cls(*_a(list, value))._asdict()
            return cls(**_convert_members(members, fields))

        return named
    if not arguments or arguments[-1] is ...:
        return _sequence(tuple, converter(arguments[0], enclosing) if arguments else None)
    parts = [converter(argument, enclosing) or _same for argument in arguments]
    return lambda items: tuple(part(item) for part, item in zip(parts, items, strict=True))


def _sequence(cls: Any, item: Convert | None) -> Convert | None:
    if cls in _LISTS and item is None:
        return None
    make = list if cls in _LISTS else cls
    return lambda items: make(map(item or _same, _a(list, items)))


def _mapping(cls: Any, arguments: tuple[Any, ...], enclosing: Enclosing) -> Convert | None:
    key_hint, item_hint = (*arguments, Any, Any)[:2]
    # JSON writes the keys of an object as text, even those that were numbers.
    key = key_hint if key_hint in (int, float) else converter(key_hint, enclosing)
    item = converter(item_hint, enclosing)
    if cls in _DICTS and key is None and item is None:
        return None
    make, key, each = dict if cls in _DICTS else cls, key or _same, item or _same
    return lambda value: make({key(name): each(part) for name, part in _a(dict, value).items()})
