"""The WIT's columns, and the headers that travel in one of their cells."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

Cell = bytes | None
Header = tuple[str, bytes | None]
Headers = Mapping[str, bytes | str | None] | Iterable[tuple[str, bytes | str | None]]

_NULL = -1
_KEPT = -2


class Keep(Enum):
    """Marks a part of a new record that stays as the input has it."""

    KEEP = "keep"

    def __repr__(self) -> str:
        return "<unchanged>"


KEEP = Keep.KEEP


class Column(NamedTuple):
    data: bytes
    lengths: list[int]


EMPTY = Column(b"", [])


def split(column: Column) -> list[Cell]:
    data, lengths = column
    end = 0
    return [None if length < 0 else data[end : (end := end + length)] for length in lengths]


def join(cells: Sequence[Cell]) -> Column:
    lengths = [_NULL if cell is None else len(cell) for cell in cells]
    return Column(b"".join(filter(None, cells)), lengths)


def join_changes(cells: Sequence[Cell | Keep]) -> Column:
    if cells.count(KEEP) == len(cells):
        return EMPTY
    lengths = [_KEPT if cell is KEEP else _NULL if cell is None else len(cell) for cell in cells]
    return Column(b"".join([cell for cell in cells if isinstance(cell, bytes)]), lengths)


def parse_headers(cell: bytes) -> list[Header]:
    parts: list[Cell] = []
    at = 0
    while at < len(cell):
        length = int.from_bytes(cell[at : at + 4], "little", signed=True)
        at += 4
        parts.append(None if length < 0 else cell[at : (at := at + length)])
    # With `surrogateescape`, a name that is not UTF-8 can be passed on as it came.
    names = [(name or b"").decode(errors="surrogateescape") for name in parts[::2]]
    return list(zip(names, parts[1::2], strict=True))


def write_headers(headers: Headers) -> bytes:
    cell = bytearray()
    for name, value in headers.items() if isinstance(headers, Mapping) else headers:
        if not isinstance(name, str) or not isinstance(value, bytes | str | None):
            raise TypeError(f"the header {name!r} needs a str name and a bytes, str or None value")
        for part in (name, value):
            raw = part.encode(errors="surrogateescape") if isinstance(part, str) else part
            cell += (_NULL if raw is None else len(raw)).to_bytes(4, "little", signed=True)
            cell += raw or b""
    return bytes(cell)
