//! What a runtime relies on in a task, beyond the results that the conformance suite compares.

mod backlogs;
mod bounded;
mod bundles;
mod cluster;
mod coalescing;
mod feeding;
mod freeing;
mod future;
mod guests;
mod hostile;
mod late;
mod ordering;
mod queries;
mod quiet;
mod registry;
mod retractions;
mod swaps;
mod taps;
