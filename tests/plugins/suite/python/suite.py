"""The plugin that `tests/languages` runs. Its siblings are the same in the other languages."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import semver

import weir


@dataclass
class Settings:
    minimum: int = 0


@dataclass
class Tally:
    sum: int = 0
    count: int = 0


@dataclass
class Renamed:
    """A `Tally` after a careless rename."""

    total: int = 0
    count: int = 0


@dataclass
class Step:
    """One step for the processor `script`, such as `{"op": "put", "key": "a", "value": 1}`."""

    op: str = ""
    key: str = ""
    end: str = ""
    name: str = ""
    at: int = 0
    value: Any = None


def descend(depth: int) -> int:
    return descend(depth + 1) + 1


def act(action: str) -> None:
    """Does the harm that `action` names, if any. The tests find lines by their comments."""
    if action == "error":
        raise ValueError("asked to fail")  # fault: error
    if action == "panic":
        raise SystemExit("asked to panic")  # fault: panic
    if action == "open":
        Path("/data/rates.csv").read_text()
    if action == "recurse":
        descend(0)
    while action == "spin":
        pass
    hoard = []
    while action == "grow":
        hoard.append(b"1" * (1 << 20))


def text(cell: bytes | None) -> str | None:
    return None if cell is None else cell.decode(errors="replace")


@weir.filter
def at_least(number: int, settings: Settings) -> bool:
    return number >= settings.minimum


@weir.map_values
def edit(order: dict[str, Any]) -> dict[str, Any]:
    order["amount"] *= 2
    order["status"] = "checked"
    return order


@weir.map_values
def wrap(value: object | None) -> list[object]:
    """Decodes any JSON and encodes it again. It receives nulls, unlike most of the others."""
    return [value]


@weir.map_values
def successor(number: int) -> int | None:
    return number + 1 if number != 0 else None


@weir.map_values
def shout(text: str) -> str:
    return text.upper()


@weir.map_values
def reverse(data: bytes) -> bytes:
    return data[::-1]


@weir.map_values
def major(version: str) -> int:
    """Uses a third-party package."""
    return semver.Version.parse(version).major


@weir.map_values
def local_time(zone: str, ctx: weir.Context) -> str:
    """The record's time in the zone that it names."""
    return f"{datetime.fromtimestamp(ctx.timestamp / 1000, ZoneInfo(zone)):%Y-%m-%d %H:%M}"


@weir.map_values
def surroundings(_value: object, ctx: weir.Context) -> dict[str, object]:
    return {
        "node": ctx.node,
        "key": ctx.key,
        "timestamp": ctx.timestamp,
        "headers": [(name, text(value)) for name, value in ctx.headers],
        "trace": text(ctx.header("trace")),
        "window": ctx.window,
        "position": ctx.position,
    }


@weir.map_values
def announce(number: int) -> int:
    print(f"printed {number}")
    logging.warning("logged %d", number)
    weir.count("seen")
    weir.gauge("latest", number)
    weir.observe("sizes", number)
    return number


@weir.map_values
def misbehave(action: str) -> str:
    act(action)
    return action


@weir.map
def swap(value: str, key: str, ctx: weir.Context) -> weir.Record:
    kept = [header for header in ctx.headers if header[0] != "secret"]
    return weir.Record(key, key=value, timestamp=ctx.timestamp + 1, headers=[*kept, ("by", "swap")])


@weir.flat_map
def spread(numbers: list[int]) -> Iterator[weir.Record]:
    for number in numbers:
        yield weir.Record(number)


@weir.branch
def sign(number: int) -> str | None:
    return None if number == 0 else "positive" if number > 0 else "negative"


@weir.key
def parity(number: int) -> str | None:
    return None if number < 0 else "odd" if number % 2 else "even"


@weir.timestamp
def seconds(number: int) -> int:
    return number * 1000


@weir.partitioner
def by_length(key: str, partitions: int) -> int:
    return len(key.encode()) % partitions


@weir.joiner
def append(left: list[int], right: int) -> list[int]:
    """Edits its left side, which no other pair may see."""
    left.append(right)
    return left


