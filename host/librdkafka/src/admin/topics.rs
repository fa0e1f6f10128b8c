//! Requests about topics.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr;

use rdkafka::bindings as sys;
use rdkafka::types::{RDKafkaAdminOp as Request, RDKafkaResourceType};
use weir_kafka::{Acl, KafkaError, NewTopic, Operation, TopicHealth, TopicInfo, TopicSettings};

use super::{ASK_TIMEOUT, Admin, results};
use crate::codes::{self, Code, OK};
use crate::native::{
    Owned, c_string, check, check_error, check_needing, classify_needing, items, millis, text,
};

/// The id of every topic on brokers that give no ids: sixteen zero bytes in base64.
const NO_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";

type Description = *const sys::rd_kafka_TopicDescription_t;

impl Admin {
    pub fn topic_names(&self) -> Result<BTreeSet<String>, KafkaError> {
        self.client.serve();
        let mut answer = ptr::null();
        // SAFETY: the client is live. After a success the answer is the caller's to free, and has
        // `topic_cnt` topics, of which only the names are read.
        unsafe {
            let timeout = millis(ASK_TIMEOUT);
            match codes::rd_kafka_metadata(
                self.client.get(),
                1,
                ptr::null_mut(),
                &mut answer,
                timeout,
            ) {
                Code::RD_KAFKA_RESP_ERR__TIMED_OUT | Code::RD_KAFKA_RESP_ERR__TRANSPORT => {
                    return Err(self.unreachable());
                }
                code => check(code, "cannot list the topics")?,
            }
            let topics = (0..(*answer).topic_cnt as usize).map(|it| (*answer).topics.add(it));
            let names = topics.map(|topic| text((*topic).topic)).collect();
            sys::rd_kafka_metadata_destroy(answer);
            Ok(names)
        }
    }

    pub fn describe(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicInfo>, KafkaError> {
        let mut found = BTreeMap::new();
        self.visit(topics, false, |name, topic| {
            // SAFETY: the description and its parts live during this call.
            let (id, partitions) = unsafe {
                let id = sys::rd_kafka_TopicDescription_topic_id(topic);
                let partitions = results(sys::rd_kafka_TopicDescription_partitions, topic);
                (text(sys::rd_kafka_Uuid_base64str(id)), partitions.len() as u32)
            };
            found.extend((partitions > 0).then_some((name, TopicInfo { id, partitions })));
        })?;
        if found.values().any(|topic| topic.id == NO_ID) {
            return Err(KafkaError::Fatal(
                "these brokers give topics no ids, so weir could not tell a topic from one that was \
                 made again under its name. It needs Kafka 2.8 or later, with an \
                 inter.broker.protocol.version to match"
                    .into(),
            ));
        }
        Ok(found)
    }

    pub fn health(&self, topics: &[&str]) -> Result<TopicHealth, KafkaError> {
        let mut health =
            TopicHealth { brokers: self.brokers()?.len() as u16, ..TopicHealth::default() };
        self.visit(topics, true, |name, topic| {
            // SAFETY: the description and its parts live during this call.
            let (replicas, allowed) = unsafe { (fewest_replicas(topic), allowed(topic)) };
            health.replicas.extend(replicas.map(|replicas| (name.clone(), replicas)));
            // Describing the topic has just worked, so a broker that does not list that permission
            // does not report permissions at all.
            if allowed.contains(&Operation::Describe) {
                health.allowed.insert(name, allowed);
            }
        })?;
        Ok(health)
    }

    /// Returns the ids of the brokers that are up.
    fn brokers(&self) -> Result<Vec<i32>, KafkaError> {
        let request = Request::RD_KAFKA_ADMIN_OP_DESCRIBECLUSTER;
        // SAFETY: the results live as long as `answer`.
        unsafe {
            let answer = self.request(
                request,
                "cannot count the brokers",
                &[],
                |client, options, queue| {
                    sys::rd_kafka_DescribeCluster(client, options, queue);
                },
            )?;
            let nodes = results(sys::rd_kafka_DescribeCluster_result_nodes, answer.get());
            Ok(nodes.iter().map(|&node| sys::rd_kafka_Node_id(node)).collect())
        }
    }

    /// Shows `visitor` each of the topics that exists.
    fn visit(
        &self,
        topics: &[&str],
        with_permissions: bool,
        mut visitor: impl FnMut(String, Description),
    ) -> Result<(), KafkaError> {
        if topics.is_empty() {
            return Ok(());
        }
        let names = topics.iter().map(|name| c_string(name)).collect::<Result<Vec<_>, _>>()?;
        let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let request = Request::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let doing = "cannot look up topics";
        let mut denied = Vec::new();
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let names =
                sys::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
            let names =
                Owned::required(names, sys::rd_kafka_TopicCollection_destroy, "the topics")?;
            let mut included = Ok(());
            let answer = self.request(request, doing, &[], |client, options, queue| {
                let include = sys::rd_kafka_AdminOptions_set_include_authorized_operations;
                included = check_error(include(options, with_permissions.into()), doing);
                sys::rd_kafka_DescribeTopics(client, names.get(), options, queue);
            })?;
            included?;
            for &topic in results(sys::rd_kafka_DescribeTopics_result_topics, answer.get()) {
                let name = text(sys::rd_kafka_TopicDescription_name(topic));
                let error = sys::rd_kafka_TopicDescription_error(topic);
                match if error.is_null() { OK } else { codes::rd_kafka_error_code(error) } {
                    OK => visitor(name, topic),
                    Code::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART => {}
                    Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED => {
                        denied.push(Acl::topic(Operation::Describe, &name));
                    }
                    code => check(code, &format!("cannot look up topic `{name}`"))?,
                }
            }
        }
        if denied.is_empty() { Ok(()) } else { Err(KafkaError::Fatal(Acl::denial(doing, &denied))) }
    }

