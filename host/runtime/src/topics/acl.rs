//! The least ACLs for each job. `internal` is always the application's whole list of topics.

use std::collections::BTreeSet;

use weir_kafka::Operation::{self, Delete, Describe, DescribeConfigs, Read, Write};
use weir_kafka::{Acl, Pattern, Resource, TopicHealth};
use weir_pipeline::config::{Guarantee, Pipeline};
use weir_pipeline::topology::{Operator, TopicId, TopicRole, Topology};

use super::internal::{InternalTopic, Role};
use crate::error::RuntimeError;

/// Returns the ACLs that an instance needs once the internal topics exist.
pub fn for_instance(pipeline: &Pipeline, internal: &[InternalTopic]) -> BTreeSet<Acl> {
    let application = &pipeline.application;
    let topology = &*pipeline.topology;
    let mut acls = on_internal(internal, |role| match role {
        Role::Tokens => &[Read, DescribeConfigs],
        // Deleting records takes the same ACL as deleting their topic.
        Role::Repartition | Role::Reroute | Role::Errands | Role::Changelog { trimmed: true } => {
            &[Read, Write, Delete, DescribeConfigs]
        }
        _ => &[Read, Write, DescribeConfigs],
    });
    let read = |global| topology.readers(global).map(|(_, topic)| topic);
    let written = topology.operators.iter().flat_map(Operator::topics_written);
    acls.extend(on_external(topology, read(false), &[Read]));
    // For how long it keeps tombstones, and how large a record may be.
    let tables = read(true).chain(topology.mirrors().map(|mirror| mirror.topic));
    acls.extend(on_external(topology, tables, &[Read, DescribeConfigs]));
    acls.extend(on_external(topology, written, &[Write, DescribeConfigs]));
    acls.insert(Acl::group(Read, application));
    if pipeline.guarantee == Guarantee::ExactlyOnce {
        // An instance ends the transactions of one that has died, so it needs the others' ids too.
        let ids = Acl::transactional_id(&format!("{application}."));
        acls.insert(Acl { pattern: Pattern::Prefixed, ..ids });
    }
    acls
}

/// Returns the ACLs for checking a deployment against the topics, and putting it to the instances.
pub fn for_deploying(pipeline: &Pipeline, internal: &[InternalTopic]) -> BTreeSet<Acl> {
    let mut acls = on_internal(internal, |role| match role {
        Role::Ownership | Role::Deployments | Role::Instances => &[Read, Write],
        Role::Components | Role::Errands => &[Read, Write, DescribeConfigs],
        // With no instance running, the command itself sees that one to be removed is drained.
        Role::Repartition | Role::Reroute => &[Read, DescribeConfigs],
        // It tries new code on stored values, and finds where tasks have halted.
        Role::Changelog { .. } | Role::TaskRecords => &[Read, DescribeConfigs],
        _ => &[Describe, DescribeConfigs],
    });
    let topology = &pipeline.topology;
    let written = topology.operators.iter().flat_map(Operator::topics_written);
    acls.extend(on_external(topology, 0..topology.topics.len(), &[Describe]));
    acls.extend(on_external(topology, written, &[DescribeConfigs]));
    acls.insert(Acl::group(Describe, &pipeline.application));
    acls
}

/// Returns the ACLs that `weir reset` needs.
pub fn for_resetting(pipeline: &Pipeline, internal: &[InternalTopic]) -> BTreeSet<Acl> {
    let mut acls = on_internal(internal, |role| match role {
        Role::Ownership => &[Read, Write, Delete],
        _ => &[Delete],
    });
    // Setting a group's offsets takes Read on the group and on their topics.
    let sources = pipeline.topology.readers(false).map(|(_, topic)| topic);
    acls.extend(on_external(&pipeline.topology, sources, &[Read]));
    acls.extend([Read, Delete].map(|operation| Acl::group(operation, &pipeline.application)));
    acls
}

/// Turns the ACLs on internal topics into ACLs on their prefix. An application that makes its own
/// topics needs that, since a deployment may bring one with any name. `more` are further operations
/// that the job then needs on the prefix.
pub fn widen(
    acls: BTreeSet<Acl>,
    application: &str,
    internal: &[InternalTopic],
    more: &[Operation],
) -> BTreeSet<Acl> {
    let prefixed = |operation| Acl {
        pattern: Pattern::Prefixed,
        ..Acl::topic(operation, &format!("{application}."))
    };
    let is_internal = |acl: &Acl| {
        acl.resource == Resource::Topic && internal.iter().any(|it| it.name == acl.name)
    };
    let acls =
        acls.into_iter().map(|acl| if is_internal(&acl) { prefixed(acl.operation) } else { acl });
    acls.chain(more.iter().copied().map(prefixed)).collect()
}

fn on_internal(
    internal: &[InternalTopic],
    operations: impl Fn(Role) -> &'static [Operation],
) -> BTreeSet<Acl> {
    let acls = internal.iter().flat_map(|topic| {
        operations(topic.role).iter().map(|&operation| Acl::topic(operation, &topic.name))
    });
    acls.collect()
}

fn on_external(
    topology: &Topology,
    topics: impl Iterator<Item = TopicId>,
    operations: &[Operation],
) -> Vec<Acl> {
    let topics = topics.map(|id| &topology.topics[id]).filter(|it| it.role == TopicRole::External);
    topics
        .flat_map(|topic| operations.iter().map(|&operation| Acl::topic(operation, &topic.name)))
        .collect()
}

/// Names at once all that the cluster says it would deny, so that the first dead letter or the
/// first purge does not bring the news. Only a topic's ACLs can be asked about.
pub(crate) fn verify(
    doing: &str,
    needs: &BTreeSet<Acl>,
    health: &TopicHealth,
) -> Result<(), RuntimeError> {
    let is_denied = |acl: &&Acl| {
        acl.resource == Resource::Topic
            && health.allowed.get(&acl.name).is_some_and(|it| !it.contains(&acl.operation))
    };
    let (optional, vital): (Vec<_>, Vec<_>) =
        (needs.iter().filter(is_denied).cloned()).partition(|acl| acl.operation == DescribeConfigs);
    if !optional.is_empty() {
        let doing = "cannot check the settings of some topics, and assumes that they fit";
        tracing::warn!("{}", Acl::denial(doing, &optional));
    }
    if vital.is_empty() { Ok(()) } else { Err(RuntimeError::Fatal(Acl::denial(doing, &vital))) }
}
