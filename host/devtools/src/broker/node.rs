//! One Kafka process, which is both a broker and a controller.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use anyhow::{Context, Result, anyhow};

use super::child::Child;
use super::directory::{IDENTITY, LOG};

/// The ports and directory of one node.
pub struct Node {
    /// The node's id, from 1.
    pub id: u16,
    pub port: u16,
    pub controller_port: u16,
    pub directory: PathBuf,
}

impl Node {
    pub fn new(id: u16, port: u16, directory: &Path) -> Result<Self> {
        let controller_port = reserve_port(0).context("cannot find a free port")?;
        Ok(Self { id, port, controller_port, directory: directory.to_owned() })
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    pub fn log(&self) -> PathBuf {
        self.directory.join(LOG)
    }

    pub fn is_formatted(&self) -> bool {
        self.directory.join(IDENTITY).exists()
    }

    /// The cluster that its storage was formatted for.
    pub fn cluster_id(&self) -> Option<String> {
        let identity = fs::read_to_string(self.directory.join(IDENTITY)).ok()?;
        identity.lines().find_map(|line| line.strip_prefix("cluster.id=")).map(str::to_owned)
    }

    pub fn spawn(&self, java: &mut Command) -> Result<Child> {
        Child::spawn("Kafka", java.current_dir(&self.directory), &self.log())
            .context("cannot start Java")
    }
}

/// Each node's port for clients. `first` is that of node 1, or 0 for free ones.
pub fn reserve_ports(first: u16, nodes: u16) -> Result<Vec<u16>> {
    let reserve = |id| {
        let port = if first == 0 { 0 } else { nth_port(first, id)? };
        reserve_port(port).map_err(|error| {
            anyhow!("cannot listen on 127.0.0.1:{port}: {error}. Choose another with --port")
        })
    };
    (1..=nodes).map(reserve).collect()
}

/// Nodes take consecutive ports.
pub fn nth_port(first: u16, id: u16) -> Result<u16> {
    first.checked_add(id - 1).with_context(|| format!("port {first} leaves none for node {id}"))
}

/// Checks that the port is free, and leaves a closed connection lingering on it. For the next
/// minute the kernel then gives it only to a server that asks for it by number.
fn reserve_port(port: u16) -> io::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    let address = listener.local_addr()?;
    let _client = TcpStream::connect(address)?;
    drop(listener.accept()?);
    Ok(address.port())
}
