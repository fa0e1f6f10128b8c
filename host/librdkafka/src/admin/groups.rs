//! Requests about a consumer group, from outside it. Only [`super::CoordinatorClient`] may make
//! them.

use std::collections::BTreeMap;
use std::ptr;

use rdkafka::bindings as sys;
use rdkafka::types::RDKafkaAdminOp as Request;
use weir_kafka::{Acl, KafkaError, Offsets, Operation, Partition};

use super::{Admin, results};
use crate::codes::{self, Code, OK};
use crate::native::{
    Owned, c_string, check_error, check_needing, elements, failures, items, partition_list,
    read_list, text,
};

/// The metadata of the offsets that `weir reset` sets.
const RESET_MARK: &[u8] = b"weir reset";

/// A group's committed offsets for some partitions.
pub(super) struct Committed {
    pub offsets: Offsets,
    /// Whether every offset has [`RESET_MARK`].
    pub were_reset: bool,
}

/// Who is in a group.
#[derive(Default)]
pub struct GroupDescription {
    /// The broker that says so.
    pub coordinator: Option<i32>,
    pub is_stable: bool,
    /// The host that each member connects from, by the member's id.
    pub members: BTreeMap<String, String>,
}

impl Admin {
    /// Returns the committed offsets, or `None` while an open transaction may still change them.
    pub(super) fn stable_offsets(
        &self,
        group: &str,
        partitions: &[Partition],
    ) -> Result<Option<Committed>, KafkaError> {
        let list = partition_list(partitions.iter().map(|partition| (partition, &0)))?;
        let doing = "cannot read the group's offsets";
        let needs = [Acl::group(Operation::Describe, group)];
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let query =
                sys::rd_kafka_ListConsumerGroupOffsets_new(c_string(group)?.as_ptr(), list.get());
            let query =
                Owned::required(query, sys::rd_kafka_ListConsumerGroupOffsets_destroy, group)?;
            let request = Request::RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS;
            let mut stable = Ok(());
            let answer = self.request(request, doing, &needs, |client, options, queue| {
                let require = sys::rd_kafka_AdminOptions_set_require_stable_offsets;
                stable = check_error(require(options, 1), doing);
                sys::rd_kafka_ListConsumerGroupOffsets(client, &mut query.get(), 1, options, queue);
            })?;
            stable?;
            let groups =
                results(sys::rd_kafka_ListConsumerGroupOffsets_result_groups, answer.get());
            let Some(&group) = groups.first() else { return Ok(None) };
            check_needing(code_of(sys::rd_kafka_group_result_error(group)), doing, &needs)?;
            let partitions = sys::rd_kafka_group_result_partitions(group);
            let (code, needs) = failures(partitions, Operation::Describe);
            if code == Code::RD_KAFKA_RESP_ERR_UNSTABLE_OFFSET_COMMIT {
                return Ok(None);
            }
            check_needing(code, doing, &needs)?;
            let (mut offsets, _) = read_list(partitions);
            offsets.retain(|_, offset| *offset >= 0);
            let were_reset = elements(partitions)
                .iter()
                .all(|it| items(it.metadata.cast::<u8>(), it.metadata_size) == RESET_MARK);
            Ok(Some(Committed { offsets, were_reset }))
        }
    }

    pub(super) fn describe_group(&self, group: &str) -> Result<GroupDescription, KafkaError> {
        let name = c_string(group)?;
        let doing = "cannot list the group's members";
        let needs = [Acl::group(Operation::Describe, group)];
        let request = Request::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let answer = self.request(request, doing, &needs, |client, options, queue| {
                sys::rd_kafka_DescribeConsumerGroups(client, &mut name.as_ptr(), 1, options, queue);
            })?;
            let mut found = GroupDescription::default();
            for &group in results(sys::rd_kafka_DescribeConsumerGroups_result_groups, answer.get())
            {
                match code_of(sys::rd_kafka_ConsumerGroupDescription_error(group)) {
                    Code::RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND => continue,
                    code => check_needing(code, doing, &needs)?,
                }
                found.is_stable = sys::rd_kafka_ConsumerGroupDescription_state(group)
                    == sys::rd_kafka_consumer_group_state_t::RD_KAFKA_CONSUMER_GROUP_STATE_STABLE;
                let broker = sys::rd_kafka_ConsumerGroupDescription_coordinator(group);
                found.coordinator = (!broker.is_null()).then(|| sys::rd_kafka_Node_id(broker));
                for index in 0..sys::rd_kafka_ConsumerGroupDescription_member_count(group) {
                    let member = sys::rd_kafka_ConsumerGroupDescription_member(group, index);
                    let host = text(sys::rd_kafka_MemberDescription_host(member));
                    let id = text(sys::rd_kafka_MemberDescription_consumer_id(member));
                    found.members.insert(id, host.trim_start_matches('/').to_owned());
                }
            }
            Ok(found)
        }
    }

    pub(super) fn delete_group(&self, group: &str) -> Result<(), KafkaError> {
        let name = c_string(group)?;
        let doing = format!("cannot delete group `{group}`");
        let needs = [Acl::group(Operation::Delete, group)];
        let request = Request::RD_KAFKA_ADMIN_OP_DELETEGROUPS;
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let doomed = sys::rd_kafka_DeleteGroup_new(name.as_ptr());
            let doomed = Owned::required(doomed, sys::rd_kafka_DeleteGroup_destroy, group)?;
            let answer = self.request(request, &doing, &needs, |client, options, queue| {
                sys::rd_kafka_DeleteGroups(client, &mut doomed.get(), 1, options, queue);
            })?;
            let groups = results(sys::rd_kafka_DeleteGroups_result_groups, answer.get());
            groups.iter().try_for_each(|&group| {
                match code_of(sys::rd_kafka_group_result_error(group)) {
                    Code::RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND => Ok(()),
                    code => check_needing(code, &doing, &needs),
                }
            })
        }
    }

    /// Sets the group's offsets and marks them as reset. The coordinator refuses this while the
    /// group has members.
    pub(super) fn set_offsets(&self, group: &str, offsets: &Offsets) -> Result<(), KafkaError> {
        let name = c_string(group)?;
        let list = partition_list(offsets)?;
        let doing = format!("cannot set the offsets of group `{group}`");
        let needs = [Acl::group(Operation::Read, group)];
        let request = Request::RD_KAFKA_ADMIN_OP_ALTERCONSUMERGROUPOFFSETS;
        // SAFETY: the list has `cnt` elements, and frees their metadata with librdkafka's allocator.
        unsafe {
            for index in 0..(*list.get()).cnt as usize {
                let mark = sys::rd_kafka_mem_malloc(ptr::null_mut(), RESET_MARK.len());
                mark.cast::<u8>().copy_from(RESET_MARK.as_ptr(), RESET_MARK.len());
                let element = &mut *(*list.get()).elems.add(index);
                element.metadata = mark;
                element.metadata_size = RESET_MARK.len();
            }
        }
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let change = sys::rd_kafka_AlterConsumerGroupOffsets_new(name.as_ptr(), list.get());
            let change =
                Owned::required(change, sys::rd_kafka_AlterConsumerGroupOffsets_destroy, group)?;
            let answer = self.request(request, &doing, &needs, |client, options, queue| {
                let send = sys::rd_kafka_AlterConsumerGroupOffsets;
                send(client, &mut change.get(), 1, options, queue);
            })?;
            let groups =
                results(sys::rd_kafka_AlterConsumerGroupOffsets_result_groups, answer.get());
            groups.iter().try_for_each(|&group| {
                check_needing(code_of(sys::rd_kafka_group_result_error(group)), &doing, &needs)?;
                let partitions = sys::rd_kafka_group_result_partitions(group);
                let (code, topics) = failures(partitions, Operation::Read);
                check_needing(code, &doing, &[&needs[..], &topics].concat())
            })
        }
    }
}

/// Returns an error's code, or [`OK`] if there is no error.
///
/// # Safety
/// `error` is null or live.
unsafe fn code_of(error: *const sys::rd_kafka_error_t) -> Code {
    // SAFETY: the caller's promise.
    if error.is_null() { OK } else { unsafe { codes::rd_kafka_error_code(error) } }
}
