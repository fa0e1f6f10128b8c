//! What an instance says of itself: a JSON record in `APP.instances`, keyed by its id.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// The format of an announcement. Fields may be added under the same format.
const FORMAT: u32 = 1;
/// Rises when tasks could no longer work with those of an earlier weir. Version 0.1.0 states none.
pub(super) const PROTOCOL: u32 = 2;

/// What an instance tells the others of itself, with each heartbeat.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Announcement {
    /// The instance's id, which is the same after a restart.
    pub instance: String,
    /// A random id that is new at each start of the process.
    pub(crate) incarnation: String,
    /// When the process started, in epoch milliseconds.
    pub(crate) started_at: i64,
    /// The secret that a peer must send to the instance. Only those who may read the topic know it.
    pub key: String,
    /// Whether the instance was given its id, and so cannot take another.
    pub is_static: bool,
    /// The instance's protocol. Instances of different protocols must not run side by side.
    pub(crate) protocol: u32,
    /// The `HOST:PORT` at which peers can reach it, if they can.
    pub address: Option<String>,
    /// Where it runs. A standby goes to another zone than its task's owner.
    pub zone: Option<String>,
    /// How many workers it has.
    pub(crate) workers: usize,
    /// Those of its workers that are in the group, by their index.
    pub(crate) seats: BTreeMap<usize, Seat>,
    /// The tasks that it was given, whether they run yet or not.
    pub active: BTreeSet<u32>,
    /// Those of them that have been restored.
    pub(crate) running: BTreeSet<u32>,
    /// The percent of a core that each of its busy tasks would use.
    pub(crate) loads: BTreeMap<u32, u8>,
    /// Its standbys by task, each with how many changelog records it is behind if that is known.
    pub standbys: BTreeMap<u32, Option<u64>>,
    /// Those of its standbys that could take over with no pause to speak of.
    pub(crate) warm: BTreeSet<u32>,
    /// The tasks of which it has state on disk, open or not.
    pub(crate) kept: BTreeSet<u32>,
    /// The tasks of which it has state that a peer can copy.
    pub(crate) copies: BTreeSet<u32>,
    /// Which deployment it runs, once it runs one.
    pub deployment: Option<DeploymentProgress>,
    /// Whether it is handing over its tasks in order to end.
    pub stopping: bool,
    /// Whether this is only a command that wants to know who is there. No roster lists it.
    pub(crate) visitor: bool,
}

/// One worker's place in the group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seat {
    /// The group's id for the worker.
    pub member: String,
    /// The group's generation in which it got that id.
    pub generation: i32,
    /// It has closed every task that the assignment of this revision releases, or does not give it.
    pub followed: u64,
}

/// How far an instance has followed the deployments.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeploymentProgress {
    /// The earliest deployment under which any of its tasks last committed.
    pub number: u64,
    /// Whether its own file differs from the current deployment.
    pub drift: bool,
    /// The [`Self::label`] of each task that has halted.
    pub(crate) halted: Vec<String>,
    /// How many pauses, resumptions and skips all of its tasks have followed.
    pub(crate) interventions: u64,
}

impl DeploymentProgress {
    pub(crate) fn label(task: u32) -> String {
        format!("task {task}")
    }

    pub(crate) fn has_halted(&self, task: u32) -> bool {
        self.halted.contains(&Self::label(task))
    }
}

/// An announcement as the topic holds it.
#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    /// Counts the instance's heartbeats.
    #[serde(default)]
    beat: u64,
    announcement: T,
}

impl Announcement {
    /// Returns the value of the record for heartbeat number `beat`.
    pub fn encode(&self, beat: u64) -> Vec<u8> {
        // Maps with numbers for keys always have a form in JSON.
        serde_json::to_vec(&Stored { format: FORMAT, beat, announcement: self }).unwrap_or_default()
    }

    /// Reads the value of a record, and returns the announcement with its heartbeat's number.
    pub fn decode(bytes: &[u8]) -> Result<(Self, u64), String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let stored = serde_json::from_slice::<Stored<Self>>(bytes);
        let format = stored
            .as_ref()
            .map(|it| it.format)
            .or_else(|_| serde_json::from_slice(bytes).map(|Versioned { format }| format));
        if let Some(format) = format.ok().filter(|&it| it != FORMAT) {
            return Err(format!("it has format {format}, and this weir reads format {FORMAT}"));
        }
        let Stored { announcement, beat, .. } = stored.map_err(|error| error.to_string())?;
        announcement.address.as_deref().map_or(Ok(()), check_address)?;
        Ok((announcement, beat))
    }

    /// Whether it differs from `earlier` in more than lag and load, which change all the time.
    pub(super) fn is_news_after(&self, earlier: &Self) -> bool {
        let without_lag = |announcement: &Self| {
            let standbys =
                announcement.standbys.iter().map(|(&task, lag)| (task, lag.and(Some(0))));
            Self { standbys: standbys.collect(), loads: BTreeMap::new(), ..announcement.clone() }
        };
        without_lag(self) != without_lag(earlier)
    }
}

/// Checks that `address` is a host and a port and nothing else, since it goes into URLs.
pub fn check_address(address: &str) -> Result<(), String> {
    let is_name = |host: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        !host.is_empty() && host.chars().all(is_allowed)
    };
    let fits = match address.parse::<std::net::SocketAddr>() {
        Ok(address) => address.port() != 0 && !address.ip().is_unspecified(),
        Err(_) => address.rsplit_once(':').is_some_and(|(host, port)| {
            let is_number = port.bytes().all(|byte| byte.is_ascii_digit());
            is_name(host) && is_number && port.parse::<u16>().is_ok_and(|port| port != 0)
        }),
    };
    if fits { Ok(()) } else { Err("the address is not a HOST:PORT that peers could reach".into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_back_unless_its_format_is_newer() {
        let announcement = Announcement {
            address: Some("weir-0.weir:7080".into()),
            standbys: [(3, Some(7)), (4, None)].into(),
            ..Announcement::default()
        };
        assert_eq!(Announcement::decode(&announcement.encode(9)), Ok((announcement, 9)));
        assert!(Announcement::decode(br#"{"format":1,"announcement":{"later":1}}"#).is_ok());
        assert!(Announcement::decode(br#"{"format":2}"#).unwrap_err().contains("format 2"));
    }

    #[test]
    fn an_address_is_a_host_and_a_port() {
        for good in ["127.0.0.1:1", "[::1]:7080", "a_b.example:65535"] {
            assert_eq!(check_address(good), Ok(()), "{good}");
        }
        for bad in ["a", ":1", "a:0", "a:+1", "0.0.0.0:1", "http://a:1", "u@a:1", "a/b:1", "a:1/"] {
            assert!(check_address(bad).is_err(), "{bad}");
        }
    }
}
