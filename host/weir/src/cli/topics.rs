//! `weir topics` lists the topics and ACLs that an application needs, or creates the topics.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;
use weir_application::Application;
use weir_common::Error;
use weir_kafka::Operation::{self, Alter, Create, Delete};
use weir_kafka::{Acl, Cluster, Pattern, Resource, TopicInfo, TopicSettings};
use weir_librdkafka::{Kafka, check_properties};
use weir_pipeline::config::Pipeline;
use weir_pipeline::topology::Layout;
use weir_runtime::RuntimeError;
use weir_runtime::deployment_log::DeploymentLog;
use weir_runtime::deployment_log::message::Origin;
use weir_runtime::rollout::draft::{Draft, StateOptions};
use weir_runtime::sys::CancelToken;
use weir_runtime::topics::{self, Fitted, PREFERENCES, Replication, acl};

use super::report::print;

/// The arguments of `weir topics`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir topics pipeline.yaml             what to ask of the cluster's owner
  weir topics pipeline.yaml --create")]
pub struct Args {
    /// The pipeline file
    file: PathBuf,
    /// Create the internal topics that are missing, even with `topics: { create: false }`
    #[arg(long)]
    create: bool,
    /// Like --create, and record existing internal topics as the application's own even if they
    /// hold records. `weir reset` will then delete them
    #[arg(long)]
    adopt: bool,
    /// For a deployment that will be made with this option, whose topics have other names
    #[arg(long, value_name = "NODE")]
    discard_state: Vec<String>,
    /// Print the topics and ACLs as JSON
    #[arg(long)]
    json: bool,
}

/// All that the command prints.
#[derive(Serialize)]
struct Report {
    application: String,
    /// The user's topics.
    external: Vec<External>,
    internal: Vec<Wanted>,
    acls: Acls,
}

/// One of the user's topics. `None` stands for what the cluster could not be asked.
#[derive(Serialize)]
struct External {
    name: String,
    partitions: Option<u32>,
}

/// An internal topic, as it must be created.
#[derive(Serialize)]
struct Wanted {
    name: String,
    role: &'static str,
    /// It is used only if a source must be rerouted.
    on_demand: bool,
    exists: Option<bool>,
    partitions: Option<u32>,
    replication_factor: Option<u16>,
    config: TopicSettings,
}

/// The ACLs that each kind of client needs.
#[derive(Serialize)]
struct Acls {
    instance: BTreeSet<Acl>,
    deploy: BTreeSet<Acl>,
    reset: BTreeSet<Acl>,
}

/// What only the cluster knows.
struct Facts {
    layout: Layout,
    replication: Replication,
    found: BTreeMap<String, TopicInfo>,
}

pub fn run(args: Args) -> Result<(), Error> {
    let application = Application::load(&args.file, check_properties)?;
    let cluster = Kafka::new(application.pipeline()).map_err(RuntimeError::FixPipeline)?;
    let next = as_next_deployment(&application, &args.discard_state, &cluster);
    let mut pipeline = next.as_ref().map_or(application.pipeline(), |it| &it.pipeline).clone();
    let mut facts = next.and_then(|fitted| Facts::ask(&pipeline, fitted.layout, &cluster));
    if args.create || args.adopt {
        let layout = facts?.layout;
        let mut wanted = topics::all(&pipeline, &layout);
        // An application that may create them does so when it needs them.
        let spare = topics::for_rerouting(&pipeline, &layout).into_iter();
        wanted.extend(spare.filter(|_| !pipeline.topics.create));
        let provide = if args.adopt { topics::adopt } else { topics::provide };
        let as_written = std::mem::replace(&mut pipeline.topics.create, true);
        provide(&wanted, &pipeline, &cluster, &CancelToken::for_command())?;
        pipeline.topics.create = as_written;
        facts = Facts::ask(&pipeline, layout, &cluster);
    }
    // ACLs must be asked for before the cluster will answer, so those are printed in any case.
    let report = Report::new(&pipeline, facts.as_ref().ok(), cluster.max_message_bytes());
    print(&if args.json { format!("{:#}\n", json!(report)) } else { report.text() })?;
    facts.map(drop).map_err(|error| match error {
        RuntimeError::Fatal(reason) => RuntimeError::Fatal(format!(
            "this is for a first deployment, without partition counts: {reason}"
        ))
        .into(),
        error => error.into(),
    })
}

/// State that a deployment adds, renames or discards is stored under names that the file lacks.
fn as_next_deployment(
    application: &Application,
    discard: &[String],
    cluster: &dyn Cluster,
) -> Result<Fitted, RuntimeError> {
    let cancel = CancelToken::without_retries();
    let history = DeploymentLog::read(&application.pipeline().application, cluster, &cancel)?;
    let state = StateOptions { discard: discard.into(), ..StateOptions::default() };
    let draft = Draft::untried(application, Origin::Deploy, &state, &history, cluster, &cancel)?;
    match draft.plan.refusals.first() {
        Some(refusal) => {
            Err(RuntimeError::FixPipeline(format!("this file cannot be deployed: {refusal}")))
        }
        None => topics::fit(draft.application().pipeline(), &history.routes, cluster, &cancel),
    }
}

impl Facts {
    fn ask(
        pipeline: &Pipeline,
        layout: Layout,
        cluster: &dyn Cluster,
    ) -> Result<Self, RuntimeError> {
        let own = [topics::all(pipeline, &layout), topics::for_rerouting(pipeline, &layout)];
        let mut names = topics::external(pipeline);
        names.extend(own.iter().flatten().map(|topic| &*topic.name));
        let found = cluster.describe(&names)?;
        let health = cluster.health(&topics::external(pipeline))?;
        let replication =
            Replication::choose(&pipeline.topics, &health, cluster.default_replicas());
        Ok(Self { layout, replication, found })
    }
}