    pub fn settings(&self, topics: &[&str]) -> Result<BTreeMap<String, TopicSettings>, KafkaError> {
        self.settings_of(RDKafkaResourceType::RD_KAFKA_RESOURCE_TOPIC, topics)
    }

    pub fn default_replicas(&self) -> Option<u16> {
        let broker = self.brokers().ok()?.first()?.to_string();
        let settings = self.settings_of(RDKafkaResourceType::RD_KAFKA_RESOURCE_BROKER, &[&broker]);
        settings.ok()?.get(&broker)?.get("default.replication.factor")?.parse().ok()
    }

    fn settings_of(
        &self,
        kind: RDKafkaResourceType,
        names: &[&str],
    ) -> Result<BTreeMap<String, TopicSettings>, KafkaError> {
        let mut settings = BTreeMap::new();
        if names.is_empty() {
            return Ok(settings);
        }
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let resources = names.iter().map(|name| {
                let resource = sys::rd_kafka_ConfigResource_new(kind, c_string(name)?.as_ptr());
                Owned::required(resource, sys::rd_kafka_ConfigResource_destroy, name)
            });
            let resources = resources.collect::<Result<Vec<_>, _>>()?;
            let mut list: Vec<_> = resources.iter().map(Owned::get).collect();
            let request = Request::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS;
            let doing = "cannot read the settings of topics";
            let answer = self.request(request, doing, &[], |client, options, queue| {
                let first = list.as_mut_ptr();
                let count = list.len();
                sys::rd_kafka_DescribeConfigs(client, first, count, options, queue);
            })?;
            for &topic in results(sys::rd_kafka_DescribeConfigs_result_resources, answer.get()) {
                match codes::rd_kafka_ConfigResource_error(topic) {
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
        }
        Ok(settings)
    }

    pub fn create(&self, topic: &NewTopic) -> Result<(), KafkaError> {
        let doing = format!("cannot create topic `{}`", topic.name);
        let needs = [Acl::topic(Operation::Create, &topic.name)];
        let name = c_string(&topic.name)?;
        let partitions = topic.partitions as i32;
        let replicas = topic.replication_factor.map_or(-1, i32::from);
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let new =
                sys::rd_kafka_NewTopic_new(name.as_ptr(), partitions, replicas, ptr::null_mut(), 0);
            let new = Owned::required(new, sys::rd_kafka_NewTopic_destroy, &topic.name)?;
            for (name, value) in &topic.settings {
                let name = c_string(name)?;
                let value = c_string(value)?;
                let set = sys::rd_kafka_NewTopic_set_config;
                check(set(new.get(), name.as_ptr(), value.as_ptr()), &doing)?;
            }
            let request = Request::RD_KAFKA_ADMIN_OP_CREATETOPICS;
            let answer = self.request(request, &doing, &needs, |client, options, queue| {
                sys::rd_kafka_CreateTopics(client, &mut new.get(), 1, options, queue);
            })?;
            let topics = results(sys::rd_kafka_CreateTopics_result_topics, answer.get());
            check_topics(topics, Code::RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS, &doing, &needs)
        }
    }

