"""What a function can learn about its record besides the value."""

from typing import Any, NamedTuple

from ._call import NO_ROW, Call
from ._codec import Decode
from ._column import Header, parse_headers
from ._node import Node


class Window(NamedTuple):
    """In Unix milliseconds. Only sliding windows and sessions include their `end`."""

    start: int
    end: int


class Position(NamedTuple):
    """Where in Kafka a record came from."""

    topic: str
    partition: int
    offset: int


class Context:
    """The record that a function is called for. Take it as a parameter named `ctx`.

    It moves on to the next record when the function returns, so do not keep it.
    """

    __slots__ = ("_call", "_node", "_row", "_step")

    def __init__(self, call: Call, node: Node) -> None:
        self._call = call
        self._node = node
        self._row = NO_ROW
        # In an aggregation, the step of its plan.
        self._step: int | None = None

    @property
    def settings(self) -> Any:
        """The plugin's `settings` in the pipeline file. Do not change them."""
        return self._node.settings

    @property
    def node(self) -> str:
        """The name of the pipeline's node that calls the function."""
        return self._node.name

    @property
    def key(self) -> Any:
        """The record's key, or None. In `merge` and `finish`, the group's key."""
        return self._key(self._node.decode_key, self._node.decode_group_key)

    def _key(self, decode: Decode, decode_group: Decode) -> Any:
        if self._row != NO_ROW:
            return decode(self._call.keys[self._row])
        return None if self._step is None else decode_group(self._call.field(1, "key", self._step))

    @property
    def group_key(self) -> Any:
        """The key being aggregated under. It differs from `key` when a table is regrouped."""
        if self._step is None:
            return self.key
        return self._node.decode_group_key(self._call.field(1, "key", self._step))

    @property
    def timestamp(self) -> int:
        """In Unix milliseconds; -1 where there is no record, as in `merge` and `finish`."""
        timestamps = self._call.timestamps
        return timestamps[self._row] if 0 <= self._row < len(timestamps) else -1

    @property
    def headers(self) -> list[Header]:
        """Names and values, in order."""
        return parse_headers(self._call.field(0, "headers", self._row) or b"")

    def header(self, name: str) -> bytes | None:
        """The value of the last header with this name."""
        return dict(self.headers).get(name)

    @property
    def window(self) -> Window | None:
        """The window being aggregated, or the one that an upstream aggregate gave the record."""
        side, index = (0, self._row) if self._step is None else (1, self._step)
        start = self._call.number(side, "window-start", index)
        end = self._call.number(side, "window-end", index)
        return None if start is None or end is None else Window(start, end)

    @property
    def position(self) -> Position | None:
        """None if no single record caused this call, as with a timer."""
        topic = self._call.field(0, "topic", self._row)
        partition = self._call.number(0, "partition", self._row)
        offset = self._call.number(0, "offset", self._row)
        if topic is None or partition is None or offset is None:
            return None
        return Position(topic.decode(), partition, offset)
