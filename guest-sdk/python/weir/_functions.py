"""The decorators. They note a function down and leave it callable, so tests need no weir."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, overload

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])
Interval = str | timedelta

_UNITS_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


class Schedule(NamedTuple):
    function: Callable[..., Any]
    every: Interval | Callable[[Any], Interval]
    wall_clock: bool

    def interval_ms(self, settings: Any) -> int:
        every = self.every(settings) if callable(self.every) else self.every
        interval = 0
        if isinstance(every, timedelta):
            interval = every // timedelta(milliseconds=1)
        elif isinstance(every, str) and (match := re.fullmatch(r"(\d{1,10})(ms|[smhd])", every)):
            interval = int(match[1]) * _UNITS_MS[match[2]]
        if interval < 1:
            name = self.function.__name__
            raise ValueError(f"`{name}` cannot run every {every!r}; try '10s' or a timedelta")
        return interval


@dataclass
class Definition:
    kind: str
    function: Callable[..., Any]
    version: int = 0
    initial: Any = None
    # Such as `subtract` and `timer`.
    parts: dict[str, Callable[..., Any]] = field(default_factory=dict)
    schedules: dict[str, Schedule] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.function.__name__


DEFINITIONS: list[Definition] = []


def _define(kind: str, function: F) -> F:
    DEFINITIONS.append(Definition(kind, function))
    return function


def filter(function: F) -> F:
    """`(value) -> bool`: whether to keep the record."""
    return _define("filter", function)


def map_values(function: F) -> F:
    """`(value) -> value`. None makes a tombstone."""
    return _define("map-values", function)


def map(function: F) -> F:
    """`(value) -> Record`, or a `(key, value)` tuple."""
    return _define("map", function)


def flat_map(function: F) -> F:
    """`(value)`: returns or yields any number of `Record`s or `(key, value)` tuples."""
    return _define("flat-map", function)


def branch(function: F) -> F:
    """`(value) -> str`: the name of a port. None drops the record."""
    return _define("branch", function)


def key(function: F) -> F:
    """`(value) -> key`, for `key_by`, `group_by`, `by` and `topic`. None gives no key."""
    return _define("key", function)


def timestamp(function: F) -> F:
    """`(value) -> int`, in the node's `unit`, which is Unix milliseconds by default."""
    return _define("timestamp", function)


def partitioner(function: F) -> F:
    """`(key, partitions) -> int`."""
    return _define("partitioner", function)


def joiner(function: F) -> F:
    """`(left, right) -> value`. A side that can be absent must be optional."""
    return _define("joiner", function)


class _Stateful(Generic[P, R]):
    def __init__(self, kind: str, function: Callable[P, R], version: int, initial: Any) -> None:
        if not isinstance(version, int) or not 0 <= version < 2**32:
            raise ValueError(f"a state version is a whole number from 0 up, not {version!r}")
        functools.update_wrapper(self, function)
        self._function = function
        self._definition = Definition(kind, function, version, initial)
        DEFINITIONS.append(self._definition)

    def __call__(self, *arguments: P.args, **named: P.kwargs) -> R:
        return self._function(*arguments, **named)

    def migrate(self, function: F) -> F:
        """`(version, stored) -> value`: reads what was stored under another `version`.

        A processor's can take the store's name as a third parameter.
        """
        return self._add("migrate", function)

    def _add(self, part: str, function: F) -> F:
        if self._definition.parts.setdefault(part, function) is not function:
            raise ValueError(f"`{self._definition.name}` already has a `{part}` function")
        return function


class AggregatorFunction(_Stateful[P, R]):
    """An aggregator or a reducer. Its methods decorate the functions that complete it."""

    def subtract(self, function: F) -> F:
        """`(accumulator, value) -> accumulator`: takes back a table's earlier row."""
        return self._add("subtract", function)

    def merge(self, function: F) -> F:
        """`(accumulator, other) -> accumulator`: joins two sessions."""
        return self._add("merge", function)

    def finish(self, function: F) -> F:
        """`(accumulator) -> result`. It must not change the accumulator."""
        return self._add("finish", function)


class ProcessorFunction(_Stateful[P, R]):
    """A processor. Its methods decorate the functions that complete it."""

    def timer(self, function: F) -> F:
        """`(name)`: runs when a timer fires, with the timer's key and time in `ctx`."""
        return self._add("timer", function)

    def schedule(
        self, every: Interval | Callable[[Any], Interval], *, wall_clock: bool = False
    ) -> Callable[[F], F]:
        """Runs a function periodically. `every` may be a function of the plugin's settings."""

        def add(function: F) -> F:
            if function.__name__ in self._definition.schedules:
                raise ValueError(f"there are two schedules named `{function.__name__}`")
            self._definition.schedules[function.__name__] = Schedule(function, every, wall_clock)
            return function

        return add


def aggregator(
    *, initial: Any, version: int = 0
) -> Callable[[Callable[P, R]], AggregatorFunction[P, R]]:
    """`(accumulator, value) -> accumulator`.

    `initial` is a value, which is copied for each key, or a class or function that makes one.
    """
    if initial is None:
        raise ValueError("`initial` cannot be None; a `reducer` starts from its first value")
    return lambda function: AggregatorFunction("aggregator", function, version, initial)


@overload
def reducer(function: Callable[P, R], /) -> AggregatorFunction[P, R]: ...
@overload
def reducer(*, version: int) -> Callable[[Callable[P, R]], AggregatorFunction[P, R]]: ...
def reducer(function: Callable[P, R] | None = None, /, *, version: int = 0) -> Any:
    """`(accumulator, value) -> accumulator`, starting from the first value."""
    if function is None:
        return functools.partial(reducer, version=version)
    return AggregatorFunction("reducer", function, version, None)


@overload
def processor(function: Callable[P, R], /) -> ProcessorFunction[P, R]: ...
@overload
def processor(*, version: int) -> Callable[[Callable[P, R]], ProcessorFunction[P, R]]: ...
def processor(function: Callable[P, R] | None = None, /, *, version: int = 0) -> Any:
    """`(value)`: acts through `ctx`, and through parameters named after the node's stores."""
    if function is None:
        return functools.partial(processor, version=version)
    return ProcessorFunction("processor", function, version, None)
