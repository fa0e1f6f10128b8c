//! Answers from this instance's own tasks, standbys and global tables.
//!
//! Reads happen on the connection's own thread. Each is short, and only waiting is asynchronous.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use weir_engine::query::{self, Page, Reader, RowPosition, Scan};
use weir_engine::store::StoreError;
use weir_runtime::query::{Reading, Unavailable};

use super::target::QueriedStore;
use super::{Answer, Ask, Lag, Query, Question, Responder, position};
use crate::problem::Problem;

/// How often a waiting query looks again, since nothing wakes it if its task goes away.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Why a partition gave no answer.
enum Hold {
    /// The next commit may change that.
    Wait(Problem),
    Refuse(Problem),
}

impl Query<'_> {
    pub(super) async fn here(self, question: &Question, partitions: &[u32]) -> Answer {
        let mut answer = Answer::new(&question.ask);
        for &partition in partitions {
            match self.partition(question, partition, answer.page.blank()).await {
                Ok((page, source)) => {
                    answer.page.merge(page);
                    answer.sources.push(source);
                }
                Err(problem) => answer.refused.push((partition, problem)),
            }
        }
        answer
    }

    async fn partition(
        self,
        question: &Question,
        partition: u32,
        mut page: Page,
    ) -> Result<(Page, Responder), Problem> {
        let (target, source) = match &question.ask {
            Ask::Nothing => return Ok((page, self.read(question, partition, |_| Ok(())).await?.2)),
            Ask::Row { key, as_of } => {
                let get = |reader: &Reader<'_>| match *as_of {
                    Some(time) => reader.get_as_of(key, time),
                    None => reader.get(key),
                };
                let (found, target, source) = self.read(question, partition, get).await?;
                found
                    .into_iter()
                    .for_each(|held| page.add(RowPosition::new(key, None, partition), held));
                (target, source)
            }
            Ask::Rows { span, .. } => {
                let mut scan = Scan::new(span.clone(), partition, page);
                let origin = self.scan(question, partition, &mut scan).await?;
                page = scan.page;
                origin
            }
        };
        let id = target.id;
        let functions = target.deployment.for_queries.functions.get();
        if query::needs_guest(target.topology(), id, &page, functions.map(Vec::as_slice)) {
            let present = target.with_guest(self.deadline, move |topology, guest| {
                query::present(topology, id, page, guest)
            });
            page = present.await?;
        }
        Ok((page, source))
    }

    /// Scans one partition in steps. The position is the first step's, and the deployment the
    /// last's, which can read all rows.
    async fn scan(
        self,
        question: &Question,
        partition: u32,
        scan: &mut Scan,
    ) -> Result<(QueriedStore, Responder), Problem> {
        let (mut finished, mut target, first) =
            self.read(question, partition, |reader| reader.advance(scan)).await?;
        while !finished {
            if Instant::now() >= self.deadline {
                return Err(Problem::unavailable(format!(
                    "the scan of partition {partition} takes too long: narrow its range"
                )));
            }
            tokio::task::yield_now().await;
            let source;
            (finished, target, source) =
                self.read(question, partition, |reader| reader.advance(scan)).await?;
            if source.standby.is_some() && first.standby.is_none() {
                return Err(Problem::unavailable(format!("partition {partition} is moving")));
            }
        }
        Ok((target, first))
    }

    async fn read<T>(
        self,
        question: &Question,
        partition: u32,
        mut read: impl FnMut(&Reader<'_>) -> Result<T, StoreError>,
    ) -> Result<(T, QueriedStore, Responder), Problem> {
        let task = (!self.target.is_global()).then_some(partition);
        loop {
            let changed = self.view.changed();
            let outcome = self.view.read(task, self.stale, |reading| {
                let target = self.admit(question, partition, reading)?;
                let store = reading.stores.holding(target.spec());
                let topology = target.topology();
                let found = read(&Reader::new(topology, target.id, store, reading.progress));
                let found = found.map_err(|error| Hold::Refuse(Problem::failed(error)))?;
                let standby = reading
                    .standby
                    .map(|standby| Lag { records: standby.lag, ms: standby.age_ms() });
                let position = position::of(&target, partition, reading);
                Ok((found, target, Responder { partition, host: None, standby, position }))
            });
            match outcome.map_err(|why| explain(task, why))? {
                Ok(found) => return Ok(found),
                Err(Hold::Wait(_)) if Instant::now() < self.deadline => {
                    let _ = timeout_at(self.deadline.min(Instant::now() + POLL_INTERVAL), changed)
                        .await;
                }
                Err(Hold::Wait(problem) | Hold::Refuse(problem)) => return Err(problem),
            }
        }
    }

    /// The store in the task's own deployment, if it may be read now.
    fn admit(
        self,
        question: &Question,
        partition: u32,
        reading: &Reading<'_>,
    ) -> Result<QueriedStore, Hold> {
        let target = if Arc::ptr_eq(reading.deployment, &self.target.deployment) {
            self.target.clone()
        } else {
            QueriedStore::identified(Arc::clone(reading.deployment), &self.target.identity())
                .map_err(Hold::Wait)?
        };
        let must_wait = match &question.ask {
            Ask::Nothing => false,
            Ask::Row { key, as_of: None } => reading.must_wait(target.spec(), Some(key)),
            _ => reading.must_wait(target.spec(), None),
        };
        if must_wait {
            let problem = format!("partition {partition} is waiting for Kafka to confirm a commit");
            return Err(Hold::Wait(Problem::unavailable(problem)));
        }
        question.at_least.check(partition, reading).map_err(Hold::Wait)?;
        Ok(target)
    }
}

fn explain(task: Option<u32>, why: Unavailable) -> Problem {
    Problem::unavailable(match (task, why) {
        (None, _) => "global tables are still loading".into(),
        (Some(task), Unavailable::NotHere) => format!("partition {task} is moving or restoring"),
        (Some(task), Unavailable::LeaseLapsed) => {
            format!("partition {task} may have moved: its owner is out of touch with the group")
        }
    })
}
