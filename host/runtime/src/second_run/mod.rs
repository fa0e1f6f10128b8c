//! Runs the application a second time, beside its instances and unknown to them.
//!
//! | Part | Job |
//! |---|---|
//! | `edition` | The code to run, fitted to the cluster without changing that |
//! | `cut` | One commit of each task and the records between them, which together are consistent |
//! | `snapshot` | The stores as of a cut, read from their changelogs into `scratch` |
//! | `run`, `inputs`, `runs` | The engine's shadow tasks, the feeds of their sources, and the loop between them |
//! | `settle` | A snapshot with nothing in flight |
//!
//! It only reads from Kafka, and joins no group.

mod cut;
mod edition;
mod inputs;
mod run;
mod runs;
mod scratch;
mod settle;
mod snapshot;

pub use self::cut::{Cut, Cutter};
pub use self::edition::Edition;
pub use self::run::Run;
pub use self::runs::Runs;
pub use self::scratch::Scratch;
pub use self::settle::settle;
pub use self::snapshot::Snapshot;
