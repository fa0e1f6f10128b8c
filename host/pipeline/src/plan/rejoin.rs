//! Decides whether a change can be made live, or needs each instance to join its group again.

use std::collections::BTreeSet;
use std::fmt;

use crate::config::Pipeline;

/// The settings that an instance reads only when it joins the group.
const READ_ON_JOINING: [&str; 3] = ["guarantee", "failover_timeout", "standbys"];

/// What an instance fixes when it joins. Whoever cannot know a field leaves it equal on both sides.
#[derive(Clone, Debug, Default)]
pub struct JoinTerms {
    /// The values of the settings that are read on joining, in any one spelling.
    pub settings: [String; READ_ON_JOINING.len()],
    /// How many tasks there are.
    pub tasks: u32,
    /// Whether an internal topic that exists must get more partitions.
    pub grows_topics: bool,
    /// The size of message that the producers are made for.
    pub max_message_bytes: usize,
    /// The topics by which sources are rerouted.
    pub reroutes: BTreeSet<String>,
}

/// A reason why a change cannot be made live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejoin {
    /// The setting of this name changes.
    Setting(&'static str),
    /// Partition counts change, and make this many tasks.
    Tasks(u32),
    /// The limit on a record's size falls to this many bytes.
    RecordBytes(usize),
    /// A source is rerouted, which changes the stages.
    Rerouting,
}

impl JoinTerms {
    /// Takes the settings from a pipeline whose variables are resolved.
    pub fn of(pipeline: &Pipeline) -> Self {
        let settings = [
            format!("{:?}", pipeline.guarantee),
            pipeline.failover_timeout.as_millis().to_string(),
            pipeline.standbys.to_string(),
        ];
        Self { settings, ..Self::default() }
    }

    /// Takes the settings as a file spells them.
    pub(super) fn written(setting: impl Fn(&str) -> Option<String>) -> Self {
        let settings = READ_ON_JOINING.map(|name| setting(name).unwrap_or_default());
        Self { settings, ..Self::default() }
    }

    /// Lists why an instance that joined on these terms must join again for `next`.
    pub fn rejoin_for(&self, next: &Self) -> Vec<Rejoin> {
        let settings = (READ_ON_JOINING.into_iter().zip(self.settings.iter().zip(&next.settings)))
            .map(|(name, (now, next))| (now != next, Rejoin::Setting(name)));
        let others = [
            (self.tasks != next.tasks || next.grows_topics, Rejoin::Tasks(next.tasks)),
            (
                next.max_message_bytes < self.max_message_bytes,
                Rejoin::RecordBytes(next.max_message_bytes),
            ),
            (!next.reroutes.is_subset(&self.reroutes), Rejoin::Rerouting),
        ];
        settings.chain(others).filter_map(|(applies, reason)| applies.then_some(reason)).collect()
    }
}

impl fmt::Display for Rejoin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting(name) => write!(formatter, "`{name}` changes"),
            Self::Tasks(tasks) => {
                write!(formatter, "partition counts change, and there will be {tasks} tasks")
            }
            Self::RecordBytes(bytes) => {
                write!(formatter, "the largest record shrinks to {bytes} bytes")
            }
            Self::Rerouting => formatter.write_str("a source is now rerouted"),
        }
    }
}
