//! ACLs and SCRAM users, through the librdkafka requests that its Rust wrapper lacks.

use std::ffi::CString;
use std::ptr;

use rdkafka::admin::AdminClient;
use rdkafka::bindings as sys;
use rdkafka::bindings::rd_kafka_AclOperation_t::*;
use rdkafka::bindings::rd_kafka_ResourcePatternType_t::*;
use rdkafka::bindings::rd_kafka_ResourceType_t::*;
use rdkafka::bindings::rd_kafka_ScramMechanism_t::*;
use rdkafka::client::DefaultClientContext;
use rdkafka::types::RDKafkaRespErr;
use serde_json::Value;

use crate::{Broker, PATIENCE, unique_name};

impl Broker {
    /// Each ACL is for `User:NAME`, and as `weir topics --json` prints it. They hold on return.
    pub fn grant(&self, acls: &[(&str, &Value)]) {
        // SAFETY: the request copies the bindings.
        self.change_acls(acls, |client, list, queue| unsafe {
            sys::rd_kafka_CreateAcls(client, list.as_mut_ptr(), list.len(), ptr::null(), queue);
        });
    }

    pub fn revoke(&self, acls: &[(&str, &Value)]) {
        // SAFETY: the request copies the bindings, which are filters too.
        self.change_acls(acls, |client, list, queue| unsafe {
            sys::rd_kafka_DeleteAcls(client, list.as_mut_ptr(), list.len(), ptr::null(), queue);
        });
    }

    /// For SCRAM-SHA-256 and SCRAM-SHA-512.
    pub fn add_scram_user(&self, name: &str, password: &str) {
        const ITERATIONS: i32 = 4096;
        let name = c_string(name);
        // A request may name a user only once.
        for mechanism in [RD_KAFKA_SCRAM_MECHANISM_SHA_256, RD_KAFKA_SCRAM_MECHANISM_SHA_512] {
            // SAFETY: each call copies its arguments. Without a salt, librdkafka makes one.
            self.administer(|client, queue| unsafe {
                let (text, size) = (password.as_ptr(), password.len());
                let new = sys::rd_kafka_UserScramCredentialUpsertion_new;
                let mut user =
                    new(name.as_ptr(), mechanism, ITERATIONS, text, size, ptr::null(), 0);
                sys::rd_kafka_AlterUserScramCredentials(client, &mut user, 1, ptr::null(), queue);
                sys::rd_kafka_UserScramCredentialAlteration_destroy(user);
            });
        }
    }

    fn change_acls(
        &self,
        acls: &[(&str, &Value)],
        send: impl FnOnce(
            *mut sys::rd_kafka_t,
            &mut [*mut sys::rd_kafka_AclBinding_t],
            *mut sys::rd_kafka_queue_t,
        ),
    ) {
        let mut list: Vec<_> = acls.iter().map(|(user, acl)| binding(user, acl)).collect();
        self.administer(|client, queue| send(client, &mut list, queue));
        // SAFETY: each was made above, and is not used again.
        list.into_iter().for_each(|binding| unsafe { sys::rd_kafka_AclBinding_destroy(binding) });
    }

    fn administer(&self, send: impl FnOnce(*mut sys::rd_kafka_t, *mut sys::rd_kafka_queue_t)) {
        let admin: AdminClient<DefaultClientContext> =
            self.client_config().create().expect("an admin client");
        let client = admin.inner().native_ptr();
        // SAFETY: the client outlives the queue and the answer.
        let code = unsafe {
            let queue = sys::rd_kafka_queue_new(client);
            send(client, queue);
            let answer = sys::rd_kafka_queue_poll(queue, PATIENCE.as_millis() as i32);
            assert!(!answer.is_null(), "the broker did not answer");
            let code = sys::rd_kafka_event_error(answer);
            sys::rd_kafka_event_destroy(answer);
            sys::rd_kafka_queue_destroy(queue);
            code
        };
        assert_eq!(code, RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR);
        // The controller answers before the broker has heard. The broker hears in order.
        self.create_topic(&unique_name("barrier"), 1);
    }
}

fn binding(user: &str, acl: &Value) -> *mut sys::rd_kafka_AclBinding_t {
    let field = |name: &str| acl[name].as_str().unwrap_or_else(|| panic!("no {name} in {acl}"));
    let resource = match field("resource") {
        "Topic" => RD_KAFKA_RESOURCE_TOPIC,
        "Group" => RD_KAFKA_RESOURCE_GROUP,
        "TransactionalId" => RD_KAFKA_RESOURCE_TRANSACTIONAL_ID,
        _ => panic!("an unknown resource in {acl}"),
    };
    let pattern = match field("pattern") {
        "Literal" => RD_KAFKA_RESOURCE_PATTERN_LITERAL,
        "Prefixed" => RD_KAFKA_RESOURCE_PATTERN_PREFIXED,
        _ => panic!("an unknown pattern in {acl}"),
    };
    let operation = match field("operation") {
        "Read" => RD_KAFKA_ACL_OPERATION_READ,
        "Write" => RD_KAFKA_ACL_OPERATION_WRITE,
        "Create" => RD_KAFKA_ACL_OPERATION_CREATE,
        "Delete" => RD_KAFKA_ACL_OPERATION_DELETE,
        "Alter" => RD_KAFKA_ACL_OPERATION_ALTER,
        "Describe" => RD_KAFKA_ACL_OPERATION_DESCRIBE,
        "DescribeConfigs" => RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS,
        _ => panic!("an unknown operation in {acl}"),
    };
    let (name, principal) = (c_string(field("name")), c_string(&format!("User:{user}")));
    // SAFETY: the strings are copied, and no error text is asked for.
    let binding = unsafe {
        sys::rd_kafka_AclBinding_new(
            resource,
            name.as_ptr(),
            pattern,
            principal.as_ptr(),
            c"*".as_ptr(),
            operation,
            sys::rd_kafka_AclPermissionType_t::RD_KAFKA_ACL_PERMISSION_TYPE_ALLOW,
            ptr::null_mut(),
            0,
        )
    };
    assert!(!binding.is_null(), "librdkafka refuses {acl}");
    binding
}

fn c_string(text: &str) -> CString {
    CString::new(text).expect("text without a zero byte")
}
