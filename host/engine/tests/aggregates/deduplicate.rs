//! `deduplicate` passes the first record of each id, and leaves it as it came.

use std::collections::BTreeMap;

use rand::RngExt;

use crate::cluster::Cluster;
use crate::events::{Event, for_each_seed, pick};
use crate::runs::{self, Written, stored_keys};

const PIPELINE: &str = "nodes:
  in: { stream: in }
  once: { from: in, deduplicate: { by: { expr: value.?id }, within: 10ms }, to: passed }
  again: { from: once.repeated, to: repeated }
  counts: { from: once, count: {}, to: out }";

#[test]
fn the_first_of_each_id_passes_under_its_own_key() {
    for_each_seed(30, |_, rng| {
        let mut events = Vec::new();
        let (mut passed, mut repeated) = (Vec::new(), Vec::new());
        let mut counts = BTreeMap::<_, usize>::new();
        let mut firsts = BTreeMap::new();
        let mut time = 0;
        for _ in 0..80 {
            time += rng.random_range(1..3);
            let key = format!("k{}", rng.random_range(0..6));
            let id = rng.random_bool(0.85).then(|| rng.random_range(0..5));
            let json = match id {
                Some(id) => format!(r#"{{"id":{id}{}}}"#, pick(rng, &["", ".0", "e0"])),
                None => pick(rng, &["{}", r#"{"id":null}"#]).into(),
            };
            let line = format!("{key}={json}@{time}");
            if id.and_then(|id| firsts.get(&id)).is_some_and(|first| time - first < 10) {
                repeated.push(line);
            } else {
                firsts.extend(id.map(|id| (id, time)));
                *counts.entry((key.clone(), None)).or_default() += 1;
                passed.push(line);
            }
            events.push(Event { key, json, time, ..Event::default() });
        }
        passed.sort();
        repeated.sort();
        let partitions = pick(rng, &[1, 4]);
        let (cluster, _) = runs::by_tasks(rng, PIPELINE, partitions, &events);
        assert_eq!(cluster.read_sorted("passed"), passed);
        assert_eq!(cluster.read_sorted("repeated"), repeated);
        // A key's records would be counted apart if they stayed in the partitions of their ids.
        for written in [Written::of(&cluster), runs::by_driver(rng, PIPELINE, partitions, &events)]
        {
            let table = written.table().into_iter();
            let found = table.map(|(slot, count)| (slot.clone(), count.parse().unwrap()));
            assert_eq!(BTreeMap::from_iter(found), counts);
            assert_eq!(written.count("repeated"), repeated.len());
        }
    });
}

#[test]
fn an_earlier_record_repeats_a_later_one_that_came_first() {
    let mut cluster = Cluster::new(PIPELINE, 1);
    for time in [50, 41, 40, 59, 60] {
        cluster.send("in", "k", r#"{"id":1}"#, time);
    }
    cluster.settle();
    let line = |time| format!(r#"k={{"id":1}}@{time}"#);
    assert_eq!(cluster.read("passed"), [50, 40, 60].map(line));
    assert_eq!(cluster.read("repeated"), [41, 59].map(line));
}

#[test]
fn ids_are_forgotten() {
    let mut cluster = Cluster::with(PIPELINE, 1, |config| config.batch_rows = 20);
    (0..2000).for_each(|id| cluster.send("in", "k", &format!(r#"{{"id":{id}}}"#), id));
    cluster.settle();
    let seen = stored_keys(&cluster.topology, &cluster.members[0].stores, "._seen").len();
    assert!((10..100).contains(&seen), "{seen}");
    assert_eq!(cluster.read("passed").len(), 2000);
}
