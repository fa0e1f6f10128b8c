//! The client for requests that go to the group's coordinator.
//!
//! They have a client of their own because of two defects of librdkafka 2.16:
//!
//! - When a broker answers a request for offsets with NOT_COORDINATOR, the client tells its own
//!   group to look again, and crashes if it has none. So this one has a `group.id`. That makes it
//!   keep in touch with the coordinator, which is refused to commands with no rights to the group.
//! - Admin requests go on to the coordinator that they first found, for as long as that broker is
//!   up. So a client is not used again after a failure, or after a pause in which that may have changed.

use std::slice;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_kafka::{KafkaError, Offsets, Partition};

use super::Admin;
use super::groups::GroupDescription;
use crate::properties::Properties;

/// How long the client may be idle and still be used again.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Makes the requests about one consumer group, and replaces its client when that may be stale.
pub struct CoordinatorClient {
    /// The client and the time of its last request. The first request that needs a client makes it.
    admin: Mutex<Option<(Arc<Admin>, Instant)>>,
    properties: Properties,
    group: String,
}

impl CoordinatorClient {
    pub fn new(properties: &Properties, group: &str) -> Self {
        let properties = properties.coordinator_client(group);
        Self { admin: Mutex::default(), properties, group: group.to_owned() }
    }

    pub fn stable_offsets(&self, partitions: &[Partition]) -> Result<Option<Offsets>, KafkaError> {
        Ok(self.ask(|admin| admin.stable_offsets(&self.group, partitions))?.map(|it| it.offsets))
    }

    pub fn was_reset(&self, partition: &Partition) -> Result<bool, KafkaError> {
        let found = self.ask(|admin| admin.stable_offsets(&self.group, slice::from_ref(partition)));
        Ok(found?.is_some_and(|it| it.were_reset))
    }

    /// Lists the group's members. It fails if another broker than `coordinator` has answered.
    pub fn describe(&self, coordinator: Option<i32>) -> Result<GroupDescription, KafkaError> {
        self.ask(|admin| match admin.describe_group(&self.group)? {
            group if coordinator.is_none_or(|it| group.coordinator == Some(it)) => Ok(group),
            _ => Err(KafkaError::Retriable("the group's coordinator has moved".into())),
        })
    }

    pub fn delete_group(&self) -> Result<(), KafkaError> {
        self.ask(|admin| admin.delete_group(&self.group))
    }

    pub fn set_offsets(&self, offsets: &Offsets) -> Result<(), KafkaError> {
        self.ask(|admin| admin.set_offsets(&self.group, offsets))
    }

    fn ask<T>(
        &self,
        request: impl FnOnce(&Admin) -> Result<T, KafkaError>,
    ) -> Result<T, KafkaError> {
        let mut kept = self.admin.lock();
        let outdated = kept.take_if(|(_, used_at)| used_at.elapsed() > LONGEST_PAUSE);
        let admin = match kept.take() {
            Some((admin, _)) => admin,
            None => Arc::new(Admin::new(&self.properties)?),
        };
        *kept = Some((Arc::clone(&admin), Instant::now()));
        drop((kept, outdated));
        request(&admin).inspect_err(|_| {
            // Another thread may have replaced it already.
            self.admin.lock().take_if(|(current, _)| Arc::ptr_eq(current, &admin));
        })
    }
}
