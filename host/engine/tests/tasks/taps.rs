use std::sync::Arc;

use weir_engine::counters::DropReason;
use weir_engine::tap::{Event, Tap};

use crate::cluster::Cluster;

const PIPELINE: &str = "on_error: skip
nodes:
  in: { stream: in }
  names: { table: names }
  known: { from: in, join: { with: names } }
  moved: { from: in, key_by: { field: g } }
  counts: { from: in, count: {}, window: { tumbling: 1s, grace: 0s }, to: out }";

fn tapped(node: &str, key: Option<&str>, capacity: usize) -> (Cluster, Arc<Tap>) {
    let mut cluster = Cluster::new(PIPELINE, 1);
    let tap = Arc::new(Tap::new(node, key, capacity));
    cluster.members[0].task.set_taps(vec![Arc::clone(&tap)]);
    (cluster, tap)
}

fn seen(tap: &Tap) -> Vec<(Event, String)> {
    let sightings = tap.take().0.into_iter();
    sightings.map(|it| (it.event, String::from_utf8(it.key.unwrap()).unwrap())).collect()
}

fn from(node: &str) -> Event {
    Event::In { from: node.into() }
}

#[test]
fn a_late_record_is_shown_with_how_far_behind_it_was() {
    let (mut cluster, tap) = tapped("counts", None, 10);
    cluster.send("in", "a", "0", 5000);
    cluster.send("in", "b", "0", 200);
    cluster.settle();
    let expected = [
        (from("in"), "a"),
        (Event::Out { port: 0 }, "a"),
        (from("in"), "b"),
        (Event::Late { behind: 4800 }, "b"),
        (Event::Out { port: 1 }, "b"),
    ];
    assert_eq!(seen(&tap), expected.map(|(event, key)| (event, key.to_owned())));
}

#[test]
fn a_key_picks_its_rows_and_what_they_become() {
    let (mut cluster, tap) = tapped("moved", Some("b"), 10);
    cluster.send("in", "a", r#"{"g":"x"}"#, 1);
    cluster.send("in", "b", r#"{"g":"y"}"#, 2);
    cluster.send("in", "b", "{}", 3);
    cluster.settle();
    let seen = seen(&tap);
    assert_eq!(seen[..2], [(from("in"), "b".into()), (Event::Out { port: 0 }, "y".into())]);
    assert!(matches!(&seen[2..], [_, (Event::Failed { message }, _)] if message.contains("`g`")));
}

#[test]
fn the_record_that_halts_a_task_is_shown_and_those_behind_it_are_not() {
    let mut cluster = Cluster::new(&PIPELINE.replace("skip", "fail"), 1);
    let tap = Arc::new(Tap::new("moved", None, 10));
    cluster.members[0].task.set_taps(vec![Arc::clone(&tap)]);
    cluster.send("in", "a", r#"{"g":"x"}"#, 1);
    cluster.send("in", "b", "{}", 2);
    cluster.send("in", "c", r#"{"g":"z"}"#, 3);
    assert!((0..100).any(|_| cluster.step().is_err()));
    let seen = seen(&tap);
    assert_eq!(seen[..2], [(from("in"), "a".into()), (Event::Out { port: 0 }, "x".into())]);
    assert!(matches!(&seen[2..], [(Event::Halted { .. }, key)] if key == "b"), "{seen:?}");
}

#[test]
fn a_full_tap_says_so_and_still_has_room_for_drops() {
    let (mut cluster, tap) = tapped("known", None, 2);
    cluster.send("names", "a", "0", 0);
    (1..50).for_each(|time| cluster.send("in", "a", "0", time));
    cluster.send("in", "stranger", "0", 50);
    cluster.settle();
    let (sightings, was_full) = tap.take();
    assert!(was_full && sightings.len() == 3, "{sightings:?}");
    assert_eq!(sightings[2].event, Event::Dropped(DropReason::JoinMiss));
    assert_eq!(sightings[2].source.as_ref().unwrap().offset, 49);

    cluster.send("in", "stranger", "0", 51);
    cluster.settle();
    assert!(matches!(tap.take(), (sightings, false) if sightings.len() == 2));
}
