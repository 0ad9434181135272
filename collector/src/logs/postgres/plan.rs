//! What auto_explain logs, as text or as JSON: a statement and its plan.

use serde_json::Value;

use cmdstat_protocol::Dialect;

use crate::logs::split_once;
use crate::normalize::hide_literals;

/// So much of an outline is kept.
const MAX_OUTLINE: usize = 16 << 10;
/// Each node of a plan in text has this after its name.
const COSTS: &str = "  (cost=";

/// The statement, and its plan's outline: a node on each line, with no expression.
pub fn read(explained: &[u8]) -> Option<(Vec<u8>, String)> {
    let explained = String::from_utf8_lossy(explained.trim_ascii_start());
    let (statement, mut outline) = match explained.strip_prefix("Query Text: ") {
        Some(text) => of_text(text)?,
        None => of_json(&serde_json::from_str(&explained).ok()?)?,
    };
    outline.truncate(outline.floor_char_boundary(MAX_OUTLINE));
    let outline = hide_literals(outline.trim_end(), Dialect::Postgres.into());
    Some((statement.into(), outline))
}

/// Whether a message is the start of a plan, whose other lines have yet to be written.
pub fn is_unfinished(message: &[u8]) -> bool {
    let explained = (message.strip_prefix(b"duration: "))
        .and_then(|rest| split_once(rest, b" "))
        .and_then(|(_, rest)| rest.strip_prefix(b"ms  plan:"));
    explained.is_some_and(|explained| {
        let start = explained.trim_ascii_start();
        // YAML and XML are never read, however many lines follow.
        let is_known_form =
            start.is_empty() || start.starts_with(b"Query Text: ") || start.starts_with(b"{");
        is_known_form && !start.starts_with(b"Query Text: \"") && read(explained).is_none()
    })
}

fn add_node(outline: &mut String, depth: usize, name: &str) {
    if outline.len() < MAX_OUTLINE {
        outline.extend([&"  ".repeat(depth), name, "\n"]);
    }
}

fn of_text(text: &str) -> Option<(String, String)> {
    // The statement may have any lines, so the plan begins at the last that looks like its root.
    let is_root = |&at: &usize| {
        text[at..]
            .lines()
            .next()
            .is_some_and(|line| !line.starts_with(' ') && line.contains(COSTS))
    };
    let root = text
        .rmatch_indices('\n')
        .map(|(at, _)| at + 1)
        .find(is_root)?;
    let statement = &text[..root - 1];
    let statement = statement
        .rsplit_once("\nQuery Parameters: ")
        .map_or(statement, |(before, _)| before);
    let (mut outline, mut parents) = (String::new(), Vec::new());
    for (number, line) in text[root..].lines().enumerate() {
        let node = line
            .trim_start()
            .strip_prefix("->  ")
            .or((number == 0).then_some(line));
        if let Some((name, _)) = node.and_then(|node| node.split_once(COSTS)) {
            let indent = line.len() - line.trim_start().len();
            parents.truncate(parents.partition_point(|&parent| parent < indent));
            add_node(&mut outline, parents.len(), name);
            parents.push(indent);
        }
    }
    Some((statement.into(), outline))
}

fn of_json(explained: &Value) -> Option<(String, String)> {
    let (mut outline, mut nodes) = (String::new(), vec![(explained.get("Plan")?, 0)]);
    while let Some((node, depth)) = nodes.pop() {
        let mut name = String::from(node["Node Type"].as_str()?);
        let join = node["Join Type"].as_str().filter(|join| *join != "Inner");
        let parts = [
            (" ", join),
            (" using ", node["Index Name"].as_str()),
            (" on ", node["Relation Name"].as_str()),
        ];
        for (word, part) in parts {
            name.extend(part.into_iter().flat_map(|part| [word, part]));
        }
        add_node(&mut outline, depth, &name.replace('\n', " "));
        nodes.extend(
            node["Plans"]
                .as_array()
                .into_iter()
                .flatten()
                .rev()
                .map(|child| (child, depth + 1)),
        );
    }
    Some((explained["Query Text"].as_str()?.into(), outline))
}
