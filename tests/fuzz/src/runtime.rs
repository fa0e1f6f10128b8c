//! What the runtime reads back from Kafka and from its stores.

use weir_engine::Progress;
use weir_engine::record::Record;
use weir_engine::store::MemoryStore;
use weir_pipeline::Parsed;
use weir_pipeline::plan::{self, Ledger, Running};
use weir_runtime::deployment_log::history::History;
use weir_runtime::deployment_log::message::Message;
use weir_runtime::roster::{Announcement, DeploymentProgress};
use weir_runtime::state::checkpoint::{Checkpoint, Checkpoints, LogBounds};
use weir_runtime::state::wire;
use weir_runtime::task_record::{self, TaskMetadata, TaskRecord};

use crate::{Bytes, Parser, parse_pipeline, part};

pub const TASK_RECORD: Parser = Parser {
    name: "task-record",
    samples: || {
        let mut metadata = TaskMetadata::default();
        metadata.producer = Some("app.1".into());
        metadata.topics = [("orders".into(), "id".into())].into();
        let mut progress = Progress::default();
        progress.offsets.insert("orders".into(), 1234);
        vec![[part(&metadata.to_headers()), progress.encode()].concat()]
    },
    read: |bytes| {
        let decode = |headers, value| {
            let key = Some(task_record::KEY);
            let value = Some(value);
            let record = TaskRecord::decode(Record { key, value, headers, timestamp: 1 });
            record.map(|record| (record.metadata.to_headers(), record.progress.encode()))
        };
        let mut bytes = Bytes(bytes);
        let Ok(written) = decode(bytes.part(), bytes.0) else { return false };
        assert_eq!(decode(&written.0, &written.1).as_ref(), Ok(&written));
        true
    },
};

pub const CHECKPOINT: Parser = Parser {
    name: "checkpoint",
    samples: || vec![br#"{"log":"a","offset":15,"caught_up_at":1700000000000}"#.into()],
    read: |bytes| {
        let store = MemoryStore::default();
        let mut checkpoints = Checkpoints::default();
        checkpoints.push_bytes("store", Some(bytes));
        checkpoints.write_with(Vec::new(), &store).expect("memory does not fail");
        let Ok(Some(checkpoint)) = Checkpoint::read(&store, "store") else { return false };
        let log = LogBounds { id: "a".into(), offsets: 10..20, stale_after_ms: 100 };
        let is_kept = checkpoint.flaw(&log, 1_700_000_000_000).is_none();
        assert!(!is_kept || checkpoint.log == log.id && (10..=20).contains(&checkpoint.offset));
        true
    },
};

pub const ANNOUNCEMENT: Parser = Parser {
    name: "announcement",
    samples: || {
        let mut announcement = Announcement::default();
        announcement.instance = "first".into();
        announcement.address = Some("weir-0.weir:7080".into());
        announcement.active = [0, 2].into();
        announcement.standbys = [(1, Some(7)), (3, None)].into();
        announcement.deployment = Some(DeploymentProgress::default());
        vec![announcement.encode(9)]
    },
    read: |bytes| {
        let Ok((announcement, beat)) = Announcement::decode(bytes) else { return false };
        // It goes into URLs.
        assert!(!announcement.address.as_deref().unwrap_or("").contains(['/', '@', '?', '#', ' ']));
        assert_eq!(Announcement::decode(&announcement.encode(beat)), Ok((announcement, beat)));
        true
    },
};

/// A deployment log, one message on each line.
pub const DEPLOYMENTS: Parser = Parser {
    name: "deployments",
    samples: || {
        let blob = r#"{"digest":"d","upload":"u","chunks":1,"offsets":{"start":0,"end":1}}"#;
        let proposed = format!(
            r#""proposed","id":"p","number":1,"origin":{{"command":"rollback","to":3}},"at":5,"timeout_ms":9,"package":"k","manifest":{blob},"components":{{"a":{blob}}},"drains":[{{"topic":"t","node":"n","optional":false}}],"tasks":2,"max_message_bytes":1000"#
        );
        let upload = r#""uploading","upload":"u","chunks":1,"expires_at":7"#;
        let ready =
            r#""reported","proposal":"p","instance":"i","report":{"state":"ready","running":true}"#;
        let logs = [
            [
                upload,
                &proposed,
                ready,
                r#""draining","proposal":"p""#,
                r#""activated","proposal":"p""#,
            ],
            [
                upload,
                &proposed,
                r#""abandoned","proposal":"p","reason":"r""#,
                r#""expired","upload":"u""#,
                r#""swept","upload":"u""#,
            ],
        ];
        let lines = logs.map(|log| log.map(|body| format!(r#"{{"weir":1,"type":{body}}}"#)));
        lines.map(|lines| lines.join("\n").into_bytes()).into()
    },
    read: |bytes| {
        let mut history = History::default();
        bytes.split(|&byte| byte == b'\n').all(|line| {
            let Ok(message) = Message::decode(line) else { return false };
            assert_eq!(Message::decode(&message.encode()).as_ref(), Ok(&message));
            let before = history.number();
            history.apply(message);
            assert!((before..=before + 1).contains(&history.number()));
            let mut blobs = history.deployments.iter().flat_map(|deployment| deployment.blobs());
            assert!(blobs.all(|blob| history.garbage().all(|(upload, _)| upload != blob.upload)));
            true
        })
    },
};

/// The stored names in a deployment's manifest, as an instance and the next plan use them.
pub const LEDGER: Parser = Parser {
    name: "ledger",
    samples: || {
        let first = LEDGER_PIPELINE.with(|parsed| plan::plan(None, proposal(parsed)));
        first.ledger().iter().filter_map(|ledger| serde_json::to_vec(ledger).ok()).collect()
    },
    read: |bytes| {
        let Ok(ledger) = &serde_json::from_slice::<Ledger>(bytes) else { return false };
        LEDGER_PIPELINE.with(|parsed| {
            let running = Running { file: parsed.shipped(), ledger };
            assert!(!plan::plan(Some(running), proposal(parsed)).to_string().is_empty());
            parsed.with_ledger(ledger).is_ok()
        })
    },
};

thread_local! {
    static LEDGER_PIPELINE: Parsed = parse_pipeline(
        b"application: app
nodes:
  rows:  { table: rows }
  sizes: { from: rows, count: {}, group_by: { field: group } }",
    )
    .unwrap_or_else(|mistakes| panic!("{mistakes}"));
}

fn proposal(parsed: &Parsed) -> plan::Proposal<'_> {
    plan::Proposal {
        rebuild: None,
        imported: None,
        parsed,
        manifests: &[],
        digests: &[],
        discard: &[],
        deployment: 2,
    }
}

/// The list of files that opens a peer's copy of a task, without its length and checksum.
pub const COPY: Parser = Parser {
    name: "copy",
    samples: || {
        let files = r#"[{"name":"CURRENT","bytes":16},{"name":"000009.sst","bytes":4096}]"#;
        vec![format!(r#"{{"format":1,"task":3,"checkpoints":{{}},"files":{files}}}"#).into_bytes()]
    },
    read: |mut bytes| {
        let [length, checksum] = [bytes.len() as u32, crc32fast::hash(bytes)].map(u32::to_be_bytes);
        let stream = [&b"weir copy 1\n"[..], &length, bytes, &checksum].concat();
        drop(wire::CopyManifest::receive(&mut bytes));
        wire::CopyManifest::receive(&mut &stream[..]).map(|manifest| manifest.bytes()).is_ok()
    },
};
