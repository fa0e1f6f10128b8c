//! The store that holds large multisets, an entry for each input.
//!
//! ```text
//! 0              the next set's serial number, and a time before which no lease ends
//! 1 time set     the set's lease ends at this time
//! 2 set input    how often the set has the input
//! ```
//!
//! Windows close and rows expire without being read, so a set cannot count on being deleted with
//! its accumulator. Instead it has a *lease*, which outlasts the accumulator's last possible update.

use crate::lineage::Place;
use crate::pack::{Malformed, Pack, Unpack, packed, prefix_end};
use crate::state::Overlay;
use crate::store::{KeyRange, StoreError};
use crate::stored::Stored;

const HEADER: &[u8] = &[0];
const LEASE: u8 = 1;
const ENTRY: u8 = 2;
/// The lease of a set that is let go. All others end later.
const RELEASED: i64 = 0;

/// Names a set. The member is part of it, since serial numbers start again in a new store.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SetId {
    pub member: u32,
    pub serial: u64,
}

impl SetId {
    fn write(self, out: &mut Vec<u8>) {
        out.varint(self.member.into());
        out.varint(self.serial);
    }

    fn entry_key(self, input: &[u8]) -> Vec<u8> {
        packed(|out| {
            out.push(ENTRY);
            self.write(out);
            out.extend_from_slice(input);
        })
    }

    fn lease_key(self, time: i64) -> Vec<u8> {
        packed(|out| {
            out.push(LEASE);
            out.ordered(time);
            self.write(out);
        })
    }
}

struct Header {
    next_serial: u64,
    earliest_lease: i64,
}

impl Header {
    fn read(store: &mut Overlay) -> Result<Self, StoreError> {
        let Some(stored) = store.get(HEADER)? else {
            return Ok(Self { next_serial: 0, earliest_lease: i64::MAX });
        };
        let mut parts = Unpack(stored.bytes());
        Ok(Self { next_serial: parts.count()?, earliest_lease: parts.signed()? })
    }

    fn write(&self, store: &mut Overlay, place: Place) {
        store.put(HEADER, Some(Stored::new(0, &self.bytes())), place);
    }

    fn bytes(&self) -> Vec<u8> {
        packed(|out| {
            out.varint(self.next_serial);
            out.signed(self.earliest_lease);
        })
    }
}

/// Returns the key and the value of the header for a store whose sets have come from elsewhere.
pub(crate) fn header_entry(next_serial: u64) -> (&'static [u8], Vec<u8>) {
    (HEADER, Header { next_serial, earliest_lease: RELEASED }.bytes())
}

/// Returns an entry's key after `renumber` has changed the name of its set, with what that returned.
/// It returns `None` for the header.
pub(crate) fn renumber_entry<T>(
    store_key: &[u8],
    renumber: impl FnOnce(&mut SetId) -> T,
) -> Result<Option<(Vec<u8>, T)>, Malformed> {
    let mut parts = Unpack(store_key);
    let lease = match parts.byte()? {
        LEASE => Some(parts.ordered_time()?),
        ENTRY => None,
        _ => return Ok(None),
    };
    let mut id = SetId { member: parts.small()?, serial: parts.count()? };
    let result = renumber(&mut id);
    Ok(Some((lease.map_or_else(|| id.entry_key(parts.0), |time| id.lease_key(time)), result)))
}

/// Some of a set's inputs with their counts, and whether more follow.
type Page = (Vec<(Vec<u8>, u64)>, bool);

/// The store, as one step of a fold uses it.
pub(crate) struct Spill<'a> {
    /// Absent where no member has to remember its inputs.
    pub store: Option<&'a mut Overlay>,
    pub of_table: bool,
    pub place: Place,
    /// When the sets of the step's accumulator may be deleted, if ever. It must be positive.
    pub lease: Option<i64>,
    /// The longest input whose entry fits in a changelog record.
    pub max_input_bytes: usize,
}

