//! The built-in aggregates: `count`, `sum`, `min`, `count_distinct` and the rest.
//!
//! A row's expressions are evaluated once, into a [`contribution`]. That is added to the
//! [`Accumulator`] of each of the row's windows, and a table later retracts those very bytes.
//! An accumulator is small, and holds all that its result needs. Where a member must remember many
//! inputs, they are entries of a second store ([`multiset`]).
//!
//! ```text
//! accumulator    rows  (member's number, state)...
//! contribution         (member's number, input as a cell)...
//! ```
//!
//! Since both go by numbers, members can come and go while the others keep their state.

pub(crate) mod contribution;
mod multiset;
mod ranking;
mod sketches;
mod spill;
mod state;

use weir_pipeline::topology::Member;

use self::multiset::Multiset;
use self::ranking::Ranking;
pub(crate) use self::spill::{SetId, Spill, collect_garbage, header_entry, renumber_entry};
pub(crate) use self::state::AggregateError;
use self::state::State;
use crate::json;
use crate::lineage::Place;
use crate::pack::{Malformed, Pack, Unpack};
use crate::state::Overlay;
use crate::store::StoreError;
use weir_pipeline::topology::{Op, StoreId, Topology};

/// Returns the members of the aggregate that keeps `store`, and the store of its large sets, if it
/// has one.
pub(crate) fn with_sets(topology: &Topology, store: StoreId) -> Option<(&[Member], StoreId)> {
    let Op::Aggregate(aggregate) = &topology.operators[topology.stores[store].owner].op else {
        return None;
    };
    Some((topology.built_in_aggregate(store)?.1.members(), aggregate.spill?))
}

/// What the members of one aggregate know of one key, in one window.
pub(crate) struct Accumulator<'m> {
    members: &'m [Member],
    of_table: bool,
    /// How many rows it holds, so that a table's group can go with its last one.
    rows: u64,
    /// By member.
    states: Vec<State>,
    /// Of members that a deployment has removed, until their entries are let go.
    orphans: Vec<State>,
}

impl<'m> Accumulator<'m> {
    /// Reads a stored accumulator. Members that it lacks start empty.
    pub fn read(members: &'m [Member], of_table: bool, stored: &[u8]) -> Result<Self, Malformed> {
        let states = members.iter().map(|member| State::empty(member.kind, of_table)).collect();
        let mut accumulator = Self { members, of_table, rows: 0, states, orphans: Vec::new() };
        if stored.is_empty() {
            return Ok(accumulator);
        }
        let mut parts = Unpack(stored);
        accumulator.rows = parts.count()?;
        while !parts.0.is_empty() {
            let position = position_of(members, parts.small()?);
            let state = State::read(&mut parts)?;
            match position {
                Some(position) => accumulator.states[position] = state,
                None => accumulator.orphans.push(state),
            }
        }
        Ok(accumulator)
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn add(
        &mut self,
        contribution: &[u8],
        spill: &mut Spill<'_>,
    ) -> Result<(), AggregateError> {
        self.rows += 1;
        self.for_each_input(contribution, |state, member, input| state.add(member, input, spill))
    }

    pub fn retract(
        &mut self,
        contribution: &[u8],
        spill: &mut Spill<'_>,
    ) -> Result<(), AggregateError> {
        self.rows = self.rows.saturating_sub(1);
        self.for_each_input(contribution, |state, member, input| {
            state.retract(member, input, spill)
        })?;
        if self.is_empty() {
            for state in self.states.iter_mut().chain(&mut self.orphans) {
                state.clear(spill)?;
            }
        }
        Ok(())
    }

    fn for_each_input(
        &mut self,
        contribution: &[u8],
        mut apply: impl FnMut(&mut State, &Member, &[u8]) -> Result<(), AggregateError>,
    ) -> Result<(), AggregateError> {
        let mut parts = Unpack(contribution);
        while !parts.0.is_empty() {
            let position = position_of(self.members, parts.small()?);
            let input = parts.cell()?.ok_or(Malformed)?;
            if let Some(position) = position {
                let member = &self.members[position];
                apply(&mut self.states[position], member, input).map_err(|it| it.of(member))?;
            }
        }
        Ok(())
    }

    /// Takes over all that `other` holds.
    pub fn absorb(&mut self, other: Self, spill: &mut Spill<'_>) -> Result<(), AggregateError> {
        self.rows += other.rows;
        self.orphans.extend(other.orphans);
        for ((state, theirs), member) in self.states.iter_mut().zip(other.states).zip(self.members)
        {
            state.absorb(member, theirs, spill).map_err(|error| error.of(member))?;
        }
        Ok(())
    }

    /// Lets its sets go, since it is being deleted.
    pub fn release(mut self, store: &mut Overlay, place: Place) -> Result<(), StoreError> {
        let spill = &mut Spill { store: Some(store), place, ..Spill::detached(None) };
        self.states.iter_mut().chain(&mut self.orphans).try_for_each(|state| state.clear(spill))
    }

    /// Returns it as it is stored, after `renumber` has changed the name of each of its large sets.
    pub fn with_sets(mut self, mut renumber: impl FnMut(&mut SetId)) -> Result<Vec<u8>, Malformed> {
        let mut own_lease = None;
        for state in &mut self.states {
            if let State::Distinct(Multiset::Spilled { id, lease, .. })
            | State::Ranking(Ranking { all: Multiset::Spilled { id, lease, .. }, .. }) = state
            {
                renumber(id);
                own_lease = *lease;
            }
        }
        let mut out = Vec::new();
        self.write(&mut Spill::detached(own_lease), &mut out).map(|()| out).map_err(|_| Malformed)
    }

    /// A copy that shares no entry with this one.
    pub fn duplicate(&self, spill: &mut Spill<'_>) -> Result<Self, AggregateError> {
        let states = self.states.iter().map(|state| state.duplicate(spill));
        let states = states.collect::<Result<_, _>>()?;
        Ok(Self { states, orphans: Vec::new(), ..*self })
    }

    /// Appends it as it is stored, and keeps its entries for as long as `spill` says.
    pub fn write(
        &mut self,
        spill: &mut Spill<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), AggregateError> {
        for mut orphan in self.orphans.drain(..) {
            orphan.clear(spill)?;
        }
        out.varint(self.rows);
        for (state, member) in self.states.iter_mut().zip(self.members) {
            out.varint(member.number.into());
            state.write(spill, out)?;
        }
        Ok(())
    }

    /// Appends the JSON object that readers see.
    pub fn finish(&self, out: &mut Vec<u8>) -> Result<(), AggregateError> {
        out.push(b'{');
        for (state, member) in self.states.iter().zip(self.members) {
            json::write_name(&member.name, out);
            state.finish(member.kind, self.of_table, out).map_err(|error| error.of(member))?;
            out.push(b',');
        }
        json::close(b'}', out);
        Ok(())
    }
}

fn position_of(members: &[Member], number: u32) -> Option<usize> {
    members.iter().position(|member| member.number == number)
}
