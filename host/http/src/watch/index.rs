//! Finds the subscriptions that some changed keys concern, at a cost that does not grow with
//! their number.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// With more changed keys than this, a prefix is read again as a whole.
const MOST_KEYS: usize = 64;
/// The same for a key that is longer, so that marks take little memory.
const LONGEST_KEY: usize = 256;

/// The keys that a subscription is about, as stores hold them.
#[derive(Clone)]
pub enum Interest {
    /// One key, in each spelling that it may have.
    Key(Vec<Vec<u8>>),
    Prefix(Vec<u8>),
}

/// What a subscription must read again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outdated {
    Keys(BTreeSet<Vec<u8>>),
    All,
}

impl Default for Outdated {
    fn default() -> Self {
        Self::Keys(BTreeSet::new())
    }
}

impl Outdated {
    fn add(&mut self, key: &[u8]) {
        match self {
            Self::Keys(keys) if keys.contains(key) => {}
            Self::Keys(keys) if keys.len() < MOST_KEYS && key.len() <= LONGEST_KEY => {
                keys.insert(key.to_vec());
            }
            _ => *self = Self::All,
        }
    }
}

/// What has changed for one subscription since it last looked. Its size is bounded.
#[derive(Default)]
pub struct Marks {
    outdated: Mutex<Outdated>,
    marked: Notify,
}

impl Marks {
    fn add(&self, more: &Outdated) {
        let mut outdated = self.outdated.lock();
        match more {
            Outdated::All => *outdated = Outdated::All,
            Outdated::Keys(keys) => keys.iter().for_each(|key| outdated.add(key)),
        }
        self.marked.notify_one();
    }

    /// Waits until something is marked.
    pub async fn wait(&self) {
        while *self.outdated.lock() == Outdated::default() {
            self.marked.notified().await;
        }
    }

    pub fn take(&self) -> Outdated {
        std::mem::take(&mut self.outdated.lock())
    }
}

/// The subscriptions to each of some keys or prefixes, by their ids.
type Subscribers = HashMap<Vec<u8>, BTreeMap<u64, Arc<Marks>>>;

/// The subscriptions to one store.
#[derive(Default)]
pub struct Index {
    all: HashMap<u64, (Interest, Arc<Marks>)>,
    keys: Subscribers,
    /// The prefixes, by their length.
    prefixes: BTreeMap<usize, Subscribers>,
    next_id: u64,
}

impl Index {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// Adds a subscription, and returns its id and its marks.
    pub fn add(&mut self, interest: Interest) -> (u64, Arc<Marks>) {
        let (id, marks) = (self.next_id, Arc::<Marks>::default());
        self.next_id += 1;
        let (subscribers, entries) = self.place_of(&interest);
        for entry in entries {
            subscribers.entry(entry.clone()).or_default().insert(id, Arc::clone(&marks));
        }
        self.all.insert(id, (interest, Arc::clone(&marks)));
        (id, marks)
    }

    pub fn remove(&mut self, id: u64) {
        let Some((interest, _)) = self.all.remove(&id) else { return };
        let (subscribers, entries) = self.place_of(&interest);
        for entry in entries {
            let Some(others) = subscribers.get_mut(entry) else { continue };
            others.remove(&id);
            if others.is_empty() {
                subscribers.remove(entry);
            }
        }
        self.prefixes.retain(|_, subscribers| !subscribers.is_empty());
    }

    fn place_of<'a>(&mut self, interest: &'a Interest) -> (&mut Subscribers, &'a [Vec<u8>]) {
        match interest {
            Interest::Key(spellings) => (&mut self.keys, spellings),
            Interest::Prefix(prefix) => {
                (self.prefixes.entry(prefix.len()).or_default(), std::slice::from_ref(prefix))
            }
        }
    }

    pub fn mark_all(&self) {
        self.all.values().for_each(|(_, marks)| marks.add(&Outdated::All));
    }

    /// Marks each subscription that is about any of `changed`, once.
    pub fn mark<'a>(&self, changed: impl Iterator<Item = &'a [u8]>) {
        let mut keys = HashMap::default();
        let mut prefixes = HashMap::<_, (_, Outdated)>::default();
        for key in changed {
            keys.extend(self.keys.get(key).map(|subscribers| (key, subscribers)));
            for (&length, of_length) in self.prefixes.range(..=key.len()) {
                let prefix = &key[..length];
                if let Some(subscribers) = of_length.get(prefix) {
                    prefixes.entry(prefix).or_insert((subscribers, Outdated::default())).1.add(key);
                }
            }
        }
        let keys = keys.into_values().map(|subscribers| (subscribers, Outdated::All));
        for (subscribers, outdated) in keys.chain(prefixes.into_values()) {
            subscribers.values().for_each(|marks| marks.add(&outdated));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys<const N: usize>(keys: [&str; N]) -> Outdated {
        Outdated::Keys(keys.map(Vec::from).into())
    }

    #[test]
    fn only_those_whom_a_key_concerns_are_marked() {
        let mut index = Index::default();
        let [exact, other] = ["ab", "a"].map(|key| index.add(Interest::Key(vec![key.into()])));
        let [short, long, any] = ["a", "abc", ""].map(|it| index.add(Interest::Prefix(it.into())));
        index.mark(["ab", "b", "ab"].map(str::as_bytes).into_iter());
        let all = [exact, other, short, long, any];
        let marked = all.each_ref().map(|(_, marks)| marks.take());
        assert_eq!(marked, [Outdated::All, keys([]), keys(["ab"]), keys([]), keys(["ab", "b"])]);

        all.iter().for_each(|(id, _)| index.remove(*id));
        assert!(index.len() == 0 && index.keys.is_empty() && index.prefixes.is_empty());
    }

    #[test]
    fn marks_that_no_one_takes_stay_small() {
        let mut index = Index::default();
        let (_, marks) = index.add(Interest::Prefix(Vec::new()));
        (0..=MOST_KEYS).for_each(|key| index.mark([&key.to_be_bytes()[..]].into_iter()));
        assert_eq!(marks.take(), Outdated::All);
        index.mark([&[0; LONGEST_KEY + 1][..]].into_iter());
        assert_eq!(marks.take(), Outdated::All);
    }
}
