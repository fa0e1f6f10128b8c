//! Swaps that meet a backlog, a death, a rival or an instance from the past.

use crate::faults::{Blocker, catch_commit, freeze};
use crate::rig::Api::{AddOffsetsToTxn, EndTxn, Produce};
use crate::rig::Point::{After, Before};
use crate::rig::{Caught, Cluster, EVERYONE, Event, Link, Point, Trap};
use crate::swaps::{RELEASES, Release, finish_releases};
use crate::workloads::entry;

/// What an instance writes in the course of a deployment that drains, in order.
#[derive(Clone, Copy, Debug)]
enum Step {
    Preparing,
    Ready,
    /// A commit in which a task says that it takes no more input.
    Drained,
    /// A task's first commit under the new deployment.
    Switched,
}

impl Step {
    fn trap(self, link: &Link, point: Point, deployment: u64) -> Trap {
        let naming = match self {
            Self::Preparing => r#""state":"preparing""#.into(),
            Self::Ready => r#""state":"ready""#.into(),
            Self::Drained => r#""quiet":"#.into(),
            Self::Switched => format!(r#""deployment":{deployment},"#),
        };
        link.trap(point, &naming)
    }

    /// With an EndTxn as the `point`, it is that of the step's commit.
    #[track_caller]
    fn catch(self, link: &Link, point: Point, deployment: u64, start: impl FnOnce()) -> Caught {
        let is_commit = matches!(point, Before(EndTxn) | After(EndTxn));
        let write = self.trap(link, if is_commit { Before(Produce) } else { point }, deployment);
        start();
        let write = write.wait();
        if !is_commit {
            return write;
        }
        let end = link.trap(point, "");
        write.pass();
        end.wait()
    }
}

/// Deploys one release after another. Every second takes the repartition away, and so drains.
struct Train {
    cluster: Cluster<'static>,
    /// The releases that became current.
    numbers: Vec<u32>,
    is_direct: bool,
}

impl Train {
    fn new() -> Self {
        let mut cluster = Cluster::under_load(RELEASES);
        Release::default().await_stamps(&mut cluster);
        Self { cluster, numbers: vec![0], is_direct: false }
    }

    /// Returns a release that is still to be deployed, and the number that its deployment gets.
    fn next(&mut self, round: usize, must_drain: bool) -> (Release, u64) {
        let number = 10 * (round as u32 + 1);
        if must_drain && self.is_direct {
            self.deploy(Release::numbered(number - 1));
        }
        let release = Release { is_direct: !self.is_direct, ..Release::numbered(number) };
        (release, self.numbers.len() as u64 + 1)
    }

    fn deploy(&mut self, release: Release) {
        release.deploy(&mut self.cluster);
        self.note(release);
    }

