"""The extension in native/, compiled for this machine, against Python's `json`."""

import json
import random
import sys
from collections import Counter, namedtuple
from dataclasses import dataclass
from decimal import Decimal
from enum import IntEnum

import _weir_json as extension
import pytest

from weir._codec import _write_json
from weir._convert import to_json

DECLINED = object()
LETTERS = [*'ab "\\/\0\b\f\n\r\t\x1f\x7f\x80é€\uffff😀', "a longer run of letters"]
NUMBERS = [0, -1, 2**53 + 1, 2**63 - 1, -(2**63), 2**64 - 1, -0.0, 0.1, 1e16, 5e-324, 1.7e308]


def decline(_argument):
    return DECLINED


def text(rng):
    return "".join(rng.choices(LETTERS, k=rng.randrange(6)))


def ordinary(rng, depth=0):
    match rng.randrange(7 if depth < 3 else 5):
        case 0:
            return rng.choice([None, True, False, *NUMBERS])
        case 1:
            return rng.getrandbits(rng.randrange(1, 64)) * rng.choice([1, -1])
        case 2:
            return rng.uniform(-1, 1) * 10.0 ** rng.randrange(-30, 30)
        case 3 | 4:
            return text(rng)
        case 5:
            return [ordinary(rng, depth + 1) for _ in range(rng.randrange(4))]
    names = [rng.choice(["a", "b", text(rng)]) for _ in range(rng.randrange(5))]
    return {name: ordinary(rng, depth + 1) for name in names}


def spelled(rng, value):
    spacing = rng.choice([{}, {"separators": (",", ":")}, {"indent": "\t"}])
    return json.dumps(value, ensure_ascii=rng.random() < 0.5, **spacing).encode()


def test_ordinary_values_need_no_fallback():
    rng = random.Random(1)
    for _ in range(5000):
        value = [ordinary(rng)]
        assert repr(extension.read(decline, spelled(rng, value))) == repr(value)
        assert extension.write(None, decline, value) == _write_json(value)


def test_damaged_text_is_declined_or_read_as_python_reads_it():
    rng, outcomes = random.Random(2), Counter()
    for _ in range(20_000):
        cell = bytearray(spelled(rng, {"a": ordinary(rng), "b": ordinary(rng)}))
        at = rng.randrange(len(cell))
        cell[at : at + rng.randrange(2)] = rng.choices(b'{}[],:"\\u-+.eE019dab \0\xc3\xff', k=1)
        whole = extension.read(decline, bytes(cell))
        part = extension.read_object(frozenset("a"), decline, bytes(cell))
        outcomes[whole is DECLINED] += 1
        if whole is not DECLINED:
            assert repr(whole) == repr(json.loads(cell.decode()))
        if part is not DECLINED:
            members = json.loads(cell.decode()).items()
            assert repr(part) == repr({name: item for name, item in members if name == "a"})
    assert min(outcomes[True], outcomes[False]) > 2000


@pytest.mark.parametrize(
    "member",
    [
        *b"NaN -Infinity 01 -01 1. .5 1e 1e+ +1 - tru [1,] {,} 18446744073709551616".split(),
        *rb'"\ud800" "\udc00\ud800" "\ud800a" "\u+123" "\u12" "\x41"'.split(),
        b'"\xed\xa0\x80"',
        b'"\xc3\\u00a9"',
        b'{"\xff":1}',
        b"[" * 100 + b"]" * 100,
        b"1} {",
    ],
)
def test_doubtful_text_is_declined_even_in_a_member_that_is_not_wanted(member):
    cell = b'{"b":%b}' % member
    assert extension.read(decline, cell) is DECLINED
    assert extension.read_object(frozenset("a"), decline, cell) is DECLINED


@pytest.mark.parametrize("cell", [None, b"", b"[]", b"1", b"null", "{}"])
def test_only_an_object_is_read_as_one(cell):
    assert extension.read_object(None, decline, cell) is DECLINED


def test_unusual_values_are_declined():
    cycle = []
    cycle.append(cycle)
    derived = [IntEnum("Size", "S").S, namedtuple("Pair", "a b")(1, 2), Counter("a")]
    for value in [None, float("nan"), -float("inf"), "\ud800", {1: 2}, cycle, 10**5000, *derived]:
        assert extension.write(to_json, decline, value) is DECLINED


def test_other_types_need_a_default():
    @dataclass
    class Price:
        amount: Decimal
        tags: set

    value = (Price(Decimal("1.10"), {2, 1}), 10**30)
    assert extension.write(to_json, decline, value) == _write_json(value)
    assert extension.write(None, decline, value) is DECLINED
    assert extension.write(to_json, decline, [object()]) is DECLINED


def test_an_error_of_the_fallback_is_raised():
    with pytest.raises(ZeroDivisionError):
        extension.read(lambda _cell: 1 / 0, b"{")
    with pytest.raises(TypeError):
        extension.read(b"1")


def test_nothing_leaks():
    def work(rounds):
        for number in range(rounds):
            cell = b'{"name %d":[1.5,"text",{"b":70000}],"c":"\\n"' % (number % 100)
            extension.read_object(frozenset("c"), decline, cell + b"}")
            extension.read(decline, cell)
            extension.write(to_json, decline, [extension.read(decline, cell + b"}"), {number}])
            extension.write(to_json, decline, [[number + 0.5], object()])
        return sys.getallocatedblocks()

    before = work(200)
    assert work(2000) - before < 200
