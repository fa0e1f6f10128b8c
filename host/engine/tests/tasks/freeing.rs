//! State that time has made useless is really freed. The stores here are in memory, so the heap
//! holds all of it: stores, caches, indexes and queues.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use weir_engine::record::Record;
use weir_engine::{Driver, DriverConfig};

use crate::cluster::{NOW, topology};
use crate::guests::Native;

thread_local! {
    static HEAP: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every request goes to the system allocator unchanged, and counting does not allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.set(HEAP.get() + layout.size() as isize);
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.set(HEAP.get() - layout.size() as isize);
        // SAFETY: the pointer came from `System.alloc` with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const ROUND: i64 = 4000;

/// The heap's peak over ten rounds of input, as a multiple of its peak in the first.
/// Records are 100 ms apart, and each key is used for only a few.
fn growth(node: &str, key_lifetime: i64) -> f64 {
    let topology =
        topology(&format!("nodes:\n  a: {{ stream: a }}\n  b: {{ stream: b }}\n  {node}"));
    let topics =
        ["a", "b"].map(|name| topology.topics.iter().position(|topic| topic.name == name).unwrap());
    let before = HEAP.get();
    // No cache limit, so that eviction cannot stand in for expiry.
    let mut driver =
        Driver::new(topology, DriverConfig { cache_bytes: usize::MAX, ..DriverConfig::default() })
            .unwrap();
    let mut peaks = [0; 10];
    for record in 0..10 * ROUND {
        let key = (record / key_lifetime).to_string();
        let topic = topics[usize::from(record % 7 == 0)];
        driver.push(
            topic,
            Record {
                key: Some(key.as_bytes()),
                value: Some(br#"{"g":1}"#),
                headers: &[],
                timestamp: 100 * record,
            },
        );
        if record % 100 == 99 {
            driver.run(&mut Native::default(), NOW, &mut |_, _, _| {}).unwrap();
            let peak = &mut peaks[(record / ROUND) as usize];
            *peak = (HEAP.get() - before).max(*peak);
        }
    }
    peaks.into_iter().max().unwrap() as f64 / peaks[0] as f64
}

#[test]
fn ten_times_the_input_takes_no_more_memory() {
    for node in [
        "n: { from: a, count: {}, window: { tumbling: 10s, grace: 1s }, emit: final }",
        "n: { from: a, count: {}, window: { hopping: 10s, advance: 5s, grace: 1s, retention: 1m } }",
        "n: { from: a, count: {}, window: { sliding: 10s, grace: 1s } }",
        "n: { from: a, count: {}, window: { session: 10s, grace: 1s } }",
        "t: { from: a, count: {}, window: { tumbling: 10s, grace: 1s } }
  s: { from: t, to_stream: {} }
  n: { from: s, to_table: {} }",
        "n: { from: a, join: { with: b, type: outer, within: 10s, grace: 1s } }",
        "n: { from: a, count: {}, store: { ttl: 20s } }",
        "n: { from: a, to_table: {}, store: { ttl: 20s }, emit: { at_most_every: 5s } }",
        "n: { from: a, process: { using: p.alarms } }",
    ] {
        let growth = growth(node, 3);
        assert!(growth < 1.3, "{growth:.2} times for {node}");
    }
}

#[test]
fn old_versions_and_waiting_rows_are_freed() {
    let nodes = "t: { from: b, to_table: {}, store: { history: 20s } }
  n: { from: a, join: { with: t, grace: 10s } }";
    let growth = growth(nodes, i64::MAX);
    assert!(growth < 1.3, "{growth:.2} times");
}

#[test]
fn the_measure_notices_state_that_stays() {
    assert!(growth("n: { from: a, count: {} }", 3) > 5.0);
}
