from dataclasses import dataclass

import pytest

import weir
from weir._fold import ADD, CHECK, COPY, ENCODE, MERGE, SUBTRACT, Aggregator, fold


def add_all(function, rows, stored=None):
    steps = [(function, ADD, 0, row) for row in range(len(rows.values))]
    return fold(rows, [stored], [*steps, (function, ENCODE, 0, 0)])


def test_a_forgotten_return_does_not_delete_the_row(bind, call):
    @weir.aggregator(initial=list)
    def collect(items, item) -> None:
        items.append(item)

    step, message = add_all(bind(Aggregator), call(b"1")).failure
    assert (step, message.split(";")[0]) == (0, "`collect` returned None")


def test_an_optional_result_deletes_the_row(bind, call):
    @weir.aggregator(initial=0)
    def total(total, number) -> int | None:
        return total + number or None

    folded = add_all(bind(Aggregator), call(b"-5", b"2"), b"5")
    assert (folded.emptied, folded.states) == ([0], [b"2"])


@pytest.mark.parametrize("accumulator", [{5: 1}, {"seen": {5}}])
def test_an_accumulator_that_storing_would_change_is_refused(bind, call, accumulator):
    weir.aggregator(initial=dict)(lambda _total, _value: accumulator)
    assert "would change it" in add_all(bind(Aggregator), call(b"1")).failure[1]


def test_the_initial_value_gives_the_type_of_the_accumulator(bind, call):
    weir.aggregator(initial=set)(lambda seen, number: seen | {number})
    assert add_all(bind(Aggregator), call(b"2", b"1"), b"[1]").states == [b"[1,2]"]
    weir.aggregator(initial=0)(lambda total, text: total + len(text))
    assert add_all(bind(Aggregator, encoding="string"), call(b"abc"), b"10").states == [b"13"]


def test_an_accumulator_of_another_type_points_to_migration(bind, call):
    @dataclass
    class Stats:
        peak: int

    weir.aggregator(initial=Stats(0))(lambda stats, number: Stats(max(stats.peak, number)))
    _, message = add_all(bind(Aggregator), call(b"1"), b'{"max":2}').failure
    assert "peak" in message
    assert message.endswith("add `migrate`")


def test_slots_share_nothing(bind, call):
    @weir.aggregator(initial={"items": []})
    def collect(state, item):
        state["items"].append((item,))
        return state

    steps = [
        (ADD, 0, 0),
        (COPY, 1, 0),
        (ADD, 1, 1),
        (ADD, 2, 1),
        *((ENCODE, s, 0) for s in range(3)),
    ]
    function = bind(Aggregator)
    folded = fold(call(b"1", b"2"), [None] * 3, [(function, *step) for step in steps])
    assert folded.states == [b'{"items":[[1]]}', b'{"items":[[1],[2]]}', b'{"items":[[2]]}']


@pytest.mark.parametrize("tags", [b"1", b"[1]"])
def test_no_window_sees_how_another_changed_the_row(bind, call, tags):
    @weir.aggregator(initial=list)
    def spoil(seen, row):
        seen.append(repr(row))
        row["tags"] *= 2
        return seen

    function, slots = bind(Aggregator), range(4)
    steps = [(ADD, slot, row) for row in range(2) for slot in slots]
    steps += [(ENCODE, slot, 0) for slot in slots]
    rows = call(b'{"tags":%b}' % tags, b'{"tags":7}')
    folded = fold(rows, [None] * 4, [(function, *step) for step in steps])
    assert folded.states == [b"""["{'tags': %b}","{'tags': 7}"]""" % tags] * 4


def test_an_accumulator_annotated_as_a_dict_must_stay_one(bind, call):
    @weir.aggregator(initial=dict)
    def latest(_state: dict, number):
        return [number]

    _, message = add_all(bind(Aggregator), call(b"1")).failure
    assert message.startswith("a value does not fit the type it is stored as")


def test_a_reducer_merges_by_itself_and_subtracts_nothing_from_nothing(bind, call):
    weir.reducer(lambda total, number: total + number)
    function = bind(Aggregator)
    steps = [(SUBTRACT, 0, 0), (MERGE, 0, 1), (MERGE, 0, 2), (ENCODE, 0, 0)]
    folded = fold(call(b"9"), [None, b"1", b"2"], [(function, *step) for step in steps])
    assert (folded.states, folded.emptied) == ([b"3"], [])


def test_a_cogroup_may_give_one_accumulator_two_types(bind, call):
    @dataclass
    class Total:
        amount: int = 0

    weir.aggregator(initial=Total)(lambda total, number: Total(total.amount + number))
    typed = bind(Aggregator)
    weir.aggregator(initial={"amount": 0})(lambda total, n: {"amount": total["amount"] * n})
    plain = bind(Aggregator)
    steps = [(typed, ADD, 0, 0), (plain, ADD, 0, 0), (typed, ADD, 0, 0), (plain, ENCODE, 0, 0)]
    assert fold(call(b"3"), [None], steps).states == [b'{"amount":12}']


def test_a_renamed_key_of_a_dict_is_blamed_on_the_state(bind, call):
    @weir.aggregator(initial={"sum": 0})
    def total(total, order):
        return {"sum": total["sum"] + order["cents"]}

    function, stale = bind(Aggregator), b'{"amount":1000}'
    tried = fold(call(), [stale], [(function, CHECK, 0, 0)])
    for folded in (tried, add_all(function, call(b'{"cents":1}'), stale)):
        assert folded.failure[1].startswith("stored state does not fit: ")
        assert "`amount`" in folded.failure[1]
    assert add_all(function, call(b"{}"), b'{"sum":1}').failure[1] == "KeyError: 'cents'"


def test_an_accumulator_may_outgrow_its_initial_value(bind, call):
    weir.aggregator(initial={"empty": True})(lambda _state, number: {"last": number})
    assert fold(call(), [b'{"last":1}'], [(bind(Aggregator), CHECK, 0, 0)]).failure is None
    weir.aggregator(initial=0)(lambda total, number: total + number)
    assert add_all(bind(Aggregator), call(b"0.25"), b"1.5").states == [b"1.75"]


def test_a_record_that_spoils_an_accumulator_is_not_blamed_on_the_state(bind, call):
    @weir.aggregator(initial=0)
    def total(total: int, number) -> int:
        return total + number

    _, message = add_all(bind(Aggregator), call(b"0.5"), b"1").failure
    assert message.startswith("a value does not fit the type it is stored as")
