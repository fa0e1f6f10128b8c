//! What other threads, such as HTTP's, may see of a running instance.

use std::sync::Arc;

use crate::query::View;
use crate::roster::Roster;
use crate::state::pool::StorePool;
use crate::sys::RwLock;
use crate::telemetry::Telemetry;

/// A read-only handle on an instance. It lasts through rejoins.
pub struct InstanceHandle {
    roster: Arc<Roster>,
    telemetry: Arc<Telemetry>,
    /// The stores of the present membership.
    stores: RwLock<Option<(Arc<View>, Arc<StorePool>)>>,
}

impl InstanceHandle {
    /// Makes the handle for the instance that `roster` announces.
    pub fn new(roster: Roster) -> Self {
        let roster = Arc::new(roster);
        let telemetry = Arc::new(Telemetry::new(Arc::clone(&roster)));
        Self { roster, telemetry, stores: RwLock::default() }
    }

    /// Returns the list of the application's instances.
    pub fn roster(&self) -> &Arc<Roster> {
        &self.roster
    }

    /// Returns the instance's metrics, status and taps.
    pub fn telemetry(&self) -> &Arc<Telemetry> {
        &self.telemetry
    }

    /// Returns what queries may read, unless the instance waits for Kafka or has stopped.
    pub fn view(&self) -> Option<Arc<View>> {
        self.stores.read().as_ref().map(|(view, _)| Arc::clone(view))
    }

    /// Returns the stores that peers may copy, unless the instance waits for Kafka or has stopped.
    pub fn pool(&self) -> Option<Arc<StorePool>> {
        self.stores.read().as_ref().map(|(_, pool)| Arc::clone(pool))
    }

    pub(super) fn show(&self, stores: Option<(Arc<View>, Arc<StorePool>)>) {
        // Freeing the old ones takes time, so it is done without the lock.
        let _before = std::mem::replace(&mut *self.stores.write(), stores);
    }
}
