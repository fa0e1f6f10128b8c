"""Between parsed JSON and the author's own types, such as dataclasses."""

import dataclasses
import re
import sys
from collections import Counter, abc, deque
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Any, get_args, get_origin, is_typeddict
from uuid import UUID

from ._errors import WeirError
from ._hints import annotations_of, is_optional, resolve, unwrap, without_none
from ._scalars import CHECKS, CONVERSIONS, Convert, expect, finite, with_floats

# The hints being worked on, outermost first, so that a recursive one ends.
Enclosing = tuple[Any, ...]
# What converting raises for a value that does not fit.
MISFITS = (ValueError, TypeError, ArithmeticError)

_LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_DICTS = (dict, abc.Mapping, abc.MutableMapping)
# The type that each check passes unchanged, so that it need not be called.
_PASSED = {check: cls for cls, check in CHECKS.items()}


def to_json(value: Any) -> Any:
    """One step from a value that JSON lacks towards one that it has."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {name: getattr(value, name) for name in _field_names(value.__class__)}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Decimal):
        return str(finite(value))
    if isinstance(value, UUID):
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


def any_dict(value: Any) -> Any:
    """The whole conversion for a dict whose members may be anything."""
    return expect(dict, value)


def members_read(hint: Any) -> frozenset[str] | None:
    """The names beyond which a dataclass reads nothing, or None for any other hint."""
    cls, *others = without_none(hint) or [None]
    if others or not isinstance(cls, type) or not dataclasses.is_dataclass(cls):
        return None
    return frozenset(name for base in cls.__mro__ for name in annotations_of(base))


def converter(hint: Any, *, whole: bool) -> tuple[Convert | None, bool]:
    """What makes a `hint` from parsed JSON, or None if any JSON is one already.

    The flag says that fractions must be parsed as decimals, since a `float` would round them.
    With `whole`, a member that a dataclass does not name is an error.
    """
    builder = _Builder(whole, None)
    convert = builder.build(hint, ())
    if Decimal in builder.converted:
        return _Builder(whole, with_floats).build(hint, ()), True
    return convert, False


class _Builder:
    def __init__(self, whole: bool, untyped: Convert | None) -> None:
        self._whole, self._untyped = whole, untyped
        # Each class met so far that parsed JSON does not have.
        self.converted: list[type] = []

    def build(self, hint: Any, enclosing: Enclosing) -> Convert | None:
        hint = unwrap(hint)
        if hint in enclosing:
            return self._deferred(hint)
        members, before = without_none(hint), len(self.converted)
        choices = [self._single(member, (*enclosing, hint)) for member in members]
        if len(choices) > 1 and len(self.converted) > before:
            raise WeirError(f"JSON does not say which of `{hint}` it holds; take a dict instead")
        if not choices or self._untyped in choices:
            return self._untyped
        convert = choices[0] if len(choices) == 1 else _union(hint, choices)
        return _optional(convert) if is_optional(hint) else convert

    def _deferred(self, hint: Any) -> Convert:
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            self.converted.append(hint)
        make = cache(lambda: self.build(hint, ()) or _same)
        return lambda value: make()(value)

    def _single(self, hint: Any, enclosing: Enclosing) -> Convert | None:
        cls, arguments = get_origin(hint) or hint, get_args(hint)
        if cls in (Any, object) or not isinstance(cls, type):
            return self._untyped
        if cls in CHECKS:
            return CHECKS[cls]
        if cls in enclosing[:-1]:
            return self._deferred(cls)
        if is_typeddict(cls):
            members = self._members(cls, (*enclosing, cls))
            return lambda value: self._convert_members(members, expect(dict, value))
        if cls not in (*_LISTS, *_DICTS):
            self.converted.append(cls)
        if cls in CONVERSIONS:
            return CONVERSIONS[cls]
        if issubclass(cls, Enum):
            return lambda value: cls(with_floats(value))
        if dataclasses.is_dataclass(cls):
            return self._dataclass(cls, (*enclosing, cls))
        if issubclass(cls, tuple):
            return self._tuple(cls, arguments, enclosing)
        if cls in (*_LISTS, set, frozenset, deque):
            return _sequence(cls, self.build(arguments[0] if arguments else Any, enclosing))
        if cls in (*_DICTS, Counter):
            return self._mapping(cls, arguments, enclosing)
        raise WeirError(f"cannot read a `{cls.__name__}` from JSON; use a dataclass or a dict")

    def _members(self, cls: type, enclosing: Enclosing) -> dict[str, Convert | None]:
        found = {}
        for base in reversed(cls.__mro__):
            namespace = {**vars(sys.modules[base.__module__]), cls.__name__: cls}
            for name, annotation in annotations_of(base).items():
                if not re.match(r"(typing\.)?ClassVar\b", str(annotation)):
                    found[name] = self.build(resolve(annotation, namespace), enclosing)
        return found

    def _convert_members(
        self, members: dict[str, Convert | None], value: dict[str, Any]
    ) -> dict[str, Any]:
        find, untyped = members.get, self._untyped
        try:
            for name, item in value.items():
                if (convert := find(name, untyped)) and _PASSED.get(convert) is not type(item):
                    value[name] = convert(item)
        except MISFITS as error:
            raise ValueError(f"`{name}`: {error}") from error
        return value

    def _dataclass(self, cls: Any, enclosing: Enclosing) -> Convert:
        members, fields = self._members(cls, enclosing), dataclasses.fields(cls)
        for field in fields:
            if field.default is None:
                members[field.name] = _optional(members.get(field.name))
        passed = {field.name for field in fields if field.init}
        assigned = {field.name for field in fields if not field.init}

        def convert(value: Any) -> Any:
            value = self._convert_members(members, expect(dict, value))
            if value.keys() <= passed:
                return cls(**value)
            made = cls(**{name: item for name, item in value.items() if name in passed})
            if self._whole and (lost := value.keys() - passed - assigned):
                raise ValueError(f"`{cls.__name__}` would lose `{min(lost)}`")
            for name in assigned & value.keys():
                object.__setattr__(made, name, value[name])
            return made

        return convert

    def _tuple(self, cls: Any, arguments: tuple[Any, ...], enclosing: Enclosing) -> Convert:
        if hasattr(cls, "_fields"):
            members = self._members(cls, enclosing)

            def named(value: Any) -> Any:
                fields = value if isinstance(value, dict) else cls(*expect(list, value))._asdict()
                return cls(**self._convert_members(members, fields))

            return named
        if not arguments or arguments[-1] is ...:
            return _sequence(tuple, self.build(arguments[0] if arguments else Any, enclosing))
        parts = [self.build(argument, enclosing) or _same for argument in arguments]
        return lambda items: tuple(
            part(item) for part, item in zip(parts, expect(list, items), strict=True)
        )

    def _mapping(self, cls: Any, arguments: tuple[Any, ...], enclosing: Enclosing) -> Convert:
        key_hint, item_hint = map(unwrap, (*arguments, Any, Any)[:2])
        # JSON writes the keys of an object as text, even those that were numbers.
        key: Convert | None = None
        if key_hint in (int, float):
            self.converted.append(key_hint)
            key = key_hint
        elif key_hint is not str:
            key = self.build(key_hint, enclosing)
        item = self.build(item_hint, enclosing)
        if cls in _DICTS and key is None and item is None:
            return any_dict
        make, name, each = dict if cls in _DICTS else cls, key or _same, item or _same
        return lambda value: make({name(k): each(v) for k, v in expect(dict, value).items()})


def _same(value: Any) -> Any:
    return value


def _optional(convert: Convert | None) -> Convert | None:
    return convert and (lambda value: None if value is None else convert(value))


def _union(hint: Any, choices: list[Convert | None]) -> Convert:
    """For alternatives that parsed JSON has already, and so only need checking."""
    exact = {member for member in without_none(hint) if member in CHECKS}

    def convert(value: Any) -> Any:
        value = with_floats(value)
        if type(value) in exact:
            return value
        for choice in filter(None, choices):
            with suppress(*MISFITS):
                return choice(value)
        raise TypeError(f"expected {hint}, not {type(value).__name__}")

    return convert


def _sequence(cls: Any, item: Convert | None) -> Convert:
    if cls in _LISTS and item is None:
        return lambda items: expect(list, items)
    make = list if cls in _LISTS else cls
    return lambda items: make(map(item or _same, expect(list, items)))
