//! A connection's place among the limited number that an instance serves.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The permits of one connection, which each of its requests carries as an extension.
#[derive(Clone)]
pub struct Seat {
    permits: Arc<Mutex<Vec<OwnedSemaphorePermit>>>,
    is_spare: bool,
    subscriptions: Arc<Semaphore>,
}

impl Seat {
    /// Makes a seat, which is a spare one if it has no `regular` permit.
    pub(super) fn new(
        room: OwnedSemaphorePermit,
        regular: Option<OwnedSemaphorePermit>,
        subscriptions: Arc<Semaphore>,
    ) -> Self {
        let is_spare = regular.is_none();
        let permits = Arc::new(Mutex::new(regular.into_iter().chain([room]).collect()));
        Self { permits, is_spare, subscriptions }
    }

    pub(super) fn is_spare(&self) -> bool {
        self.is_spare
    }

    /// Counts the connection as a subscription from now on. Returns false if there are too many.
    pub fn move_to_subscriptions(&self) -> bool {
        let permit = Arc::clone(&self.subscriptions).try_acquire_owned();
        permit.map(|permit| *self.permits.lock() = vec![permit]).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subscription_leaves_its_seat_to_others_until_there_are_too_many() {
        let [room, regular, subscriptions] = [2, 2, 1].map(|it| Arc::new(Semaphore::new(it)));
        let take = |permits: &Arc<Semaphore>| Arc::clone(permits).try_acquire_owned().unwrap();
        let [first, second] =
            [(); 2].map(|()| Seat::new(take(&room), Some(take(&regular)), subscriptions.clone()));
        assert!(first.move_to_subscriptions() && !second.move_to_subscriptions());
        assert_eq!((room.available_permits(), regular.available_permits()), (1, 1));
        drop(first);
        assert!(second.move_to_subscriptions());
    }
}
