//! Schemas that `weir dev` would have registered. They stay in this process, so that a draft never
//! reaches the registry that a production file names.

use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::registered::RegisteredSchema;
use crate::wire::SchemaId;

/// The id and version of the first draft, far beyond any that a registry has given.
const FIRST_NUMBER: SchemaId = 2_000_000_000;

/// The drafts with their subjects, oldest first. They outlive deployments, as a registry's schemas
/// would.
static DRAFTS: OnceLock<Mutex<Vec<(String, RegisteredSchema)>>> = OnceLock::new();

/// Makes this process keep new schemas in memory from now on, and register none.
pub fn keep_drafts() {
    DRAFTS.get_or_init(Mutex::default);
}

/// Keeps a schema as a draft version of `subject`. Returns `None` if this process registers its
/// schemas.
pub(super) fn add(subject: &str, entry: &RegisteredSchema) -> Option<RegisteredSchema> {
    let mut drafts = DRAFTS.get()?.lock();
    let draft = entry.numbered(FIRST_NUMBER + drafts.len() as SchemaId);
    tracing::info!("the new schema of `{subject}` is kept here as a draft, and is not registered");
    drafts.push((subject.to_owned(), draft.clone()));
    Some(draft)
}

/// Returns the newest draft that `is_wanted` accepts, given its subject and its schema.
pub(super) fn find(
    is_wanted: impl Fn(&str, &RegisteredSchema) -> bool,
) -> Option<RegisteredSchema> {
    let drafts = DRAFTS.get()?.lock();
    drafts
        .iter()
        .rfind(|(subject, entry)| is_wanted(subject, entry))
        .map(|(_, entry)| entry.clone())
}
