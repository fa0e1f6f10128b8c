//! An application in the form that travels through Kafka.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_common::sha256;

/// Holds no resolved value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    /// What [`Parsed::shipped`] gave.
    pub file: String,
    /// The text of each schema file, by its path from the pipeline file.
    pub schemas: BTreeMap<String, String>,
    /// Their digests, by plugin.
    pub components: BTreeMap<String, String>,
}

impl Package {
    pub fn digest(&self) -> String {
        // Maps with string keys always have a form in JSON.
        sha256(&serde_json::to_vec(self).unwrap_or_default())
    }
}
