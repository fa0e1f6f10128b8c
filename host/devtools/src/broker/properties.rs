//! Kafka's `server.properties` for a node on loopback.

use std::collections::BTreeMap;
use std::str::FromStr;

use anyhow::ensure;

use super::directory::DATA;
use super::node::{Node, nth_port};

/// The properties that cannot be set, since that would open the broker to the network or move it
/// from under us.
const FIXED: &[&str] = &[
    "controller.listener.names",
    "controller.quorum.voters",
    "listener.security.protocol.map",
    "listeners",
    "log.dir",
    "log.dirs",
    "node.id",
    "process.roles",
];

const DEFAULTS: &[(&str, &str)] = &[
    ("process.roles", "broker,controller"),
    ("controller.listener.names", "CONTROLLER"),
    // A misspelt topic should be an error, as it is in production.
    ("auto.create.topics.enable", "false"),
    // Retention goes by record timestamps, so it would delete replayed events within minutes.
    ("log.retention.ms", "-1"),
    // The default takes a quarter of our heap.
    ("log.cleaner.dedupe.buffer.size", "16777216"),
];

/// The defaults of a single node. A cluster is for seeing how failures go in production, so it
/// keeps Kafka's own values.
const LONE_NODE_DEFAULTS: &[(&str, &str)] = &[
    // Groups form, and recover from a dead member, as quickly as their clients ask.
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.min.session.timeout.ms", "500"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "500"),
    // There is no other broker to hand partitions to.
    ("controlled.shutdown.enable", "false"),
];

const REPLICATION_FACTORS: [&str; 4] = [
    "default.replication.factor",
    "offsets.topic.replication.factor",
    "transaction.state.log.replication.factor",
    "share.coordinator.state.topic.replication.factor",
];
const IN_SYNC_MINIMUMS: [&str; 3] = [
    "min.insync.replicas",
    "transaction.state.log.min.isr",
    "share.coordinator.state.topic.min.isr",
];
/// These get one partition for each node, which spreads the coordinators and starts sooner than
/// Kafka's 50.
const COORDINATOR_PARTITIONS: [&str; 2] =
    ["offsets.topic.num.partitions", "transaction.state.log.num.partitions"];

/// A `KEY=VALUE` that overrides a default.
#[derive(Clone, Debug)]
pub struct Property {
    key: String,
    value: String,
}

impl FromStr for Property {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=').map(|(key, value)| (key.trim(), value)) {
            None | Some(("", _)) => Err("expected KEY=VALUE, such as num.partitions=4".into()),
            Some((key, _)) if FIXED.contains(&key) => {
                Err(format!("`{key}` cannot be changed; see --nodes, --port, --listener and --dir"))
            }
            Some((key, value)) => Ok(Self { key: key.into(), value: value.into() }),
        }
    }
}

/// Another way in for clients, written `NAME:PROTOCOL:PORT`.
#[derive(Clone, Debug)]
pub struct Listener {
    name: String,
    protocol: String,
    port: u16,
}

impl FromStr for Listener {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let [name, protocol, port] = text.split(':').collect::<Vec<_>>()[..] else {
            return Err("expected NAME:PROTOCOL:PORT, such as SECURE:SASL_SSL:9094".into());
        };
        let name = name.to_ascii_uppercase();
        let protocol = protocol.to_ascii_uppercase();
        let is_word =
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || matches!(&*name, "PLAINTEXT" | "CONTROLLER") {
            return Err("a name is letters, digits and `_`, and not PLAINTEXT or CONTROLLER".into());
        }
        if !matches!(&*protocol, "PLAINTEXT" | "SSL" | "SASL_PLAINTEXT" | "SASL_SSL") {
            return Err("the protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL".into());
        }
        let port = port.parse().ok().filter(|&port| port > 0).ok_or("the port is 1 to 65535")?;
        Ok(Self { name, protocol, port })
    }
}