@weir.joiner
def either(left: int | None, right: int | None) -> list[int | None]:
    return [left, right]


@weir.reducer
def concatenate(text: str, more: str) -> str:
    return text + more


@weir.aggregator(initial=(0, 0))
def old_tally(pair: tuple[int, int], number: int) -> tuple[int, int]:
    """What `tally` was at version 0: `[sum, count]`."""
    return pair[0] + number, pair[1] + 1


@weir.aggregator(initial=Tally, version=1)
def tally(tally: Tally, number: int) -> Tally:
    """Fails on 13, after it has changed its accumulator."""
    tally.sum += number
    tally.count += 1
    act("error" if number == 13 else "")
    return tally


@tally.subtract
def retract(tally: Tally, number: int) -> Tally | None:
    return Tally(tally.sum - number, tally.count - 1) if tally.count != 1 else None


@tally.merge
def combine(tally: Tally, other: Tally) -> Tally:
    return Tally(tally.sum + other.sum, tally.count + other.count)


@tally.finish
def fraction(tally: Tally) -> str:
    return f"{tally.sum}/{tally.count}"


@tally.migrate
def name_the_parts(_version: int, pair: tuple[int, int]) -> Tally:
    return Tally(*pair)


@weir.aggregator(initial=Renamed, version=1)
def renamed_tally(tally: Renamed, number: int) -> Renamed:
    """Has the version of `tally`, but not its accumulator."""
    return Renamed(tally.total + number, tally.count + 1)


@weir.processor
def renamed_notes(number: int, key: str, notes: weir.Store[str, Renamed]) -> None:
    """Has the version of `old_script`, but a type for its values. It overlooks errors."""
    note = Renamed()
    with suppress(Exception):
        note = notes[key]
    notes[key] = Renamed(note.total + number, note.count + 1)


@weir.aggregator(initial=list)
def trail(seen: list[object], value: object | None, ctx: weir.Context) -> list[object] | None:
    """Lists each row's key, its group's key and its window's start. A null deletes the list."""
    seen.append([ctx.key, ctx.group_key, ctx.window.start if ctx.window else None])
    return None if value is None else seen


@trail.subtract
def drop_oldest(seen: list[object]) -> list[object]:
    return seen[1:]


@weir.processor
def old_script(value: object, key: str, notes: weir.Store[str, object]) -> None:
    """What `script` was at version 0. It stores each value under its key."""
    notes[key] = value


@weir.processor(version=1)
def script(
    steps: list[Step],
    notes: weir.Store[str, object],
    prices: weir.Table[str, object],
    ctx: weir.Processor,
) -> None:
    for step in steps:
        match step.op:
            case "put":
                notes.put(step.key, step.value)
            case "get":
                ctx.emit(notes.get(step.key))
            case "delete":
                notes.delete(step.key)
            case "all":
                ctx.emit(list(notes.scan()))
            case "prefix":
                ctx.emit(list(notes.scan(prefix=step.key)))
            case "down":
                ctx.emit(list(notes.scan(step.key, step.end, reverse=True)))
            case "look":
                ctx.emit(prices.get(step.key))
            case "send":
                ctx.emit(step.value, key=step.key, port=step.name)
            case "set":
                ctx.set_timer(step.name, step.at)
            case "set_for":
                ctx.set_timer(step.name, step.at, key=step.key)
            case "set_wall_clock":
                ctx.set_timer(step.name, step.at, wall_clock=True)
            case "cancel":
                ctx.cancel_timer(step.name)
            case action:
                act(action)


@script.timer
def ring(name: str, key: str, notes: weir.Store[str, object], ctx: weir.Processor) -> None:
    ctx.emit([name, ctx.timestamp, notes.get(key)])


@script.schedule(every="1m")
def each_minute(ctx: weir.Processor) -> None:
    ctx.emit(ctx.stream_time, key="minute", port="ticks")


@script.schedule(every="1h", wall_clock=True)
def each_hour(ctx: weir.Processor) -> None:
    ctx.emit(ctx.wall_time, key="hour", port="ticks")


@script.migrate
def annotate(version: int, stored: object, store: str) -> list[object]:
    return [stored, version, store]
