"""Works out what each parameter of the author's function asks for."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any, Optional, cast, get_args, get_origin

from ._codec import Decode, decoder
from ._context import Context
from ._errors import WeirError
from ._hints import is_optional, resolve, signature_of
from ._node import Node
from ._processor import Processor
from ._store import Store, Table

Function = Callable[..., Any]
# Takes the context, then every argument that the function's kind offers.
Invoke = Callable[..., Any]
# Finds one parameter's value, from the same.
Supply = Callable[[Context, tuple[Any, ...]], Any]

_CONTEXT, _KEY, _SETTINGS, _STORE = "ctx", "key", "settings", "store"


class Signature:
    """`offered` names the arguments of the function's kind. It may take only the first few."""

    def __init__(self, function: Function, *offered: str, has_stores: bool = False) -> None:
        self._function, self._offered = function, offered
        self.name = getattr(function, "__name__", repr(function))
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise WeirError(f"`{self.name}` cannot be async: a plugin has nothing to wait for")
        signature = signature_of(function)
        namespace = getattr(inspect.unwrap(function), "__globals__", {})
        self.returns = _hint(signature.return_annotation, namespace)
        self._arguments: list[Parameter] = []
        # Each with an argument's index, or else with one of the names above.
        self._parameters: list[tuple[Parameter, int | str]] = []
        for written in signature.parameters.values():
            parameter = written.replace(annotation=_hint(written.annotation, namespace))
            if (source := self._source(parameter, has_stores)) is not None:
                self._parameters.append((parameter, source))

    def _source(self, parameter: Parameter, has_stores: bool) -> int | str | None:
        name, cls = parameter.name, get_origin(parameter.annotation) or parameter.annotation
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            return None
        if cls in (Context, Processor) or name == _CONTEXT:
            return _CONTEXT
        if cls in (Store, Table) and has_stores:
            return _STORE
        if name in (_KEY, _SETTINGS) and name not in self._offered:
            return name
        # A timer's function often has no use for the name, and starts with a store.
        if self._offered == ("name",) and cls is not str and name.strip("_") not in ("name", ""):
            return _STORE
        if len(self._arguments) < len(self._offered):
            self._arguments.append(parameter)
            return len(self._arguments) - 1
        if parameter.default is not Parameter.empty:
            return None
        if has_stores:
            return _STORE
        known = ", ".join(dict.fromkeys([*self._offered, _CONTEXT, _KEY, _SETTINGS]))
        raise WeirError(f"weir has nothing for `{name}` of `{self.name}`, which can take: {known}")

    def hint(self, argument: int) -> Any:
        return self._arguments[argument].annotation if argument < len(self._arguments) else Any

    def needs(self, argument: int) -> bool:
        """Whether the function takes this argument, and cannot take a null for it."""
        if argument >= len(self._arguments):
            return False
        parameter = self._arguments[argument]
        return parameter.default is not None and not is_optional(parameter.annotation)

    def decoder(self, argument: int, encoding: str, role: str) -> Decode:
        if argument >= len(self._arguments):
            return lambda _cell: None
        hint = self.hint(argument)
        return decoder(encoding, hint if self.needs(argument) else Optional[hint], role)  # noqa: UP045

    def stores(self, node: Node) -> list[Supply]:
        """What opens each of its stores and tables, with the types that it gives them."""
        return [_supply_store(each, node) for each, source in self._parameters if source == _STORE]

    def bind(self, node: Node) -> Invoke:
        function, sources = self._function, [source for _, source in self._parameters]
        in_order = list(signature_of(function).parameters)[: len(sources)] == [
            parameter.name
            for parameter, _ in self._parameters
            if parameter.kind is not Parameter.KEYWORD_ONLY
        ]
        everything = list(range(len(self._offered)))
        if in_order and sources == everything:
            # Python calls faster without `*`, and nearly all functions are of these two forms.
            if len(sources) == 1:
                return lambda _context, only: function(only)
            if len(sources) == 2:
                return lambda _context, first, second: function(first, second)
            return lambda _context, *arguments: function(*arguments)
        if in_order and sources == [*everything, _CONTEXT]:
            return lambda context, *arguments: function(*arguments, context)
        supplies = {each.name: _supply(each, source, node) for each, source in self._parameters}
        if in_order:
            return lambda context, *arguments: function(
                *[supply(context, arguments) for supply in supplies.values()]
            )
        return lambda context, *arguments: function(
            **{name: supply(context, arguments) for name, supply in supplies.items()}
        )


def _hint(annotation: Any, namespace: dict[str, Any]) -> Any:
    return Any if annotation is Parameter.empty else resolve(annotation, namespace)


def _supply(parameter: Parameter, source: int | str, node: Node) -> Supply:
    if isinstance(source, int):
        return lambda _context, arguments: arguments[source]
    if source == _CONTEXT:
        return lambda context, _arguments: context
    if source == _SETTINGS:
        settings = decoder("json", parameter.annotation, "plugin's settings")(node.settings_json)
        return lambda _context, _arguments: settings
    return _supply_key(parameter, node) if source == _KEY else _supply_store(parameter, node)


def _supply_key(parameter: Parameter, node: Node) -> Supply:
    hint = parameter.annotation
    decode = decoder(node.input.key, hint, "key")
    decode_group = decoder(node.second_input.key, hint, "group's key")
    required = hint is not Any and parameter.default is not None and not is_optional(hint)

    def supply(context: Context, _arguments: tuple[Any, ...]) -> Any:
        key = context._key(decode, decode_group)
        if key is None and required:
            raise WeirError("the key is null; annotate `key` with `| None` to accept that")
        return key

    return supply


def _supply_store(parameter: Parameter, node: Node) -> Supply:
    hint, spec = parameter.annotation, node.store(parameter.name)
    if spec.read_only and (get_origin(hint) or hint) is Store:
        raise WeirError(f"`{spec.name}` is in `reads`, so take it as a `Table`, not a `Store`")
    key_hint, value_hint = get_args(hint) or (Any, Any)
    decode_key = decoder(spec.key, key_hint, "stored key")
    role = f"stored value in `{spec.name}`"
    decode = decoder(spec.value, value_hint, role, is_state=not spec.read_only)
    is_typed = value_hint not in (Any, object)
    return lambda context, _arguments: Store(
        cast(Processor, context), spec, decode_key, decode, is_typed
    )
