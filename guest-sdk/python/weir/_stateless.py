"""Runs a function over each row of a batch. A row that fails yields nothing."""

from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any, TypeVar

from ._call import NO_ROW, Call, Failures
from ._column import Cell
from ._context import Context
from ._errors import WeirError, describe, whole_number
from ._functions import Definition
from ._node import Node
from ._record import Row, encode_row
from ._signature import Signature

T = TypeVar("T")

_NO_PORT = -1
_ARGUMENTS = {"partitioner": ("key", "partitions"), "joiner": ("left", "right")}


class StatelessFunction:
    """One function at one node."""

    def __init__(self, definition: Definition, node: Node) -> None:
        self._kind, self._node = definition.kind, node
        self._signature = signature = _signature(definition)
        self._invoke = signature.bind(node)
        if self._kind == "partitioner":
            self._decode = signature.decoder(0, node.input.key, "key")
        else:
            self._decode = signature.decoder(0, node.input.value, "value")
        if self._kind == "joiner":
            self._decode_right = signature.decoder(1, node.second_input.value, "right value")

    @staticmethod
    def traits(definition: Definition) -> list[str]:
        signature = _signature(definition)
        needs = {"partitioner": [], "joiner": ["needs-value", "needs-right"]}
        traits = needs.get(definition.kind, ["needs-value"])
        return [trait for argument, trait in enumerate(traits) if signature.needs(argument)]

    def filter(self, call: Call) -> tuple[list[int], Failures]:
        kept, failures = self._each(call, call.values, bool, False)
        return [row for row, keep in enumerate(kept) if keep], failures

    def map_values(self, call: Call) -> tuple[list[Cell], Failures]:
        return self._each(call, call.values, self._node.encode_value, None)

    def select_key(self, call: Call) -> tuple[list[Cell], Failures]:
        return self._each(call, call.values, self._node.encode_key, None)

    def branch(self, call: Call) -> tuple[list[int], Failures]:
        return self._each(call, call.values, self._port, 0)

    def select_timestamp(self, call: Call) -> tuple[list[int], Failures]:
        return self._each(call, call.values, lambda at: whole_number(at, "a timestamp"), 0)

    def select_partition(self, call: Call, partitions: int) -> tuple[list[int], Failures]:
        return self._each(
            call, call.keys, lambda at: whole_number(at, "a partition"), 0, partitions
        )

    def flat_map(self, call: Call) -> tuple[list[Row], Failures]:
        node, context = self._node, Context(call, self._node)

        def encode(result: Any) -> list[Row]:
            records = (result,) if self._kind == "map" else () if result is None else result
            return [encode_row(node, context._row, 0, record) for record in records]

        nothing: list[Row] = []
        made, failures = self._run(context, call.values, encode, nothing)
        return [row for rows in made for row in rows], failures

    def join(
        self, call: Call, right: list[Cell], pairs: Iterable[tuple[int, int]]
    ) -> tuple[list[Cell], Failures]:
        context = Context(call, self._node)
        joined: list[Cell] = []
        failures: Failures = []
        for left_row, right_row in pairs:
            context._row = left_row
            try:
                # Each pair decodes its own, so that none sees another's edits.
                left = None if left_row == NO_ROW else self._decode(call.values[left_row])
                other = None if right_row == NO_ROW else self._decode_right(right[right_row])
                joined.append(self._node.encode_value(self._invoke(context, left, other)))
            except BaseException as error:
                failures.append((len(joined), describe(error)))
                joined.append(None)
        return joined, failures

    def _port(self, name: Any) -> int:
        if isinstance(name, Enum):
            name = name.value
        if not isinstance(name, str | None):
            raise WeirError(f"expected the name of a port, not {type(name).__name__}")
        return _NO_PORT if name is None else self._node.port(name)

    def _each(
        self, call: Call, cells: list[Cell], encode: Callable[[Any], T], failed: T, *more: Any
    ) -> tuple[list[T], Failures]:
        return self._run(Context(call, self._node), cells, encode, failed, *more)

    def _run(
        self, context: Context, cells: list[Cell], encode: Callable[[Any], T], failed: T, *more: Any
    ) -> tuple[list[T], Failures]:
        invoke, decode = self._invoke, self._decode
        results: list[T] = []
        failures: Failures = []
        for context._row, cell in enumerate(cells):
            try:
                if more:
                    results.append(encode(invoke(context, decode(cell), *more)))
                else:
                    results.append(encode(invoke(context, decode(cell))))
            except BaseException as error:
                failures.append((context._row, describe(error)))
                results.append(failed)
        return results, failures


def _signature(definition: Definition) -> Signature:
    return Signature(definition.function, *_ARGUMENTS.get(definition.kind, ("value",)))
