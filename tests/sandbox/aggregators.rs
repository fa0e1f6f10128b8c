//! The Rust SDK's side of the `aggregator` interface.

use weir_engine::guest::FoldOp::{self, Add, Copy, Encode, Finish, Merge, Subtract};
use weir_engine::guest::{FoldPlan, Folded, Guest};

use crate::harness::{Bench, NULL, column, config, failures, json_node, node, texts};

/// An operation, its slot and its operand.
type Step = (FoldOp, u32, u32);

fn plan(steps: &[Step]) -> FoldPlan {
    FoldPlan {
        functions: vec![0; steps.len()],
        ops: steps.iter().map(|step| step.0 as u8).collect(),
        slots: steps.iter().map(|step| step.1).collect(),
        operands: steps.iter().map(|step| step.2).collect(),
    }
}

fn fold(bench: &mut Bench, rows: &[&str], slots: &[&str], plan: &FoldPlan) -> Folded {
    bench.call(rows, |guest, call| guest.fold(call, &column(slots), plan)).unwrap()
}

fn mean(rows: &[&str], slots: &[&str], steps: &[Step]) -> Folded {
    fold(&mut Bench::of("mean", &json_node()), rows, slots, &plan(steps))
}

const ONE_TEN: &str = r#"{"sum":10,"count":1}"#;

#[test]
fn rows_are_added_to_stored_and_initial_accumulators() {
    let steps = [
        (Add, 0, 0),
        (Finish, 0, 0),
        (Add, 1, 1),
        (Add, 0, 1),
        (Encode, 0, 0),
        (Encode, 1, 0),
        (Encode, 2, 0),
        (Finish, 2, 0),
    ];
    let folded = mean(&["1", "4"], &[ONE_TEN, NULL, NULL], &steps);
    assert_eq!(texts(&folded.states), [r#"{"sum":15,"count":3}"#, r#"{"sum":4,"count":1}"#, NULL]);
    assert_eq!(texts(&folded.results), ["5.5", NULL]);
    assert_eq!((folded.emptied, folded.failure), (vec![], None));
}

#[test]
fn a_borrowed_value_is_decoded_once_for_all_of_its_windows() {
    let mut bench = Bench::of("decodings", &json_node());
    let steps = plan(&[(Add, 0, 0), (Add, 1, 0), (Add, 1, 1), (Encode, 0, 0), (Encode, 1, 0)]);
    let folded = fold(&mut bench, &["7", "7"], &[NULL, NULL], &steps);
    assert_eq!(texts(&folded.states), ["[0]", "[0,1]"]);
    let folded = fold(&mut bench, &["7", "7"], &[NULL, "[0,0]"], &steps);
    assert_eq!(folded.failure.map(|failure| failure.row), Some(1));
}

#[test]
fn a_deleted_row_starts_again() {
    let steps = [(Subtract, 0, 0), (Encode, 0, 0), (Subtract, 0, 0), (Add, 0, 0), (Encode, 0, 0)];
    let folded = mean(&["10"], &[ONE_TEN], &steps);
    assert_eq!((texts(&folded.states), &*folded.emptied), (vec![NULL, ONE_TEN], &[0][..]));
}

#[test]
fn an_accumulator_that_becomes_null_is_deleted() {
    let steps = plan(&[(Add, 0, 0), (Encode, 0, 0), (Add, 0, 1), (Encode, 0, 0)]);
    let folded = fold(&mut Bench::of("latest", &json_node()), &["[]", NULL], &["1"], &steps);
    assert_eq!((texts(&folded.states), &*folded.emptied), (vec!["[]", NULL], &[2][..]));
}

#[test]
fn a_copy_is_independent_and_sessions_merge() {
    let steps = [
        (Add, 0, 0),
        (Copy, 1, 0),
        (Add, 1, 0),
        (Finish, 0, 0),
        (Merge, 2, 0),
        (Merge, 2, 1),
        (Encode, 2, 0),
    ];
    let folded = mean(&["2"], &[ONE_TEN, NULL, NULL], &steps);
    assert_eq!(texts(&folded.results), ["6.0"]);
    assert_eq!(texts(&folded.states), [r#"{"sum":26,"count":5}"#]);
}

#[test]
fn a_failure_names_its_step() {
    let folded = mean(&["1", "{}"], &[NULL], &[(Add, 0, 0), (Encode, 0, 0), (Add, 0, 1)]);
    assert_eq!(folded.failure.unwrap().row, 2);
    let failure = mean(&[], &["7"], &[(Finish, 0, 0)]).failure.unwrap();
    let start = "stored state does not fit: cannot read the accumulator: ";
    assert!(failure.message.starts_with(start), "{}", failure.message);
    assert!(failure.message.ends_with("`version` and add `migrate`"), "{}", failure.message);
}

#[test]
fn a_reducer_starts_from_its_first_row_and_merges_by_itself() {
    let mut bench = Bench::of("concatenate", &node(&["string", "string"], "string"));
    let steps = plan(&[(Add, 0, 0), (Add, 0, 1), (Merge, 2, 1), (Merge, 2, 0), (Encode, 2, 0)]);
    let folded = fold(&mut bench, &["a", "\"b"], &[NULL, "earlier ", NULL], &steps);
    assert_eq!(texts(&folded.states), ["earlier a\"b"]);
}

#[test]
fn a_cogroup_shares_a_slot_between_types_and_each_step_knows_its_group() {
    let functions = ["latest", "whereabouts"];
    let mut bench = Bench::try_start(config("kinds"), &functions, &json_node()).unwrap();
    bench.engine.fields.insert((1, "key"), column(["group"; 3]));
    bench.engine.set_numbers(1, "window-start", &[0, 60, 60]);
    bench.engine.set_numbers(1, "window-end", &[60, 120, 120]);
    let steps =
        FoldPlan { functions: vec![0, 1, 0], ..plan(&[(Add, 0, 1), (Add, 0, 0), (Encode, 0, 0)]) };
    let folded = fold(&mut bench, &["0", "[1]"], &[NULL], &steps);
    assert_eq!(texts(&folded.states), [r#"[1,["k0","group",60]]"#]);
}

#[test]
fn stored_accumulators_migrate() {
    let mut bench = Bench::of("mean", &json_node());
    let mut migrate = |version| bench.call(&["[10,1]"], |guest, call| guest.migrate(call, version));
    assert_eq!(texts(&migrate(0).unwrap().result), [ONE_TEN]);
    assert_eq!(failures(&migrate(2).unwrap().failures), [(0, "written by a newer plugin")]);
}
