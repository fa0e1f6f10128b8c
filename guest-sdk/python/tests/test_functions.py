from dataclasses import dataclass
from typing import Optional

import pytest

import weir
from weir._functions import DEFINITIONS
from weir._stateless import StatelessFunction
from weir.testing import context


@dataclass
class Settings:
    minimum: int


def test_a_function_stays_callable():
    @weir.filter
    def is_large(order, ctx):
        return order["amount"] >= ctx.settings["min_amount"]

    assert is_large({"amount": 5}, context(settings={"min_amount": 5}))
    assert not is_large({"amount": 4}, context(settings={"min_amount": 5}))


def test_a_test_context_has_what_it_was_given():
    window, position = weir.Window(0, 10), weir.Position("in", 1, 2)
    ctx = context(key="k", timestamp=7, headers={"a": "b"}, window=window, position=position)
    assert (ctx.key, ctx.timestamp, ctx.header("a")) == ("k", 7, b"b")
    assert (ctx.window, ctx.position) == (window, position)
    assert (context().window, context().position, context().settings) == (None, None, {})


@pytest.mark.parametrize(
    ("annotation", "traits"),
    [
        (int, ["needs-value"]),
        (list[int | None], ["needs-value"]),
        ("Unknown", ["needs-value"]),
        (int | None, []),
        (Optional[int], []),  # noqa: UP045
        ("int | None", []),
        ("Unknown | None", []),
    ],
)
def test_only_an_optional_parameter_receives_nulls(annotation, traits):
    @weir.map_values
    def function(value: annotation): ...

    assert StatelessFunction.traits(DEFINITIONS[-1]) == traits


def test_a_default_of_none_makes_a_side_optional():
    weir.joiner(lambda left, right=None: left)
    assert StatelessFunction.traits(DEFINITIONS[-1]) == ["needs-value"]


def test_parameters_are_found_by_name_in_any_order(bind, call):
    @weir.map_values
    def function(key: int, value, unused=3, *, settings: Settings, at: weir.Context):
        return [key, value, unused, settings.minimum, at.node]

    bound = bind(StatelessFunction, settings='{"minimum":4}')
    assert bound.map_values(call(b"2", key=b"1")) == ([b'[1,2,3,4,"n"]'], [])
    assert "the key is null" in bound.map_values(call(b"2", key=None))[1][0][1]
    with pytest.raises(ValueError, match=r"cannot read the plugin's settings: .*'minimum'"):
        bind(StatelessFunction)


def test_a_function_that_weir_cannot_call_is_refused(bind):
    weir.filter(lambda value, extra: True)
    with pytest.raises(ValueError, match="nothing for `extra`"):
        bind(StatelessFunction)

    @weir.filter
    async def waits(value): ...

    with pytest.raises(ValueError, match="cannot be async"):
        bind(StatelessFunction)


def test_a_row_that_fails_midway_yields_nothing(bind, call):
    @weir.flat_map
    def inverses(numbers):
        for number in numbers:
            yield "k", 1 // number

    rows, failures = bind(StatelessFunction).flat_map(call(b"[1,0]", b"[1]"))
    assert [(row.parent, row.value) for row in rows] == [(1, b"1")]
    assert [(row, message.split(":")[0]) for row, message in failures] == [(0, "ZeroDivisionError")]


def test_a_number_that_would_trap_the_call_fails_its_row(bind, call):
    weir.timestamp(lambda value: value)
    numbers, failures = bind(StatelessFunction).select_timestamp(
        call(b"1.5", b"9" * 19, b"true", b"7")
    )
    assert (numbers[3], [row for row, _ in failures]) == (7, [0, 1, 2])


def test_an_unknown_port_is_named(bind, call):
    weir.branch(lambda value: value)
    ports, failures = bind(StatelessFunction, ports=["a"]).branch(call(b'"a"', b'"b"'))
    assert ports[0] == 1
    assert failures == [(1, "there is no port `b` (the node has `a`); add it to `ports`")]
