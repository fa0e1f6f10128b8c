//! Keeps compiled components on disk, since compiling a large one takes seconds.
//!
//! An entry is native code, followed by a checksum of that code and the entry's name. The name is
//! a digest of the component and the compiler's settings. An interpreter's functions have an entry
//! of the same form.
//!
//! Python and JavaScript components have tens of megabytes, and filling fresh memory with those
//! costs more than hashing them. So files are hashed in pieces, and the code is mapped.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Context;
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

const COMPONENT: &str = "cwasm";
const FUNCTIONS: &str = "functions";
/// The version of an entry's layout.
const VERSION: u32 = 2;
const CHECKSUM_BYTES: usize = 32;
/// The size beyond which the entries that were used longest ago are deleted.
const MAX_CACHE_BYTES: u64 = 1 << 30;

/// The file in the cache for one component or interpreter, whether or not it exists yet.
pub struct CacheEntry {
    directory: PathBuf,
    name: String,
}

impl CacheEntry {
    pub fn new(directory: &Path, engine: &Engine, digest: &str) -> Self {
        Self::named(directory, engine, digest, COMPONENT)
    }

    /// The entry for the functions of the interpreter whose code has this digest.
    pub fn for_functions(directory: &Path, engine: &Engine, digest: &str) -> Self {
        Self::named(directory, engine, digest, FUNCTIONS)
    }

    fn named(directory: &Path, engine: &Engine, digest: &str, extension: &str) -> Self {
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let name = format!("{digest}-{:016x}-{VERSION}.{extension}", settings.finish());
        Self { directory: directory.into(), name }
    }

    /// Returns the file and the length of its code, or `None` if the entry is absent, damaged, or
    /// could have been written by another user.
    fn open(&self) -> Option<(File, u64)> {
        let file = File::open(self.directory.join(&self.name)).ok()?;
        let metadata = file.metadata().ok()?;
        // SAFETY: `geteuid` has no preconditions.
        let trusted_owners = [unsafe { libc::geteuid() }, 0];
        if !trusted_owners.contains(&metadata.uid()) || metadata.mode() & 0o022 != 0 {
            return None;
        }
        let code_bytes = metadata.len().checked_sub(CHECKSUM_BYTES as u64)?;
        let mut checksum = [0; CHECKSUM_BYTES];
        file.read_exact_at(&mut checksum, code_bytes).ok()?;
        if checksum != self.checksum((&file).take(code_bytes)).ok()? {
            return None;
        }
        // This marks the entry as used. A read-only cache still serves.
        file.set_modified(SystemTime::now()).ok();
        Some((file, code_bytes))
    }

    /// Returns what [`Self::write`] was given, if the entry is sound.
    pub fn read(&self) -> Option<Vec<u8>> {
        let (file, code_bytes) = self.open()?;
        read_code(&file, code_bytes)
    }

    /// Loads the component, if the entry is sound.
    pub fn load(&self, engine: &Engine) -> Option<Component> {
        let (file, code_bytes) = self.open()?;
        // SAFETY: only this user or root could write the file, and the checksum shows that it
        // holds what `store` wrote for this component: the output of `Component::serialize`.
        // `/dev/fd` names the very file that was checked. Entries are replaced or deleted but
        // never changed, so the mapping stays as it is.
        let mapped =
            unsafe { Component::deserialize_file(engine, format!("/dev/fd/{}", file.as_raw_fd())) };
        mapped.ok().or_else(|| {
            // Code cannot be mapped from a file system that is mounted `noexec`.
            let code = read_code(&file, code_bytes)?;
            // SAFETY: these are the bytes that were checked.
            unsafe { Component::deserialize(engine, code) }.ok()
        })
    }

    pub fn store(&self, component: &Component) -> anyhow::Result<()> {
        self.write(&component.serialize()?)
    }

    /// Writes the entry. Readers see the old entry or the whole new one, and an entry that a crash
    /// has torn fails its checksum.
    pub fn write(&self, code: &[u8]) -> anyhow::Result<()> {
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
            evict(&self.directory, MAX_CACHE_BYTES.saturating_sub(code.len() as u64))?;
            let suffix = format!(".partial.{COMPONENT}");
            let mut file = tempfile::Builder::new().suffix(&suffix).tempfile_in(&self.directory)?;
            file.write_all(code)?;
            file.write_all(&self.checksum(code)?)?;
            file.persist(self.directory.join(&self.name))?;
            io::Result::Ok(())
        };
        write().with_context(|| format!("cannot write to {}", self.directory.display()))
    }

    fn checksum(&self, code: impl Read) -> io::Result<[u8; CHECKSUM_BYTES]> {
        sha256(self.name.as_bytes().chain(code))
    }
}

fn read_code(file: &File, code_bytes: u64) -> Option<Vec<u8>> {
    let mut code = vec![0; usize::try_from(code_bytes).ok()?];
    file.read_exact_at(&mut code, 0).ok()?;
    Some(code)
}

/// Returns the SHA-256 of all that `source` holds, in hexadecimal.
pub fn digest(source: impl Read) -> io::Result<String> {
    Ok(hex::encode(sha256(source)?))
}

fn sha256(source: impl Read) -> io::Result<[u8; CHECKSUM_BYTES]> {
    let mut source = BufReader::with_capacity(128 << 10, source);
    let mut hasher = Sha256::new();
    loop {
        let piece = source.fill_buf()?;
        if piece.is_empty() {
            return Ok(hasher.finalize().into());
        }
        hasher.update(piece);
        let length = piece.len();
        source.consume(length);
    }
}

fn evict(directory: &Path, keep_bytes: u64) -> io::Result<()> {
    let mut entries: Vec<_> = fs::read_dir(directory)?
        .filter_map(|entry| {
            let path = entry.ok()?.path();
            let metadata = path.metadata().ok()?;
            [COMPONENT, FUNCTIONS].contains(&path.extension()?.to_str()?).then_some((
                metadata.modified().ok()?,
                metadata.len(),
                path,
            ))
        })
        .collect();
    entries.sort();
    let mut total = 0;
    for (_, bytes, path) in entries.into_iter().rev() {
        total += bytes;
        if total > keep_bytes {
            // Another process may have removed it first.
            fs::remove_file(path).ok();
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn eviction_takes_the_oldest_entries_and_no_other_file() {
        let directory = tempfile::tempdir().unwrap();
        let names = ["notes.txt", "old.functions", "newer.cwasm", "newest.cwasm"];
        for (age, name) in (0..).zip(names) {
            let file = File::create(directory.path().join(name)).unwrap();
            file.set_len(100).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(age)).unwrap();
        }
        evict(directory.path(), 250).unwrap();
        assert_eq!(
            names.map(|name| directory.path().join(name).exists()),
            [true, false, true, true]
        );
    }
}
