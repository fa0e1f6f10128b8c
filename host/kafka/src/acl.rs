//! Kafka's ACLs: what a client may do, and how a denial is named.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

/// Read, Write, Delete and Alter each imply Describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Operation {
    Read,
    Write,
    Create,
    Delete,
    Alter,
    Describe,
    DescribeConfigs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Resource {
    Topic,
    Group,
    TransactionalId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Pattern {
    Literal,
    Prefixed,
}

/// Its JSON is part of `weir topics --json`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Acl {
    pub resource: Resource,
    pub pattern: Pattern,
    pub name: String,
    pub operation: Operation,
}

impl Acl {
    pub fn topic(operation: Operation, name: &str) -> Self {
        Self { resource: Resource::Topic, pattern: Pattern::Literal, name: name.into(), operation }
    }

    pub fn group(operation: Operation, name: &str) -> Self {
        Self { resource: Resource::Group, ..Self::topic(operation, name) }
    }

    pub fn transactional_id(name: &str) -> Self {
        Self { resource: Resource::TransactionalId, ..Self::topic(Operation::Write, name) }
    }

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
