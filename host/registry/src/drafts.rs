//! Schemas that `weir dev` would have registered. They stay in this process, so that a draft never
//! reaches the registry that a production file names.

use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::entry::Entry;
use crate::wire::SchemaId;

/// Far beyond the ids and versions that a registry has given.
const FIRST_NUMBER: SchemaId = 2_000_000_000;

/// Each with its subject, oldest first. They outlive deployments, as a registry's would.
static DRAFTS: OnceLock<Mutex<Vec<(String, Entry)>>> = OnceLock::new();

/// From now on this process registers nothing.
pub fn keep_drafts() {
    DRAFTS.get_or_init(Mutex::default);
}

/// The entry as a version of `subject`, unless this process registers its schemas.
pub(super) fn add(subject: &str, entry: &Entry) -> Option<Entry> {
    let mut drafts = DRAFTS.get()?.lock();
    let draft = entry.numbered(FIRST_NUMBER + drafts.len() as SchemaId);
    tracing::info!("the new schema of `{subject}` is kept here as a draft, and is not registered");
    drafts.push((subject.to_owned(), draft.clone()));
    Some(draft)
}

/// The newest that `is_wanted`, which is also given its subject.
pub(super) fn find(is_wanted: impl Fn(&str, &Entry) -> bool) -> Option<Entry> {
    let drafts = DRAFTS.get()?.lock();
    drafts
        .iter()
        .rfind(|(subject, entry)| is_wanted(subject, entry))
        .map(|(_, entry)| entry.clone())
}
