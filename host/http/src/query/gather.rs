//! Puts a question to each of some partitions, on whichever instances can answer for them.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;
use weir_runtime::roster::{self, Member};

use super::{Answer, Query, Question};
use crate::problem::Problem;

/// How long an instance has, at first, while others could answer too.
const HURRY: Duration = Duration::from_millis(500);

/// One instance to ask for a partition.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Attempt {
    /// Index into the roster's members.
    member: usize,
    hurried: bool,
}

impl Query<'_> {
    pub(super) async fn gather(
        self,
        question: &Question,
        partitions: &[u32],
    ) -> Result<Answer, Problem> {
        let is_global = self.target.is_global();
        if is_global || matches!(partitions, &[only] if !self.stale && self.view.serves(only)) {
            let mut answer = self.here(question, partitions).await;
            match answer.refused.pop() {
                None => return Ok(answer),
                Some((_, problem))
                    if is_global || !problem.is_transient() || Instant::now() >= self.deadline =>
                {
                    return Err(problem);
                }
                Some(_) => {}
            }
        }
        Box::pin(self.gather_widely(question, partitions)).await
    }

    async fn gather_widely(
        self,
        question: &Question,
        partitions: &[u32],
    ) -> Result<Answer, Problem> {
        let members = self.service.handle.roster().members();
        let mut open: BTreeMap<_, _> = partitions
            .iter()
            .map(|&partition| (partition, self.attempts(&members, partition)))
            .collect();
        let mut whole = Answer::new(&question.ask);
        while !open.is_empty() {
            let mut round = BTreeMap::<Attempt, Vec<u32>>::new();
            for (&partition, attempts) in &mut open {
                let unowned = || Problem::between_owners(partition);
                round.entry(attempts.pop_front().ok_or_else(unowned)?).or_default().push(partition);
            }
            let answers = round.iter().map(|(attempt, partitions)| {
                self.attempt(&members[attempt.member], attempt.hurried, question, partitions)
            });
            for answer in join_all(answers).await {
                for (partition, problem) in answer.refused {
                    let has_hope = open.get(&partition).is_some_and(|left| !left.is_empty());
                    if !has_hope || !problem.is_transient() || Instant::now() >= self.deadline {
                        return Err(problem);
                    }
                }
                answer.sources.iter().for_each(|source| drop(open.remove(&source.partition)));
                whole.sources.extend(answer.sources);
                whole.page.merge(answer.page);
            }
        }
        whole.sources.sort_by_key(|source| source.partition);
        Ok(whole)
    }

    async fn attempt(
        self,
        member: &Member,
        hurried: bool,
        question: &Question,
        partitions: &[u32],
    ) -> Answer {
        let deadline =
            if hurried { self.deadline.min(Instant::now() + HURRY) } else { self.deadline };
        let query = Self { deadline, ..self };
        if self.service.is_local(member) {
            query.here(question, partitions).await
        } else {
            query.at_peer(member, question, partitions).await
        }
    }

    /// Returns whom to ask, in order: owners before standbys, but those that have just failed last.
    fn attempts(self, members: &[Member], partition: u32) -> VecDeque<Attempt> {
        let mut able = roster::owners(members, partition);
        if self.stale {
            let own = members.iter().filter(|member| self.service.is_local(member));
            for standby in own.chain(roster::standbys(members, partition)) {
                if able.iter().all(|known| known.instance != standby.instance) {
                    able.push(standby);
                }
            }
        }
        let peers = &self.service.access.peers;
        able.sort_by_cached_key(|member| {
            member.address.as_deref().is_some_and(|at| peers.is_suspect(at))
        });
        let index =
            |able: &&Member| members.iter().position(|member| member.instance == able.instance);
        let all =
            |hurried| able.iter().filter_map(index).map(move |member| Attempt { member, hurried });
        all(true).filter(|_| able.len() > 1).chain(all(false)).collect()
    }
}
