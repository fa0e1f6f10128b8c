"""Runs weir's plan for a batch over accumulators that are decoded once and encoded on demand."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from ._call import NO_ROW, Call, Failures
from ._codec import ENCODERS, Decode, decoder, read_back, state_encoder
from ._column import Cell
from ._context import Context
from ._errors import StateError, WeirError, describe
from ._functions import Definition
from ._hints import is_optional
from ._node import Node
from ._shape import difference, renamed_member
from ._signature import Function, Invoke, Signature

ADD, SUBTRACT, MERGE, COPY, ENCODE, FINISH, CHECK = range(7)

_SCALARS = frozenset({int, float, str, bool, bytes})
_IMMUTABLE = _SCALARS | {type(None)}
_JSON_TYPES = (Any, bool, int, float, str, list, dict)


@dataclasses.dataclass(frozen=True, slots=True)
class _Update:
    """`add`, `subtract` or `merge`."""

    name: str
    invoke: Invoke
    decode_operand: Decode
    may_delete: bool

    def apply(self, context: Context, accumulator: Any, operand: Any) -> Any:
        updated = self.invoke(context, accumulator, operand)
        return self.delete() if updated is None else updated

    def delete(self) -> Any:
        # A forgotten `return` must not wipe out a key's state.
        if not self.may_delete:
            raise WeirError(
                f"`{self.name}` returned None; return the accumulator, "
                "or annotate the result with `| None` if None should delete the row"
            )
        return None


class Aggregator:
    """One aggregator or reducer at one node."""

    def __init__(self, definition: Definition, node: Node) -> None:
        self.node, self._definition = node, definition
        parts = definition.parts
        self._encoding = "json" if "finish" in parts else node.output.value
        self._initial, initial_type = _initial(definition.initial, node)
        annotated = Signature(definition.function, "accumulator", "value").hint(0)
        self.hint = initial_type if annotated is Any else annotated
        # A sum that starts from a plain 0 may well become a float.
        self._is_checked = annotated is not Any or initial_type not in _JSON_TYPES
        self.decode = decoder(
            self._encoding, self.hint, "accumulator", is_state=True, is_checked=self._is_checked
        )
        stored_as = self.hint if self._is_checked else Any
        self.encode = state_encoder(self._encoding, stored_as, self._encode_and_read_back)
        self._first = decoder(node.input.value, self.hint, "value")
        self._add = self._update(definition.function)
        # The row that was added last, and its value if a shallow copy of that is as good as new.
        self._last_row: Cell = None
        self._flat_value: dict[Any, Any] | None = None
        self._subtract = self._update(parts["subtract"]) if "subtract" in parts else None
        self._merge = self._update(parts["merge"]) if "merge" in parts else None
        finish = parts.get("finish")
        self._finish = Signature(finish, "accumulator").bind(node) if finish else None

    @staticmethod
    def traits(definition: Definition) -> list[str]:
        needs_value = Signature(definition.function, "accumulator", "value").needs(1)
        merges = definition.kind == "reducer" and "merge" not in definition.parts
        return ["check", *definition.parts, *["merge"] * merges, *["needs-value"] * needs_value]

    def _update(self, function: Function) -> _Update:
        signature = Signature(function, "accumulator", "value")
        decode = signature.decoder(1, self.node.input.value, "value")
        may_delete = signature.returns is not type(None) and is_optional(signature.returns)
        return _Update(signature.name, signature.bind(self.node), decode, may_delete)

    def add(self, context: Context, accumulator: Any, row: Cell) -> Any:
        if accumulator is None:
            if self._initial is None:
                return self._first(row)
            accumulator = self._initial(context)
        update = self._add
        # A row comes once for each of its windows, and no call may see another's edits.
        if row is not self._last_row:
            self._last_row, self._flat_value = row, None
            value = update.decode_operand(row)
        elif self._flat_value is not None:
            value = self._flat_value.copy()
        else:
            value = update.decode_operand(row)
            if type(value) is dict and _IMMUTABLE.issuperset(map(type, value.values())):
                self._flat_value = value.copy()
        updated = update.invoke(context, accumulator, value)
        return update.delete() if updated is None else updated

    def subtract(self, context: Context, accumulator: Any, row: Cell) -> Any:
        if self._subtract is None:
            raise WeirError("the function has no `subtract`")
        return self._subtract.apply(context, accumulator, self._subtract.decode_operand(row))

    def merge(self, context: Context, accumulator: Any, other: Any) -> Any:
        if self._initial is None:
            if accumulator is None:
                return other
            if self._merge is None:  # a reducer takes the other session as it would a row
                row = ENCODERS[self.node.input.value](other)
                return self.add(context, accumulator, row)
        elif accumulator is None:
            accumulator = self._initial(context)
        if self._merge is None:
            raise WeirError("the function has no `merge`")
        return self._merge.apply(context, accumulator, other)

    def finish(self, context: Context, accumulator: Any) -> Cell:
        if self._finish is not None and accumulator is not None:
            accumulator = self._finish(context, accumulator)
        return self.node.encode_value(accumulator)

    def _encode_and_read_back(self, accumulator: Any) -> Cell:
        """Refuses what would come back changed, since results would then depend on batch size."""
        cell = ENCODERS[self._encoding](accumulator)
        cls = type(accumulator)
        is_plain = cls in _SCALARS and (cls is self.hint or not self._is_checked)
        if not is_plain or self._encoding != "json":
            restored = read_back(self.decode, cell)
            if restored != accumulator and not _alike(accumulator, restored):
                raise WeirError(
                    f"storing the accumulator of `{self._definition.name}` would change it from "
                    f"{accumulator!r:.200} to {restored!r:.200}; annotate it with its exact type"
                )
        return cell

    def check(self, context: Context, accumulator: Any) -> None:
        """What a deployment asks of a stored accumulator, once it is decoded."""
        if accumulator is not None and (cause := difference(self._example(context), accumulator)):
            raise StateError(cause)

    def blame(self, context: Context, accumulator: Any, error: BaseException) -> BaseException:
        """A `KeyError` for a member that was stored under another name is no fault of a record."""
        if isinstance(error, KeyError):
            initial = self._example(context)
            if (renamed := renamed_member(initial, accumulator)) and error.args == renamed[1:]:
                return StateError(f"{difference(initial, accumulator)}")
        return error

    def _example(self, context: Context) -> Any:
        """The initial value, unless making it takes a record."""
        with suppress(Exception):
            return self._initial and self._initial(context)
        return None

    def migrate(self, call: Call, version: int) -> tuple[list[Cell], Failures]:
        # These rows are the aggregator's slots, which are its second input.
        node = copy.copy(self.node)
        node.input, node.decode_key = node.second_input, node.decode_group_key
        context = Context(call, node)
        signature = Signature(self._definition.parts["migrate"], "version", "stored")
        invoke = signature.bind(node)
        decode = signature.decoder(1, self._encoding, "stored accumulator")
        migrated: list[Cell] = [None] * len(call.values)
        failures: Failures = []
        for context._row, cell in enumerate(call.values):
            try:
                if cell is not None:
                    current = invoke(context, version, decode(cell))
                    migrated[context._row] = ENCODERS[self._encoding](current)
            except BaseException as error:
                failures.append((context._row, describe(error)))
        return migrated, failures


def _initial(initial: Any, node: Node) -> tuple[Callable[[Context], Any] | None, Any]:
    """What makes an initial value, and its type if that is known."""
    if initial is None:
        return None, Any
    if inspect.isfunction(initial):
        signature = Signature(initial)
        return signature.bind(node), signature.returns
    if callable(initial):
        return lambda _context: initial(), initial if isinstance(initial, type) else Any
    flat = type(initial) is dict and all(type(item) in _SCALARS for item in initial.values())
    duplicate: Callable[[Any], Any] = dict.copy if flat else copy.deepcopy
    return lambda _context: duplicate(initial), type(initial)


def _alike(written: Any, restored: Any) -> bool:
    """Equality, except that a plain tuple may come back as a list."""
    if type(written) in (list, tuple) and isinstance(restored, list | tuple):
        return len(written) == len(restored) and all(map(_alike, written, restored))
    if isinstance(written, dict) and isinstance(restored, dict):
        same_keys = written.keys() == restored.keys()
        return same_keys and all(_alike(item, restored[key]) for key, item in written.items())
    if dataclasses.is_dataclass(written) and type(written) is type(restored):
        names = [field.name for field in dataclasses.fields(written)]
        return all(_alike(getattr(written, name), getattr(restored, name)) for name in names)
    return bool(written == restored)


class Folded(NamedTuple):
    states: list[Cell]
    results: list[Cell]
    emptied: list[int]
    failure: tuple[int, str] | None


class _Slots:
    def __init__(self, stored: list[Cell]) -> None:
        self.held: list[Any] = stored
        # The function whose type each slot is decoded to, or None while it is still bytes.
        self.owners: list[Aggregator | None] = [None] * len(stored)

    def decoded(self, slot: int, function: Aggregator) -> Any:
        owner = self.owners[slot]
        if owner is None:
            self.held[slot] = function.decode(self.held[slot])
        # A cogroup's functions may each have their own type for the same accumulator.
        elif owner is not function and owner.hint != function.hint:
            self.held[slot] = function.decode(owner.encode(self.held[slot]))
        self.owners[slot] = function
        return self.held[slot]

    def encoded(self, slot: int) -> Cell:
        owner = self.owners[slot]
        cell: Cell = self.held[slot] if owner is None else owner.encode(self.held[slot])
        return cell

    def copy(self, slot: int, source: int) -> None:
        self.held[slot], self.owners[slot] = self.encoded(source), None


def fold(
    call: Call, stored: list[Cell], plan: Iterable[tuple[Aggregator, int, int, int]]
) -> Folded:
    """Each step of the plan is a function, an operation, a slot and an operand."""
    slots, folded = _Slots(stored), Folded([], [], [], None)
    held, owners, rows = slots.held, slots.owners, call.values
    bound = None
    for step, (function, op, slot, operand) in enumerate(plan):
        if function is not bound:
            bound, context = function, Context(call, function.node)
        context._step, context._row = step, operand if op <= SUBTRACT else NO_ROW
        try:
            if op == ADD:
                current = held[slot] if owners[slot] is function else slots.decoded(slot, function)
                updated = function.add(context, current, rows[operand])
            elif op == SUBTRACT:
                if (current := slots.decoded(slot, function)) is None:
                    continue
                updated = function.subtract(context, current, rows[operand])
            elif op == MERGE:
                if (other := slots.decoded(operand, function)) is None:
                    continue
                updated = function.merge(context, slots.decoded(slot, function), other)
            else:
                if op == COPY:
                    slots.copy(slot, operand)
                elif op == ENCODE:
                    folded.states.append(slots.encoded(slot))
                elif op == FINISH:
                    folded.results.append(function.finish(context, slots.decoded(slot, function)))
                elif op == CHECK:
                    function.check(context, slots.decoded(slot, function))
                else:
                    raise WeirError(f"this SDK does not know the aggregation step {op}")
                continue
        except BaseException as error:
            blamed = function.blame(context, held[slot], error)
            return folded._replace(failure=(step, describe(blamed)))
        held[slot] = updated
        if updated is None:
            folded.emptied.append(step)
    return folded