    pub fn grow(&self, topic: &str, partitions: u32) -> Result<(), KafkaError> {
        let name = c_string(topic)?;
        let doing = format!("cannot add partitions to topic `{topic}`");
        let count = partitions as usize;
        let needs = [Acl::topic(Operation::Alter, topic)];
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let new = sys::rd_kafka_NewPartitions_new(name.as_ptr(), count, ptr::null_mut(), 0);
            let new = Owned::required(new, sys::rd_kafka_NewPartitions_destroy, topic)?;
            let request = Request::RD_KAFKA_ADMIN_OP_CREATEPARTITIONS;
            let answer = self.request(request, &doing, &needs, |client, options, queue| {
                sys::rd_kafka_CreatePartitions(client, &mut new.get(), 1, options, queue);
            })?;
            let topics = results(sys::rd_kafka_CreatePartitions_result_topics, answer.get());
            check_topics(topics, Code::RD_KAFKA_RESP_ERR_INVALID_PARTITIONS, &doing, &needs)
        }
    }

    pub fn configure(&self, topic: &str, setting: &str, value: &str) -> Result<(), KafkaError> {
        let doing = format!("cannot set `{setting}` on topic `{topic}`");
        let (name, setting, value) = (c_string(topic)?, c_string(setting)?, c_string(value)?);
        let needs = [Acl::topic(Operation::AlterConfigs, topic)];
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let resource = sys::rd_kafka_ConfigResource_new(
                RDKafkaResourceType::RD_KAFKA_RESOURCE_TOPIC,
                name.as_ptr(),
            );
            let resource = Owned::required(resource, sys::rd_kafka_ConfigResource_destroy, topic)?;
            let set = sys::rd_kafka_AlterConfigOpType_t::RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET;
            let add = sys::rd_kafka_ConfigResource_add_incremental_config;
            check_error(add(resource.get(), setting.as_ptr(), set, value.as_ptr()), &doing)?;
            let request = Request::RD_KAFKA_ADMIN_OP_INCREMENTALALTERCONFIGS;
            let answer = self.request(request, &doing, &needs, |client, options, queue| {
                sys::rd_kafka_IncrementalAlterConfigs(
                    client,
                    &mut resource.get(),
                    1,
                    options,
                    queue,
                );
            })?;
            let changed =
                results(sys::rd_kafka_IncrementalAlterConfigs_result_resources, answer.get());
            let code = changed.first().map_or(OK, |&it| codes::rd_kafka_ConfigResource_error(it));
            check_needing(code, &doing, &needs)
        }
    }

    pub fn delete(&self, topic: &str) -> Result<(), KafkaError> {
        let name = c_string(topic)?;
        let doing = format!("cannot delete topic `{topic}`");
        let needs = [Acl::topic(Operation::Delete, topic)];
        // SAFETY: the request copies its arguments, and the results live as long as `answer`.
        unsafe {
            let doomed = sys::rd_kafka_DeleteTopic_new(name.as_ptr());
            let doomed = Owned::required(doomed, sys::rd_kafka_DeleteTopic_destroy, topic)?;
            let request = Request::RD_KAFKA_ADMIN_OP_DELETETOPICS;
            let answer = self.request(request, &doing, &needs, |client, options, queue| {
                sys::rd_kafka_DeleteTopics(client, &mut doomed.get(), 1, options, queue);
            })?;
            let topics = results(sys::rd_kafka_DeleteTopics_result_topics, answer.get());
            let code = topics.first().map_or(OK, |&it| codes::rd_kafka_topic_result_error(it));
            match code {
                Code::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART => Ok(()),
                code => check_needing(code, &doing, &needs),
            }
        }
    }
}

/// Returns the smallest number of replicas that any of the topic's partitions has.
///
/// # Safety
/// `topic` is live.
unsafe fn fewest_replicas(topic: Description) -> Option<u16> {
    // SAFETY: the parts of a description live as long as it does.
    unsafe {
        let partitions = results(sys::rd_kafka_TopicDescription_partitions, topic).iter();
        let replicas = |&it| results(sys::rd_kafka_TopicPartitionInfo_replicas, it).len();
        u16::try_from(partitions.map(replicas).min()?).ok()
    }
}

/// Returns the operations that this client may perform on the topic.
///
/// # Safety
/// `topic` is live.
unsafe fn allowed(topic: Description) -> BTreeSet<Operation> {
    use sys::rd_kafka_AclOperation_t::*;
    let mut count = 0;
    // SAFETY: the list lives as long as the description, and has only librdkafka's own values.
    let native = unsafe {
        items(sys::rd_kafka_TopicDescription_authorized_operations(topic, &mut count), count)
    };
    let known = native.iter().filter_map(|operation| match operation {
        RD_KAFKA_ACL_OPERATION_READ => Some(Operation::Read),
        RD_KAFKA_ACL_OPERATION_WRITE => Some(Operation::Write),
        RD_KAFKA_ACL_OPERATION_CREATE => Some(Operation::Create),
        RD_KAFKA_ACL_OPERATION_DELETE => Some(Operation::Delete),
        RD_KAFKA_ACL_OPERATION_ALTER => Some(Operation::Alter),
        RD_KAFKA_ACL_OPERATION_DESCRIBE => Some(Operation::Describe),
        RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS => Some(Operation::DescribeConfigs),
        _ => None,
    });
    known.collect()
}

/// Returns the first topic's error, unless its code is `already_done`.
///
/// # Safety
/// `topics` are live.
unsafe fn check_topics(
    topics: &[*const sys::rd_kafka_topic_result_t],
    already_done: Code,
    doing: &str,
    needs: &[Acl],
) -> Result<(), KafkaError> {
    topics.iter().try_for_each(|&topic| {
        // SAFETY: the caller's promise.
        let (code, reason) = unsafe {
            (
                codes::rd_kafka_topic_result_error(topic),
                text(sys::rd_kafka_topic_result_error_string(topic)),
            )
        };
        if code == OK || code == already_done {
            return Ok(());
        }
        Err(classify_needing(code, doing, &reason, needs))
    })
}
