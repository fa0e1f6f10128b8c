//! Sorts writes by key, for scans and for files.

use weir_engine::column::Column;

/// A key, and its value or `None` to delete it.
pub type Entry<'a> = (&'a [u8], Option<&'a [u8]>);

pub fn entries<'a>(keys: &'a Column, values: &'a Column) -> impl Iterator<Item = Entry<'a>> {
    keys.iter().map(Option::unwrap_or_default).zip(values.iter())
}

/// Returns the last of the rows `0..count` that has each key, in key order. Sorts mostly by the first
/// 16 bytes in which keys differ, and so seldom has to fetch the keys themselves from memory.
pub fn latest_in_order<'a>(
    count: usize,
    key: impl Fn(usize) -> &'a [u8],
) -> impl Iterator<Item = usize> {
    let first = if count == 0 { &[][..] } else { key(0) };
    let shared = (0..count).map(&key).fold(first.len(), |shared, key| {
        if key.starts_with(&first[..shared]) {
            return shared;
        }
        first.iter().zip(key).take_while(|(one, other)| one == other).count()
    });
    let head = |key: &[u8]| {
        let mut head = [0; 16];
        let length = (key.len() - shared).min(16);
        head[..length].copy_from_slice(&key[shared..shared + length]);
        let head = u128::from_be_bytes(head);
        // Halves need less alignment, and so less memory.
        ((head >> 64) as u64, head as u64)
    };
    let mut order: Vec<(_, usize)> = (0..count).map(|row| (head(key(row)), row)).collect();
    order.sort_unstable_by(|one, other| {
        let keys = || key(one.1).cmp(key(other.1));
        one.0.cmp(&other.0).then_with(keys).then(other.1.cmp(&one.1))
    });
    order.dedup_by(|one, other| one.0 == other.0 && key(one.1) == key(other.1));
    order.into_iter().map(|(_, row)| row)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_differ_late_or_only_in_length_are_ordered_and_the_last_row_wins() {
        let late_a = "id-012345678901234567a";
        let late_b = "id-012345678901234567b";
        let keys = [late_b, "id-", late_a, "id-\0", late_b, "id-"];
        let sorted: Vec<_> = latest_in_order(keys.len(), |row| keys[row].as_bytes()).collect();
        assert_eq!(sorted, [5, 3, 2, 4]);
    }
}
