"""Reads type annotations."""

import inspect
import re
import sys
from collections.abc import Callable
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, NewType, Union, get_args, get_origin, get_type_hints

# From 3.14, reading annotations evaluates them, and fails on a name that is not defined.
if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    def signature_of(function: Callable[..., Any]) -> inspect.Signature:
        return inspect.signature(function, annotation_format=Format.FORWARDREF)

    def annotations_of(cls: type) -> dict[str, Any]:
        return get_annotations(cls, format=Format.FORWARDREF)
else:
    signature_of = inspect.signature
    annotations_of = inspect.get_annotations


def resolve(annotation: Any, namespace: dict[str, Any]) -> Any:
    """Evaluates quoted names. A name that only type checkers can see stands for any value."""
    holder = SimpleNamespace(__annotations__={"hint": annotation})
    try:
        return unwrap(get_type_hints(holder, namespace)["hint"])
    except NameError:
        text = getattr(annotation, "__forward_arg__", str(annotation))
        optional = re.search(r"^(typing\.)?Optional\[|^None *\||\| *None$", text)
        return object | None if optional else Any


def unwrap(hint: Any) -> Any:
    """Looks through aliases, `NewType` and `Annotated`."""
    if isinstance(hint, NewType):
        return unwrap(hint.__supertype__)
    if get_origin(hint) is Annotated:
        return unwrap(get_args(hint)[0])
    if type(hint).__name__ == "TypeAliasType":
        return unwrap(hint.__value__)
    return hint


def members(hint: Any) -> tuple[Any, ...]:
    """The alternatives of a union, or else the hint alone."""
    hint = unwrap(hint)
    if get_origin(hint) in (Union, UnionType):
        return tuple(member for argument in get_args(hint) for member in members(argument))
    return (hint,)


def is_optional(hint: Any) -> bool:
    return NoneType in members(hint)


def without_none(hint: Any) -> list[Any]:
    return [member for member in members(hint) if member is not NoneType]
