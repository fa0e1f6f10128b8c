//! Topic patterns, and the topics that they stand for.
//!
//! A topology always has a fixed list of topics. A pattern is lowered as a list of its [`Matches`]
//! would be, and when those change, the same file is lowered again.

use std::collections::{BTreeMap, BTreeSet};

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::spec::{ErrorPolicy, Graph, Located, Node, Pattern, TopicName};

const MAX_REGEX_BYTES: usize = 1 << 20;
/// The last part of the name of a topic that stands in for a pattern's topics while it has none.
pub(crate) const STAND_IN: &str = "unmatched";
/// The topics of which an application has one each, without the application's name.
const CONTROL_TOPICS: [&str; 9] = [
    "topics",
    "instances",
    "assignment",
    "deployments",
    "components",
    "errands",
    "letters",
    "tokens",
    "tasks",
];
/// The last parts of the names of an application's other topics.
const INTERNAL_ENDINGS: [&str; 7] =
    ["changelog", "repartition", "reroute", "subscriptions", "answers", "ids", STAND_IN];

/// The topics that a pipeline's patterns read. A deployment stores them, so all instances agree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Matches {
    /// The patterns as the file spells them. There are none until topics have been looked for.
    patterns: BTreeSet<String>,
    /// Whether each topic appeared after its pattern was first used.
    topics: BTreeMap<String, bool>,
}

impl Matches {
    /// Whether no one has looked for topics, or the pipeline has no pattern.
    pub fn is_unknown(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Lists the topics by name, in order.
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.topics.keys().map(String::as_str)
    }

    /// Lists the topics that `other` lacks.
    pub fn beyond(&self, other: &Self) -> Vec<&str> {
        self.topics().filter(|&name| !other.topics.contains_key(name)).collect()
    }

    /// Leaves a topic out.
    pub fn remove(&mut self, topic: &str) {
        self.topics.remove(topic);
    }

    pub(crate) fn patterns(&self) -> impl Iterator<Item = &String> {
        self.patterns.iter()
    }

    pub(crate) fn appeared_later(&self, topic: &str) -> bool {
        self.topics.get(topic) == Some(&true)
    }

    /// Chooses among the topics that exist. `before` is what was chosen last.
    pub(crate) fn find(graph: &Graph, existing: &BTreeSet<String>, before: &Self) -> Self {
        let patterns: Vec<_> = nodes(graph).filter_map(Node::pattern).collect();
        let barred = written(graph);
        let named: BTreeSet<_> = named(graph).map(|name| &*name.value).collect();
        // These two are the first that an application makes.
        let others = existing.iter().filter_map(|name| name.strip_suffix(".topics"));
        let others = others.filter(|other| existing.contains(&format!("{other}.instances")));
        let applications: Vec<_> = others.chain([&*graph.application.value]).collect();
        let topics = existing.iter().filter_map(|name| {
            let mut matching = patterns.iter().filter(|it| it.value.is_match(name)).peekable();
            matching.peek()?;
            let is_left_out = name.starts_with("__")
                || barred.contains(&**name)
                || named.contains(&**name)
                || applications.iter().any(|application| is_internal(name, application));
            let is_later = matching.any(|pattern| before.patterns.contains(&pattern.written));
            let is_later = before.topics.get(name).copied().unwrap_or(is_later);
            (!is_left_out).then(|| (name.clone(), is_later))
        });
        let topics = topics.collect();
        Self { patterns: patterns.iter().map(|it| it.written.clone()).collect(), topics }
    }

    /// Lists the topics of one pattern. Those that other sources name count without being found, so
    /// that two nodes which would read one differently are reported before any deployment.
    pub(crate) fn of<'a>(&'a self, pattern: &Pattern, graph: &'a Graph) -> Vec<TopicName> {
        let barred = written(graph);
        let found = self.topics().map(|name| (name, name));
        let named = named(graph).map(|name| (&*name.value, &*name.written));
        let mut all: BTreeMap<_, _> = found.chain(named).collect();
        all.retain(|name, _| {
            pattern.value.is_match(name) && !barred.contains(name) && !name.starts_with("__")
        });
        let located = |(value, written): (&str, &str)| Located {
            value: value.to_owned(),
            written: written.to_owned(),
            span: pattern.span,
        };
        all.into_iter().map(located).collect()
    }
}

/// Compiles a pattern, or says what is wrong with it without quoting it.
pub(crate) fn compile(text: &str) -> Result<Regex, String> {
    let build = |text: &str| {
        RegexBuilder::new(text).size_limit(MAX_REGEX_BYTES).build().map_err(|error| {
            let report = error.to_string();
            report.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
        })
    };
    // By itself first, since `a)|(b` is valid only within the group.
    build(text).and_then(|_| build(&format!("^(?:{text})$")))
}

fn nodes(graph: &Graph) -> impl Iterator<Item = &Node> {
    graph.nodes.iter().flatten()
}

fn named(graph: &Graph) -> impl Iterator<Item = &TopicName> {
    nodes(graph).filter_map(Node::source).flat_map(|source| &source.topics)
}

/// The user's topics that the pipeline writes.
fn written(graph: &Graph) -> BTreeSet<&str> {
    let sinks = nodes(graph).flat_map(|node| &node.to).flat_map(|target| &target.topics);
    let policies = nodes(graph).filter_map(|node| node.on_error.as_ref()).chain([&graph.on_error]);
    let letters = policies.filter_map(|policy| match policy {
        ErrorPolicy::DeadLetter(topic) => Some(topic),
        ErrorPolicy::Fail | ErrorPolicy::Skip => None,
    });
    sinks.chain(letters).map(|name| &*name.value).collect()
}

/// Goes by the name's form, so that it also knows the topics of past and future deployments.
fn is_internal(topic: &str, application: &str) -> bool {
    let Some(rest) = topic.strip_prefix(application).and_then(|it| it.strip_prefix('.')) else {
        return false;
    };
    match rest.rsplit_once('.') {
        Some((_, ending)) => INTERNAL_ENDINGS.contains(&ending),
        None => CONTROL_TOPICS.contains(&rest),
    }
}
