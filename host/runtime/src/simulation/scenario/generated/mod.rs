//! Random pipelines with repartitions, whose results must not depend on who is behind.
//!
//! [`graph`] draws the nodes and [`input`] the records. [`races`] works out what is promised of each
//! result. The functions are those of `tests/plugins/conformance`, whose results spell out their order.

mod editions;
mod graph;
mod input;
mod joins;
mod races;
mod state;

use std::collections::BTreeMap;
use std::path::Path;

use weir_application::ProcessEnvironment;
use weir_kafka::Partition;
use weir_pipeline::topology::{Layout, Topology};

use self::editions::File;
use self::graph::Graph;
use self::races::Promises;
use super::{APPLICATION, Scenario, load};
use crate::simulation::coverage::{Feature, note_feature};
use crate::simulation::pace::Pace;
use crate::sys::simulated::{one_in, pick};

pub fn random_scenario() -> Scenario {
    let partitions = pick(&[2, 2, 3, 3, 4]);
    let (file, promises) = loop {
        let file = File::random(Graph::random(partitions));
        if let Some(promises) = promises_of(&file.text(), partitions) {
            break (file, promises);
        }
    };
    tracing::info!("the pipeline, on {partitions} partitions:\n{}", file.text());
    file.graph.features.iter().copied().for_each(note_feature);
    let chains = [(2, Feature::TwoRepartitionsInARow), (3, Feature::ThreeRepartitionsInARow)];
    for (_, chain) in chains.into_iter().filter(|&(length, _)| length <= promises.longest_chain) {
        note_feature(chain);
    }

    let scenario = Scenario::new(load(&file.text()), partitions);
    let input = input::records(&file.graph.sources, partitions, file.has_least_memory());
    let backlog = pick(&[0, input.len() / 2, input.len() * 3 / 4, input.len()]);
    if backlog > 0 {
        note_feature(Feature::Backlog);
    }
    Scenario {
        change: file.random_change(),
        outputs: promises.outputs,
        stores: promises.stores,
        input,
        backlog,
        has_transactions: one_in(3),
        paces: if one_in(6) {
            BTreeMap::new()
        } else {
            paces(scenario.topology(), &scenario.layout)
        },
        ..scenario
    }
}

/// `None` if the pipeline does not suit the partitions, or has a result that a race decides
/// altogether. Most in which no stage waits for a repartition are turned down too.
fn promises_of(text: &str, partitions: u32) -> Option<Promises> {
    let parsed = weir_pipeline::parse(Path::new("sim.yaml"), text.as_bytes(), &ProcessEnvironment);
    let parsed = parsed.unwrap_or_else(|mistakes| panic!("{mistakes}\n{text}"));
    let topology = &parsed.pipeline().topology;
    let layout = topology.layout(|_| partitions).ok()?;
    races::promises(topology, &layout).filter(|promises| promises.longest_chain > 0 || one_in(3))
}

fn paces(topology: &Topology, layout: &Layout) -> BTreeMap<Partition, Pace> {
    let of_inputs = topology.readers(false).flat_map(|(_, topic)| {
        let name = &topology.topics[topic].name;
        (0..layout.topics[topic]).map(|number| (Partition::new(name, number), Pace::random()))
    });
    let task_records = format!("{APPLICATION}.tasks");
    let of_task_records =
        (0..layout.tasks()).map(|task| (Partition::new(&task_records, task), Pace::random_stall()));
    of_inputs.chain(of_task_records).collect()
}
