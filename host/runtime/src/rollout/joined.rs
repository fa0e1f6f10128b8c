//! What a rollout uses of an instance that is in its group.

use std::sync::Arc;

use crate::deployment::current::CurrentDeployment;
use crate::query::View;
use crate::settings::Settings;
use crate::state::pool::StorePool;

/// One membership of the instance. A deployment is fitted to one, and again to the next.
pub struct Joined {
    pub settings: Arc<Settings>,
    pub current: Arc<CurrentDeployment>,
    /// New partitioners are tried on the keys in its stores.
    pub view: Arc<View>,
    pub pool: Arc<StorePool>,
}
