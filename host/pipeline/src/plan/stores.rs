//! Decides what becomes of each store.

use std::collections::BTreeSet;

use super::difference::{Aspect, Difference};
use super::discards::Discards;
use super::ledger::{Members, StoreRecord};
use super::meaning::{self, Meaning};
use super::members::AggregateChange;
use super::renames::node_of;
use super::{Fate, Plan, Planner, StoreChange};
use crate::digest::digest;
use crate::manifest::Definition;
use crate::topology::{Encoding, Fold, Function, Op, StoreId, StoreKind, StoreSpec};

pub(super) const STARTS_EMPTY: &str = "starts empty at the switch";
pub(super) const FILLED: &str = "filled from the start of its topic";

/// One proposed store.
struct ProposedStore<'a> {
    spec: &'a StoreSpec,
    meaning: Meaning,
    /// The function that gives its values their state version.
    guest: Option<(&'a Function, &'a Definition)>,
}

impl<'a> Planner<'a> {
    /// Decides each store's fate, and records it in the plan and its ledger.
    pub(super) fn place_stores(&self, discards: &Discards, plan: &mut Plan) {
        let sources = self.topology.stages.iter().filter(|stage| !stage.global);
        let sources = sources.flat_map(|stage| self.topology.inputs(stage));
        plan.ledger.sources = sources
            .filter(|&(reader, _)| matches!(self.topology.operators[reader].op, Op::Source(_)))
            .map(|(_, topic)| digest(&self.topology.topics[topic].name))
            .chain(plan.ledger.matches.patterns().map(|pattern| digest(pattern)))
            .collect();

        let mut continued = BTreeSet::new();
        let mut members = Vec::new();
        for (id, meaning) in meaning::of_stores(self.topology).into_iter().enumerate() {
            let store = self.proposed(id, meaning);
            let old = (self.renames.old_label(&store.spec.label))
                .and_then(|label| self.before.stores.get_key_value(&label));
            continued.extend(old.map(|(label, _)| label));
            let (mut record, fate, notes) = match old {
                _ if self.rebuilt[store.spec.owner] => self.rebuild(&store, old, plan),
                None => {
                    match self.proposal.imported.and_then(|it| it.stores.get(&store.spec.label)) {
                        Some(exported) => self.import(&store, exported, plan),
                        None => self.start(&store, Fate::New, plan),
                    }
                }
                Some((label, _)) if discards.cover(label) => {
                    self.start(&store, Fate::Discarded, plan)
                }
                Some((_, old))
                    if old.is_global && old.meaning.difference(&store.meaning).is_some() =>
                {
                    self.start(&store, Fate::New, plan)
                }
                Some((label, old)) => self.keep(&store, label, old, plan),
            };
            if let Some((_, function)) = self.topology.built_in_aggregate(id) {
                let node = &store.spec.label;
                let old_node = old.map_or(node, |(label, _)| label);
                let aggregate = AggregateChange { node, old_node, function };
                members.extend(record.members.update(&aggregate, discards, plan));
            }
            record.meaning = store.meaning;
            record.version = store.guest.map(|(_, definition)| definition.state_version);
            record.versions.extend(record.version);
            plan.ledger.stores.insert(store.spec.label.clone(), record);
            plan.stores.push(StoreChange { store: store.spec.label.clone(), fate, notes });
        }
        self.note_what_outlives_discards(plan);
        plan.stores.extend(members);
        for (label, old) in self.before.stores.iter().filter(|old| !continued.contains(old.0)) {
            // The inputs that an aggregate remembers go with the members that need them.
            let follows_members =
                label.ends_with("._inputs") && self.renames.new_name(node_of(label)).is_some();
            let is_rebuilt = self.renames.new_name(node_of(label)).is_some_and(|node| {
                self.topology
                    .operators
                    .iter()
                    .zip(&self.rebuilt)
                    .any(|it| it.0.node == node && *it.1)
            });
            let may_go = old.is_global || follows_members || is_rebuilt || discards.cover(label);
            if !may_go {
                self.refuse_orphan(label, plan);
            }
            let fate = if may_go { Fate::Discarded } else { Fate::Refused };
            plan.stores.push(StoreChange { store: label.clone(), fate, notes: Vec::new() });
        }
    }

    /// Notes which stores keep what discarded state has sent, since a discard sends no tombstones.
    /// Call it while the plan's stores are exactly the topology's.
    fn note_what_outlives_discards(&self, plan: &mut Plan) {
        let stores = &self.topology.stores;
        let discarded =
            stores.iter().zip(&plan.stores).filter(|(_, it)| it.fate == Fate::Discarded);
        let follows = self.reached_from(&Vec::from_iter(discarded.map(|(spec, _)| spec.owner)));
        for (spec, store) in stores.iter().zip(&mut plan.stores) {
            if follows[spec.owner] && matches!(store.fate, Fate::Kept | Fate::Migrated) {
                store.notes.push("keeps what the discarded state before it has sent".into());
            }
        }
    }

