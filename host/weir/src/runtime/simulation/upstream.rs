//! Writes the input, in bursts, among records of transactions that abort.

use std::sync::Arc;

use super::kafka::Broker;
use super::kafka::log::Message;
use super::world::{STORM_MS, World};
use crate::os::simulated::{elapsed, one_in, random_millis, thread};

const PRODUCER: &str = "upstream";
const BURSTS: usize = 12;

pub fn produce(world: &World) {
    let scenario = &world.scenario;
    let bursts = scenario.input.chunks(scenario.input.len().div_ceil(BURSTS));
    let mut times: Vec<_> = (0..bursts.len()).map(|_| random_millis(0..STORM_MS)).collect();
    times.sort();
    for (burst, time) in bursts.zip(times) {
        thread::sleep(time.saturating_sub(elapsed()));
        world.serve(|broker| {
            for (topic, message) in burst {
                let log = broker.find(topic, scenario.partition_of(message)).unwrap();
                let message = Arc::new(message.clone());
                if one_in(10) {
                    write_and_abort(broker, log, Arc::clone(&message));
                }
                broker.logs[log].append(message, None);
            }
        });
    }
}

fn write_and_abort(broker: &mut Broker, log: usize, message: Arc<Message>) {
    if let Some(epoch) = broker.init_producer(PRODUCER).unwrap() {
        broker.produce(Some(&epoch), &[(log, message)]).unwrap();
        broker.abort(PRODUCER);
    }
}
