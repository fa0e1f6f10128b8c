//! Finds Java, and fetches Kafka's jars with Maven.

use std::env;
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail, ensure};
use weir_common::{cache, progress};

use super::KAFKA_VERSION;
use super::child::{Child, pause};

const OLDEST_JAVA: u32 = 17;
const COPY_JARS: &str = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies";

/// A quick start and a small footprint, at the price of peak throughput.
const JVM_OPTIONS: &[&str] = &[
    "-Xms64m",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.awt.headless=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSS",
];

/// A JVM and the jars to run Kafka with.
pub struct Installation {
    java: PathBuf,
    jars: PathBuf,
}

impl Installation {
    pub fn prepare(stop: &AtomicBool) -> Result<Self> {
        Ok(Self { java: find_java()?, jars: fetch_jars(stop)? })
    }

    /// `options` follow the default JVM options, and so override them.
    pub fn command(&self, options: &[String], main_class: &str) -> Command {
        let mut command = Command::new(&self.java);
        command.args(JVM_OPTIONS).args(options);
        command.arg("-cp").arg(self.jars.join("*")).arg(main_class);
        command
    }
}

fn find_java() -> Result<PathBuf> {
    let home = env::var_os("JAVA_HOME").filter(|home| !home.is_empty());
    let java = home.map_or("java".into(), |home| Path::new(&home).join("bin/java"));
    let advice = format!(
        "Kafka needs Java {OLDEST_JAVA} or later: install it, and put it on PATH or set JAVA_HOME"
    );
    let output = match Command::new(&java).arg("-version").output() {
        Ok(output) => output,
        Err(error) => bail!("cannot run `{}`: {error}. {advice}", java.display()),
    };
    let banner = String::from_utf8_lossy(&output.stderr);
    let Some(version) = major_version(&banner) else {
        bail!("`{} -version` names no version: {}. {advice}", java.display(), banner.trim());
    };
    ensure!(version >= OLDEST_JAVA, "`{}` is Java {version}. {advice}", java.display());
    Ok(java)
}

/// Reads Java's major version from its banner. Up to Java 8, versions began with `1.`.
fn major_version(banner: &str) -> Option<u32> {
    let (_, version) = banner.split_once("version \"")?;
    let version = version.strip_prefix("1.").unwrap_or(version);
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Returns the directory of Kafka's jars. It appears by a rename, so it is either absent or
/// complete.
fn fetch_jars(stop: &AtomicBool) -> Result<PathBuf> {
    let cache = path::absolute(cache::directory())?;
    let jars = cache.join(format!("kafka-{KAFKA_VERSION}"));
    if jars.is_dir() {
        return Ok(jars);
    }
    let unwritable = || format!("cannot write to the cache {}", cache.display());
    fs::create_dir_all(&cache).with_context(unwritable)?;
    let lock = File::create(cache.join("kafka.lock")).with_context(unwritable)?;
    while let Err(error) = lock.try_lock() {
        match error {
            TryLockError::WouldBlock => pause(stop)?,
            TryLockError::Error(error) => return Err(error).with_context(unwritable),
        }
    }
    if !jars.is_dir() {
        let staging = tempfile::tempdir_in(&cache).with_context(unwritable)?;
        run_maven(staging.path(), stop)?;
        fs::rename(staging.path().join("jars"), &jars).with_context(unwritable)?;
    }
    Ok(jars)
}

fn run_maven(directory: &Path, stop: &AtomicBool) -> Result<()> {
    tracing::info!("fetching Apache Kafka {KAFKA_VERSION} with Maven; this happens once");
    let _spinner = progress::spinner("fetching Kafka");
    fs::write(directory.join("pom.xml"), include_str!("pom.xml"))?;
    let mut maven = Command::new("mvn");
    maven.current_dir(directory).args(["--batch-mode", "--quiet", "--strict-checksums", COPY_JARS]);
    maven.args(["-DincludeScope=runtime", "-DoutputDirectory=jars"]);
    maven.arg(format!("-Dkafka.version={KAFKA_VERSION}"));
    match Child::spawn("Maven", &mut maven, &directory.join("maven.log")) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("cannot find `mvn`. Fetching Kafka needs Maven: install it and put it on PATH")
        }
        spawned => spawned.context("cannot run `mvn`")?.finish(stop).context("cannot fetch Kafka"),
    }
}

#[cfg(test)]
mod tests {
    use super::major_version;

    #[test]
    fn reads_old_and_new_java_versions() {
        assert_eq!(major_version("openjdk version \"17.0.15\" 2025-04-15"), Some(17));
        assert_eq!(major_version("Picked up JAVA_OPTIONS\nopenjdk version \"26-ea\""), Some(26));
        assert_eq!(major_version("java version \"1.8.0_392\""), Some(8));
        assert_eq!(major_version("Unable to locate a Java Runtime."), None);
    }
}
