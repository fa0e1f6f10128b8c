"""The WIT's exported interfaces. componentize-py finds these classes by their names."""

import json
import random
from typing import Any, TypeVar

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import aggregator, processor, setup, stateless
from wit_world.imports import types

from .. import __version__, _fold
from .._call import Call, Failures
from .._column import Cell, Column
from .._errors import WeirError, describe
from .._events import Callbacks
from .._functions import DEFINITIONS, Definition
from .._node import Node
from .._processor import Timeline
from .._report import REPORT
from .._stateless import StatelessFunction
from . import host

T = TypeVar("T")

_RUNNERS: dict[str, type[_fold.Aggregator] | type[Callbacks]] = {
    "aggregator": _fold.Aggregator,
    "reducer": _fold.Aggregator,
    "processor": Callbacks,
}
_WEIR = host.Weir()
# By handle.
_bound: list[Any] = []


def manifest() -> setup.Manifest:
    """Raises an error if a function is not fit for its kind."""
    names = [definition.name for definition in DEFINITIONS]
    for name in names:
        if names.count(name) > 1:
            raise WeirError(f"the plugin has two functions named `{name}`")
    return setup.Manifest(f"python {__version__}", list(map(_describe, DEFINITIONS)), None)


def _describe(definition: Definition) -> setup.Definition:
    traits = _RUNNERS.get(definition.kind, StatelessFunction).traits(definition)
    return setup.Definition(definition.name, definition.kind, traits, definition.version)


def _call(rows: types.Batch) -> Call:
    keys, values = rows.keys, rows.values
    return Call(
        _WEIR, Column(keys.data, keys.lengths), Column(values.data, values.lengths), rows.timestamps
    )


def _reply(result: T) -> T:
    REPORT.send()
    return result


def _cells(cells: list[Cell], failed: Failures) -> types.Cells:
    return _reply(types.Cells(host.column(cells), host.failures(failed)))


def _numbers(numbers: list[int], failed: Failures) -> stateless.Numbers:
    return _reply(stateless.Numbers(numbers, host.failures(failed)))


class Setup(exports.Setup):
    def __init__(self) -> None:
        self._manifest = manifest()

    def describe(self) -> setup.Manifest:
        return self._manifest

    def bind(self, name: str, settings: str, node: str) -> setup.Bound:
        if not _bound:
            # Every instance starts from the same snapshot, the generator's state included.
            random.seed()
            REPORT.destination = host.report
        try:
            return _reply(_bind(name, Node(json.loads(node), settings)))
        except BaseException as error:
            raise Err(_reply(describe(error))) from None


def _bind(name: str, node: Node) -> setup.Bound:
    definition = next((each for each in DEFINITIONS if each.name == name), None)
    if definition is None:
        raise WeirError(f"the plugin has no function `{name}`")
    schedules = [
        setup.Schedule(name, schedule.interval_ms(node.settings), bool(schedule.wall_clock))
        for name, schedule in definition.schedules.items()
    ]
    _bound.append(_RUNNERS.get(definition.kind, StatelessFunction)(definition, node))
    return setup.Bound(len(_bound) - 1, schedules)


def _stateless(handle: int) -> StatelessFunction:
    function: StatelessFunction = _bound[handle]
    return function


class Stateless(exports.Stateless):
    def filter(self, using: int, input: types.Batch) -> stateless.Selection:
        rows, failed = _stateless(using).filter(_call(input))
        return _reply(stateless.Selection(rows, host.failures(failed)))

    def map_values(self, using: int, input: types.Batch) -> types.Cells:
        return _cells(*_stateless(using).map_values(_call(input)))

    def flat_map(self, using: int, input: types.Batch) -> stateless.Emitted:
        rows, failed = _stateless(using).flat_map(_call(input))
        return _reply(stateless.Emitted(host.output(rows), host.failures(failed)))

    def branch(self, using: int, input: types.Batch) -> stateless.Numbers:
        return _numbers(*_stateless(using).branch(_call(input)))

    def select_key(self, using: int, input: types.Batch) -> types.Cells:
        return _cells(*_stateless(using).select_key(_call(input)))

    def select_timestamp(self, using: int, input: types.Batch) -> stateless.Numbers:
        return _numbers(*_stateless(using).select_timestamp(_call(input)))

    def select_partition(
        self, using: int, input: types.Batch, partitions: int
    ) -> stateless.Numbers:
        return _numbers(*_stateless(using).select_partition(_call(input), partitions))

    def join(
        self,
        using: int,
        left: types.Batch,
        right: types.Column,
        lefts: list[int],
        rights: list[int],
    ) -> types.Cells:
        pairs = zip(lefts, rights, strict=True)
        return _cells(*_stateless(using).join(_call(left), host.cells_of(right), pairs))


class Aggregator(exports.Aggregator):
    def fold(
        self, input: types.Batch, slots: types.Column, steps: aggregator.Plan
    ) -> aggregator.Folded:
        functions = [_bound[handle] for handle in steps.handles]
        plan = zip(functions, steps.ops, steps.slots, steps.operands, strict=True)
        states, results, emptied, failed = _fold.fold(_call(input), host.cells_of(slots), plan)
        failure = types.Failure(*failed) if failed else None
        return _reply(
            aggregator.Folded(host.column(states), host.column(results), emptied, failure)
        )

    def migrate(
        self, using: int, version: int, keys: types.Column, states: types.Column
    ) -> types.Cells:
        function: _fold.Aggregator = _bound[using]
        return _cells(*function.migrate(_call(types.Batch(keys, states, [])), version))


class Processor(exports.Processor):
    def process(self, using: int, input: processor.Events) -> processor.Effects:
        callbacks: Callbacks = _bound[using]
        timeline = Timeline(input.kinds, input.stream_times, input.fences, input.wall_time)
        done, failure, rows, unsent, changes = callbacks.process(_call(input.rows), timeline)
        timers = processor.Timers(
            [change.event for change in changes],
            bytes([change.op for change in changes]),
            host.column([change.key for change in changes]),
            host.column([change.name for change in changes]),
            [change.at for change in changes],
        )
        return _reply(
            processor.Effects(done, failure, host.output(rows), host.writes(unsent), timers)
        )
