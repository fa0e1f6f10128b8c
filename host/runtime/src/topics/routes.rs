//! What the deployment log says of where keys lie. It goes by stored names, which are never given
//! out twice, so it holds through any deployment or rollback.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use weir_pipeline::config::Pipeline;
use weir_pipeline::plan::digest;
use weir_pipeline::topology::{Candidates, KeyGroup, Op, TopicId};

/// The partitioners that fit each piece of state, and the sources that are rerouted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Routes {
    /// The instance that made each finding that has counted.
    authors: Vec<String>,
    /// The partitioners that may have placed the keys, by changelog or repartition topic.
    candidates: BTreeMap<String, Candidates>,
    /// The reroute topics that are in use. None ever goes out of use while its source is read.
    rerouted: BTreeSet<String>,
    /// The changelogs in which rows were moved to other partitions than they came by.
    pub(crate) moved: BTreeSet<String>,
}

/// An addition to the routes. It counts only if its `deployment` and `revision` are both the
/// latest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub(crate) deployment: u64,
    pub(crate) revision: u64,
    pub(crate) instance: String,
    pub(crate) candidates: BTreeMap<String, Candidates>,
    pub(crate) rerouted: BTreeSet<String>,
    #[serde(default)]
    pub(crate) moved: BTreeSet<String>,
}

/// The form that each source's records would have in its reroute topic, by a digest of that topic's
/// name.
pub type Forms = BTreeMap<String, String>;

pub fn forms(pipeline: &Pipeline) -> Forms {
    let sources = pipeline
        .topology
        .readers(false)
        .filter(|&(reader, _)| matches!(pipeline.topology.operators[reader].op, Op::Source(_)));
    sources
        .map(|(id, topic)| (digest(&pipeline.reroute_topic(topic)), pipeline.reroute_form(id)))
        .collect()
}

/// The reroute topics that a pipeline has been fitted with.
pub fn reroute_topics(pipeline: &Pipeline) -> impl Iterator<Item = (TopicId, &str)> {
    pipeline.topology.operators.iter().filter_map(|operator| match &operator.op {
        Op::Send(it) if it.reroutes => Some((it.topic, &*pipeline.topology.topics[it.topic].name)),
        _ => None,
    })
}

/// The names under which a group's candidates are kept.
fn members(pipeline: &Pipeline, group: &KeyGroup) -> Vec<String> {
    let topology = &pipeline.topology;
    let changelogs = group.stores.iter().filter_map(|&it| topology.stores[it].changelog.clone());
    changelogs.chain(group.repartitions.iter().map(|&it| input_name(pipeline, it))).collect()
}

fn input_name(pipeline: &Pipeline, topic: TopicId) -> String {
    let topology = &pipeline.topology;
    let name = &topology.topics[topic].name;
    match topology.sender(topic) {
        None => pipeline.reroute_topic(topic),
        // It is drained when its form changes, and may then be placed afresh.
        Some((id, send)) if send.reroutes => {
            format!("{name} {}", pipeline.reroute_form(topology.operators[id].inputs[0].from))
        }
        Some(_) => name.clone(),
    }
}

impl Routes {
    pub(crate) fn revision(&self) -> u64 {
        self.authors.len() as u64
    }

    pub(crate) fn include(&self, finding: &Finding) -> bool {
        self.authors.get(finding.revision as usize) == Some(&finding.instance)
    }

    pub(crate) fn rerouted(&self) -> &BTreeSet<String> {
        &self.rerouted
    }

    /// Returns the routes as if one more reroute topic were in use.
    pub(crate) fn rerouting(&self, topic: String) -> Self {
        let mut routes = self.clone();
        routes.rerouted.insert(topic);
        routes
    }

    pub(crate) fn add(&mut self, finding: Finding) {
        if finding.revision == self.revision() {
            self.authors.push(finding.instance);
            self.candidates.extend(finding.candidates);
            self.rerouted.extend(finding.rerouted);
            self.moved.extend(finding.moved);
        }
    }