impl Report {
    fn new(pipeline: &Pipeline, facts: Option<&Facts>, max_message_bytes: usize) -> Self {
        let nominal = topics::nominal_layout(pipeline);
        let layout = facts.map_or(&nominal, |facts| &facts.layout);
        let mut topics = topics::all(pipeline, layout);
        let needed = topics.len();
        topics.extend(topics::for_rerouting(pipeline, layout));
        let replication = facts.map_or(Replication::SAFE, |facts| facts.replication);
        let wanted = topics.iter().enumerate().map(|(index, topic)| Wanted {
            name: topic.name.clone(),
            role: topic.role.name(),
            on_demand: index >= needed,
            exists: facts.map(|facts| facts.found.contains_key(&topic.name)),
            partitions: facts.map(|_| topic.partitions),
            replication_factor: facts.map(|_| replication.factor),
            config: topic.to_create(pipeline, replication, max_message_bytes).settings,
        });
        let external = topics::external(pipeline).into_iter().map(|name| External {
            name: name.into(),
            partitions: facts.and_then(|facts| Some(facts.found.get(name)?.partitions)),
        });
        let fitted = |acls, more: &[Operation]| match pipeline.topics.create {
            true => acl::widen(acls, &pipeline.application, &topics, more),
            false => acls,
        };
        let acls = Acls {
            instance: fitted(acl::for_instance(pipeline, &topics), &[Create, Alter, Delete]),
            deploy: fitted(acl::for_deploying(pipeline, &topics), &[Create]),
            reset: fitted(acl::for_resetting(pipeline, &topics), &[]),
        };
        let application = pipeline.application.clone();
        Self { application, external: external.collect(), internal: wanted.collect(), acls }
    }

    /// A shell script. Names and settings that need quotes get them.
    fn text(&self) -> String {
        let mut lines = vec![
            format!("# What application {} needs of Kafka, as commands for its tools.", self.application),
            "# Set KAFKA to their connection options, such as --bootstrap-server HOST:PORT, and the".into(),
            "# principals to names such as User:alice.\n\n# Your own topics, which must exist:".into(),
        ];
        lines.extend(self.external.iter().map(|External { name, partitions }| {
            format!(
                "#   {name}{}",
                partitions.map_or(String::new(), |n| format!(" (partitions: {n})"))
            )
        }));
        lines.push(
            "\n# Internal topics, which `weir topics --create` also makes. If the cluster's policy"
                .into(),
        );
        lines.push(format!("# refuses one of these, leave it out: {}", PREFERENCES.join(", ")));
        let (spare, needed): (Vec<_>, Vec<_>) = self.internal.iter().partition(|it| it.on_demand);
        lines.extend(needed.into_iter().map(Wanted::command));
        let heading = "\n# Used only if a source's keys turn out not to be where their state is";
        lines.extend((!spare.is_empty()).then(|| heading.into()));
        lines.extend(spare.into_iter().map(Wanted::command));
        for (job, principal, acls) in [
            ("an instance", "INSTANCE", &self.acls.instance),
            ("`weir deploy`, `rollback` and `deployments`", "DEPLOYER", &self.acls.deploy),
            ("`weir reset`", "RESETTER", &self.acls.reset),
        ] {
            lines.push(format!("\n# ACLs for {job}"));
            lines.extend(acl_commands(principal, acls));
        }
        lines.join("\n") + "\n"
    }
}

impl Wanted {
    fn command(&self) -> String {
        let known = |number: Option<u32>, variable| {
            number.map_or(format!("\"${{{variable}:?}}\""), |n| n.to_string())
        };
        let config = self
            .config
            .iter()
            .map(|(name, value)| format!(" --config {}", quoted(&format!("{name}={value}"))));
        format!(
            "kafka-topics.sh $KAFKA --create --if-not-exists --topic {} --partitions {} \
             --replication-factor {} \\\n {}{}",
            self.name,
            known(self.partitions, "PARTITIONS"),
            known(self.replication_factor.map(u32::from), "REPLICAS"),
            config.collect::<String>(),
            if self.exists == Some(true) { "  # exists" } else { "" }
        )
    }
}

/// One command for all the resources that need the same operations.
fn acl_commands(principal: &str, acls: &BTreeSet<Acl>) -> Vec<String> {
    let mut operations = BTreeMap::<_, Vec<Operation>>::new();
    for Acl { resource, pattern, name, operation } in acls {
        operations.entry((*resource, *pattern, name)).or_default().push(*operation);
    }
    let mut resources = BTreeMap::<_, String>::new();
    for ((resource, pattern, name), operations) in operations {
        let option = match resource {
            Resource::Topic => "topic",
            Resource::Group => "group",
            Resource::TransactionalId => "transactional-id",
        };
        *resources.entry((resource, pattern, operations)).or_default() +=
            &format!(" --{option} {name}");
    }
    let commands = resources.into_iter().map(|((_, pattern, operations), resources)| {
        let operations: String = operations.iter().map(|it| format!(" --operation {it:?}")).collect();
        let pattern = if pattern == Pattern::Prefixed { " --resource-pattern-type prefixed" } else { "" };
        format!("kafka-acls.sh $KAFKA --add --allow-principal \"${{{principal}:?}}\"{operations} \\\n {pattern}{resources}")
    });
    commands.collect()
}

fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "=.,_-:".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
