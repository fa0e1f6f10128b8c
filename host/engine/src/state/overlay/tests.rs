use rand::prelude::*;

use super::*;
use crate::changelog::{self, StoreChanges};
use crate::store::{MemoryStore, Write};

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

fn random_key(random: &mut StdRng) -> Vec<u8> {
    (0..random.random_range(0..3)).map(|_| random.random_range(0..4)).collect()
}

fn check_reads(overlay: &mut Overlay, model: &Model, as_of: Option<AsOf<'_>>, random: &mut StdRng) {
    let key = random_key(random);
    if random.random() {
        overlay.prefetch([&key[..]].into_iter()).unwrap();
    }
    let found = overlay.get_as_of(&key, as_of).unwrap().map(|stored| stored.bytes());
    assert_eq!(found, model.get(&key).map(Vec::as_slice));
    if random.random_bool(0.7) {
        return;
    }
    let start = random_key(random);
    let end = random_key(random);
    let range = KeyRange {
        start: &start,
        end: random.random_bool(0.5).then_some(&end),
        reverse: random.random(),
    };
    let mut expected: Vec<_> = model
        .iter()
        .filter(|(key, _)| **key >= start && range.end.is_none_or(|end| &key[..] < end))
        .map(|(key, value)| (&key[..], &value[..]))
        .collect();
    if range.reverse {
        expected.reverse();
    }
    let limit = random.random_range(0..8);
    let entries = overlay.scan(range, limit, as_of).unwrap();
    assert_eq!(entries.more, expected.len() > limit);
    expected.truncate(limit);
    let found: Vec<_> = entries
        .iter()
        .map(|entry| entry.map(|(key, stored)| (key, stored.bytes())).unwrap())
        .collect();
    assert_eq!(found, expected);
}

fn check_group(overlay: &mut Overlay, model: &Model, random: &mut StdRng) {
    let group = random.random_range(0..4);
    let limit = random.random_range(0..5);
    let [start, end] = [(); 2].map(|()| [&[group], &random_key(random)[..]].concat());
    let expected = model.iter().filter(|(key, _)| (&start..&end).contains(key));
    let expected: Vec<_> = expected.map(|(key, value)| (&key[..], &value[..])).collect();
    let mut entries = Entries::default();
    overlay.scan_group(1, (&start, &end), limit, &mut entries).unwrap();
    assert_eq!(entries.more, expected.len() > limit);
    let found = entries.iter().map(|entry| entry.map(|(key, it)| (key, it.bytes())).unwrap());
    assert_eq!(Vec::from_iter(found), expected[..limit.min(expected.len())]);
}

fn run_step(overlay: &mut Overlay, model: &mut Model, random: &mut StdRng) {
    let mut history = vec![model.clone()];
    let lineage = Lineage::new(8);
    for input in 1..random.random_range(1..8) {
        let key = random_key(random);
        let value = random.random_bool(0.7).then(|| vec![random.random()]);
        let stored = value.as_ref().map(|value| Stored::new(input as i64 - 1, value));
        match stored.filter(|_| !key.is_empty()) {
            Some(stored) => overlay.put_in_group(1, &key, stored, Place::of_input(input)),
            None => overlay.put(&key, stored, Place::of_input(input)),
        }
        match value {
            Some(value) => model.insert(key, value),
            None => model.remove(&key),
        };
        check_group(overlay, model, random);
        history.push(model.clone());
        let earlier = random.random_range(0..=input);
        let as_of = AsOf { place: Place::of_input(earlier), lineage: &lineage };
        check_reads(overlay, &history[earlier], Some(as_of), random);
    }
    if random.random_bool(0.2) {
        overlay.undo_step();
        *model = history.swap_remove(0);
    } else {
        overlay.accept_step();
    }
}

fn dump(store: &dyn Store) -> Model {
    let mut entries = Model::new();
    let mut collect = |key: &[u8], value: &[u8]| {
        entries.insert(key.into(), value.into());
        ControlFlow::Continue(())
    };
    store.scan("s", KeyRange::default(), &mut collect).unwrap();
    entries
}

#[test]
fn an_overlay_reads_like_an_ordered_map_and_its_changelog_rebuilds_the_store() {
    for seed in 0..300 {
        println!("seed {seed}");
        let random = &mut StdRng::seed_from_u64(seed);
        let store = Arc::new(MemoryStore::default());
        let restored = MemoryStore::default();
        let open = || Overlay::open(store.clone(), "s", Trim::default(), false).unwrap();
        let mut overlay = open();
        let mut model = Model::new();
        let mut committed = Model::new();
        let mut prepared: VecDeque<(Option<StoreChanges>, Model)> = VecDeque::new();
        for _ in 0..150 {
            match random.random_range(0..20) {
                0..3 => prepared.push_back((overlay.prepare_commit(0, false), model.clone())),
                3..7 if !prepared.is_empty() => {
                    let changes;
                    (changes, committed) = prepared.pop_front().unwrap();
                    if let Some(changes) = changes {
                        store.write(&changes.writes("s")).unwrap();
                        let (mut keys, mut values) = Default::default();
                        for record in changes.changelog() {
                            changelog::restore(record, &mut keys, &mut values).unwrap();
                        }
                        restored
                            .write(&[Write::Put { space: "s", keys: &keys, values: &values }])
                            .unwrap();
                    }
                    check_reads(&mut overlay, &model, None, random);
                    overlay.committed();
                    assert_eq!(dump(&restored), dump(&*store));
                }
                7..9 => overlay.evict(random.random_range(0..800)),
                9 => (overlay, model, prepared) = (open(), committed.clone(), VecDeque::new()),
                _ => run_step(&mut overlay, &mut model, random),
            }
            check_group(&mut overlay, &model, random);
            check_reads(&mut overlay, &model, None, random);
        }
    }
}
