//! Collects every topic that the pipeline names or needs, and checks that Kafka can have them all.

use std::collections::HashMap;

use crate::diagnostic::{Report, Span};
use crate::read::MAX_TOPIC_LENGTH;
use crate::spec::{Located, Pattern, TopicName};
use crate::topology::{Topic, TopicId, TopicRole};

/// The topics that lowering has met so far.
pub(super) struct Topics<'a> {
    application: &'a Located<String>,
    report: &'a Report,
    pub listed: Vec<Topic>,
    /// Each topic's name with `${..}` unresolved, indexed by [`TopicId`].
    pub written: Vec<String>,
    external: HashMap<String, TopicId>,
    /// Every name so far, keyed with `.` as `_`: a broker refuses topics that differ only in those.
    claims: HashMap<String, TopicName>,
}

impl<'a> Topics<'a> {
    pub fn new(application: &'a Located<String>, report: &'a Report) -> Self {
        let listed = Vec::new();
        let written = Vec::new();
        Self {
            application,
            report,
            listed,
            written,
            external: HashMap::new(),
            claims: HashMap::new(),
        }
    }

    pub fn external(&mut self, name: &TopicName) -> TopicId {
        if let Some(&id) = self.external.get(&name.value) {
            return id;
        }
        self.claim(name);
        self.external.insert(name.value.clone(), self.listed.len());
        self.list(name.clone(), TopicRole::External)
    }

    /// Adds the repartition topic `APP.SUFFIX`.
    pub fn repartition(&mut self, suffix: &str, partitions: Option<u32>, span: Span) -> TopicId {
        let name = self.internal(suffix, span);
        self.list(name, TopicRole::Repartition { partitions })
    }

    /// Names the topic `APP.SUFFIX`, which is shown as the pattern that it stands in for.
    pub fn stand_in(&self, suffix: &str, pattern: &Pattern) -> TopicName {
        let value = format!("{}.{suffix}", self.application.value);
        Located { value, written: pattern.written.clone(), span: pattern.span }
    }

    pub fn changelog(&mut self, store: &str, span: Span) -> String {
        self.internal(&format!("{store}.changelog"), span).value
    }

    fn list(&mut self, name: TopicName, role: TopicRole) -> TopicId {
        self.listed.push(Topic { name: name.value, role });
        self.written.push(name.written);
        self.listed.len() - 1
    }

    fn internal(&mut self, suffix: &str, span: Span) -> TopicName {
        let name = Located {
            value: format!("{}.{suffix}", self.application.value),
            written: format!("{}.{suffix}", self.application.written),
            span,
        };
        if name.value.len() > MAX_TOPIC_LENGTH {
            self.report.add(
                span,
                format!("the name of this node's topic `{}` is too long", name.written),
                "Kafka allows 249 characters: shorten `application` or the node's name",
            );
        }
        self.claim(&name);
        name
    }

    fn claim(&mut self, name: &TopicName) {
        let Some(other) = self.claims.insert(name.value.replace('.', "_"), name.clone()) else {
            return;
        };
        let help = if other.value == name.value {
            "weir needs that name for an internal topic: rename the topic or the node"
        } else {
            "Kafka takes `.` and `_` in topic names as the same: rename one of them"
        };
        let message = format!("the topics `{}` and `{}` collide", other.written, name.written);
        self.report.add(name.span, message, help);
    }
}
