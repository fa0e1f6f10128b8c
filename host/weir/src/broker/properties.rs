//! Kafka's `server.properties` for one node on loopback.

use std::collections::BTreeMap;
use std::str::FromStr;

/// Changing these would open the broker to the network, or move it from under us.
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
    ("node.id", "1"),
    ("controller.listener.names", "CONTROLLER"),
    // A misspelt topic should be an error, as it is in production.
    ("auto.create.topics.enable", "false"),
    // Retention goes by record timestamps, so it would delete replayed events within minutes.
    ("log.retention.ms", "-1"),
    ("offsets.topic.replication.factor", "1"),
    ("offsets.topic.num.partitions", "1"),
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
    ("transaction.state.log.num.partitions", "1"),
    ("share.coordinator.state.topic.replication.factor", "1"),
    ("share.coordinator.state.topic.min.isr", "1"),
    // Groups form, and recover from a dead member, as quickly as their clients ask.
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.min.session.timeout.ms", "500"),
    ("transaction.abort.timed.out.transaction.cleanup.interval.ms", "500"),
    // The default takes a quarter of our heap.
    ("log.cleaner.dedupe.buffer.size", "16777216"),
    // There is no other broker to hand partitions to.
    ("controlled.shutdown.enable", "false"),
];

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
                Err(format!("`{key}` cannot be changed; see --port, --listener and --dir"))
            }
            Some((key, value)) => Ok(Self { key: key.into(), value: value.into() }),
        }
    }
}

/// `NAME:PROTOCOL:PORT`, another way in for clients.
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
        let (name, protocol) = (name.to_ascii_uppercase(), protocol.to_ascii_uppercase());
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

pub fn render(
    port: u16,
    controller_port: u16,
    data: &str,
    more_listeners: &[Listener],
    overrides: &[Property],
) -> String {
    let mut clients = format!("PLAINTEXT://127.0.0.1:{port}");
    let mut protocols = String::from("PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT");
    for Listener { name, protocol, port } in more_listeners {
        clients += &format!(",{name}://127.0.0.1:{port}");
        protocols += &format!(",{name}:{protocol}");
    }
    let listeners = format!("{clients},CONTROLLER://127.0.0.1:{controller_port}");
    let voters = format!("1@127.0.0.1:{controller_port}");
    let mut properties: BTreeMap<&str, &str> = DEFAULTS.iter().copied().collect();
    properties.extend([
        ("listeners", listeners.as_str()),
        ("advertised.listeners", &clients),
        ("listener.security.protocol.map", &protocols),
        ("controller.quorum.voters", &voters),
        ("log.dirs", data),
    ]);
    properties.extend(overrides.iter().map(|set| (set.key.as_str(), set.value.as_str())));
    properties.iter().map(|(key, value)| format!("{}={}\n", escape(key), escape(value))).collect()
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

    #[test]
    fn an_override_replaces_its_default_and_stays_on_one_line() {
        let overrides = ["log.retention.ms=é\\\nlisteners=x".parse().unwrap()];
        let file = render(1, 2, "data", &[], &overrides);
        let retention: Vec<_> = file.lines().filter(|line| line.contains("retention")).collect();
        assert_eq!(retention, [r"log.retention.ms=\u00e9\u005c\u000alisteners=x"]);
    }
}