impl Spill<'_> {
    /// Makes one without a store, which leaves every set and lease as it is.
    pub(super) fn detached(lease: Option<i64>) -> Self {
        Self { store: None, of_table: false, place: Place::default(), lease, max_input_bytes: 0 }
    }

    fn store(&mut self) -> Result<&mut Overlay, Malformed> {
        self.store.as_deref_mut().ok_or(Malformed)
    }

    pub(super) fn new_set(&mut self, member: u32) -> Result<SetId, StoreError> {
        let place = self.place;
        let mut header = Header::read(self.store()?)?;
        let id = SetId { member, serial: header.next_serial };
        header.next_serial += 1;
        header.write(self.store()?, place);
        self.move_lease(id, None, self.lease).map(|()| id)
    }

    pub(super) fn count(&mut self, id: SetId, input: &[u8]) -> Result<u64, StoreError> {
        let stored = self.store()?.get(&id.entry_key(input))?;
        Ok(stored.map_or(Ok(0), |stored| Unpack(stored.bytes()).count())?)
    }

    pub(super) fn set_count(
        &mut self,
        id: SetId,
        input: &[u8],
        count: u64,
    ) -> Result<(), StoreError> {
        let place = self.place;
        let bytes = packed(|out| out.varint(count));
        self.store()?.put(&id.entry_key(input), (count > 0).then(|| Stored::new(0, &bytes)), place);
        Ok(())
    }

    pub(super) fn page(
        &mut self,
        id: SetId,
        from: &[u8],
        limit: usize,
    ) -> Result<Page, StoreError> {
        let prefix = id.entry_key(&[]);
        let range = KeyRange {
            start: &id.entry_key(from),
            end: Some(&prefix_end(&prefix)),
            reverse: false,
        };
        let entries = self.store()?.scan(range, limit, None)?;
        let inputs = entries.iter().map(|entry| {
            let (key, stored) = entry?;
            Ok((key[prefix.len()..].to_vec(), Unpack(stored.bytes()).count()?))
        });
        Ok((inputs.collect::<Result<_, Malformed>>()?, entries.more))
    }

    pub(super) fn move_lease(
        &mut self,
        id: SetId,
        from: Option<i64>,
        to: Option<i64>,
    ) -> Result<(), StoreError> {
        let place = self.place;
        // The store goes with the last member that needs it.
        let Some(store) = self.store.as_deref_mut().filter(|_| from != to) else { return Ok(()) };
        if let Some(time) = from {
            store.put(&id.lease_key(time), None, place);
        }
        if let Some(time) = to {
            store.put(&id.lease_key(time), Some(Stored::new(0, &[])), place);
            let header = Header::read(store)?;
            if time < header.earliest_lease {
                Header { earliest_lease: time, ..header }.write(store, place);
            }
        }
        Ok(())
    }

    pub(super) fn release(&mut self, id: SetId, lease: Option<i64>) -> Result<(), StoreError> {
        self.move_lease(id, lease, Some(RELEASED))
    }
}

/// Deletes about `budget` entries of the sets whose leases have ended by `time`. No result reads
/// those, so this only has to keep up with the writes.
pub(crate) fn collect_garbage(
    store: &mut Overlay,
    time: i64,
    mut budget: usize,
    place: Place,
) -> Result<(), StoreError> {
    let mut header = Header::read(store)?;
    let earliest = header.earliest_lease;
    while header.earliest_lease <= time.max(RELEASED) && budget > 0 {
        let start = [&[LEASE][..], &header.earliest_lease.to_be_bytes()].concat();
        let leases =
            store.scan(KeyRange { start: &start, end: Some(&[ENTRY]), reverse: false }, 1, None)?;
        let Some((lease_key, lease)) = leases.iter().next().transpose()? else {
            header.earliest_lease = i64::MAX;
            break;
        };
        let mut parts = Unpack(&lease_key[1..]);
        header.earliest_lease = parts.ordered_time()?;
        if header.earliest_lease > time.max(RELEASED) {
            break;
        }
        // An ended lease holds the last input that was deleted, so that no scan passes it again.
        let id = SetId { member: parts.small()?, serial: parts.count()? };
        let mut spill = Spill { store: Some(store), place, ..Spill::detached(None) };
        let (inputs, has_more) = spill.page(id, lease.bytes(), budget)?;
        inputs.iter().try_for_each(|(input, _)| spill.set_count(id, input, 0))?;
        let last = inputs.last().filter(|_| has_more);
        store.put(lease_key, last.map(|(input, _)| Stored::new(0, input)), place);
        budget = budget.saturating_sub(1 + inputs.len());
    }
    if header.earliest_lease != earliest {
        header.write(store, place);
    }
    Ok(())
}
