//! Administrative requests. Each makes one attempt and waits for its answer.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::types::{RDKafkaAdminOp as Operation, RDKafkaResourceType, RDKafkaType};

use super::client::{Client, Event, Queue};
use super::native::{
    Code, OK, Owned, c_string, check, check_error, fault, items, millis, partition_list, read_list,
    text,
};
use super::properties::Properties;
use crate::runtime::ports::{Fault, NewTopic, Offsets, Partition, TopicInfo, TopicSettings};

/// Short, because a signal to stop is noticed only between attempts.
const ASK_TIMEOUT: Duration = Duration::from_secs(3);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(10);

type Options = *mut sys::rd_kafka_AdminOptions_t;
type Answers = *mut sys::rd_kafka_queue_t;

pub struct Admin {
    client: Arc<Client>,
    timed_out: AtomicBool,
}

impl Admin {
    pub fn new(properties: &Properties) -> Result<Self, Fault> {
        let client = Client::new(RDKafkaType::RD_KAFKA_CONSUMER, properties, |_| {})?;
        Ok(Self { client: Arc::new(client), timed_out: AtomicBool::new(false) })
    }

    pub fn has_timed_out(&self) -> bool {
        self.timed_out.load(Ordering::Relaxed)
    }

    pub fn cluster_id(&self) -> Result<String, Fault> {
        let client = self.client.get();
        // SAFETY: the client is live, and the id is the caller's to free.
        unsafe {
            let id = sys::rd_kafka_clusterid(client, millis(ASK_TIMEOUT));
            if id.is_null() {
                return Err(self.unreachable());
            }
            let copy = text(id);
            sys::rd_kafka_mem_free(client, id.cast());
            Ok(copy)
        }
    }

    pub fn describe(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicInfo>, Fault> {
        let names = topics.iter().map(|name| c_string(name)).collect::<Result<Vec<_>, _>>()?;
        let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let names =
                sys::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
            let names =
                Owned::required(names, sys::rd_kafka_TopicCollection_destroy, "the topics")?;
            let operation = Operation::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
            let answer =
                self.request(operation, "cannot look up topics", |client, options, queue| {
                    sys::rd_kafka_DescribeTopics(client, names.get(), options, queue);
                })?;
            let described = results(sys::rd_kafka_DescribeTopics_result_topics, answer.get());
            described.iter().filter_map(|&topic| topic_info(topic).transpose()).collect()
        }
    }

    pub fn settings(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicSettings>, Fault> {
        let kind = RDKafkaResourceType::RD_KAFKA_RESOURCE_TOPIC;
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let resources = topics.iter().map(|name| {
                let resource = sys::rd_kafka_ConfigResource_new(kind, c_string(name)?.as_ptr());
                Owned::required(resource, sys::rd_kafka_ConfigResource_destroy, name)
            });
            let resources = resources.collect::<Result<Vec<_>, _>>()?;
            let mut list: Vec<_> = resources.iter().map(Owned::get).collect();
            let operation = Operation::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS;
            let doing = "cannot read the settings of topics";
            let answer = self.request(operation, doing, |client, options, queue| {
                sys::rd_kafka_DescribeConfigs(
                    client,
                    list.as_mut_ptr(),
                    list.len(),
                    options,
                    queue,
                );
            })?;
            let mut settings = BTreeMap::new();
            for &topic in results(sys::rd_kafka_DescribeConfigs_result_resources, answer.get()) {
                match sys::rd_kafka_ConfigResource_error(topic) {
                    Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED => continue,
                    code => check(code, doing)?,
                }
                let entries =
                    results(sys::rd_kafka_ConfigResource_configs, topic).iter().map(|&entry| {
                        let name = text(sys::rd_kafka_ConfigEntry_name(entry));
                        (name, text(sys::rd_kafka_ConfigEntry_value(entry)))
                    });
                settings.insert(text(sys::rd_kafka_ConfigResource_name(topic)), entries.collect());
            }
            Ok(settings)
        }
    }

