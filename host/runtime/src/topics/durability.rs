//! How many copies internal topics get, and when that is too few.

use std::collections::BTreeMap;

use weir_kafka::{TopicHealth, TopicSettings};
use weir_pipeline::config::InternalTopics;

/// How a new internal topic is replicated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replication {
    /// How many replicas each partition has.
    pub factor: u16,
    /// The topic's `min.insync.replicas`.
    pub(crate) in_sync: u16,
    /// Whether the brokers' default may be higher than `factor`, so that a new topic is left to
    /// them.
    pub(crate) is_guess: bool,
}

impl Replication {
    /// The least with which writes go on while one broker is down, and each write is on two.
    pub const SAFE: Self = Self { factor: 3, in_sync: 2, is_guess: false };

    /// Chooses the replication. `health` is that of the user's topics. They show the cluster's size
    /// while some brokers are down, and whether its owners want more than three copies. So does the
    /// brokers' `default`.
    pub fn choose(configured: &InternalTopics, health: &TopicHealth, default: Option<u16>) -> Self {
        let usual = health.replicas.values().copied().chain(default).max().unwrap_or(1);
        let factor = configured
            .replication_factor
            .unwrap_or(health.brokers.min(Self::SAFE.factor).max(usual));
        if factor >= Self::SAFE.factor {
            return Self { factor, ..Self::SAFE };
        }
        Self { factor, in_sync: 1, is_guess: configured.replication_factor.or(default).is_none() }
    }
}

/// How a broker's failure could lose this topic's committed records, as far as is known.
fn weakness(topic: &str, health: &TopicHealth, settings: Option<&TopicSettings>) -> Option<String> {
    let setting = |name: &str| settings?.get(name).map(String::as_str);
    match health.replicas.get(topic) {
        Some(1) => Some("only one replica".into()),
        _ if setting("min.insync.replicas") == Some("1") => Some("min.insync.replicas=1".into()),
        _ => (setting("unclean.leader.election.enable") == Some("true"))
            .then(|| "unclean.leader.election.enable=true".into()),
    }
}

/// Returns one warning for all of `topics` that a broker's failure could damage.
pub fn warning(
    topics: &[&str],
    health: &TopicHealth,
    settings: &BTreeMap<String, TopicSettings>,
) -> Option<String> {
    let mut weak = topics
        .iter()
        .filter_map(|topic| Some((topic, weakness(topic, health, settings.get(*topic))?)));
    let (name, weakness) = weak.next()?;
    let others = match weak.count() {
        0 => String::new(),
        count => format!(", and {count} more internal topics are weak too"),
    };
    Some(format!(
        "losing one broker can lose committed state: topic `{name}` has {weakness}{others}. In \
             production, use {} replicas and min.insync.replicas={}",
        Replication::SAFE.factor,
        Replication::SAFE.in_sync
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn health(brokers: u16, replicas: u16) -> TopicHealth {
        TopicHealth {
            brokers,
            replicas: [("a.tasks".into(), replicas)].into(),
            ..TopicHealth::default()
        }
    }

    #[test]
    fn replication_follows_the_size_of_the_cluster() {
        let choose = |replication_factor, brokers, replicas| {
            let configured = InternalTopics { replication_factor, ..InternalTopics::default() };
            let chosen = Replication::choose(&configured, &health(brokers, replicas), Some(1));
            (chosen.factor, chosen.in_sync)
        };
        assert_eq!(
            [1, 2, 3, 12].map(|brokers| choose(None, brokers, 1)),
            [(1, 1), (2, 1), (3, 2), (3, 2)]
        );
        assert_eq!(choose(None, 2, 3), (3, 2), "a third broker is down");
        assert_eq!(choose(None, 8, 4), (4, 2));
        assert_eq!(choose(Some(2), 8, 4), (2, 1));
        let with_default =
            |default| Replication::choose(&InternalTopics::default(), &health(1, 1), default);
        assert_eq!(with_default(Some(3)), Replication::SAFE, "two brokers are down");
        assert!(with_default(None).is_guess);
    }

    #[test]
    fn each_kind_of_weakness_is_named() {
        let warning = |replicas, setting: &str, value: &str| {
            let settings = [("a.tasks".into(), [(setting.into(), value.into())].into())].into();
            warning(&["a.tasks"], &health(3, replicas), &settings)
        };
        assert_eq!(warning(3, "min.insync.replicas", "2"), None);
        assert!(warning(1, "min.insync.replicas", "2").unwrap().contains("has only one replica"));
        for (setting, value) in
            [("min.insync.replicas", "1"), ("unclean.leader.election.enable", "true")]
        {
            assert!(
                warning(3, setting, value).unwrap().contains(&format!("has {setting}={value}"))
            );
        }
    }
}
