"""New records, as `map`, `flat_map` and processors make them."""

from typing import Any, NamedTuple

from ._column import KEEP, Cell, Headers, Keep, write_headers
from ._errors import WeirError, whole_number
from ._node import Node

_KEPT_TIMESTAMP = -1


class Record:
    """A record to pass on. Whatever is not given stays as the input record has it.

    A value of None makes a tombstone. `headers` replaces all of the input's.
    """

    __slots__ = ("headers", "key", "timestamp", "value")

    def __init__(
        self,
        value: Any = KEEP,
        *,
        key: Any = KEEP,
        timestamp: int | None = None,
        headers: Headers | None = None,
    ) -> None:
        self.value = value
        self.key = key
        self.timestamp = timestamp
        self.headers = headers

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and all(
            getattr(self, part) == getattr(other, part) for part in self.__slots__
        )

    def __repr__(self) -> str:
        rest = f"key={self.key!r}, timestamp={self.timestamp}, headers={self.headers}"
        return f"Record({self.value!r}, {rest})"


class Row(NamedTuple):
    """A row of the WIT's `output`."""

    parent: int
    port: int
    key: Cell | Keep
    value: Cell | Keep
    timestamp: int
    headers: bytes | Keep


def encode_row(node: Node, parent: int, port: int, record: Any) -> Row:
    if not isinstance(record, Record):
        if type(record) is not tuple or len(record) != 2:
            found = type(record).__name__
            raise WeirError(f"expected a `weir.Record` or a (key, value) tuple, not {found}")
        record = Record(record[1], key=record[0])
    timestamp = record.timestamp
    return Row(
        parent,
        port,
        KEEP if record.key is KEEP else node.encode_key(record.key),
        KEEP if record.value is KEEP else node.encode_value(record.value),
        _KEPT_TIMESTAMP if timestamp is None else whole_number(timestamp, "a timestamp", 0),
        KEEP if record.headers is None else write_headers(record.headers),
    )
