//! Generated pipelines lose nothing in an export and an import, and an erasure leaves none of its key.

use std::sync::Arc;

use weir_engine::changelog::StoreChanges;
use weir_engine::errand::{Erasure, Errand};
use weir_engine::export::{Importer, Manifest, Placing, write_lines};
use weir_engine::format::codec;
use weir_engine::record::Input;
use weir_engine::shadow::Shadow;
use weir_engine::store::{MemoryStore, Store};
use weir_engine::view::{self, StoreView};
use weir_engine::{Commit, MergePool, Progress, Stores, TaskConfig, TaskError, partition};
use weir_pipeline::config::Pipeline;
use weir_pipeline::plan::Ledger;
use weir_pipeline::topology::{Layout, Partitioner, StoreId, Topology};
use weir_wasm::WasmGuest;

use crate::case::{Event, Outputs, difference};
use crate::generate::{Dialect, Generator};
use crate::{engine, for_seeds};

/// A pipeline's tasks, which keep the order of time as on Kafka.
struct Tasks<'a> {
    topology: &'a Arc<Topology>,
    layout: Arc<Layout>,
    shadow: Shadow,
    global: Arc<dyn Store>,
    guest: WasmGuest,
    now: i64,
    offset: i64,
    outputs: Outputs,
}

fn open(
    topology: &Arc<Topology>,
    layout: &Arc<Layout>,
    tasks: Vec<(Arc<dyn Store>, Progress)>,
    global: &Arc<dyn Store>,
) -> Shadow {
    let config = TaskConfig {
        topology: Arc::clone(topology),
        layout: Arc::clone(layout),
        codecs: codec::plain(),
        partition: None,
        coalesce: false,
        max_record_bytes: 1 << 20,
        topic_limits: Vec::new(),
        cache_bytes: 1 << 20,
        merge_bytes: Some(1 << 20),
        merge_pool: MergePool::new(64 << 20),
        placement: None,
        batch_rows: 1024,
    };
    let stores =
        |own: Arc<dyn Store>| Stores { disk: own.clone(), memory: own, global: global.clone() };
    let tasks = tasks.into_iter().map(|(own, progress)| (stores(own), progress)).collect();
    Shadow::open(config, tasks, stores(global.clone())).unwrap()
}

fn empty() -> Arc<dyn Store> {
    Arc::new(MemoryStore::default())
}

impl<'a> Tasks<'a> {
    fn start(pipeline: &'a Pipeline, partitions: u32) -> Self {
        let topology = &pipeline.topology;
        let layout = Arc::new(topology.layout(|_| partitions).unwrap());
        let tasks = (0..layout.tasks()).map(|_| (empty(), Progress::default())).collect();
        let global = empty();
        let shadow = open(topology, &layout, tasks, &global);
        Self {
            topology,
            layout,
            shadow,
            global,
            guest: engine::guest(pipeline),
            now: 0,
            offset: 0,
            outputs: Outputs::new(),
        }
    }

    fn settle(&mut self, errand: Option<&Errand>) -> Result<(), TaskError> {
        let Self { topology, layout, shadow, guest, now, offset, outputs, .. } = self;
        for (_, topic) in topology.readers(false).filter(|&(_, it)| topology.sender(it).is_none()) {
            for partition in 0..layout.topics[topic] {
                shadow.append(topic, partition, &Input::new(partition), *offset);
                shadow.set_end(topic, partition, Some(*offset));
            }
        }
        let note = &mut |_, commit: &Commit| {
            for (topic, _, record) in commit
                .outputs
                .iter()
                .flat_map(|it| it.iter())
                .filter(|it| topology.sender(it.0).is_none())
            {
                outputs
                    .entry(topology.topics[topic].name.clone())
                    .or_default()
                    .push(engine::row(record));
            }
        };
        errand.map_or(Ok(()), |errand| shadow.run_errand(errand, guest, *now, note))?;
        while !shadow.is_at_rest() {
            shadow.round(guest, *now, note)?;
        }
        assert!(shadow.is_drained());
        Ok(())
    }

