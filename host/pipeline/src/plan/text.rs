//! Prints a plan for people to read.

use std::fmt::{self, Display, Formatter};

use super::{Change, Edit, Fate, NodeChange, Plan, Refusal, StoreChange, TopicChange};

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.replaces {
            Some(running) if self.changes_nothing() => {
                writeln!(f, "Deployment {running} has this file and these components already.")?;
            }
            Some(running) => writeln!(f, "Deployment {} replaces {running}.", self.deployment)?,
            None => writeln!(f, "Deployment {} is the first.", self.deployment)?,
        }
        let functions = self.functions.iter().map(|it| (it.change.word(), it.function.clone()));
        section(f, "Functions", functions)?;
        section(f, "Settings", self.settings.iter().map(|edit| self.setting(edit)))?;
        section(f, "Schema files", self.schemas.iter().map(|path| ("changed", path.clone())))?;
        section(f, "Nodes", self.nodes.iter().map(node))?;
        section(f, "Stores", self.stores.iter().map(store))?;
        section(f, "Repartition topics", self.topics.iter().map(topic))?;
        self.advice.iter().try_for_each(|advice| writeln!(f, "\n{advice}."))?;
        if !self.refusals.is_empty() {
            writeln!(f, "\nRefused")?;
        }
        self.refusals.iter().try_for_each(|refusal| writeln!(f, "  {refusal}"))
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(node) = &self.node {
            write!(f, "node `{node}`: ")?;
        }
        write!(f, "{}\n    fix: {}", self.reason, self.fix)
    }
}

impl Change {
    fn word(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Changed => "changed",
            Self::Removed => "removed",
        }
    }
}

type Line = (&'static str, String);

fn section(f: &mut Formatter<'_>, title: &str, lines: impl Iterator<Item = Line>) -> fmt::Result {
    for (index, (word, rest)) in lines.enumerate() {
        if index == 0 {
            writeln!(f, "\n{title}")?;
        }
        writeln!(f, "  {word:<10} {rest}")?;
    }
    Ok(())
}

fn with_notes(name: &str, notes: &[String]) -> String {
    if notes.is_empty() { name.to_owned() } else { format!("{name} ({})", notes.join("; ")) }
}

fn edit(Edit { key, from, to }: &Edit) -> String {
    let [from, to] = [from, to].map(|value| value.as_deref().unwrap_or("unset"));
    format!("{key}: {from} -> {to}")
}

impl Plan {
    fn setting(&self, setting: &Edit) -> Line {
        let note = (self.rejoin_for.contains(&setting.key))
            .then(|| "not live: each instance hands its tasks over and joins again".to_owned());
        ("changed", with_notes(&edit(setting), note.as_slice()))
    }
}

fn node(node: &NodeChange) -> Line {
    let was = node.was.iter().map(|was| format!("was `{was}`"));
    let notes: Vec<_> = was.chain(node.edits.iter().map(edit)).collect();
    (
        if node.was.is_some() { "renamed" } else { node.change.word() },
        with_notes(&node.node, &notes),
    )
}

fn store(store: &StoreChange) -> Line {
    let word = match store.fate {
        Fate::Kept => "kept",
        Fate::Migrated => "migrated",
        Fate::New => "new",
        Fate::Discarded => "discarded",
        Fate::Rebuilt => "rebuilt",
        Fate::Refused => "refused",
    };
    (word, with_notes(&store.store, &store.notes))
}

fn topic(topic: &TopicChange) -> Line {
    let note = (topic.change != Change::Added).then(|| "drained before the switch".to_owned());
    (topic.change.word(), with_notes(&topic.topic, note.as_slice()))
}