    /// Returns the candidates that a task must go by, once each of the group's members has some.
    pub(crate) fn in_force(&self, pipeline: &Pipeline, group: &KeyGroup) -> Option<Candidates> {
        let names = members(pipeline, group);
        let each: Vec<_> =
            names.iter().map(|it| self.candidates.get(it).copied()).collect::<Option<_>>()?;
        let all = each.iter().copied().fold(Candidates::NONE, Candidates::or);
        let is_unplaced = group.allowed().is_empty() || each.iter().any(|it| it.is_empty());
        (!is_unplaced || all.is_empty()).then_some(all)
    }

    /// Whether tasks can run the fitted `pipeline` by these routes.
    pub(crate) fn cover(&self, pipeline: &Pipeline) -> bool {
        let used: BTreeSet<_> = reroute_topics(pipeline).map(|(_, name)| name).collect();
        let is_recorded = |&(_, source): &(_, TopicId)| {
            let name = pipeline.reroute_topic(source);
            self.rerouted.contains(&name) == used.contains(&*name)
        };
        pipeline.topology.readers(false).all(|it| is_recorded(&it))
            && pipeline.topology.key_groups.iter().all(|it| self.in_force(pipeline, it).is_some())
    }

    /// Returns the candidates that all of the group's state has in common, if any of it is known.
    /// Fails if a deployment would have state meet that lies by different rules.
    pub(crate) fn shared(
        &self,
        pipeline: &Pipeline,
        group: &KeyGroup,
    ) -> Result<Option<Candidates>, String> {
        if group.allowed().is_empty() {
            return Ok(Some(Candidates::NONE));
        }
        let known = members(pipeline, group).into_iter();
        let known: Vec<_> = known.filter_map(|it| Some((*self.candidates.get(&it)?, it))).collect();
        let Some((_, first)) = known.first() else { return Ok(None) };
        let shared = known.iter().fold(group.allowed(), |shared, it| shared.and(it.0));
        let inputs = || group.sources.iter().chain(&group.repartitions);
        let ran_unplaced = |&it: &TopicId| {
            self.candidates.get(&input_name(pipeline, it)) == Some(&Candidates::NONE)
        };
        let stays_unplaced = known.iter().all(|it| it.0.is_empty())
            && (inputs().count() == 1 || inputs().all(ran_unplaced));
        if !shared.is_empty() || stays_unplaced {
            return Ok(Some(shared));
        }
        let other = known.iter().find(|it| it.0.and(known[0].0).is_empty() && it.1 != *first);
        Err(format!(
            "the keys in topic `{first}` do not lie by the same partitioner as {}, so equal keys \
             would not meet. Pass one side through a new node with `repartition: {{}}`, or start it \
             again with `--discard-state`",
            other.map_or("their new input".into(), |(_, name)| format!("those in `{name}`")),
        ))
    }

    /// What must be written for the whole group to have `candidates`.
    pub(crate) fn changes(
        &self,
        pipeline: &Pipeline,
        group: &KeyGroup,
        candidates: Candidates,
    ) -> impl Iterator<Item = (String, Candidates)> {
        let mut names = members(pipeline, group);
        // Noted so that no other input is taken for one that has always met this state.
        let sources = group.sources.iter().filter(|_| candidates.is_empty());
        names.extend(sources.map(|&source| input_name(pipeline, source)));
        names.retain(|name| self.candidates.get(name) != Some(&candidates));
        names.into_iter().map(move |name| (name, candidates))
    }

    /// The reroute topics that must be empty when sources go from the forms `before` to `after`.
    pub(crate) fn to_drain(
        &self,
        before: Option<&Forms>,
        after: &Forms,
    ) -> impl Iterator<Item = &String> {
        self.rerouted.iter().filter(move |topic| {
            let id = digest(topic);
            before.is_none_or(|before| before.get(&id).is_some_and(|it| after.get(&id) != Some(it)))
        })
    }
}
