//! Keeps the strings of members' names, which repeat from record to record.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use crate::object::Object;

const PLACES: usize = 1024;
const LONGEST_KEPT: usize = 64;

type Kept = [Option<(Box<[u8]>, Object)>; PLACES];

thread_local! {
    /// Never dropped, since a thread ends without the interpreter's lock.
    static KEPT: ManuallyDrop<RefCell<Kept>> =
        const { ManuallyDrop::new(RefCell::new([const { None }; PLACES])) };
}

/// A name takes the place of any other with the same hash.
pub fn object(name: &[u8]) -> Option<Object> {
    if name.len() > LONGEST_KEPT {
        return Object::from_utf8(name);
    }
    let hash = name.iter().fold(0_usize, |hash, &byte| hash.wrapping_mul(31) ^ usize::from(byte));
    KEPT.with(|kept| match &mut kept.try_borrow_mut().ok()?[hash % PLACES] {
        Some((known, object)) if **known == *name => Some(object.clone()),
        place => Some(place.insert((name.into(), Object::interned(name)?)).1.clone()),
    })
}
