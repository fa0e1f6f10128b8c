//! The types in which a plugin describes itself: `setup.describe` in `wit/plugin.wit`.

/// A plugin's description of itself and its functions.
#[derive(Clone, Debug, Default)]
pub struct Manifest {
    /// The SDK that the plugin was built with, for people to read.
    pub sdk: String,
    /// The functions that the plugin offers.
    pub definitions: Vec<Definition>,
}

/// One function that a plugin offers.
#[derive(Clone, Debug, Default)]
pub struct Definition {
    /// The name that nodes use in `PLUGIN.FUNCTION`.
    pub name: String,
    /// The function's kind, such as `filter`. It is text, since a plugin may be newer than this
    /// host.
    pub kind: String,
    /// What the function can do and needs, beyond its kind.
    pub traits: Traits,
    /// The version under which the function stores its values.
    pub state_version: u32,
}

/// A function's optional abilities and needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traits {
    /// An aggregator or reducer can take a row out again, which aggregating a table needs.
    pub subtract: bool,
    /// An aggregator can combine two accumulators, which a session window needs.
    pub merge: bool,
    /// An aggregator turns its accumulator into a separate result.
    pub finish: bool,
    /// The function can convert values that were stored under another state version.
    pub migrate: bool,
    /// The function can read a stored value without a record, for a deployment's trial.
    pub check: bool,
    /// The function's value (a joiner's left value) must not be null.
    pub needs_value: bool,
    /// A joiner's right value must not be null.
    pub needs_right: bool,
}

impl Traits {
    /// No ability and no need, for constants.
    pub const NONE: Self = Self {
        subtract: false,
        merge: false,
        finish: false,
        migrate: false,
        check: false,
        needs_value: false,
        needs_right: false,
    };

    /// Sets the traits that a manifest names. Unknown names are ignored.
    pub fn from_names(names: &[impl AsRef<str>]) -> Self {
        let has = |name: &str| names.iter().any(|given| given.as_ref() == name);
        Self {
            subtract: has("subtract"),
            merge: has("merge"),
            finish: has("finish"),
            migrate: has("migrate"),
            check: has("check"),
            needs_value: has("needs-value"),
            needs_right: has("needs-right"),
        }
    }
}
