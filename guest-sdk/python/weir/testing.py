"""For unit tests of functions that take a `ctx` or stores. Others can simply be called."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ._call import Call, Page, Span, Stored, Write
from ._codec import ENCODERS, decoder, encode_key
from ._column import KEEP, Cell, Header, Headers, join, parse_headers, write_headers
from ._context import Context, Position, Window
from ._events import Callbacks, effects
from ._functions import ProcessorFunction
from ._node import Node
from ._processor import CANCEL, PUNCTUATION, RECORD, TIMER, Timeline

__all__ = ["Emitted", "ProcessorNode", "context"]

_ENCODINGS = {"key": "json", "value": "json"}
_encode = ENCODERS["json"]
_decode = decoder("json", Any, "result")


def context(
    *,
    settings: Any = None,
    key: Any = None,
    timestamp: int = 0,
    headers: Headers = (),
    window: Window | None = None,
    position: Position | None = None,
) -> Context:
    """The `ctx` of one record."""
    fields = {"headers": write_headers(headers)}
    numbers: dict[str, int] = {}
    if window is not None:
        numbers |= {"window-start": window.start, "window-end": window.end}
    if position is not None:
        fields["topic"] = position.topic.encode()
        numbers |= {"partition": position.partition, "offset": position.offset}
    fields |= {name: number.to_bytes(8, "little", signed=True) for name, number in numbers.items()}
    call = Call(_MemoryHost(fields, []), join([_encode(key)]), join([None]), [timestamp])
    made = Context(call, _node(settings, [], [], []))
    made._row = 0
    return made


class Emitted(NamedTuple):
    """A record from a processor, with its key and value as JSON has them."""

    key: Any
    value: Any
    timestamp: int
    headers: list[Header]
    port: str | None


class ProcessorNode:
    """Runs a processor over stores in memory, an event at a time. Exceptions reach the caller.

    Time does not pass by itself: `timers` shows what is set, and `fire` runs one.
    """

    def __init__(
        self,
        processor: ProcessorFunction[..., Any],
        *,
        settings: Any = None,
        stores: Iterable[str] = (),
        reads: Mapping[str, Mapping[Any, Any]] | None = None,
        ports: Iterable[str] = (),
    ) -> None:
        stores, reads, self._ports = list(stores), reads or {}, list(ports)
        self._node = _node(settings, stores, list(reads), self._ports)
        self._callbacks = Callbacks(processor._definition, self._node)
        self._version = processor._definition.version
        self._stores: list[dict[bytes, bytes]] = [{} for _ in stores]
        for table in reads.values():
            rows = table.items()
            self._stores.append({encode_key("json", k): encode_key("json", v) for k, v in rows})
        self._stream_time = 0
        self.timers: dict[tuple[Any, str], int] = {}
        """When each timer is due, by key and name."""

    def process(
        self, value: Any, *, key: Any = None, timestamp: int = 0, headers: Headers = ()
    ) -> list[Emitted]:
        """Gives the processor one record, and returns what it emits."""
        return self._run(RECORD, key, _encode(value), timestamp, headers)

    def fire(self, key: Any, name: str) -> list[Emitted]:
        """Runs a timer that is set."""
        return self._run(TIMER, key, name.encode(), self.timers.pop((key, name)), ())

    def run_schedule(self, name: str, *, timestamp: int = 0) -> list[Emitted]:
        """Runs a scheduled function once."""
        return self._run(PUNCTUATION, None, name.encode(), timestamp, ())

    def store(self, name: str) -> dict[Any, Any]:
        """A copy of what a store holds."""
        entries = self._stores[self._node.store(name).number].items()
        return {_hashable(_decode(key)): _decode(value) for key, value in sorted(entries)}

    def _run(self, kind: int, key: Any, value: Cell, at: int, headers: Headers) -> list[Emitted]:
        self._stream_time = max(self._stream_time, at)
        # The event works on copies, so that one which fails leaves nothing behind.
        stores = [dict(store) for store in self._stores]
        host = _MemoryHost({"headers": write_headers(headers)}, stores, self._version)
        call = Call(host, join([_encode(key)]), join([value]), [at])
        event = self._callbacks.start(call, Timeline(bytes([kind]), [self._stream_time], [at], at))
        event._row = 0
        self._callbacks.dispatch(event, kind)
        done = effects(event, 1, None)
        host.apply(done.unsent)
        self._stores = stores
        for change in done.timers:
            timer = _hashable(_decode(change.key)), change.name.decode()
            if change.op == CANCEL:
                self.timers.pop(timer, None)
            else:
                self.timers[timer] = change.at
        return [
            Emitted(
                event.key if row.key is KEEP else _decode(row.key),
                _decode(value if row.value is KEEP else row.value),
                at if row.timestamp < 0 else row.timestamp,
                event.headers if row.headers is KEEP else parse_headers(row.headers),
                [None, *self._ports][row.port],
            )
            for row in done.output
        ]


def _hashable(key: Any) -> Any:
    if isinstance(key, dict):
        return tuple((name, _hashable(part)) for name, part in key.items())
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def _node(settings: Any, stores: list[str], reads: list[str], ports: list[str]) -> Node:
    specs = [{"name": name, "read_only": name in reads, **_ENCODINGS} for name in stores + reads]
    description = {"name": "test", "inputs": [_ENCODINGS], "output": _ENCODINGS, "stores": specs}
    return Node({**description, "ports": [{"name": name} for name in ports]}, json.dumps(settings))


class _MemoryHost:
    def __init__(
        self, fields: dict[str, bytes], stores: list[dict[bytes, bytes]], version: int = 0
    ) -> None:
        self._fields, self._stores, self._version = fields, stores, version

    def fetch(self, side: int, name: str) -> list[Cell]:
        return [self._fields.get(name)]

    def get(self, store: int, keys: list[bytes]) -> list[Stored]:
        return [(self._stores[store].get(key), self._version) for key in keys]

    def scan(self, store: int, span: Span, unsent: list[Write]) -> Page:
        self.apply(unsent)
        entries: list[tuple[bytes, Stored]] = [
            (key, (value, self._version))
            for key, value in sorted(self._stores[store].items(), reverse=span.reverse)
            if (span.start or b"") <= key and (span.end is None or key < span.end)
        ]
        return Page(entries[: span.limit], len(entries) > span.limit)

    def apply(self, writes: list[Write]) -> None:
        for _, store, key, value in writes:
            if value is None:
                self._stores[store].pop(key, None)
            else:
                self._stores[store][key] = value
