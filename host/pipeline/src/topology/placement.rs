//! Finds the stores that must agree on where their keys lie, and the partitioners that may place
//! them.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{
    Format, Op, Operator, OperatorId, Partitioner, Send, StageId, StoreId, StoreSpec, TopicId,
    Topology,
};
use crate::graph::DisjointSets;

/// Index into [`Topology::key_groups`].
pub type KeyGroupId = usize;

/// A set of stores that meet by key, with the inputs that bring them their keys.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyGroup {
    /// The stage in which the stores meet.
    pub stage: StageId,
    /// The format of the keys, whose bytes a partitioner hashes.
    pub key_format: Format,
    /// The partitioner that the file names. Among the built-in ones it is only a preference.
    pub partitioner: Partitioner,
    /// The stores that must have each key in the same partition.
    pub stores: Vec<StoreId>,
    /// The user's topics whose keys come as their producers placed them.
    pub sources: Vec<TopicId>,
    /// The internal topics whose keys weir has placed.
    pub repartitions: Vec<TopicId>,
}

/// What an operator needs of its keys' partitions and spelling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Keying {
    /// The key group of the operator's input, or for a `Send` that of the topic's reader.
    pub group: Option<KeyGroupId>,
    /// Whether the operator goes by JSON keys that are still spelled as their producer wrote them.
    pub needs_canonical: bool,
}

/// A set of partitioners that all put each of a group's keys where it is.
/// If it is empty, keys lie wherever their producers chose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Candidates(pub u8);

/// The built-in partitioners. An index here is a bit of [`Candidates`], which is stored. A function
/// has the next bit.
const BUILT_IN: [Partitioner; 3] = [Partitioner::Murmur2, Partitioner::Crc32, Partitioner::Fnv1a];

impl Candidates {
    /// The empty set, under which keys lie wherever their producers chose.
    pub const NONE: Self = Self(0);
    const BUILT_IN: Self = Self(0b111);

    /// Makes the set of one partitioner, or the empty set for [`Partitioner::None`].
    pub fn of(partitioner: Partitioner) -> Self {
        Self(match partitioner {
            Partitioner::Murmur2 => 1,
            Partitioner::Crc32 => 2,
            Partitioner::Fnv1a => 4,
            Partitioner::Function(_) => 8,
            Partitioner::None => 0,
        })
    }

    /// Whether no partitioner is left.
    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    /// Returns the partitioners that are in both sets.
    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// Returns the partitioners that are in either set.
    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl KeyGroup {
    fn new(stage: StageId, key_format: Format) -> Self {
        let (stores, sources, repartitions) = Default::default();
        Self { stage, key_format, partitioner: Partitioner::Murmur2, stores, sources, repartitions }
    }

    /// Returns every partitioner that may place the group's keys, before any key is known.
    pub fn allowed(&self) -> Candidates {
        match self.partitioner {
            Partitioner::Function(_) | Partitioner::None => Candidates::of(self.partitioner),
            _ => Candidates::BUILT_IN,
        }
    }

    /// Lists the partitioners in `candidates`, starting with the one that the file names.
    pub fn partitioners(&self, candidates: Candidates) -> impl Iterator<Item = Partitioner> {
        let stated = self.partitioner;
        let all = [stated].into_iter().chain(BUILT_IN.into_iter().filter(move |&it| it != stated));
        all.filter(move |&it| !candidates.and(Candidates::of(it)).is_empty())
    }

    /// Narrows `candidates` to the first of its [`Self::partitioners`].
    pub fn choose(&self, candidates: Candidates) -> Candidates {
        self.partitioners(candidates).next().map_or(Candidates::NONE, Candidates::of)
    }
}

impl Op {
    /// Whether its rows leave with the keys that they came with, in the same partition.
    fn keeps_keys(&self) -> bool {
        match self {
            Self::FlatMap { keep_key, .. } => *keep_key,
            Self::Process(process) => process.keep_key,
            Self::KeyBy(_) | Self::Regroup(_) | Self::Subscribe(_) | Self::Answer(_) => false,
            Self::Identify(_) | Self::Deduplicate(_) => false,
            _ => true,
        }
    }
}

impl Topology {
    /// Lists for each operator the stores that it reads or writes under its input's keys.
    fn keyed_stores(&self) -> Vec<BTreeSet<StoreId>> {
        let read = |operator: &Operator| BTreeSet::from_iter(operator.op.stores_read());
        let mut keyed: Vec<_> = self.operators.iter().map(read).collect();
        for (id, &StoreSpec { owner, .. }) in self.stores.iter().enumerate() {
            // A processor's timers alone do not ask for a key's partition.
            let is_processor = matches!(self.operators[owner].op, Op::Process(_));
            if !is_processor || keyed[owner].iter().any(|&store| self.is_partitioned(store)) {
                keyed[owner].insert(id);
            }
        }
        keyed
    }

