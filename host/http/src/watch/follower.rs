//! Follows one store's changes for all its subscriptions on this instance.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use weir_runtime::query::View;

use super::changes::{self, Version};
use super::index::{Index, Interest, Marks};
use crate::Service;
use crate::query::QueriedStore;

const INTERVAL: Duration = Duration::from_millis(50);
/// How often all is read again where rows expire, which writes no key.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(5);

/// A subscription's entry in its store's index, which it leaves when this is dropped.
pub struct Registration {
    index: Arc<Mutex<Index>>,
    id: u64,
    pub marks: Arc<Marks>,
}

impl Registration {
    /// Enters the index, and starts the store's follower if it has none.
    pub fn new(service: &Arc<Service>, store: &str, interest: Interest) -> Self {
        let mut stores = service.subscriptions.stores.lock();
        let index = Arc::clone(stores.entry(store.to_owned()).or_insert_with(|| {
            let index = Arc::default();
            tokio::spawn(follow(Arc::clone(service), store.to_owned(), Arc::clone(&index)));
            index
        }));
        let (id, marks) = index.lock().add(interest);
        Self { index, id, marks }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.index.lock().remove(self.id);
    }
}

/// What a follower knows of its store.
#[derive(Default)]
struct Follower {
    /// The membership that the versions are from. Keys may have moved between two.
    view: Weak<View>,
    versions: BTreeMap<u32, Version>,
    /// Whether the store could not be found in the last round.
    is_lost: bool,
    /// When to look for expired rows, if there has been a commit since the last time.
    expiry_due: Option<Instant>,
}

/// Runs until the store has no subscription.
async fn follow(service: Arc<Service>, store: String, index: Arc<Mutex<Index>>) {
    let mut follower = Follower::default();
    loop {
        follower.round(&service, &store, &index).await;
        sleep(INTERVAL).await;
        let mut stores = service.subscriptions.stores.lock();
        if index.lock().len() == 0 {
            stores.remove(&store);
            return;
        }
    }
}

impl Follower {
    async fn round(&mut self, service: &Service, store: &str, index: &Mutex<Index>) {
        let mut before = std::mem::take(&mut self.versions);
        let found = service
            .view()
            .and_then(|view| Ok((QueriedStore::named(view.deployment(), store)?, view)));
        let Ok((target, view)) = found else {
            // Each subscription finds out what is wrong, and tells its client.
            if !std::mem::replace(&mut self.is_lost, true) {
                index.lock().mark_all();
            }
            return;
        };
        self.is_lost = false;
        if !std::mem::replace(&mut self.view, Arc::downgrade(&view)).ptr_eq(&self.view) {
            before.clear();
        }
        let answers = changes::gather(service, &view, &target, &before).await;
        self.versions = answers.iter().map(|(&partition, it)| (partition, it.version)).collect();
        let expires = target.spec().ttl.is_some() || target.spec().kind.is_trimmed();
        if expires && self.versions != before {
            self.expiry_due.get_or_insert(Instant::now() + EXPIRY_INTERVAL);
        }
        let may_have_expired = self.expiry_due.take_if(|due| *due <= Instant::now()).is_some();
        let has_lost_touch = before.keys().any(|partition| !answers.contains_key(partition));
        if may_have_expired || has_lost_touch || answers.values().any(|it| it.keys.is_none()) {
            index.lock().mark_all();
        } else {
            let commits = answers.values().flat_map(|it| &it.keys).flatten();
            index.lock().mark(commits.flat_map(|keys| keys.iter()));
        }
    }
}