/// The file for `node`, which is one of `nodes`.
pub fn render(
    node: &Node,
    nodes: &[Node],
    more_listeners: &[Listener],
    overrides: &[Property],
) -> anyhow::Result<String> {
    ensure!(
        nodes.len() == 1 || overrides.iter().all(|set| set.key != "advertised.listeners"),
        "`advertised.listeners` cannot be set for several nodes, since each needs its own"
    );
    let mut clients = format!("PLAINTEXT://{}", node.address());
    let mut protocols = String::from("PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT");
    for Listener { name, protocol, port } in more_listeners {
        clients += &format!(",{name}://127.0.0.1:{}", nth_port(*port, node.id)?);
        protocols += &format!(",{name}:{protocol}");
    }
    let listeners = format!("{clients},CONTROLLER://127.0.0.1:{}", node.controller_port);
    let voter = |node: &Node| format!("{}@127.0.0.1:{}", node.id, node.controller_port);
    let mut properties = defaults(nodes.len());
    properties.extend([
        ("node.id", node.id.to_string()),
        ("listeners", listeners),
        ("advertised.listeners", clients),
        ("listener.security.protocol.map", protocols),
        ("controller.quorum.voters", nodes.iter().map(voter).collect::<Vec<_>>().join(",")),
        ("log.dirs", DATA.into()),
    ]);
    properties.extend(overrides.iter().map(|set| (set.key.as_str(), set.value.clone())));
    let lines =
        properties.iter().map(|(key, value)| format!("{}={}\n", escape(key), escape(value)));
    Ok(lines.collect())
}

fn defaults<'a>(nodes: usize) -> BTreeMap<&'a str, String> {
    let (replicas, in_sync) = if nodes >= 3 { (3, 2) } else { (nodes, 1) };
    let lone = if nodes == 1 { LONE_NODE_DEFAULTS } else { &[] };
    (DEFAULTS.iter().chain(lone).map(|&(key, value)| (key, value.to_owned())))
        .chain(REPLICATION_FACTORS.map(|key| (key, replicas.to_string())))
        .chain(IN_SYNC_MINIMUMS.map(|key| (key, in_sync.to_string())))
        .chain(COORDINATOR_PARTITIONS.map(|key| (key, nodes.to_string())))
        .collect()
}

/// Java reads the file as Latin-1, with `\uXXXX` for any UTF-16 unit.
fn escape(text: &str) -> String {
    let escape_unit = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_graphic() && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(escape_unit).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn last_file(count: u16, listeners: &[Listener], set: &[Property]) -> anyhow::Result<String> {
        let node = |id| Node { id, port: 10 + id, controller_port: 20 + id, directory: "".into() };
        render(&node(count), &(1..=count).map(node).collect::<Vec<_>>(), listeners, set)
    }

    #[test]
    fn a_cluster_replicates_and_keeps_the_timeouts_of_kafka() {
        let file = last_file(3, &["TLS:SSL:30".parse().unwrap()], &[]).unwrap();
        for line in [
            "advertised.listeners=PLAINTEXT://127.0.0.1:13,TLS://127.0.0.1:32",
            "transaction.state.log.replication.factor=3",
            "min.insync.replicas=2",
        ] {
            assert!(file.lines().any(|found| found == line), "{line} in {file}");
        }
        assert!(!file.contains("timeout"), "{file}");
        assert!(last_file(1, &[], &[]).unwrap().contains("group.min.session.timeout.ms=500"));
    }

    #[test]
    fn a_cluster_refuses_what_only_one_node_can_have() {
        let advertised = ["advertised.listeners=PLAINTEXT://127.0.0.1:1".parse().unwrap()];
        let last_port = ["TLS:SSL:65535".parse().unwrap()];
        assert!(last_file(1, &last_port, &advertised).is_ok());
        assert!(last_file(2, &[], &advertised).is_err());
        assert!(last_file(2, &last_port, &[]).is_err());
    }

    #[test]
    fn an_override_replaces_its_default_and_stays_on_one_line() {
        let overrides = ["log.retention.ms=é\\\nlisteners=x".parse().unwrap()];
        let file = last_file(1, &[], &overrides).unwrap();
        let retention: Vec<_> = file.lines().filter(|line| line.contains("retention")).collect();
        assert_eq!(retention, [r"log.retention.ms=\u00e9\u005c\u000alisteners=x"]);
    }
}
