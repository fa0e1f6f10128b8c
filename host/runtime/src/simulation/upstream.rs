//! Writes the input, in bursts, among records of transactions that abort.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::coverage::{Feature, Routing, note_feature, note_routing};
use super::kafka::Broker;
use super::kafka::log::Message;
use super::kafka::transactions::Epoch;
use super::scenario::{INGESTION_DELAY, partition_of};
use super::world::{STORM_MS, World};
use crate::sys::simulated::{Process, elapsed, one_in, random, random_millis};
use crate::sys::thread;

const PRODUCER: &str = "upstream";
const BURSTS: usize = 12;
/// Less than the broker lets a transaction stay open.
const LONGEST_TRANSACTION_MS: usize = 2000;

/// Returns once the backlog is written.
pub fn start(world: &Arc<World>) {
    write(world, whole(world, 0..world.scenario.backlog), 0);
    let world = Arc::clone(world);
    Process::WORLD.spawn("upstream", move || {
        let rest = world.scenario.backlog..world.scenario.input.len();
        let size = rest.len().div_ceil(BURSTS).max(1);
        let bursts = rest.clone().step_by(size).map(|first| first..rest.end.min(first + size));
        let mut times: Vec<_> = (0..bursts.len()).map(|_| random_millis(0..STORM_MS)).collect();
        times.sort();
        for (number, (burst, time)) in (1..).zip(bursts.zip(times)) {
            thread::sleep(time.saturating_sub(elapsed()));
            write(&world, whole(&world, burst), number);
        }
    });
}

/// Keeps a tombstone that is dated after the next record in one burst with that record. Until the record
/// exists, nothing could put the tombstone in its place.
fn whole(world: &World, rows: Range<usize>) -> Range<usize> {
    let input = &world.scenario.input;
    let bound = |at: usize| {
        let last = at.checked_sub(1).filter(|_| at < input.len()).map(|last| &input[last].1);
        at + usize::from(
            last.is_some_and(|it| it.value.is_none() && it.timestamp >= INGESTION_DELAY),
        )
    };
    bound(rows.start)..bound(rows.end)
}

/// One partition's share of a burst may be written in a transaction that stays open for a while, or
/// behind one that will abort. Either hides it from readers, while later records show elsewhere.
fn write(world: &Arc<World>, rows: Range<usize>, number: usize) {
    let scenario = &world.scenario;
    let burst = &world.scenario.input[rows.clone()];
    world.serve(|broker| {
        let log_of = |row: usize| {
            let (topic, message) = &scenario.input[row];
            let usual = || partition_of(message.key.as_ref().unwrap(), scenario.partitions);
            let partition = scenario.placed.get(row).copied().unwrap_or_else(usual);
            if broker.find(topic, partition).is_err() {
                note_routing(Routing::Grown);
                broker.grow(topic, partition + 1);
            }
            broker.find(topic, partition).unwrap()
        };
        let logs: Vec<_> = rows.map(log_of).collect();
        let mut open = None;
        if scenario.has_transactions && !burst.is_empty() && one_in(2) {
            note_feature(Feature::HeldBackByTransaction);
            let epoch = broker.init_producer(&format!("{PRODUCER}-{number}")).unwrap().unwrap();
            let log = logs[random(0..logs.len())];
            let commits = !one_in(3);
            end_later(world, epoch.clone(), commits);
            open = Some((log, epoch, commits));
        }
        for (log, (topic, message)) in logs.into_iter().zip(burst) {
            let [key, value] =
                [&message.key, &message.value].map(|it| it.as_deref().map(String::from_utf8_lossy));
            tracing::debug!(topic, ?key, ?value, message.timestamp, "writing");
            let record = [(log, Arc::new(message.clone()))];
            if one_in(10) {
                write_and_abort(broker, &record);
            }
            let open = open.as_ref().filter(|open| open.0 == log);
            if let Some((_, epoch, _)) = open {
                broker.produce(Some(epoch), &record).unwrap().unwrap();
            }
            if open.is_none_or(|&(_, _, commits)| !commits) {
                broker.produce(None, &record).unwrap();
            }
        }
    });
}

fn end_later(world: &Arc<World>, epoch: Epoch, commits: bool) {
    let left = Duration::from_millis(STORM_MS as u64).saturating_sub(elapsed());
    let delay = random_millis(0..LONGEST_TRANSACTION_MS).min(left);
    world.spawn("transaction", move |world| {
        thread::sleep(delay);
        world.serve(|broker| match commits {
            true => broker.end_transaction(&epoch).unwrap(),
            false => _ = broker.abort(&epoch.id),
        });
    });
}

fn write_and_abort(broker: &mut Broker, record: &[(usize, Arc<Message>)]) {
    if let Some(epoch) = broker.init_producer(PRODUCER).unwrap() {
        broker.produce(Some(&epoch), record).unwrap();
        broker.abort(PRODUCER);
    }
}
