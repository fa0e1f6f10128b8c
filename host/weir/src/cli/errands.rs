//! `weir replay` and `weir erase` give tasks work to do besides their input.

use anyhow::anyhow;
use serde_json::json;
use weir_common::Error;
use weir_librdkafka::Kafka;
use weir_runtime::RuntimeError;
use weir_runtime::rollout::erase::Reach;

use super::ask::confirm;
use super::intervene;

const NOT_YET: &str = "The order stands, and is carried out once the application runs.\n";

/// The arguments of `weir replay`.
#[derive(clap::Args)]
#[group(id = "replay")]
#[command(after_help = "Examples:
  weir replay pipeline.yaml --dry-run        only count them
  weir replay pipeline.yaml --node priced")]
pub struct ReplayArgs {
    #[command(flatten)]
    order: intervene::Args,
    /// Only the letters of this node. Repeat it for more nodes
    #[arg(long, value_name = "NODE")]
    node: Vec<String>,
    /// Count the letters, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// The arguments of `weir erase`.
#[derive(clap::Args)]
#[group(id = "erase")]
#[command(after_help = "Example:
  weir erase pipeline.yaml --key customer-17 --yes --message 'Request 4711'")]
pub struct EraseArgs {
    #[command(flatten)]
    order: intervene::Args,
    /// The key, as `weir query` takes it
    #[arg(long, allow_hyphen_values = true)]
    key: String,
    /// Only from this store, or from this node's stores
    #[arg(long)]
    store: Option<String>,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
}

fn letters(count: u64) -> String {
    format!("{count} letter{}", if count == 1 { "" } else { "s" })
}

pub fn replay(args: ReplayArgs) -> Result<(), Error> {
    let order = &args.order;
    order.with_command(|command, file| {
        let report =
            command.replay(file, &args.node, args.dry_run, &order.attribution.attribution())?;
        let is_ordered = !args.dry_run && !report.replayed.is_empty();
        let is_done = is_ordered && command.await_errands(order.timeout())?;
        let verb = if is_done {
            "Replayed"
        } else if is_ordered {
            "Ordered the replay of"
        } else {
            "Would replay"
        };
        let replayed = report
            .replayed
            .iter()
            .map(|(node, &count)| format!("{verb} {} to `{node}`.\n", letters(count)));
        let left = report.left.iter().flat_map(|(node, reasons)| {
            reasons.iter().map(move |(why, &count)| {
                format!("Left {} of `{node}`, since {why}.\n", letters(count))
            })
        });
        let mut text: String = replayed.chain(left).collect();
        if text.is_empty() {
            text = "No dead letter is waiting.\n".into();
        }
        text += if is_ordered && !is_done { NOT_YET } else { "" };
        order.show(
            json!({ "replayed": report.replayed, "left": report.left, "done": is_done }),
            &text,
        )?;
        match report.replayed.is_empty() && !report.left.is_empty() && !args.dry_run {
            true => Err(anyhow!("no letter could be replayed").into()),
            false => Ok(()),
        }
    })
}

fn describe(Reach { stores, beyond }: &Reach) -> String {
    let stores = stores.iter().map(|store| format!("  {store}\n"));
    let beyond = beyond.iter().map(|what| format!("  {what}\n"));
    stores.chain(["It cannot reach:\n".into()]).chain(beyond).collect()
}

pub fn erase(args: EraseArgs) -> Result<(), Error> {
    let order = &args.order;
    order.with_command(|command, file| {
        let mut plan = command.plan_erasure(file, &args.key, args.store.clone())?;
        if !args.yes {
            let warning = format!("This erases the key from these stores, and cannot be undone:\n{}", describe(&plan.reach));
            confirm(&file.pipeline().application, &warning)?;
        }
        while !command.erase(&plan, order.attribution.attribution(), order.timeout())? {
            plan = command.plan_erasure(file, &args.key, args.store.clone())?;
        }
        plan.bound_changelogs(&Kafka::new(file.pipeline()).map_err(RuntimeError::FixPipeline)?);
        let is_done = command.await_errands(order.timeout())?;
        let (verb, rest) = if is_done { ("Erased the key", "") } else { ("Ordered the key's erasure", NOT_YET) };
        let json = json!({ "stores": plan.reach.stores, "cannot_reach": plan.reach.beyond, "done": is_done });
        order.show(json, &format!("{verb} from:\n{}{rest}", describe(&plan.reach)))
    })
}
