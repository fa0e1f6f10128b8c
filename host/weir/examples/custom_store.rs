//! Runs a pipeline on a store of your own: `cargo run --example custom_store -- pipeline.yaml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use weir::store::{Column, KeyRange, Store, StoreError, Visitor, Write};
use weir::{Application, RunOptions};

type Entries = BTreeMap<(String, Vec<u8>), Vec<u8>>;

/// Every space in one map, under one lock. It keeps nothing on disk, so weir fills it from the
/// changelogs at each start.
#[derive(Default)]
struct OneMap(Mutex<Entries>);

impl OneMap {
    fn entries(&self) -> Result<MutexGuard<'_, Entries>, StoreError> {
        self.0.lock().map_err(|_| StoreError("a write was left half done".into()))
    }
}

impl Store for OneMap {
    fn get(&self, space: &str, keys: &Column) -> Result<Column, StoreError> {
        let entries = self.entries()?;
        Ok(keys.iter().map(|key| Some(&entries.get(&(space.into(), key?.into()))?[..])).collect())
    }

    fn scan(
        &self,
        space: &str,
        range: KeyRange<'_>,
        visit: &mut Visitor<'_>,
    ) -> Result<(), StoreError> {
        if range.is_empty() {
            return Ok(());
        }
        let end = match range.end {
            Some(end) => (space.into(), end.into()),
            None => (format!("{space}\0"), Vec::new()),
        };
        let entries = self.entries()?;
        let mut within = entries.range((space.into(), range.start.into())..end);
        while let Some(((_, key), value)) =
            if range.reverse { within.next_back() } else { within.next() }
            && visit(key, value).is_continue()
        {}
        Ok(())
    }

    fn write(&self, writes: &[Write<'_>]) -> Result<(), StoreError> {
        let mut entries = self.entries()?;
        for write in writes {
            match *write {
                Write::Put { space, keys, values } => {
                    for (key, value) in keys.iter().flatten().zip(values.iter()) {
                        match value {
                            Some(value) => entries.insert((space.into(), key.into()), value.into()),
                            None => entries.remove(&(space.into(), key.into())),
                        };
                    }
                }
                Write::DeleteRange { space, start, end } => {
                    entries.retain(|(of, key), _| of != space || !(start..end).contains(&&key[..]));
                }
            }
        }
        Ok(())
    }
}

fn open(_directory: &Path) -> Result<Arc<dyn Store>, StoreError> {
    Ok(Arc::new(OneMap::default()))
}

fn main() -> Result<(), weir::Error> {
    let file = std::env::args_os().nth(1).map_or("pipeline.yaml".into(), PathBuf::from);
    Application::load(&file)?.run(RunOptions::default().stores(open))
}

#[test]
fn one_map_agrees_with_an_ordered_map() {
    (0..4).try_for_each(|seed| weir::store::suite::check(seed, &OneMap::default())).unwrap();
}
