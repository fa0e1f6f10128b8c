//! Where the nodes keep their data: in the directory itself for one, in `node-ID` for several.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;

// In each node's directory, which is also Kafka's working directory.
pub const DATA: &str = "data";
pub const PROPERTIES: &str = "server.properties";
pub const LOG: &str = "kafka.log";
/// The file that Kafka writes when it formats a node's storage.
pub const IDENTITY: &str = "data/meta.properties";

/// The locked directory in which the nodes keep their data.
pub struct Directory {
    /// The directory of each node.
    pub nodes: Vec<PathBuf>,
    temporary: Option<TempDir>,
    _lock: File,
}

impl Directory {
    pub fn open(chosen: Option<&Path>, nodes: u16) -> Result<Self> {
        let (path, temporary) = match chosen {
            Some(path) => (path.to_owned(), None),
            None => {
                let temporary = TempDir::with_prefix("weir-broker-")
                    .context("cannot create a temporary directory")?;
                (temporary.path().to_owned(), Some(temporary))
            }
        };
        let unusable = || format!("cannot use the directory {}", path.display());
        let lock = fs::create_dir_all(&path)
            .and_then(|()| File::create(path.join("broker.lock")))
            .with_context(unusable)?;
        lock.try_lock().map_err(|_| anyhow!("another broker is using {}", path.display()))?;

        // The nodes are also the controller's voters, and Kafka cannot change those.
        let before = nodes_in(&path);
        ensure!(
            before == 0 || before == usize::from(nodes),
            "{} was made with --nodes {before}. Use that, or another directory",
            path.display()
        );
        let nodes = match nodes {
            1 => vec![path.clone()],
            _ => (1..=nodes).map(|id| node_path(&path, id)).collect(),
        };
        nodes.iter().try_for_each(fs::create_dir_all).with_context(unusable)?;
        Ok(Self { nodes, temporary, _lock: lock })
    }

    pub fn is_temporary(&self) -> bool {
        self.temporary.is_some()
    }
}

fn node_path(directory: &Path, id: u16) -> PathBuf {
    directory.join(format!("node-{id}"))
}

fn nodes_in(directory: &Path) -> usize {
    if directory.join(IDENTITY).exists() {
        return 1;
    }
    (1..=u16::MAX).take_while(|&id| node_path(directory, id).is_dir()).count()
}