    fn play(&mut self, events: &[Event]) -> Result<(), TaskError> {
        for event in events {
            let mut loaded = Ok(true);
            match event {
                Event::Record { topic, row } => {
                    engine::deliver(self.topology, topic, row, |topic, record| {
                        let placed = |key| {
                            partition::built_in(
                                Partitioner::Murmur2,
                                key,
                                self.layout.topics[topic],
                            )
                        };
                        let partition = record.key.and_then(placed).unwrap_or(0);
                        let mut input = Input::new(partition);
                        input.push(self.offset, record);
                        self.offset += 1;
                        self.shadow.append(topic, partition, &input, self.offset);
                        loaded =
                            self.shadow.load_global(topic, Some(input), &mut self.guest, self.now);
                    })
                }
                Event::Sleep(millis) => self.now += millis,
                Event::Restart => {}
            }
            loaded.and_then(|_| self.settle(None))?;
        }
        Ok(())
    }

    fn views(&self, id: StoreId) -> Vec<StoreView<'_>> {
        let tasks = self
            .shadow
            .tasks()
            .iter()
            .take(self.layout.stages[self.topology.stores[id].stage] as usize);
        tasks
            .map(|it| StoreView {
                topology: self.topology,
                id,
                store: &*it.stores.disk,
                progress: &it.progress,
            })
            .collect()
    }

    /// Goes on with only what an export has, on that many partitions.
    fn transfer(&mut self, guest: &mut WasmGuest, partitions: u32) -> Result<(), String> {
        let topology = self.topology;
        let mut manifest = Manifest::new();
        manifest.ledger = Some(Ledger::default());
        let mut files = Vec::new();
        for store in Importer::stores(topology) {
            let (views, mut text) = (self.views(store), Vec::new());
            for (task, view) in (0..).zip(&views) {
                view.for_each_page(|page| {
                    write_lines(view, task, &page, guest, &mut text).map(drop)
                })
                .unwrap();
            }
            manifest.add_store(&views, 0, None).unwrap();
            files.push((store, text));
        }
        manifest.add_progress(
            topology,
            &self.layout,
            &Vec::from_iter(self.shadow.tasks().iter().map(|it| &it.progress)),
        );
        let manifest = Manifest::decode(&serde_json::to_vec(&manifest).unwrap())?;

        self.layout = Arc::new(topology.layout(|_| partitions).unwrap());
        let stores: Vec<_> = (0..self.layout.tasks()).map(|_| empty()).collect();
        let write = &mut |task: u32, changes: &StoreChanges| {
            stores[task as usize]
                .write(&changes.writes(&topology.stores[changes.store].name))
                .map_err(|it| it.0)
        };
        let scratch = empty();
        let mut importer = Importer::new(
            (topology, &self.layout),
            &manifest,
            Placing::AsExported,
            &*scratch,
            guest,
        );
        for (store, text) in files {
            let mut lines = text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
            lines
                .try_for_each(|line| importer.read(store, line))
                .and_then(|()| importer.place(write))?;
        }
        let progress = importer.finish(write)?;
        self.shadow =
            open(topology, &self.layout, stores.into_iter().zip(progress).collect(), &self.global);
        Ok(())
    }
}

