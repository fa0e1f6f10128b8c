"""The WIT's imported interfaces, and the records that both directions share."""

import logging

from wit_world.imports import host, state, types

from .._call import Failures, Page, Span, Stored, Write
from .._column import Cell, Column, join, join_changes, split
from .._record import Row
from .._report import Lines, Metrics


class Weir:
    def fetch(self, side: int, name: str) -> list[Cell]:
        column = host.fetch(side, name)
        return [] if column is None else cells_of(column)

    def get(self, store: int, keys: list[bytes]) -> list[Stored]:
        return _stored(state.get(store, types.Column(*join(keys))))

    def scan(self, store: int, span: Span, unsent: list[Write]) -> Page:
        page = state.scan(store, state.Span(*span), writes(unsent))
        keys = [key or b"" for key in cells_of(page.keys)]
        return Page(list(zip(keys, _stored(page.found), strict=True)), page.more)


def _stored(found: state.Found) -> list[Stored]:
    return list(zip(cells_of(found.values), found.versions, strict=True))


def report(lines: Lines, metrics: Metrics) -> None:
    host.report(
        [host.Line(_level(level), message) for level, message in lines],
        [host.Metric(name, host.Instrument[kind], each) for (name, kind), each in metrics.items()],
    )


def _level(level: int) -> host.Level:
    if level >= logging.WARNING:
        return host.Level.ERROR if level >= logging.ERROR else host.Level.WARN
    return host.Level.INFO if level >= logging.INFO else host.Level.DEBUG


def cells_of(column: types.Column) -> list[Cell]:
    return split(Column(column.data, column.lengths))


def column(cells: list[Cell]) -> types.Column:
    return types.Column(*join(cells))


def failures(failed: Failures) -> list[types.Failure]:
    return [types.Failure(row, message) for row, message in failed]


def writes(unsent: list[Write]) -> state.Writes:
    return state.Writes(
        [write.event for write in unsent],
        [write.store for write in unsent],
        column([write.key for write in unsent]),
        column([write.value for write in unsent]),
    )


def output(rows: list[Row]) -> types.Output:
    keys = types.Column(*join_changes([row.key for row in rows]))
    values = types.Column(*join_changes([row.value for row in rows]))
    headers = types.Column(*join_changes([row.headers for row in rows]))
    return types.Output(
        [row.parent for row in rows],
        [row.port for row in rows],
        types.Batch(keys, values, [row.timestamp for row in rows]),
        [types.Field("headers", headers)] if headers.lengths else [],
    )
