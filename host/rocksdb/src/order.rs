//! Sorts writes by key. A file needs that order, and the memtable inserts it much faster.

use weir_engine::column::Column;

/// A key, and its value or `None` to delete it.
pub type Entry<'a> = (&'a [u8], Option<&'a [u8]>);

pub fn entries<'a>(keys: &'a Column, values: &'a Column) -> impl Iterator<Item = Entry<'a>> {
    keys.iter().map(Option::unwrap_or_default).zip(values.iter())
}

/// Returns each key's last entry, in key order. Sorts mostly by the first 16 bytes in which keys
/// differ, and so seldom has to fetch the keys themselves from memory.
pub fn latest_in_order<'a>(entries: &[Entry<'a>]) -> impl Iterator<Item = Entry<'a>> {
    let first = entries.first().map_or(&[][..], |entry| entry.0);
    let shared = entries.iter().fold(first.len(), |shared, (key, _)| {
        first[..shared].iter().zip(*key).take_while(|(one, other)| one == other).count()
    });
    let head = |key: &[u8]| {
        let mut head = [0; 16];
        let length = (key.len() - shared).min(16);
        head[..length].copy_from_slice(&key[shared..shared + length]);
        let head = u128::from_be_bytes(head);
        // Halves need less alignment, and so less memory.
        ((head >> 64) as u64, head as u64)
    };
    let mut order: Vec<(_, usize)> = entries.iter().map(|entry| head(entry.0)).zip(0..).collect();
    order.sort_unstable_by(|one, other| {
        let keys = || entries[one.1].0.cmp(entries[other.1].0);
        one.0.cmp(&other.0).then_with(keys).then(other.1.cmp(&one.1))
    });
    order.dedup_by(|one, other| one.0 == other.0 && entries[one.1].0 == entries[other.1].0);
    order.into_iter().map(|(_, row)| entries[row])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_differ_late_or_only_in_length_are_ordered_and_the_last_value_wins() {
        let late_a = "id-012345678901234567a";
        let late_b = "id-012345678901234567b";
        let keys = [late_b, "id-", late_a, "id-\0", late_b, "id-"];
        let values = ["0", "1", "2", "3", "4", "5"];
        let entries: Vec<_> =
            keys.iter().zip(values).map(|(k, v)| (k.as_bytes(), Some(v.as_bytes()))).collect();
        let sorted: Vec<_> = latest_in_order(&entries).collect();
        assert_eq!(sorted, [5, 3, 2, 4].map(|row| entries[row]));
    }
}
