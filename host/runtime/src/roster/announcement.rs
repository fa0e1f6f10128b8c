//! What an instance says of itself: a JSON record in `APP.instances`, keyed by its id.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// Fields may be added under the same format.
const FORMAT: u32 = 1;
/// Rises when tasks could no longer work with those of an earlier weir. Version 0.1.0 states none.
pub(super) const PROTOCOL: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Announcement {
    /// The same after a restart.
    pub instance: String,
    /// New at each start of the process.
    pub incarnation: String,
    /// When that was, in epoch milliseconds.
    pub started_at: i64,
    /// What a peer must send to its routes for peers. Only those who may read the topic know it.
    pub key: String,
    /// It was given its id, and so cannot take another.
    pub is_static: bool,
    /// Instances of different protocols must not run side by side.
    pub protocol: u32,
    /// `HOST:PORT`, if peers can reach it.
    pub address: Option<String>,
    /// The tasks that the group gave it, whether they run yet or not.
    pub active: BTreeSet<u32>,
    /// By task: how many changelog records it is behind, if that is known.
    pub standbys: BTreeMap<u32, Option<u64>>,
    /// The tasks of which it has state that a peer can copy.
    pub copies: BTreeSet<u32>,
    /// Absent until it runs one.
    pub deployment: Option<DeploymentProgress>,
    pub stopping: bool,
    /// A command that only wants to know who is there. It is no one's member.
    pub visitor: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeploymentProgress {
    /// The lowest that its tasks have committed.
    pub number: u64,
    /// Whether its own file differs from the current deployment.
    pub drift: bool,
    /// The [`Self::label`] of each task that has halted.
    pub halted: Vec<String>,
}

impl DeploymentProgress {
    pub fn label(task: u32) -> String {
        format!("task {task}")
    }

    pub fn has_halted(&self, task: u32) -> bool {
        self.halted.contains(&Self::label(task))
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    /// Counts the instance's heartbeats.
    #[serde(default)]
    beat: u64,
    announcement: T,
}

impl Announcement {
    pub fn encode(&self, beat: u64) -> Vec<u8> {
        // Maps with numbers for keys always have a form in JSON.
        serde_json::to_vec(&Stored { format: FORMAT, beat, announcement: self }).unwrap_or_default()
    }

    /// With its heartbeat's number.
    pub fn decode(bytes: &[u8]) -> Result<(Self, u64), String> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let damaged = |error: serde_json::Error| error.to_string();
        let Versioned { format } = serde_json::from_slice(bytes).map_err(damaged)?;
        if format != FORMAT {
            return Err(format!("it has format {format}, and this weir reads format {FORMAT}"));
        }
        let Stored::<Self> { announcement, beat, .. } =
            serde_json::from_slice(bytes).map_err(damaged)?;
        announcement.address.as_deref().map_or(Ok(()), check_address)?;
        Ok((announcement, beat))
    }

    /// Whether it differs from `earlier` in more than lag, which changes all the time.
    pub(super) fn is_news_after(&self, earlier: &Self) -> bool {
        let without_lag = |announcement: &Self| {
            let standbys =
                announcement.standbys.iter().map(|(&task, lag)| (task, lag.and(Some(0))));
            Self { standbys: standbys.collect(), ..announcement.clone() }
        };
        without_lag(self) != without_lag(earlier)
    }
}

/// An address goes into URLs, so it may hold nothing but a host and a port.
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
