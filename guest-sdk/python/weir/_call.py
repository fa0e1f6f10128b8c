"""One call from weir: its rows, and what the SDK may ask in return."""

from functools import cached_property
from typing import NamedTuple, Protocol

from ._column import Cell, Column, split

NO_ROW = -1
Failures = list[tuple[int, str]]
# A value, or null, and the state version that it was written under.
Stored = tuple[Cell, int]


class Write(NamedTuple):
    event: int
    store: int
    key: bytes
    value: Cell


class Span(NamedTuple):
    start: Cell
    end: Cell
    reverse: bool
    limit: int


class Page(NamedTuple):
    entries: list[tuple[bytes, Stored]]
    more: bool


class Host(Protocol):
    """The WIT's `host.fetch` and `state`."""

    def fetch(self, side: int, name: str) -> list[Cell]: ...

    def get(self, store: int, keys: list[bytes]) -> list[Stored]: ...

    def scan(self, store: int, span: Span, unsent: list[Write]) -> Page: ...


class Call:
    def __init__(self, host: Host, keys: Column, values: Column, timestamps: list[int]) -> None:
        self.host = host
        self.values = split(values)
        self.timestamps = timestamps
        self._keys = keys
        self._fields: dict[tuple[int, str], list[Cell]] = {}

    @cached_property
    def keys(self) -> list[Cell]:
        return split(self._keys)

    def field(self, side: int, name: str, index: int) -> Cell:
        """Fetches a field's whole column on first use."""
        if (side, name) not in self._fields:
            self._fields[side, name] = self.host.fetch(side, name)
        cells = self._fields[side, name]
        return cells[index] if 0 <= index < len(cells) else None

    def number(self, side: int, name: str, index: int) -> int | None:
        cell = self.field(side, name, index)
        return None if cell is None else int.from_bytes(cell, "little", signed=True)