    fn note(&mut self, release: Release) {
        release.await_stamps(&mut self.cluster);
        self.numbers.push(release.number);
        self.is_direct = release.is_direct;
    }
}

fn has_logged(cluster: &Cluster, kind: &str) -> usize {
    let log = cluster.broker.read_committed(&cluster.internal("deployments"));
    log.iter().filter(|record| record.json()["type"] == kind).count()
}

#[test]
fn a_swap_meets_a_repartition_backlog_and_migrates_state() {
    let mut cluster = Cluster::new(RELEASES);
    // No later entry has these accounts, so only queries migrate them.
    let dormant = |n| Event { value: Some(format!(r#"{{"n":{n},"account":"d{n}"}}"#)), ..entry(n) };
    cluster.send((0..60).map(dormant));
    cluster.resume_load();
    cluster.start_all();
    cluster.catch_up();
    let (auditor, repartition) = (cluster.audit(), cluster.internal("totals.repartition"));
    let blocker = Blocker::in_topic(&cluster, &repartition);
    let backlog = |cluster: &Cluster| -> i64 {
        let ends = cluster.broker.watermarks(&repartition);
        ends.iter().zip(cluster.offsets(&repartition)).map(|(all, at)| all.end - at).sum()
    };
    cluster.wait_for("a backlog", |cluster| (backlog(cluster) > 500).then_some(()));

    Release { migrates: true, ..Release::numbered(1) }.deploy(&mut cluster);
    assert!(backlog(&cluster) > 500, "the backlog did not outlast the swap");
    // Its heirs restore values of the old version, and read records of both deployments.
    cluster.kill(0);
    blocker.release();
    cluster.start_all();
    auditor.finish();
    finish_releases(cluster, &[0, 1]);
}

#[test]
fn an_instance_is_killed_at_each_step() {
    let mut train = Train::new();
    let steps = [
        (Step::Preparing, Before(Produce)),
        (Step::Preparing, After(Produce)),
        (Step::Ready, After(Produce)),
        (Step::Drained, Before(EndTxn)),
        (Step::Drained, After(EndTxn)),
        (Step::Switched, Before(EndTxn)),
        (Step::Switched, After(EndTxn)),
    ];
    for (round, (step, point)) in steps.into_iter().enumerate() {
        let (release, deployment) = train.next(round, matches!(step, Step::Drained));
        let (cluster, victim, mut deploy) = (&mut train.cluster, round % 3, None);
        let caught = step.catch(&cluster.links[victim], point, deployment, || {
            deploy = Some(release.start_deploy(cluster, cluster.broker.bootstrap()));
        });
        cluster.kill(victim);
        drop(caught);
        let was_activated = deploy.unwrap().was_activated();
        assert!(was_activated || matches!(step, Step::Preparing), "{step:?} at {point:?}");
        if was_activated {
            train.note(release);
        }
        train.cluster.start_all();
    }
    finish_releases(train.cluster, &train.numbers);
}

#[test]
fn the_command_is_killed_at_each_step() {
    let mut train = Train::new();
    let link = Link::to(train.cluster.broker.bootstrap());
    let (uploading, proposed) = (r#""type":"uploading""#, r#""type":"proposed""#);
    let writes = [
        (After(Produce), uploading, 0),
        (After(Produce), ".components", 0),
        (Before(Produce), ".components", 2),
        (Before(Produce), proposed, 0),
    ];
    let mut late_writes = Vec::new();
    for (round, (point, naming, spared)) in writes.into_iter().enumerate() {
        let trap = link.trap_later(point, naming, spared);
        let mut deploy = train.next(round, false).0.start_deploy(&train.cluster, &link.address());
        let caught = trap.wait();
        deploy.0.kill();
        late_writes.push(caught.cut());
    }

    // From here on, the deployment goes ahead without its command.
    let steps = [None, Some(Step::Ready), Some(Step::Drained), Some(Step::Switched)];
    for (round, step) in (late_writes.len()..).zip(steps) {
        let (release, deployment) = train.next(round, matches!(step, Some(Step::Drained)));
        let trap = match step {
            None => link.trap(After(Produce), proposed),
            Some(step) => step.trap(&train.cluster.links[0], Before(Produce), deployment),
        };
        let mut deploy = release.start_deploy(&train.cluster, &link.address());
        let caught = trap.wait();
        assert_eq!(deploy.0.exit_status(), None, "it did not wait for {step:?}");
        deploy.0.kill();
        caught.pass();
        train.note(release);
    }

    let proposals = has_logged(&train.cluster, "proposed");
    for write in late_writes {
        write.arrive();
    }
    assert_eq!(has_logged(&train.cluster, "proposed"), proposals + 1);
    train.deploy(Release::numbered(1000));
    finish_releases(train.cluster, &train.numbers);
}

#[test]
fn two_deploys_race_while_an_instance_is_frozen() {
    let mut cluster = Train::new().cluster;
    let auditor = cluster.audit();
    let rivals = [1, 2].map(|number| {
        let link = Link::to(cluster.broker.bootstrap());
        let proposal = link.trap(Before(Produce), r#""type":"proposed""#);
        let mut deploy = Release::numbered(number).start_deploy(&cluster, &link.address());
        let proposal = proposal.wait();
        // Otherwise it would propose again after five seconds, perhaps before it has a rival.
        freeze(&mut deploy.0);
        (deploy, proposal, link)
    });
    let [(mut first, one, _link), (mut second, other, _other_link)] = rivals;
    let commit = catch_commit(&cluster, 0, Before(AddOffsetsToTxn));
    freeze(cluster.instance(0));
    [one, other, commit].into_iter().for_each(Caught::pass);
    [&mut first, &mut second].into_iter().for_each(|deploy| deploy.0.signal(libc::SIGCONT));

    let winner = match [first.was_activated(), second.was_activated()] {
        [true, false] => 1,
        [false, true] => 2,
        outcomes => panic!("one of them must win: {outcomes:?}"),
    };
    Release::numbered(winner).await_stamps(&mut cluster);
    cluster.instance(0).signal(libc::SIGCONT);
    cluster.instance(0).wait_for_log("deployment 2 is active");
    cluster.await_commits();
    auditor.finish();
    finish_releases(cluster, &[0, winner]);
}

#[test]
fn old_pods_restart_and_undo_nothing() {
    let mut cluster = Train::new().cluster;
    Release { migrates: true, ..Release::numbered(1) }.deploy(&mut cluster);
    cluster.kill(0);
    cluster.start_all();
    cluster.instance(0).wait_for_log("drift: ");

    cluster.stop_all();
    cluster.wipe(1);
    cluster.start(1);
    cluster.catch_up();
    cluster.start_all();
    EVERYONE.into_iter().for_each(|instance| cluster.instance(instance).wait_for_log("drift: "));
    finish_releases(cluster, &[0, 1]);
}

/// The sleeper wakes with the code that is current again, but with state and offsets that are not.
#[test]
fn a_then_b_then_a_again_while_an_instance_sleeps() {
    let mut cluster = Train::new().cluster;
    let auditor = cluster.audit();
    let commit = catch_commit(&cluster, 0, After(AddOffsetsToTxn));
    freeze(cluster.instance(0));
    commit.pass();
    let b = Release { is_direct: true, ..Release::numbered(1) };
    b.deploy(&mut cluster);
    Release::default().deploy(&mut cluster);
    cluster.instance(0).signal(libc::SIGCONT);
    cluster.instance(0).wait_for_log("deployment 3 is active");
    cluster.await_commits();

    let mut rollback = cluster.command(cluster.broker.bootstrap(), &cluster.file(), &["rollback"]);
    assert_eq!(rollback.wait_exit().code(), Some(0));
    b.await_stamps(&mut cluster);
    auditor.finish();
    finish_releases(cluster, &[0, 1, 0, 1]);
}
