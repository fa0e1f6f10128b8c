//! A record's search for its partners. One step emits only a share of them, and leaves the rest
//! of the search in the record's own store.

use super::{Join, latest_record, unmatched_suffix};
use crate::batch::Row;
use crate::failure::Interrupt;
use crate::operator::join::{LEFT, RIGHT};
use crate::pack::{Pack, Unpack, packed, successor};
use crate::packed_row::{read_row, write_row};
use crate::state::Entries;
use crate::state::join_window::{self, group_of};
use crate::step::{Context, WORK_LIMIT};
use crate::store::KeyRange;
use crate::stored::Stored;

/// Tags the keys of unfinished searches. It sorts after the keys of unmatched records.
const UNFINISHED: u8 = 0x81;
const SHARE_BYTES: usize = 8 << 20;
/// What a search takes in the store besides its record, generously.
const SEARCH_BYTES: usize = 128;

/// Memory that each search uses again.
#[derive(Default)]
pub(super) struct Scratch {
    pub start: Vec<u8>,
    end: Vec<u8>,
    entries: Entries,
}

#[derive(Clone, Copy)]
struct Search {
    side: usize,
    /// The sequence of the searching record. A partner that came later makes the pair itself.
    sequence: i64,
    /// The timestamp and sequence of the next partner.
    next: (i64, i64),
    last: i64,
}

impl Join<'_> {
    /// Pairs a record with its partners, and returns whether it has any.
    pub(super) fn match_other_side(
        &mut self,
        ctx: &mut Context<'_, '_>,
        side: usize,
        sequence: i64,
        row: Row<'_>,
    ) -> Result<bool, Interrupt> {
        let other = 1 - side;
        let earlier = self.pairs.rows.len();
        let first = (row.timestamp - self.reach(other)).max(self.visible_from(ctx, other)).max(0);
        let last = (row.timestamp + self.reach(side)).min(latest_record(ctx, other));
        if let Some(rest) =
            self.pair(ctx, Search { side, sequence, next: (first, 0), last }, row)?
        {
            ctx.split()?;
            self.leave(ctx, rest, row);
        }
        Ok(self.pairs.rows.len() > earlier)
    }

    /// Goes on with one unfinished search.
    pub(super) fn resume(&mut self, ctx: &mut Context<'_, '_>) -> Result<(), Interrupt> {
        let unfinished = KeyRange { start: &[UNFINISHED], ..KeyRange::default() };
        for side in [LEFT, RIGHT] {
            let store = self.spec.stores[side];
            let entries = ctx.stores[store].scan(unfinished, 1, None)?;
            let Some((key, stored)) = entries.iter().next().transpose()? else { continue };
            let sequence = Unpack(&key[1..]).ordered()?;
            let mut parts = Unpack(stored.bytes());
            let next = (parts.signed_time()?, parts.signed()?);
            let last = parts.signed_time()?;
            let row = read_row(parts.0, stored.timestamp, ctx.after(0))?;
            match self.pair(ctx, Search { side, sequence, next, last }, row)? {
                Some(rest) => self.leave(ctx, rest, row),
                None => ctx.stores[store].put(key, None, row.place),
            }
            self.is_searching = true;
            return Ok(());
        }
        self.is_searching = false;
        Ok(())
    }

    fn leave(&mut self, ctx: &mut Context<'_, '_>, search: Search, row: Row<'_>) {
        let Search { side, sequence, next, last } = search;
        let key = packed(|out| {
            out.push(UNFINISHED);
            out.ordered(sequence);
        });
        let value = packed(|out| {
            [next.0, next.1, last].into_iter().for_each(|number| out.signed(number));
            out.extend(write_row(row));
        });
        let latest = self.segments.containing(latest_record(ctx, side).max(row.timestamp));
        let store = &mut ctx.stores[self.spec.stores[side]];
        store.put(&key, Some(Stored::new(row.timestamp, &value)), row.place);
        store.keep_until(latest + 1);
        self.is_searching = true;
    }

    /// Emits one share of the pairs, and returns what is left of the search.
    fn pair(
        &mut self,
        ctx: &mut Context<'_, '_>,
        search: Search,
        row: Row<'_>,
    ) -> Result<Option<Search>, Interrupt> {
        let Search { side, next: (first, first_sequence), last, .. } = search;
        let other = 1 - side;
        let key = row.key.unwrap_or_default();
        let waits_for = self.unmatched_at(other, 0);
        let mut rows = 0;
        let mut bytes = 0;
        for segment in self.segments.covering(first, last) {
            let Scratch { start, end, entries } = &mut self.scratch;
            join_window::write_key(start, segment, key, (first, first_sequence));
            join_window::write_key(end, segment, key, (last + 1, 0));
            let group = group_of(start);
            loop {
                let store = &mut ctx.stores[self.spec.stores[other]];
                store.scan_group(group, (start, end), WORK_LIMIT, entries)?;
                for entry in entries.iter() {
                    let (store_key, partner) = entry?;
                    let sequence =
                        Unpack(&store_key[store_key.len().saturating_sub(8)..]).ordered()?;
                    if sequence > search.sequence {
                        continue;
                    }
                    // A record that only just fits a message cannot be left for later.
                    if (rows >= WORK_LIMIT || bytes >= SHARE_BYTES)
                        && ctx.check_size("record", row.bytes() + SEARCH_BYTES).is_ok()
                    {
                        return Ok(Some(Search { next: (partner.timestamp, sequence), ..search }));
                    }
                    rows += 1;
                    bytes += row.bytes() + partner.bytes().len();
                    let timestamp = row.timestamp.max(partner.timestamp);
                    self.pairs.push_from(side, Row { timestamp, ..row }, partner.value);
                    let time = waits_for + partner.timestamp;
                    if let Some(queue) = &mut self.unmatched[other] {
                        queue.remove(ctx, time, unmatched_suffix(key, sequence), row.place)?;
                    }
                }
                match entries.last_key().filter(|_| entries.more) {
                    Some(last_key) => *start = successor(last_key),
                    None => break,
                }
            }
        }
        Ok(None)
    }
}
