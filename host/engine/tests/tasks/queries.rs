//! Scans, page by page, against a plain reading of the whole store.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use weir_engine::query::{
    Feeds, Page, Reader, RowPosition, Scan, Span, is_mid_record, open_windows,
};

use crate::cluster::{Cluster, topology};

const STORES: &str = "nodes:
  in: { stream: in }
  plain: { from: in, count: {} }
  aging: { from: in, count: {}, store: { ttl: 100s } }
  versioned: { from: in, to_table: {}, store: { history: 1h } }
  hopping: { from: in, count: {}, window: { hopping: 200s, advance: 100s, grace: 0s, retention: 2000s } }
  sliding: { from: in, count: {}, window: { sliding: 2s, grace: 0s, retention: 2000s } }
  sessions: { from: in, count: {}, window: { session: 5s, grace: 0s, retention: 2000s } }";

type Rows = Vec<(RowPosition, Vec<u8>)>;

fn scan(cluster: &Cluster, store: usize, mut span: Span, limit: usize) -> Rows {
    let mut rows = Vec::new();
    loop {
        let mut page = Page::new(limit);
        for (partition, member) in (0..).zip(&cluster.members) {
            let reader =
                Reader::new(&cluster.topology, store, &member.stores.disk, &member.progress);
            let mut scan = Scan::new(span.clone(), partition, page.blank());
            while !reader.advance(&mut scan).unwrap() {}
            page.merge(scan.page);
        }
        let next = page.next();
        let before = rows.len();
        rows.extend(page.into_rows().map(|(spot, held)| (spot, held.value)));
        let Some(next) = next else { return rows };
        assert_eq!(rows.len() - before, limit, "only the last page may be short");
        span.from = next;
    }
}

fn everything(cluster: &mut Cluster, store: usize) -> Rows {
    let mut rows = Vec::new();
    for (partition, member) in (0..).zip(&cluster.members) {
        let reader = Reader::new(&cluster.topology, store, &member.stores.disk, &member.progress);
        let entries = reader.all(&mut *cluster.guest).unwrap().into_iter();
        rows.extend(
            entries.map(|row| (RowPosition::new(&row.key, row.window, partition), row.value)),
        );
    }
    rows.sort();
    rows
}

#[test]
fn pages_add_up_to_exactly_the_rows_in_range() {
    let mut random = StdRng::seed_from_u64(1);
    let mut cluster = Cluster::new(STORES, 2);
    let key = |random: &mut StdRng| match random.random_bool(0.3) {
        true => random.random_range(0..3).to_string(),
        false => random.random_range(0..20_000).to_string(),
    };
    for time in 0..9000 {
        let key = key(&mut random);
        let partition = random.random_range(0..2);
        cluster.send_to("in", partition, &key, "1", time * 300);
    }
    cluster.settle();
    for store in 0..cluster.topology.stores.len() {
        let all = everything(&mut cluster, store);
        let name = &cluster.topology.stores[store].name;
        let any_time = (i64::MIN, i64::MAX);
        assert!(all.len() > 100, "{name}");
        assert!(scan(&cluster, store, Span::new(b"", b"", None, any_time), 5000) == all, "{name}");
        for round in 0..12 {
            let a = key(&mut random);
            let b = key(&mut random);
            let hot = (round % 3).to_string();
            let (prefix, from, to) = match round % 4 {
                0 => (&a[..a.len().min(2)], "", None),
                1 => ("", (&*a).min(&b), Some((&*a).max(&b))),
                _ => ("", &*hot, Some(&*hot)),
            };
            let first = random.random_range(0..2_700_000);
            let starts = if round < 6 { any_time } else { (first, first + 400_000) };
            let is_wanted = |(RowPosition { key, window, .. }, _): &&(RowPosition, Vec<u8>)| {
                let key = std::str::from_utf8(key).unwrap();
                (key.starts_with(prefix) && key >= from && to.is_none_or(|to| key <= to))
                    && window.is_none_or(|(start, _)| (starts.0..=starts.1).contains(&start))
            };
            let wanted: Rows = all.iter().filter(is_wanted).cloned().collect();
            let span = Span::new(prefix.as_bytes(), from.as_bytes(), to.map(str::as_bytes), starts);
            let limit = wanted.len() / random.random_range(1..5) + 1;
            assert!(scan(&cluster, store, span.clone(), limit) == wanted, "{name}: {span:?}");
        }
    }
}

#[test]
fn a_prefix_of_the_highest_bytes_has_no_end() {
    let before = |prefix| Span::new(prefix, b"", None, (0, 0)).before;
    assert_eq!((before(&[1, 255]), before(&[255, 255])), (vec![2], vec![]));
}

#[test]
fn the_slowest_writer_is_named_for_windows_that_cross_a_repartition() {
    let mut cluster = Cluster::new(
        "nodes:
          in: { stream: in }
          counts: { from: in, count: {}, window: { tumbling: 1s, grace: 0s } }
          regrouped: { from: counts, count: {}, group_by: { field: n }, on_error: skip, emit: final }",
        3,
    );
    for (partition, time) in [(0, 9000), (1, 2500), (2, 7000)] {
        cluster.send_to("in", partition, "a", "0", time);
    }
    cluster.settle();
    let member = &cluster.members[2];
    let open = open_windows(&cluster.topology, &member.config.layout, 2, &member.progress);
    let open: Vec<_> = (open.iter())
        .map(|open| (&*cluster.topology.stores[open.store].name, open.closed_before, open.held_by))
        .collect();
    assert_eq!(open, [("counts", Some(7001), 2), ("regrouped", Some(2001), 1)]);
}

#[test]
fn a_record_is_unfinished_until_all_its_windows_are_out() {
    let mut cluster = Cluster::new(
        "nodes:
          in: { stream: in }
          counts: { from: in, count: {}, window: { tumbling: 1s, grace: 0s }, emit: final, to: out }",
        1,
    );
    (0..25_000).for_each(|key| cluster.send("in", &key.to_string(), "0", 10));
    cluster.settle();
    cluster.send("in", "last", "0", 5000);
    let is_unfinished =
        |cluster: &Cluster| is_mid_record(&cluster.topology, "in", &cluster.members[0].progress);
    cluster.step().unwrap();
    cluster.commit();
    assert!(is_unfinished(&cluster));
    cluster.settle();
    assert!(!is_unfinished(&cluster));
}

#[test]
fn a_foreign_key_join_is_fed_through_both_of_its_topics_in_turn() {
    let topology = topology(
        "nodes:
          orders: { table: orders }
          users: { table: users }
          other: { table: other }
          joined: { from: orders, join: { with: users, by: { field: user } }, store: {} }",
    );
    let store = topology.stores.iter().position(|store| store.name == "joined").unwrap();
    let feeds = Feeds::of(&topology, store);
    let id = |name| topology.topics.iter().position(|topic| topic.name == name).unwrap();
    let [(subscriptions, first), (answers, second)] = &feeds.repartitions[..] else {
        panic!("{feeds:?}")
    };
    assert_eq!(*first, [id("orders")].into());
    assert_eq!(*second, [*subscriptions, id("users")].into());
    assert!(feeds.direct.contains(answers) && !feeds.topics().contains(&id("other")));
}