#[test]
fn an_export_and_an_import_change_nothing() {
    let (mut compared, mut split) = (0, 0);
    let cases = for_seeds("an_export_and", 200, |seed| {
        let case = Generator::new(seed, Dialect::Full).case();
        let pipeline = engine::compile(&case)?;
        let events = case.timeline();
        let (before, after) = events.split_at(seed as usize % events.len());
        let partitions = 1 + (seed % 3) as u32;
        let mut whole = Tasks::start(&pipeline, partitions);
        if whole.play(&events).is_err() {
            return Ok(());
        }
        let failed = |how: String| {
            format!("{how}, after {} events on {partitions} partitions\n{case}", before.len())
        };
        let mut moved = Tasks::start(&pipeline, partitions);
        moved.play(before).unwrap();
        let guest = &mut engine::guest(&pipeline);
        // Each key comes home only if every one of its entries went by that key.
        let mut probe = Tasks::start(&pipeline, partitions);
        probe.play(before).unwrap();
        match probe.transfer(guest, 4 * partitions) {
            Err(why) if why.contains("keys of its own") => {}
            outcome => {
                outcome.map_err(failed)?;
                moved = probe;
                split += 1;
            }
        }
        moved.transfer(guest, partitions).map_err(failed)?;
        moved.play(after).map_err(|error| failed(error.to_string()))?;
        compared += 1;
        // Different tasks write to one topic in any order.
        let topics = [&mut whole, &mut moved].into_iter().flat_map(|it| it.outputs.values_mut());
        topics.filter(|_| partitions > 1).for_each(|rows| rows.sort_by(|a, b| a.key.cmp(&b.key)));
        difference(("uninterrupted", &whole.outputs), ("imported", &moved.outputs))
            .map(failed)
            .map_or(Ok(()), Err)
    });
    assert!(
        cases < 100 || compared > cases / 2 && split > cases / 2,
        "{compared} and {split} of {cases}"
    );
}

#[test]
fn an_erasure_leaves_no_entry_of_its_key_and_the_pipeline_goes_on() {
    let mut erased = 0;
    let cases = for_seeds("an_erasure", 400, |seed| {
        let case = Generator::new(seed, Dialect::Full).case();
        let pipeline = engine::compile(&case)?;
        let topology = &pipeline.topology;
        let events = case.timeline();
        let (before, after) = events.split_at(events.len() / 2);
        let mut tasks = Tasks::start(&pipeline, 1 + (seed % 2) as u32);
        if case.faults || tasks.play(before).is_err() {
            return Ok(());
        }
        let erasure = Erasure::new(topology, "a", None);
        let guest = &mut engine::guest(&pipeline);
        let mut holders = |tasks: &Tasks| {
            let mut labels = Vec::new();
            for store in
                (0..topology.stores.len()).filter(|&it| erasure.key_in(topology, it).is_some())
            {
                for view in tasks.views(store) {
                    view.for_each_page(|page| {
                        for (key, value) in page.keys.iter().flatten().zip(page.values.iter()) {
                            if view::key_of_entry(topology, store, key).is_none_or(|it| it != b"a")
                            {
                                continue;
                            }
                            let entry = view::Entries {
                                keys: [Some(key)].into_iter().collect(),
                                values: [value].into_iter().collect(),
                            };
                            let mut line = Vec::new();
                            write_lines(&view, 0, &entry, guest, &mut line)?;
                            // A versioned table keeps a tombstone that was on its way.
                            let is_tombstone = String::from_utf8_lossy(&line)
                                .contains(r#""value":null,"timestamp""#);
                            labels.extend((!is_tombstone).then(|| view.spec().label.clone()));
                        }
                        Ok::<_, TaskError>(())
                    })
                    .unwrap();
                }
            }
            labels
        };
        erased += u64::from(!holders(&tasks).is_empty());
        // A stream of a table's changes has the tombstones as records, which may make new rows.
        let rounds = 1 + case.to_string().matches("to_stream").count();
        let outcome =
            (0..rounds).try_for_each(|_| tasks.settle(Some(&Errand::Erase(erasure.clone()))));
        let left = holders(&tasks);
        outcome.and_then(|()| tasks.play(after)).map_err(|error| format!("{error}\n{case}"))?;
        if left.is_empty() { Ok(()) } else { Err(format!("{left:?} still have the key\n{case}")) }
    });
    assert!(cases < 100 || erased > cases / 4, "{erased} of {cases}");
}