    fn is_partitioned(&self, store: StoreId) -> bool {
        self.stores[store].changelog.is_some()
    }

    /// Returns the `Send` that the operator directly follows, if the operator is a `Receive`.
    fn send_before(&self, id: OperatorId) -> Option<&Send> {
        match (&self.operators[id].op, &self.operators[id.checked_sub(1)?].op) {
            (Op::Receive { .. }, Op::Send(send)) => Some(send),
            _ => None,
        }
    }

    /// Fills in `key_groups` and `keying`. Call it once the stages are settled.
    pub(crate) fn group_keys(&mut self) {
        let stores = self.keyed_stores();
        let stage_of = self.stage_of_operators();
        let mut groups = Vec::new();
        let mut numbers = HashMap::new();
        let mut keying = vec![Keying::default(); self.operators.len()];
        for (id, set) in self.placed_together(&stores) {
            let operator = &self.operators[id];
            let number = *numbers.entry(set).or_insert_with(|| {
                groups.push(KeyGroup::new(stage_of[id], operator.shape.key));
                groups.len() - 1
            });
            let group = &mut groups[number];
            let send = self.send_before(id);
            keying[id].group = Some(number);
            let is_own = |&&it: &&StoreId| self.stores[it].owner == id && self.is_partitioned(it);
            group.stores.extend(stores[id].iter().filter(is_own));
            let mut stated = send.map(|send| send.partitioner);
            if let Op::Source(source) = &operator.op {
                group.sources.push(source.topic);
                stated = Some(source.partitioner);
            } else if let Some(send) = send {
                group.repartitions.push(send.topic);
                keying[id - 1].group = Some(number);
            }
            if group.partitioner == Partitioner::Murmur2 {
                group.partitioner = stated.unwrap_or(Partitioner::Murmur2);
            }
        }
        self.mark_spellings(&stores, &mut keying);
        self.key_groups = groups;
        self.keying = keying;
    }

    /// Lists the operators whose input must lie where its keys belong. Operators that must agree
    /// with one another have the same number beside them.
    fn placed_together(&self, stores: &[BTreeSet<StoreId>]) -> Vec<(OperatorId, usize)> {
        let operators = &self.operators;
        let mut is_placed = vec![false; stores.len()];
        let mut sets = DisjointSets::new(stores.len());
        for (id, operator) in operators.iter().enumerate().rev() {
            let stores = stores[id].iter().filter(|&&store| self.is_partitioned(store));
            let owners: Vec<_> = stores.map(|&store| self.stores[store].owner).collect();
            is_placed[id] |=
                !owners.is_empty() || self.send_before(id).is_some_and(|send| send.reroutes);
            if is_placed[id] {
                let inputs = operator.inputs.iter().map(|edge| edge.from);
                for other in inputs.filter(|&from| operators[from].op.keeps_keys()).chain(owners) {
                    is_placed[other] = true;
                    sets.join(id, other);
                }
            }
        }
        (0..stores.len()).filter(|&id| is_placed[id]).map(|id| (id, sets.root(id))).collect()
    }

    /// Sets [`Keying::needs_canonical`]. A key keeps its producer's spelling until an operator goes
    /// by the key, so that a copy is exact.
    fn mark_spellings(&self, stores: &[BTreeSet<StoreId>], keying: &mut [Keying]) {
        let mut is_as_written = vec![false; stores.len()];
        for (id, operator) in self.operators.iter().enumerate() {
            let is_fed_so = self.feeders(id).iter().any(|&(from, _)| is_as_written[from]);
            let is_keyed = match &operator.op {
                Op::LookupJoin(join) => join.by.is_none(),
                _ => !stores[id].is_empty(),
            };
            keying[id].needs_canonical =
                is_fed_so && (is_keyed || matches!(operator.op, Op::Send(_)));
            is_as_written[id] = match operator.op {
                Op::Source(_) | Op::Deduplicate(_) => operator.shape.key == Format::Json,
                _ => is_fed_so && !is_keyed && operator.op.keeps_keys(),
            };
        }
    }
}
