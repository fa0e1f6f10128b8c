//! Draws the nodes and the user's topics as a Mermaid flowchart, without any value of a `${..}`.

use crate::spec::Graph;
use crate::summary::Summary;

/// Draws tables as cylinders, topics as slanted boxes, and lookups as dotted lines.
pub(crate) fn flowchart(graph: &Graph, summary: &Summary) -> String {
    let mut boxes = Vec::new();
    let mut edges = Vec::new();
    let mut topics = Vec::new();
    let mut topic = |name| {
        let known = topics.iter().position(|&topic| topic == name);
        known.unwrap_or_else(|| {
            topics.push(name);
            topics.len() - 1
        })
    };
    for (id, (node, shown)) in graph.nodes.iter().flatten().zip(&summary.nodes).enumerate() {
        let source = node.source();
        let operation = source.is_none().then_some(&shown.operation);
        let lines = [Some(&node.name), operation, shown.window.as_ref()].into_iter().flatten();
        let label = Vec::from_iter(lines.map(|line| escaped(line))).join("<br/>");
        let (open, close) = if shown.kind == "stream" { ("(", ")") } else { ("[(", ")]") };
        boxes.push(format!("n{id}{open}\"{label}\"{close}"));

        let names = source.iter().flat_map(|source| &source.topics).map(|name| &name.written);
        for name in names.chain(node.pattern().map(|pattern| &pattern.written)) {
            edges.push(format!("t{} --> n{id}", topic(name)));
        }
        let links = summary.links.iter().filter(|link| link.to == node.name);
        for (link, input) in links.zip(node.references()) {
            let port = link.port.as_ref().map_or(String::new(), |port| format!("|\"{port}\"|"));
            let arrow = if link.lookup { "-.->" } else { "-->" };
            edges.push(format!("n{} {arrow}{port} n{id}", input.node));
        }
        for name in node.to.iter().flat_map(|target| &target.topics) {
            edges.push(format!("n{id} --> t{}", topic(&name.written)));
        }
    }
    let topics =
        topics.iter().enumerate().map(|(id, name)| format!("t{id}[/\"{}\"/]", escaped(name)));
    let lines = topics.chain(boxes).chain(edges).map(|line| format!("  {line}\n"));
    "flowchart LR\n".to_owned() + &lines.collect::<String>()
}

/// Escapes a label, since a field's name may hold anything and Mermaid reads HTML and Markdown.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c.is_alphanumeric() || " .,_-".contains(c) {
        true => c.to_string(),
        false => format!("#{};", u32::from(c)),
    };
    text.chars().map(escape).collect()
}