    pub fn create(&self, topic: &NewTopic) -> Result<(), Fault> {
        let doing = format!("cannot create topic `{}`", topic.name);
        let (name, partitions) = (c_string(&topic.name)?, topic.partitions as i32);
        let replicas = topic.replication_factor.map_or(-1, i32::from);
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let new =
                sys::rd_kafka_NewTopic_new(name.as_ptr(), partitions, replicas, ptr::null_mut(), 0);
            let new = Owned::required(new, sys::rd_kafka_NewTopic_destroy, &topic.name)?;
            for (name, value) in &topic.settings {
                let (name, value) = (c_string(name)?, c_string(value)?);
                check(
                    sys::rd_kafka_NewTopic_set_config(new.get(), name.as_ptr(), value.as_ptr()),
                    &doing,
                )?;
            }
            let operation = Operation::RD_KAFKA_ADMIN_OP_CREATETOPICS;
            let answer = self.request(operation, &doing, |client, options, queue| {
                sys::rd_kafka_CreateTopics(client, &mut new.get(), 1, options, queue);
            })?;
            let topics = results(sys::rd_kafka_CreateTopics_result_topics, answer.get());
            check_topics(topics, Code::RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS, &doing)
        }
    }

    pub fn grow(&self, topic: &str, partitions: u32) -> Result<(), Fault> {
        let (name, doing) = (c_string(topic)?, format!("cannot add partitions to topic `{topic}`"));
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let new = sys::rd_kafka_NewPartitions_new(
                name.as_ptr(),
                partitions as usize,
                ptr::null_mut(),
                0,
            );
            let new = Owned::required(new, sys::rd_kafka_NewPartitions_destroy, topic)?;
            let operation = Operation::RD_KAFKA_ADMIN_OP_CREATEPARTITIONS;
            let answer = self.request(operation, &doing, |client, options, queue| {
                sys::rd_kafka_CreatePartitions(client, &mut new.get(), 1, options, queue);
            })?;
            let topics = results(sys::rd_kafka_CreatePartitions_result_topics, answer.get());
            check_topics(topics, Code::RD_KAFKA_RESP_ERR_INVALID_PARTITIONS, &doing)
        }
    }

    pub fn delete_before(&self, offsets: &Offsets) -> Result<(), Fault> {
        let (list, doing) = (partition_list(offsets)?, "cannot trim internal topics");
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let records = sys::rd_kafka_DeleteRecords_new(list.get());
            let records = Owned::required(records, sys::rd_kafka_DeleteRecords_destroy, "offsets")?;
            let operation = Operation::RD_KAFKA_ADMIN_OP_DELETERECORDS;
            let answer = self.request(operation, doing, |client, options, queue| {
                sys::rd_kafka_DeleteRecords(client, &mut records.get(), 1, options, queue);
            })?;
            check(read_list(sys::rd_kafka_DeleteRecords_result_offsets(answer.get())).1, doing)
        }
    }

    pub fn watermarks(&self, partition: &Partition) -> Result<Range<i64>, Fault> {
        let (topic, number) = (c_string(&partition.topic)?, partition.number as i32);
        let (client, timeout) = (self.client.get(), millis(ASK_TIMEOUT));
        let (mut low, mut high) = (0, 0);
        // SAFETY: the client is live, and is done with the name when the call returns.
        let code = unsafe {
            sys::rd_kafka_query_watermark_offsets(
                client,
                topic.as_ptr(),
                number,
                &mut low,
                &mut high,
                timeout,
            )
        };
        if code == Code::RD_KAFKA_RESP_ERR__TIMED_OUT {
            return Err(self.unreachable());
        }
        check(code, &format!("cannot find the end of {partition}")).map(|()| low..high)
    }

    pub fn stable_offsets(
        &self,
        group: &str,
        partitions: &[Partition],
    ) -> Result<Option<Offsets>, Fault> {
        let list = partition_list(partitions.iter().map(|partition| (partition, &0)))?;
        let doing = "cannot read the group's offsets";
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let query =
                sys::rd_kafka_ListConsumerGroupOffsets_new(c_string(group)?.as_ptr(), list.get());
            let query =
                Owned::required(query, sys::rd_kafka_ListConsumerGroupOffsets_destroy, group)?;
            let operation = Operation::RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS;
            let mut stable = Ok(());
            let answer = self.request(operation, doing, |client, options, queue| {
                stable = check_error(
                    sys::rd_kafka_AdminOptions_set_require_stable_offsets(options, 1),
                    doing,
                );
                sys::rd_kafka_ListConsumerGroupOffsets(client, &mut query.get(), 1, options, queue);
            })?;
            stable?;
            let groups =
                results(sys::rd_kafka_ListConsumerGroupOffsets_result_groups, answer.get());
            let Some(&group) = groups.first() else { return Ok(None) };
            let error = sys::rd_kafka_group_result_error(group);
            if !error.is_null() {
                check(sys::rd_kafka_error_code(error), doing)?;
            }
            let (mut offsets, code) = read_list(sys::rd_kafka_group_result_partitions(group));
            if code == Code::RD_KAFKA_RESP_ERR_UNSTABLE_OFFSET_COMMIT {
                return Ok(None);
            }
            offsets.retain(|_, offset| *offset >= 0);
            check(code, doing).map(|()| Some(offsets))
        }
    }

    /// The answer is the operation's result, without an error of its own.
    fn request(
        &self,
        operation: Operation,
        doing: &str,
        send: impl FnOnce(*mut sys::rd_kafka_t, Options, Answers),
    ) -> Result<Event, Fault> {
        let timeout = match operation {
            Operation::RD_KAFKA_ADMIN_OP_CREATETOPICS
            | Operation::RD_KAFKA_ADMIN_OP_CREATEPARTITIONS => CHANGE_TIMEOUT,
            _ => ASK_TIMEOUT,
        };
        self.client.serve();
        let queue = Queue::new(&self.client, Waker::noop().clone())?;
        // SAFETY: the client, the options and the queue are live, and so is the answer's text.
        unsafe {
            let options = sys::rd_kafka_AdminOptions_new(self.client.get(), operation);
            let options = Owned::required(options, sys::rd_kafka_AdminOptions_destroy, "options")?;
            let set = sys::rd_kafka_AdminOptions_set_request_timeout;
            check(set(options.get(), millis(timeout), ptr::null_mut(), 0), doing)?;
            send(self.client.get(), options.get(), queue.get());
            let answer = queue.poll(2 * timeout).ok_or_else(|| self.unreachable())?;
            match sys::rd_kafka_event_error(answer.get()) {
                OK => Ok(answer),
                Code::RD_KAFKA_RESP_ERR__TIMED_OUT => Err(self.unreachable()),
                code => {
                    let reason = text(sys::rd_kafka_event_error_string(answer.get()));
                    Err(fault(code, format!("{doing}: {reason}")))
                }
            }
        }
    }

    fn unreachable(&self) -> Fault {
        self.timed_out.store(true, Ordering::Relaxed);
        let failure = self.client.reports.last_failure.lock().clone();
        let failure = failure.unwrap_or_else(|| "no broker answered in time".into());
        Fault::Transient(format!("cannot reach Kafka: {failure}"))
    }
}

