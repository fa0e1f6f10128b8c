//! An application in the form that travels through Kafka.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_common::sha256;

/// An application's file, schemas and component digests. It holds no resolved value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    /// The pipeline file's text, as [`Parsed::shipped`](weir_pipeline::Parsed::shipped) gave it.
    pub file: String,
    /// The text of each schema file, by its path from the pipeline file.
    pub schemas: BTreeMap<String, String>,
    /// The digest of each plugin's component, by the plugin's name.
    pub components: BTreeMap<String, String>,
}

impl Package {
    /// Returns a digest that is equal for equal files, schemas and components.
    pub fn digest(&self) -> String {
        // Maps with string keys always have a form in JSON.
        sha256(&serde_json::to_vec(self).unwrap_or_default())
    }
}
