//! Tells a store that is damaged from a machine that is in trouble.

use std::io;

use weir_engine::store::StoreError;

use crate::error::RuntimeError;

/// Whether the store has met one of these errors of the system. RocksDB passes on only their text.
pub fn has_met(error: &StoreError, codes: &[i32]) -> bool {
    codes.iter().any(|&code| {
        let described = io::Error::from_raw_os_error(code).to_string();
        described.split(" (os error").next().is_some_and(|text| error.0.contains(text))
    })
}

/// Fails if the machine is at fault, and not the store's files. Discarding those would cure
/// nothing, so the instance leaves its tasks to others.
pub fn require_damage(error: &StoreError) -> Result<(), RuntimeError> {
    let advice = if has_met(error, &[libc::EMFILE, libc::ENFILE]) {
        ", so raise the limit on open files"
    } else if has_met(error, &[libc::ENOSPC, libc::EDQUOT, libc::ENOMEM, libc::EACCES, libc::EROFS])
    {
        ""
    } else {
        return Ok(());
    };
    Err(RuntimeError::Fatal(format!(
        "the local state is kept, but cannot be used{advice}: {error}"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_damage_discards_a_store() {
        let is_damage = |text: &str| require_damage(&StoreError(text.into())).is_ok();
        assert!(is_damage("RocksDB: Corruption: block checksum mismatch"));
        assert!(is_damage("RocksDB: IO error: 000009.sst: No such file or directory"));
        assert!(!is_damage(
            "RocksDB: IO error: While open a file: 000009.sst: Too many open files"
        ));
        assert!(!is_damage("RocksDB: IO error: No space left on device: While appending to file"));
    }
}
