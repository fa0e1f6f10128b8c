//! How far into its inputs an answer reaches: `TOPIC:PARTITION:OFFSET,...`, each the offset of
//! the last record that is included, so that a producer's receipt can be used as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::time::timeout_at;
use weir_kafka::{KafkaError, Partition};
use weir_pipeline::topology::{TopicId, TopicRole};
use weir_runtime::query::Reading;

use super::target::QueriedStore;
use super::{Ask, Query, Question};
use crate::problem::Problem;

/// The last offset that an answer includes, by topic and partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position(BTreeMap<String, BTreeMap<u32, i64>>);

impl FromStr for Position {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        text.split(',').try_fold(Self::default(), |mut position, entry| {
            let [topic, partition, offset] = entry.split(':').collect::<Vec<_>>()[..] else {
                return Err(());
            };
            let offset = offset.parse().ok().filter(|&offset| offset >= 0).ok_or(())?;
            position.raise(topic, partition.parse().map_err(drop)?, offset);
            Ok(position)
        })
    }
}

impl Position {
    /// Whether it names no offset, and so asks for no wait.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn raise(&mut self, topic: &str, partition: u32, offset: i64) {
        let known = self.0.entry(topic.into()).or_default().entry(partition).or_default();
        *known = offset.max(*known);
    }

    fn entries(&self) -> impl Iterator<Item = (&str, u32, i64)> {
        self.0.iter().flat_map(|(topic, offsets)| {
            offsets.iter().map(move |(&partition, &offset)| (&**topic, partition, offset))
        })
    }

    fn only(&self, target: &QueriedStore, topics: &BTreeSet<TopicId>) -> Self {
        let names = topics.iter().map(|&topic| &target.topology().topics[topic].name);
        Self(names.filter_map(|name| Some((name.clone(), self.0.get(name)?.clone()))).collect())
    }

    /// Fails while `task` has not finished with all of its own records that are named.
    pub(super) fn check(&self, task: u32, reading: &Reading<'_>) -> Result<(), Problem> {
        let is_own =
            |&(_, partition, _): &(&str, u32, i64)| partition == task || reading.global.is_some();
        self.entries().filter(is_own).try_for_each(|(topic, partition, offset)| {
            if reading.reflects(topic, partition, offset) {
                return Ok(());
            }
            let partition = Partition::new(topic, partition);
            Err(Problem::behind(format!("offset {offset} in {partition} is not processed yet")))
        })
    }
}

/// Returns the position of what `task` shows of the target, as text.
pub(super) fn of(target: &QueriedStore, task: u32, reading: &Reading<'_>) -> String {
    let mut text = String::new();
    let mut add = |topic: &str, partition: u32, next: i64| {
        if next > 0 {
            let comma = if text.is_empty() { "" } else { "," };
            // Writing to a string cannot fail.
            let _ = write!(text, "{comma}{topic}:{partition}:{}", next - 1);
        }
    };
    for topic in target.feeds().direct.iter().map(|&topic| &target.topology().topics[topic].name) {
        match reading.global {
            Some(offsets) => (offsets.iter().filter(|(partition, _)| partition.topic == *topic))
                .for_each(|(partition, &next)| add(topic, partition.number, next)),
            None => add(topic, task, reading.progress.offsets.get(topic).copied().unwrap_or(0)),
        }
    }
    text
}

impl Query<'_> {
    /// What the store's own inputs must reach, for `partitions` to reflect all of `seen`.
    ///
    /// Once a task has committed a record, all that it sent on lies before the end of the
    /// repartition topic. That end is then what the next stage must reach.
    pub(super) async fn follow_to_store(
        self,
        seen: &Position,
        partitions: &[u32],
    ) -> Result<Position, Problem> {
        self.check_topics(seen)?;
        let target = self.target;
        let mut needed = seen.clone();
        let repartitions = &target.feeds().repartitions;
        for (topic, sources) in repartitions {
            let at_least = needed.only(target, sources);
            if at_least.is_empty() {
                continue;
            }
            let writers: BTreeSet<_> =
                at_least.entries().map(|(_, partition, _)| partition).collect();
            self.gather(&Question { ask: Ask::Nothing, at_least }, &Vec::from_iter(writers))
                .await?;
            let leads_on = repartitions.iter().any(|(_, sources)| sources.contains(topic));
            let readers = (0..target.deployment.plan.layout.topics[*topic])
                .filter(|partition| leads_on || partitions.contains(partition));
            let name = &target.topology().topics[*topic].name;
            let readers = readers.map(|partition| Partition::new(name, partition)).collect();
            for (partition, end) in
                self.ends(readers).await?.into_iter().filter(|&(_, end)| end > 0)
            {
                needed.raise(name, partition, end - 1);
            }
        }
        Ok(needed.only(target, &target.feeds().direct))
    }

    fn check_topics(self, seen: &Position) -> Result<(), Problem> {
        let topics = &self.target.topology().topics;
        let feeds = self.target.feeds().topics();
        seen.entries().try_for_each(|(name, partition, _)| {
            let Some(&topic) = feeds.iter().find(|&&topic| topics[topic].name == name) else {
                let own = feeds.iter().map(|&topic| &topics[topic]);
                let own: Vec<_> = own
                    .filter(|topic| topic.role == TopicRole::External)
                    .map(|topic| &*topic.name)
                    .collect();
                return Err(Problem::bad_request(format!(
                    "`min_position` names `{name}`, but the rows of `{}` come from `{}`",
                    self.target.spec().label,
                    own.join("`, `"),
                )));
            };
            let count = self.target.deployment.plan.layout.topics[topic];
            let missing =
                || Problem::bad_request(format!("topic `{name}` has {count} partitions, from 0"));
            (partition < count).then_some(()).ok_or_else(missing)
        })
    }

    async fn ends(self, partitions: Vec<Partition>) -> Result<Vec<(u32, i64)>, Problem> {
        let cluster = Arc::clone(&self.service.cluster);
        let ends = tokio::task::spawn_blocking(move || {
            let end =
                |partition: &Partition| Ok((partition.number, cluster.watermarks(partition)?.end));
            partitions.iter().map(end).collect::<Result<_, KafkaError>>()
        });
        // Kafka's own message may quote the pipeline's settings.
        let ends = timeout_at(self.deadline, ends).await.ok().and_then(|ends| ends.ok()?.ok());
        ends.ok_or_else(|| {
            Problem::unavailable("Kafka does not tell where a repartition topic ends")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_join_with_commas_and_keep_the_furthest() {
        let position: Position = "a:0:7,b.c:2:0,a:0:5".parse().unwrap();
        assert_eq!(position.entries().collect::<Vec<_>>(), [("a", 0, 7), ("b.c", 2, 0)]);
        for bad in ["a", "a:1", "a:1:2:3", "a:-1:2", "a:1:-2", "a:1:2,", "a:1:9223372036854775808"]
        {
            assert_eq!(bad.parse::<Position>(), Err(()), "{bad}");
        }
    }
}