    fn proposed(&self, id: StoreId, mut meaning: Meaning) -> ProposedStore<'a> {
        let spec = &self.topology.stores[id];
        let (function, kinds) = match &self.topology.operators[spec.owner].op {
            Op::Aggregate(aggregate) if aggregate.store == id => match aggregate.folds.first() {
                Some(&Fold::Function(function)) => (Some(function), &["aggregator", "reducer"][..]),
                _ => (None, &[][..]),
            },
            Op::Process(process) if process.timers != id => {
                (Some(process.function), &["processor"][..])
            }
            _ => (None, &[][..]),
        };
        let guest = function.and_then(|function| {
            let function = &self.topology.functions[function];
            let mut offered = self.proposal.manifests.get(function.plugin()?)?.definitions.iter();
            let is_it = |it: &&Definition| it.name == function.name && kinds.contains(&&*it.kind);
            Some((function, offered.find(is_it)?))
        });
        meaning.accumulator = guest.map(|(_, definition)| {
            let own = spec.value_format.encoding();
            if definition.traits.finish { Encoding::Json } else { own }
        });
        ProposedStore { spec, meaning, guest }
    }

    fn start(
        &self,
        store: &ProposedStore<'_>,
        fate: Fate,
        plan: &mut Plan,
    ) -> (StoreRecord, Fate, Vec<String>) {
        let is_global = store.spec.changelog.is_none();
        let is_filled = is_global || self.can_read_from_start(store.spec);
        let record = StoreRecord {
            name: self.unused_stem(&store.spec.label, "changelog", fate == Fate::Rebuilt, plan),
            rebuilt_in: 0,
            rebuilt_from: None,
            meaning: store.meaning.clone(),
            is_global,
            clock: None,
            version: None,
            versions: BTreeSet::new(),
            members: Members::default(),
            // On a first run, someone may have set the group's offsets on purpose.
            filled_in: plan
                .replaces
                .filter(|_| is_filled && !is_global)
                .map_or(0, |_| plan.deployment),
        };
        let note = plan.replaces.map(|_| if is_filled { FILLED } else { STARTS_EMPTY }.to_owned());
        let topic = (!is_global && record.name != store.spec.label).then(|| {
            format!("in the topic {}.{}.changelog", self.new_file.application(), record.name)
        });
        (record, fate, note.into_iter().chain(topic).collect())
    }

    fn rebuild(
        &self,
        store: &ProposedStore<'_>,
        old: Option<(&String, &StoreRecord)>,
        plan: &mut Plan,
    ) -> (StoreRecord, Fate, Vec<String>) {
        let (record, fate, _) = self.start(store, Fate::Rebuilt, plan);
        let has_same_keys = |old: &Meaning| {
            old.key_format == store.meaning.key_format && old.kind == store.meaning.kind
        };
        let rebuilt_from =
            old.filter(|(_, old)| has_same_keys(&old.meaning)).map(|(_, old)| old.name.clone());
        let note =
            format!("in the topic {}.{}.changelog", self.new_file.application(), record.name);
        (
            StoreRecord { filled_in: 0, rebuilt_in: plan.deployment, rebuilt_from, ..record },
            fate,
            vec![note],
        )
    }

    /// Starts a store with an export's rows, which must mean what the store's do, wherever they lay.
    fn import(
        &self,
        store: &ProposedStore<'_>,
        exported: &StoreRecord,
        plan: &mut Plan,
    ) -> (StoreRecord, Fate, Vec<String>) {
        let (new, ..) = self.start(store, Fate::New, plan);
        let Meaning { partitions, storage, .. } = store.meaning.clone();
        let exported = StoreRecord {
            meaning: Meaning { partitions, storage, ..exported.meaning.clone() },
            version: exported.version,
            versions: exported.versions.clone(),
            members: exported.members.clone(),
            ..new
        };
        self.keep(store, &store.spec.label, &exported, plan)
    }

    /// Whether a new table can be filled from the start of its topic. No record may reach anything
    /// twice, so the topic must be no stream's, and either it is new or the table is only looked
    /// up.
    fn can_read_from_start(&self, spec: &StoreSpec) -> bool {
        let writer = &self.topology.operators[spec.owner];
        let Some(topic) = meaning::own_topic(self.topology, writer) else { return false };
        let source = self.topology.source_before(writer);
        let mut readers = (self.topology.operators.iter())
            .filter(|other| other.inputs.iter().any(|edge| Some(edge.from) == source));
        let is_table =
            |node: &str| self.new_file.node(node).is_some_and(|keys| keys.contains_key("table"));
        let mut edges = self.topology.operators.iter().flat_map(|other| &other.inputs);
        let is_only_looked_up = writer.inputs.first().map(|edge| edge.from) == source
            && edges.all(|edge| edge.from != spec.owner);
        (is_only_looked_up || !self.before.sources.contains(&digest(topic)))
            && readers.all(|it| is_table(&it.node))
    }

    fn keep(
        &self,
        store: &ProposedStore<'_>,
        old_label: &str,
        old: &StoreRecord,
        plan: &mut Plan,
    ) -> (StoreRecord, Fate, Vec<String>) {
        let label = &store.spec.label;
        let node = node_of(label);
        let old_node = node_of(old_label);
        let is_alone = old_label != old_node && self.stands_alone(old_label);
        let discard = if is_alone { old_label } else { old_node };
        let mut notes = Vec::from_iter((label != old_label).then(|| format!("was `{old_label}`")));
        let mut fate = Fate::Kept;
        if let Some(difference) = old.meaning.difference(&store.meaning) {
            let fix = format!("{}, or start it empty with", undoing(&difference));
            plan.refuse_unless_discarded(node, reinterpreted(difference), &fix, discard);
            fate = Fate::Refused;
        } else if let Some((function, definition)) = store.guest {
            let version = definition.state_version;
            let other = old.versions.iter().rev().find(|&&stored| stored != version);
            match other {
                Some(&stored) if !definition.traits.migrate => {
                    let reason = format!(
                        "its state may have version {stored}, but `{}` has {} version {version} \
                         and no `migrate`",
                        function.label,
                        if stored > version { "the older" } else { "state" },
                    );
                    let fix = format!(
                        "give it a `migrate` that reads version {stored}, or start it empty with"
                    );
                    plan.refuse_unless_discarded(node, reason, &fix, discard);
                    fate = Fate::Refused;
                }
                Some(&stored) if old.version != Some(version) => {
                    let from = old.version.unwrap_or(stored);
                    notes.push(format!("from version {from} to {version}, as each value is read"));
                    notes
                        .extend((stored > version).then(|| {
                            format!("its `migrate` must know the newer version {stored}")
                        }));
                    fate = Fate::Migrated;
                }
                _ => {}
            }
        }
        notes.extend(self.ttl_note(store.spec, old_label).map(String::from));
        (old.clone(), fate, notes)
    }

    fn ttl_note(&self, spec: &StoreSpec, old_label: &str) -> Option<&'static str> {
        let key = match old_label.split_once('.') {
            Some((_, store)) if !store.starts_with('_') => format!("process.stores.{store}.ttl"),
            _ => "store.ttl".to_owned(),
        };
        let had_ttl = self.old_file.node(node_of(old_label))?.contains_key(&key);
        (spec.ttl.is_some() && spec.kind != StoreKind::Private && !had_ttl)
            .then_some("`ttl` applies to rows as they are next written")
    }

    fn refuse_orphan(&self, label: &str, plan: &mut Plan) {
        let node = node_of(label);
        if let Some(new_name) = self.renames.new_name(node) {
            let reason = format!("it no longer has the store `{label}`");
            return plan.refuse_unless_discarded(
                new_name,
                reason,
                "undo that, or drop it with",
                label,
            );
        }
        let reason = "it is gone, which would orphan its state".into();
        let fix = format!(
            "if it was renamed, add `was: {node}` to the new node; otherwise drop the state with"
        );
        plan.refuse_unless_discarded(node, reason, &fix, node);
    }
}

fn reinterpreted(Difference { aspect, values }: Difference) -> String {
    let values = values.map_or(String::new(), |(old, new)| format!(" from {old} to {new}"));
    let harm = match aspect {
        Aspect::Emit => "the results that it holds back might never be emitted",
        Aspect::Storage => "its state would be left behind",
        Aspect::Partitioner | Aspect::PartitionCount | Aspect::KeySchema => {
            "keys would no longer meet their state"
        }
        _ => "its state would be misread",
    };
    format!("its {aspect} changes{values}, so {harm}")
}

fn undoing(difference: &Difference) -> &'static str {
    match difference.aspect {
        Aspect::Key => "undo that (a function that leaves keys alone can say `keep_key: true`)",
        Aspect::KeyFormat | Aspect::Partitioner => {
            "undo that (if a new join caused it, give the join a `key_by` of its own: a computed \
             key takes after its join partner)"
        }
        _ => "undo that",
    }
}
