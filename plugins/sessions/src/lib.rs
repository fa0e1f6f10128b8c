//! Groups each user's page views into visits, which end after half an hour of silence.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct View {
    page: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Visit {
    views: u64,
    pages: BTreeSet<String>,
}

#[weir::plugin]
mod visits {
    #[aggregator]
    fn visit(visit: &mut Visit, view: View) {
        visit.views += 1;
        visit.pages.insert(view.page);
    }

    /// A view that arrives out of order can bridge two visits.
    #[merge(visit)]
    fn combine(visit: &mut Visit, other: Visit) {
        visit.views += other.views;
        visit.pages.extend(other.pages);
    }
}
