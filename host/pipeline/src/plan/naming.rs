//! Gives out stored names, and finds each operator's clock.

use std::collections::BTreeSet;

use super::{Plan, Planner, renames};
use crate::read::MAX_TOPIC_LENGTH;
use crate::topology::{Op, OperatorId, StoreId, Topology};

/// Finds the store that an operator's clock describes. The two last exactly as long as each other.
pub(super) fn clocked_store(topology: &Topology, operator: OperatorId) -> Option<StoreId> {
    match &topology.operators[operator].op {
        Op::Aggregate(aggregate) => Some(aggregate.store),
        Op::Process(process) => Some(process.timers),
        _ => topology.stores.iter().position(|store| store.owner == operator),
    }
}

impl Planner<'_> {
    /// Chooses an unused stem for the topic `APP.STEM.ENDING`: `stem` itself the first time, and
    /// later `stem` with the deployment's number. A rebuild adds its own number.
    pub(super) fn unused_stem(
        &self,
        stem: &str,
        ending: &str,
        is_rebuilt: bool,
        plan: &mut Plan,
    ) -> String {
        // A broker refuses a topic that differs from another only in `.` and `_`.
        if plan.ledger.taken.insert(format!("{stem}.{ending}").replace('.', "_")) && !is_rebuilt {
            return stem.to_owned();
        }
        let attempt =
            self.proposal.rebuild.filter(|_| is_rebuilt).map(|it| format!("r{}", it.attempt));
        let numbered = format!("{stem}._{}{}", plan.deployment, attempt.unwrap_or_default());
        let application = &self.proposal.parsed.pipeline().application;
        if format!("{application}.{numbered}.{ending}").len() > MAX_TOPIC_LENGTH {
            plan.refuse(
                Some(renames::node_of(stem)),
                format!("its new topic `{numbered}.{ending}` would have too long a name"),
                "give the node a shorter name",
            );
        }
        numbered
    }

    /// Chooses the key that each operator's clock is stored under. Call it once the stores are
    /// placed.
    pub(super) fn place_clocks(&self, plan: &mut Plan) {
        let of_stores: BTreeSet<_> =
            self.before.stores.values().filter_map(|store| store.clock.as_ref()).collect();
        for (id, operator) in self.topology.operators.iter().enumerate() {
            let fresh = || match plan.replaces {
                Some(_) => format!("{}@{}", operator.key, plan.deployment),
                None => operator.key.clone(),
            };
            let store = clocked_store(self.topology, id)
                .and_then(|store| plan.ledger.stores.get_mut(&self.topology.stores[store].label));
            let key = match store {
                Some(store) => store.clock.get_or_insert_with(fresh).clone(),
                None => (self.renames.old_label(&operator.key))
                    .and_then(|old| self.before.clocks.get(&old))
                    .filter(|key| !of_stores.contains(key))
                    .map_or_else(fresh, String::clone),
            };
            plan.ledger.clocks.insert(operator.key.clone(), key);
        }
    }
}
