//! Prints a summary as tables of text.

use std::fmt;

use super::{NodeSummary, StoreSummary, Summary};

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Application {}", self.application)?;
        table(
            f,
            ["NODE", "KIND", "KEY", "VALUE", "FROM", "DOES"],
            self.nodes.iter().map(node_row),
        )?;
        let stages = self.stages.iter().enumerate().map(|(id, stage)| {
            let id = if stage.global { format!("{id} (global)") } else { id.to_string() };
            [id, stage.reads.join(", "), stage.nodes.join(", "), stage.sends.join(", ")]
        });
        table(f, ["STAGE", "READS", "NODES", "REPARTITIONS TO"], stages)?;
        table(f, ["STORE", "KIND", "STAGE", "KEPT", "QUERIES"], self.stores.iter().map(store_row))?;
        let topics = self.internal_topics.iter().map(|t| [t.name.clone(), t.kind.to_owned()]);
        table(f, ["INTERNAL TOPIC", "KIND"], topics)
    }
}

fn node_row(node: &NodeSummary) -> [String; 6] {
    let list = |label, items: &[String]| {
        (!items.is_empty()).then(|| format!("{label} {}", items.join(", ")))
    };
    let does = [
        Some(node.operation.clone()),
        node.window.as_ref().map(|window| format!("window {window}")),
        node.emit.as_ref().map(|emit| format!("emit {emit}")),
        list("ports", &node.ports),
        list("to", &node.to),
    ];
    let does = does.into_iter().flatten().collect::<Vec<_>>().join("; ");
    let key = node.key_format.into();
    let value = node.value_format.into();
    [node.name.clone(), node.kind.into(), key, value, node.from.join(", "), does]
}

fn store_row(store: &StoreSummary) -> [String; 5] {
    let place = if store.in_memory { "in memory" } else { "in RocksDB" };
    let kept = if store.expires { format!("{place}, with a ttl") } else { place.to_owned() };
    let queries = if store.queryable { "yes" } else { "no" };
    [store.name.clone(), store.kind.into(), store.stage.to_string(), kept, queries.into()]
}

/// Writes a table with aligned columns, or nothing if there are no rows.
fn table<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    /// A longer cell pushes the rest of its own row aside, rather than widen every row.
    const WIDEST_COLUMN: usize = 60;
    let rows: Vec<_> = std::iter::once(heading.map(String::from)).chain(rows).collect();
    if rows.len() == 1 {
        return Ok(());
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST_COLUMN)
    });
    writeln!(f)?;
    for row in &rows {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        writeln!(f, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}
