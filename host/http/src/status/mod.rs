//! `/v1/status`. Each instance reports on its own tasks, and the one that is asked joins the
//! reports. Unlike a scan it does not fail for want of one, since that is when it is needed.

mod report;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::Instant;
use weir_runtime::assignment::{Assignment, Move};
use weir_runtime::roster::{self, Member};

use self::report::{NodeCounts, TaskReport, WindowsReport};
use crate::{Service, Shared};

pub use self::report::{InstanceReport, own_report};

pub const PEER_PATH: &str = "/v1/peer/status";
const PEER_TIME: Duration = Duration::from_secs(3);

pub async fn of_instance(State(service): Shared) -> Json<InstanceReport> {
    Json(own_report(&service).await)
}

fn sum_nodes<'a>(
    reports: impl Iterator<Item = &'a InstanceReport>,
) -> BTreeMap<&'a str, NodeCounts> {
    let mut sums = BTreeMap::<_, NodeCounts>::new();
    for (node, counts) in reports.flat_map(|report| &report.nodes) {
        let sum = sums.entry(node.as_str()).or_default();
        sum.records += counts.records;
        for (reason, count) in &counts.dropped {
            *sum.dropped.entry(reason.clone()).or_default() += count;
        }
    }
    sums
}

async fn report_of(service: &Service, member: &Member) -> Result<InstanceReport, String> {
    if service.is_local(member) {
        return Ok(own_report(service).await);
    }
    service.access.peers.ask(member, PEER_PATH, None, Instant::now() + PEER_TIME).await
}

pub async fn of_application(State(service): Shared) -> Json<Value> {
    let members = service.handle.roster().members();
    let reports = join_all(members.iter().map(|member| report_of(&service, member))).await;
    let reports: BTreeMap<_, _> =
        members.iter().map(|member| &*member.instance).zip(reports).collect();
    let announced = members.iter().filter_map(|member| member.active.last()).map(|last| last + 1);
    let count = service.view().map_or_else(|_| announced.max().unwrap_or(0), |view| view.tasks());

    let mut tasks = Vec::new();
    let mut windows = BTreeMap::<_, &WindowsReport>::new();
    let mut lag = Some(0);
    let mut waiting = Vec::new();
    for task in 0..count {
        let report = |owner: &Member| reports[&*owner.instance].as_ref().ok()?.tasks.get(&task);
        let mut owners = roster::owners(&members, task);
        owners.sort_by_key(|owner| Reverse(report(owner).map(|report| report.is_served)));
        let (owner, report) =
            (owners.first().copied(), owners.first().and_then(|owner| report(owner)));
        for open in report.iter().flat_map(|report| &report.windows) {
            let slowest = windows.entry(&open.store).or_insert(open);
            *slowest = std::cmp::min_by_key(*slowest, open, |open| open.closed_before);
        }
        waiting.extend(report.iter().flat_map(|report| &report.waiting));
        lag = lag.zip(report.and_then(TaskReport::lag)).map(|(sum, lag)| sum + lag);
        let is_unreachable = owner.is_some_and(|owner| reports[&*owner.instance].is_err());
        tasks.push(describe_task(&members, task, owner, report, is_unreachable));
    }
    let instances =
        members.iter().map(|member| describe_instance(member, &reports[&*member.instance]));
    Json(json!({
        "application": service.application,
        "lag": lag.filter(|_| count > 0),
        "instances": instances.collect::<Vec<_>>(),
        "tasks": tasks,
        "moves": describe_moves(&service.handle.roster().assignment(), &members, &reports),
        "windows": windows.into_values().collect::<Vec<_>>(),
        "waiting": waiting,
        "nodes": sum_nodes(reports.values().flatten()),
    }))
}

fn describe_task(
    members: &[Member],
    task: u32,
    owner: Option<&Member>,
    report: Option<&TaskReport>,
    is_unreachable: bool,
) -> Value {
    let standbys = roster::standbys(members, task).into_iter();
    let standbys = standbys
        .map(|member| json!({ "instance": member.instance, "lag": member.standbys[&task] }));
    let unreported = if is_unreachable { "unreachable" } else { "unassigned" };
    json!({
        "task": task,
        "phase": report.map_or(json!(unreported), |report| json!(report.phase)),
        "instance": owner.filter(|_| report.is_some() || is_unreachable).map(|owner| &owner.instance),
        "worker": report.map(|report| report.worker),
        "lag": report.and_then(TaskReport::lag),
        "inputs": report.and_then(|report| report.inputs.as_deref()).unwrap_or_default(),
        "restore": report.and_then(|report| report.restore.as_ref()),
        "error": report.and_then(|report| report.error.as_ref()),
        "standbys": standbys.collect::<Vec<_>>(),
    })
}

fn describe_moves(
    assignment: &Assignment,
    members: &[Member],
    reports: &BTreeMap<&str, Result<InstanceReport, String>>,
) -> Vec<Value> {
    let describe = |(task, from, _)| {
        let Move { to, reason, release } = assignment.moves.get(&task)?;
        let heir = members.iter().find(|member| member.instance == *to);
        let lag = heir.and_then(|heir| *heir.standbys.get(&task)?);
        let restore = reports.get(&**to).and_then(|it| it.as_ref().ok()?.warming.get(&task));
        let phase = if release.is_some() { "handing_over" } else { "warming" };
        let mut moving = json!({ "task": task, "from": from, "to": to, "reason": reason });
        (moving["phase"], moving["lag"], moving["restore"]) =
            (json!(phase), json!(lag), json!(restore));
        Some((task, moving))
    };
    BTreeMap::from_iter(assignment.owners().filter_map(describe)).into_values().collect()
}

fn describe_instance(member: &Member, report: &Result<InstanceReport, String>) -> Value {
    let mut entry = json!({
        "instance": member.instance,
        "host": member.address,
        "zone": member.zone,
        "state": match report {
            Err(_) => "unreachable",
            Ok(_) if member.stopping => "stopping",
            Ok(report) if report.ready => "ready",
            Ok(_) => "starting",
        },
        "error": report.as_ref().err(),
        "version": report.as_ref().ok().map(|report| &report.version),
        "active": member.active,
        "standbys": member.standbys.keys().collect::<Vec<_>>(),
        "deployment": member.deployment,
    });
    if let Ok(Value::Object(notes)) = report.as_ref().map(|report| json!(report.notes)) {
        notes.into_iter().for_each(|(name, note)| entry[name] = note);
    }
    entry
}
