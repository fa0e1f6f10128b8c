//! Earlier releases of Kafka, from their Maven jars, each with a ZooKeeper.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Broker, Process, cache, free_port, repository, wait_until};

const COPY_JARS: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";

/// Its fields drop in order, since a broker cannot stop without its ZooKeeper.
pub struct Release {
    pub broker: Broker,
    _zookeeper: Process,
    _directory: TempDir,
}

impl Release {
    /// One node, with Kafka's defaults wherever that allows.
    pub fn start(version: &str) -> Self {
        let (jars, directory) = (fetch_jars(version), TempDir::new().expect("a directory"));
        let [zookeeper_port, port] = [(); 2].map(|()| free_port());
        let start = |class: &str, port: u16, properties: &[String]| {
            fs::write(directory.path().join(class), properties.join("\n")).expect("a file");
            let mut java = Command::new("java");
            java.args(["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp"]);
            java.arg(jars.join("*")).args([class, class]).current_dir(directory.path());
            let mut process = Process::spawn(&mut java);
            process.wait_for(class, |_| TcpStream::connect(("127.0.0.1", port)).ok());
            process
        };
        let properties = [
            format!("clientPort={zookeeper_port}"),
            "clientPortAddress=127.0.0.1\ndataDir=zookeeper\nadmin.enableServer=false".into(),
        ];
        let class = "org.apache.zookeeper.server.ZooKeeperServerMain";
        let zookeeper = start(class, zookeeper_port, &properties);
        let properties = [
            format!("zookeeper.connect=127.0.0.1:{zookeeper_port}"),
            format!("listeners=PLAINTEXT://127.0.0.1:{port}"),
            "log.dirs=data\noffsets.topic.replication.factor=1".into(),
            "transaction.state.log.replication.factor=1\ntransaction.state.log.min.isr=1".into(),
        ];
        let mut kafka = start("kafka.Kafka", port, &properties);
        kafka.wait_for_log("] started");
        let broker = Broker::around(kafka, format!("127.0.0.1:{port}"));
        // An admin client that is told of no controller would not ask again.
        wait_until("Kafka to list itself", || {
            broker.metadata().is_some_and(|it| !it.brokers().is_empty())
        });
        Self { broker, _zookeeper: zookeeper, _directory: directory }
    }
}

/// The directory appears by a rename, so it is either absent or complete.
fn fetch_jars(version: &str) -> PathBuf {
    let jars = cache().join(format!("kafka-{version}"));
    if !jars.is_dir() {
        let staging = TempDir::new_in(cache()).expect("a directory in the cache");
        run_maven(version, staging.path());
        fs::rename(staging.path().join("jars"), &jars).expect("a place in the cache");
    }
    jars
}

fn run_maven(version: &str, directory: &Path) {
    let pom = repository().join("host/devtools/src/broker/pom.xml");
    fs::copy(pom, directory.join("pom.xml")).expect("the list of Kafka's jars");
    let mut maven = Command::new("mvn");
    maven.current_dir(directory).args(["--batch-mode", "--quiet", COPY_JARS]);
    maven.args(["-DincludeScope=runtime", "-DoutputDirectory=jars"]);
    let run = maven.arg(format!("-Dkafka.version={version}")).output().expect("Maven");
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stdout));
}
