//! A database as it travels between instances.
//!
//! ```text
//! "weir copy 1\n"
//! the manifest's length (4 bytes), the manifest as JSON, its checksum
//! for each file in the manifest: its bytes, their checksum
//! ```
//!
//! Numbers are big-endian, and checksums are CRC-32.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::checkpoint::Checkpoint;

const MAGIC: &[u8] = b"weir copy 1\n";
const LARGEST_MANIFEST: u32 = 16 << 20;
const CHUNK_BYTES: usize = 256 << 10;

/// The list of files with which a copy begins.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CopyManifest {
    /// The format of the sender's state directory.
    pub(crate) format: u64,
    pub(crate) task: u32,
    /// The database has come at least this far.
    pub(crate) checkpoints: BTreeMap<String, Checkpoint>,
    pub(crate) files: Vec<ListedFile>,
}

/// One file of a copy.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ListedFile {
    pub name: String,
    pub bytes: u64,
}

pub(crate) fn list(directory: &Path) -> io::Result<Vec<ListedFile>> {
    let listed = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        Ok(ListedFile { name, bytes: entry.metadata()?.len() })
    };
    fs::read_dir(directory)?.map(listed).collect()
}

impl CopyManifest {
    /// Returns the size of all the files together.
    pub fn bytes(&self) -> u64 {
        self.files.iter().fold(0, |sum, file| sum.saturating_add(file.bytes))
    }

    /// Writes the manifest, and then its files from `directory`.
    pub(crate) fn send(&self, directory: &Path, to: &mut dyn Write) -> io::Result<()> {
        let json = serde_json::to_vec(self)?;
        let length = json.len() as u32;
        let checksum = crc32fast::hash(&json);
        to.write_all(&[MAGIC, &length.to_be_bytes(), &json, &checksum.to_be_bytes()].concat())?;
        for file in &self.files {
            let mut from = File::open(directory.join(&file.name))?;
            let checksum = pass(&mut from, file.bytes, |chunk| to.write_all(chunk))?;
            to.write_all(&checksum.to_be_bytes())?;
        }
        Ok(())
    }

    /// Reads a manifest. It refuses any name that is more than a file's, so no peer can choose a path.
    pub fn receive(from: &mut dyn Read) -> io::Result<Self> {
        let mut magic = [0; MAGIC.len()];
        from.read_exact(&mut magic)?;
        if magic != MAGIC {
            return Err(io::Error::other("it is in a format that this weir does not know"));
        }
        let length = read_number(from)?;
        if length > LARGEST_MANIFEST {
            return Err(io::Error::other("its list of files is too long"));
        }
        let mut json = vec![0; length as usize];
        from.read_exact(&mut json)?;
        verify(from, crc32fast::hash(&json), "the list of files")?;
        let manifest: Self = serde_json::from_slice(&json)?;
        let mut names = BTreeSet::new();
        for ListedFile { name, .. } in &manifest.files {
            let is_plain = Path::new(name).file_name().is_some_and(|last| last == &**name);
            if !is_plain || !names.insert(&**name) {
                return Err(io::Error::other(format!("it has an unexpected file, {name:?}")));
            }
        }
        Ok(manifest)
    }

    /// Writes the files into `directory`. `progress` is told the bytes so far, and may end the
    /// transfer.
    pub(crate) fn receive_files(
        &self,
        from: &mut dyn Read,
        directory: &Path,
        mut progress: impl FnMut(u64) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut received = 0;
        progress(received)?;
        let path = |file: &ListedFile| directory.join(&file.name);
        for file in &self.files {
            let mut to = File::create_new(path(file))?;
            let checksum = pass(from, file.bytes, |chunk| {
                received += chunk.len() as u64;
                to.write_all(chunk).and_then(|()| progress(received))
            })?;
            verify(from, checksum, &file.name)?;
        }
        self.files.iter().try_for_each(|file| File::open(path(file))?.sync_all())?;
        File::open(directory)?.sync_all()
    }
}

/// Hands the next `bytes` to `take` in chunks, and returns their checksum.
fn pass(
    from: &mut dyn Read,
    mut bytes: u64,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<u32> {
    let mut buffer = vec![0; CHUNK_BYTES];
    let mut checksum = crc32fast::Hasher::new();
    while bytes > 0 {
        let chunk = &mut buffer[..bytes.min(CHUNK_BYTES as u64) as usize];
        from.read_exact(chunk)?;
        checksum.update(chunk);
        take(chunk)?;
        bytes -= chunk.len() as u64;
    }
    Ok(checksum.finalize())
}

fn read_number(from: &mut dyn Read) -> io::Result<u32> {
    let mut bytes = [0; 4];
    from.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes))
}

fn verify(from: &mut dyn Read, checksum: u32, what: &str) -> io::Result<()> {
    if read_number(from)? == checksum {
        return Ok(());
    }
    Err(io::Error::other(format!("{what} does not match its checksum")))
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    const FILES: [(&str, &str); 3] =
        [("CURRENT", "MANIFEST-000005\n"), ("000004.log", ""), ("000009.sst", "rows")];

    fn manifest(files: Vec<ListedFile>) -> CopyManifest {
        CopyManifest { format: 1, task: 3, checkpoints: BTreeMap::new(), files }
    }

    fn sent() -> Vec<u8> {
        let directory = TempDir::new().unwrap();
        let mut stream = Vec::new();
        FILES.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
        manifest(list(directory.path()).unwrap()).send(directory.path(), &mut stream).unwrap();
        stream
    }

    fn received(mut stream: &[u8]) -> io::Result<TempDir> {
        let directory = TempDir::new().unwrap();
        let manifest = CopyManifest::receive(&mut stream)?;
        manifest.receive_files(&mut stream, directory.path(), |_| Ok(())).map(|()| directory)
    }

    #[test]
    fn files_arrive_as_they_were() {
        let directory = received(&sent()).unwrap();
        for (name, text) in FILES {
            assert_eq!(fs::read_to_string(directory.path().join(name)).unwrap(), text);
        }
    }

    #[test]
    fn a_cut_or_a_changed_bit_anywhere_is_noticed() {
        let whole = sent();
        for at in 0..whole.len() {
            assert!(received(&whole[..at]).is_err(), "cut at {at}");
            let mut changed = whole.clone();
            changed[at] ^= 1;
            assert!(received(&changed).is_err(), "changed at {at}");
        }
    }

    #[test]
    fn a_peer_cannot_choose_where_files_go() {
        for name in ["../1.sst", "/1.sst", "a/1.sst", "1.sst/", "", ".", "..", "CURRENT"] {
            let files = ["CURRENT", name].map(|name| ListedFile { name: name.into(), bytes: 0 });
            let empty = TempDir::new().unwrap();
            let mut stream = Vec::new();
            manifest(files.into()).send(empty.path(), &mut stream).unwrap_err();
            let error = CopyManifest::receive(&mut &stream[..]).unwrap_err().to_string();
            assert!(error.contains("unexpected file"), "{name}: {error}");
        }
    }
}
