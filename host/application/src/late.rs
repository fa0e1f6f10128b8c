//! Warns of late records, at most once in ten seconds for each node.

use std::collections::BTreeMap;

use weir_common::LogLimiter;
use weir_common::duration::spell;
use weir_engine::late::{Late, LateByNode, Remedy};

/// Gathers the late records of each node into warnings.
#[derive(Default)]
pub struct LateLog {
    untold: LateByNode,
    limiters: BTreeMap<String, LogLimiter>,
}

impl LateLog {
    /// Warns of `more` late records. What it holds back becomes part of the node's next warning.
    pub fn report(&mut self, more: LateByNode) {
        for (node, late) in more {
            *self.untold.entry(node).or_default() += late;
        }
        let allows =
            |node: &String, _: &mut Late| self.limiters.entry(node.clone()).or_default().allows();
        self.untold.extract_if(.., allows).for_each(warn);
    }

    /// Warns of all that it has held back.
    pub fn finish(self) {
        self.untold.into_iter().for_each(warn);
    }
}

fn warn((node, late): (String, Late)) {
    tracing::warn!("{}", describe(&node, late));
}

fn describe(node: &str, Late { records, behind, remedy }: Late) -> String {
    let (which, them) = match records {
        1 => ("1 late record,".into(), "it"),
        _ => (format!("{records} late records, up to"), "them"),
    };
    let advice = match remedy {
        Some(Remedy::Grace(ms)) => format!("`grace: {}` would have kept {them}", spell(ms)),
        Some(Remedy::History(ms)) => format!("`history: {}` would have kept {them}", spell(ms)),
        None => format!("another node, or an earlier `grace`, had closed the windows for {them}"),
    };
    format!("node `{node}` turned away {which} {} behind its stream time; {advice}", spell(behind))
}