/// # Safety
/// `list` suits `owner`, which lives for `'a`.
unsafe fn results<'a, Owner, Item>(
    list: unsafe extern "C" fn(*const Owner, *mut usize) -> *mut *const Item,
    owner: *const Owner,
) -> &'a [*const Item] {
    let mut count = 0;
    // SAFETY: the caller's promise.
    unsafe {
        let first = list(owner, &mut count);
        items(first, count)
    }
}

/// # Safety
/// `topic` is live.
unsafe fn topic_info(
    topic: *const sys::rd_kafka_TopicDescription_t,
) -> Result<Option<(String, TopicInfo)>, Fault> {
    // SAFETY: the parts of a description live as long as it does.
    unsafe {
        let name = text(sys::rd_kafka_TopicDescription_name(topic));
        let error = sys::rd_kafka_TopicDescription_error(topic);
        match if error.is_null() { OK } else { sys::rd_kafka_error_code(error) } {
            Code::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART => return Ok(None),
            code => check(code, &format!("cannot look up topic `{name}`"))?,
        }
        let id = text(sys::rd_kafka_Uuid_base64str(sys::rd_kafka_TopicDescription_topic_id(topic)));
        let partitions = results(sys::rd_kafka_TopicDescription_partitions, topic).len() as u32;
        Ok((partitions > 0).then_some((name, TopicInfo { id, partitions })))
    }
}

/// # Safety
/// `topics` are live.
unsafe fn check_topics(
    topics: &[*const sys::rd_kafka_topic_result_t],
    already_done: Code,
    doing: &str,
) -> Result<(), Fault> {
    topics.iter().try_for_each(|&topic| {
        // SAFETY: the caller's promise.
        let (code, reason) = unsafe {
            (
                sys::rd_kafka_topic_result_error(topic),
                text(sys::rd_kafka_topic_result_error_string(topic)),
            )
        };
        if code == OK || code == already_done {
            return Ok(());
        }
        Err(fault(code, format!("{doing}: {reason}")))
    })
}
