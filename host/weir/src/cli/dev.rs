//! `weir dev` runs a pipeline on a Kafka of its own, and deploys each save.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow};
use tempfile::TempDir;
use weir_application::{Application, LocalFile};
use weir_common::Error;
use weir_devtools::broker;
use weir_devtools::dev::Project;
use weir_kafka::{Cluster, KafkaError, NewTopic};
use weir_pipeline::topology::{TopicRole, Topology};
use weir_runtime::RuntimeError;
use weir_runtime::deployment_log::DeploymentLog;
use weir_runtime::deployment_log::message::Origin;
use weir_runtime::instance::InstanceHandle;
use weir_runtime::rollout::draft::Draft;
use weir_runtime::sys::CancelToken;

use super::deploy;
use super::report::print;
use crate::run::{RunOptions, run_instance};

const READY_INTERVAL: Duration = Duration::from_millis(50);

/// The arguments of `weir dev`.
#[derive(clap::Args)]
#[command(after_help = "Example:
  weir dev pipeline.yaml --partitions 4")]
pub struct Args {
    /// The pipeline file. Its `kafka` and `topics` are ignored
    file: PathBuf,
    /// Kafka's port, on 127.0.0.1; 0 picks a free one
    #[arg(long, default_value_t = 9092)]
    port: u16,
    /// Where to serve queries and the console
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7080", value_parser = super::run::address)]
    listen: SocketAddr,
    /// Of each topic that the pipeline reads or writes
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    partitions: u16,
    /// When a change would orphan or misread a node's state, discard that state
    #[arg(long)]
    allow_discard: bool,
}

pub fn run(args: Args) -> Result<(), Error> {
    weir_registry::keep_drafts();
    let mut project = Project::new(&args.file)?;
    // Kafka takes seconds to start, so what can fail without it goes first.
    project.load(&format!("127.0.0.1:{}", args.port))?;
    TcpListener::bind(args.listen).map_err(|error| {
        anyhow!("cannot listen on {}: {error}. Choose another address with --listen", args.listen)
    })?;
    let stop = super::broker::stop_on_signals()?;
    let options = broker::Options {
        nodes: 1,
        port: args.port,
        directory: None,
        listeners: Vec::new(),
        properties: Vec::new(),
        topics: Vec::new(),
        jvm_options: Vec::new(),
    };
    let mut outcome = Ok(());
    broker::run(&options, &stop, &AtomicBool::new(false), |kafka| {
        let dev_loop = DevLoop { args: &args, kafka: kafka.to_string(), stop: &stop };
        outcome = dev_loop.run(&mut project);
        stop.store(true, Ordering::Relaxed);
        Ok(())
    })?;
    outcome
}

/// Runs the instance, and deploys to it, once Kafka is up.
struct DevLoop<'a> {
    args: &'a Args,
    /// The broker's address.
    kafka: String,
    stop: &'a Arc<AtomicBool>,
}

impl DevLoop<'_> {
    fn run(&self, project: &mut Project) -> Result<(), Error> {
        let first = project.load(&self.kafka)?;
        self.deploy(&first, None)?;
        let last = Some(first.package().digest());
        let state = TempDir::with_prefix("weir-dev-").context("cannot create a state directory")?;
        let options = RunOptions::default()
            .listen(self.args.listen)
            .state_dir(state.path())
            .deploy(false)
            .stop_when(Arc::clone(self.stop));
        let mut file = LocalFile::from(first);
        let handle = OnceLock::new();
        file.is_watched = true;
        thread::scope(|scope| {
            let instance = scope.spawn(|| run_instance(&file, options, &handle));
            // On a thread, since it may take a save to get the instance ready.
            scope.spawn(|| self.announce(&handle));
            let is_over = || instance.is_finished() || self.stop.load(Ordering::Relaxed);
            let followed = self.follow(project, &file.pipeline().application, last, is_over);
            self.stop.store(true, Ordering::Relaxed);
            instance.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(followed)
        })
    }

    fn announce(&self, handle: &OnceLock<Arc<InstanceHandle>>) {
        while !handle.get().and_then(|it| it.view()).is_some_and(|it| it.is_ready()) {
            if self.stop.load(Ordering::Relaxed) {
                return;
            }
            thread::sleep(READY_INTERVAL);
        }
        let kafka = &self.kafka;
        let listen = self.args.listen;
        let file = self.args.file.display();
        // The instance runs whether or not anyone reads of it.
        drop(print(&format!(
            "\nReady. Kafka is at {kafka}, and weir at {listen}.\n\
             Save {file} or a plugin's source to deploy it.\n"
        )));
    }

    fn follow(
        &self,
        project: &mut Project,
        name: &str,
        mut last: Option<String>,
        is_over: impl Fn() -> bool,
    ) -> Result<(), Error> {
        while project.await_save(&is_over)? {
            let deployed = project.load(&self.kafka).and_then(|next| {
                if next.pipeline().application != name {
                    return Err(Error::invalid("a new `application` needs a new `weir dev`"));
                }
                // A deployment that fails may still be active, and the next save must replace it.
                self.deploy(&next, last.take())?;
                last = Some(next.package().digest());
                Ok(())
            });
            if let Err(error) = deployed
                && !is_over()
            {
                eprintln!("{error}\n\nStill running. Save again to deploy.");
            }
        }
        Ok(())
    }

    /// `last` is the digest of what the save before this one deployed.
    fn deploy(&self, application: &Application, last: Option<String>) -> Result<(), Error> {
        let pipeline = application.pipeline();
        let cluster = deploy::connect(pipeline)?;
        let cancel = CancelToken::for_command();
        let history = DeploymentLog::read(&pipeline.application, &*cluster, &cancel)?;
        let digest = application.package().digest();
        let is_running = history.current().is_some_and(|it| it.package == digest);
        if !is_running && last == Some(digest) {
            return print("\nNothing has changed, so the rollback or other deployment stays.\n");
        }
        let plan = Draft::new(
            application,
            Origin::Deploy,
            &Default::default(),
            &history,
            &*cluster,
            &cancel,
        )?
        .plan;
        if is_running && plan.changes_nothing() {
            return print("\nNothing has changed from what is running.\n");
        }
        self.create_topics(&pipeline.topology, &*cluster, &cancel)?;

        let discards: Vec<_> = plan.refusals.into_iter().filter_map(|it| it.discard).collect();
        let needs_flag = !discards.is_empty() && !self.args.allow_discard;
        let discard_state = if needs_flag { Vec::new() } else { discards };
        print("\n")?;
        deploy::deploy(application, &deploy::Options { discard_state, ..Default::default() })
            .map_err(|error| {
                let hint = "\nhelp: `weir dev --allow-discard` discards such state by itself";
                if needs_flag { Error::Invalid(format!("{error}{hint}")) } else { error }
            })
    }

    fn create_topics(
        &self,
        topology: &Topology,
        cluster: &dyn Cluster,
        cancel: &CancelToken,
    ) -> Result<(), RuntimeError> {
        let topics = topology.topics.iter().filter(|topic| topic.role == TopicRole::External);
        for name in topics.map(|topic| &topic.name) {
            let topic = NewTopic {
                name: name.clone(),
                partitions: self.args.partitions.into(),
                replication_factor: None,
                settings: Default::default(),
            };
            cancel.retry(|| cluster.create(&topic))?;
            // The broker tells of a new topic only a moment later.
            cancel.retry(|| match cluster.describe(&[name])?.is_empty() {
                true => Err(KafkaError::Retriable(format!("topic `{name}` does not exist yet"))),
                false => Ok(()),
            })?;
        }
        Ok(())
    }
}
