//! Kafka's ACLs: what a client may do, and how a denial is named.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

/// What an ACL allows. Read, Write, Delete and Alter each imply Describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Operation {
    /// Fetching from a topic, or joining a group and committing its offsets.
    Read,
    /// Producing to a topic, or using a transactional id.
    Write,
    /// Creating a topic.
    Create,
    /// Deleting a topic, its records or a group.
    Delete,
    /// Adding partitions to a topic.
    Alter,
    /// Seeing that a resource exists, and its offsets.
    Describe,
    /// Reading a topic's settings.
    DescribeConfigs,
    /// Changing a topic's settings.
    AlterConfigs,
}

/// The kind of thing that an ACL is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Resource {
    /// A topic, with its records and settings.
    Topic,
    /// A consumer group, with its offsets.
    Group,
    /// The id under which a producer makes transactions.
    TransactionalId,
}

/// How an ACL's name matches resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Pattern {
    /// It matches only that name.
    Literal,
    /// It matches every name that starts with it.
    Prefixed,
}

/// Permission for one operation on some resources. Its JSON is part of `weir topics --json`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Acl {
    /// The kind of the resources.
    pub resource: Resource,
    /// Whether `name` is a whole name or a prefix.
    pub pattern: Pattern,
    /// The name or prefix of the resources.
    pub name: String,
    /// What may be done to them.
    pub operation: Operation,
}

impl Acl {
    /// Returns the ACL for `operation` on the topic `name`.
    pub fn topic(operation: Operation, name: &str) -> Self {
        Self { resource: Resource::Topic, pattern: Pattern::Literal, name: name.into(), operation }
    }

    /// Returns the ACL for `operation` on the group `name`.
    pub fn group(operation: Operation, name: &str) -> Self {
        Self { resource: Resource::Group, ..Self::topic(operation, name) }
    }

    /// Returns the ACL for making transactions under the id `name`.
    pub fn transactional_id(name: &str) -> Self {
        Self { resource: Resource::TransactionalId, ..Self::topic(Operation::Write, name) }
    }

    /// Words the error for when `doing` has failed for want of the ACLs `lacking`.
    pub fn denial(doing: &str, lacking: &[Self]) -> String {
        let lacking: BTreeSet<_> = lacking.iter().collect();
        let lacking: Vec<_> = lacking.iter().map(ToString::to_string).collect();
        format!(
            "{doing}: not authorized for {}. `weir topics` lists the ACLs that are needed",
            lacking.join(", ")
        )
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let resource = match self.resource {
            Resource::Topic => "topic",
            Resource::Group => "group",
            Resource::TransactionalId => "transactional id",
        };
        let rest = if self.pattern == Pattern::Prefixed { "*" } else { "" };
        write!(formatter, "{:?} on {resource} `{}{rest}`", self.operation, self.name)
    }
}
