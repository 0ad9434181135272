//! Lays a statement out over indented lines. Only white space changes.

use super::tree::{Node, clauses, is_query, parse};
use crate::model::human::width_of;

/// A statement that is no wider than this reads well on one line.
const ONE_LINE: usize = 60;
const INDENT: usize = 2;

/// Lines of at most `width` columns, unless a single name is wider.
pub fn lay_out(text: &str, width: usize) -> String {
    if width_of(text) <= width.min(ONE_LINE) {
        return text.into();
    }
    let mut lines = Lines {
        out: String::new(),
        column: 0,
        is_fresh: true,
        width,
    };
    lines.query(&parse(text), 0);
    lines.out
}

struct Lines {
    out: String,
    column: usize,
    /// The last line has only its indentation so far.
    is_fresh: bool,
    width: usize,
}

/// Splits a condition or a `CASE` before each of its terms.
fn terms<'n, 'a>(nodes: &'n [Node<'a>]) -> impl Iterator<Item = &'n [Node<'a>]> {
    let mut in_between = false;
    nodes.chunk_by(move |before, node| {
        in_between |= before.text == "BETWEEN";
        match node.text {
            "AND" => std::mem::take(&mut in_between) || !node.spaced,
            "OR" | "WHEN" | "ELSE" | "ON" => !node.spaced,
            _ => true,
        }
    })
}

impl Lines {
    fn new_line(&mut self, indent: usize) {
        if !self.is_fresh {
            self.column = indent.min(self.width / 2);
            self.out.push('\n');
            self.out += &" ".repeat(self.column);
            self.is_fresh = true;
        }
    }

    fn put(&mut self, text: &str, spaced: bool) {
        if spaced && !self.is_fresh {
            self.out.push(' ');
            self.column += 1;
        }
        self.out += text;
        self.column += width_of(text);
        self.is_fresh = false;
    }

    /// Whether the nodes fit on the line, with room for a sign after them.
    fn fits(&self, nodes: &[Node<'_>]) -> bool {
        let mut column = self.column;
        nodes.iter().all(|node| {
            column += usize::from(node.spaced) + width_of(node.text);
            column < self.width
        })
    }

    fn query(&mut self, nodes: &[Node<'_>], indent: usize) {
        if !is_query(nodes) {
            return self.expression(nodes, indent);
        }
        for clause in clauses(nodes) {
            self.new_line(indent);
            self.words(clause.keywords, indent);
            self.expression(clause.body, indent + INDENT);
        }
    }

    /// Each term on a line of its own, unless all fit. A list breaks after its commas.
    fn expression(&mut self, nodes: &[Node<'_>], indent: usize) {
        let is_flat = self.fits(nodes);
        for (number, term) in terms(nodes).enumerate() {
            if number > 0 && !is_flat {
                self.new_line(indent);
            }
            for (number, item) in term.split_inclusive(|node| node.text == ",").enumerate() {
                if number > 0 && item[0].spaced && !self.fits(item) {
                    self.new_line(indent);
                }
                self.words(item, indent);
            }
        }
    }

    /// Breaks at spaces, and within a parenthesis that is too wide.
    fn words(&mut self, nodes: &[Node<'_>], indent: usize) {
        for word in nodes.chunk_by(|_, node| !node.spaced) {
            let start = word.iter().take_while(|node| node.inner.is_none()).count();
            if word[0].spaced && !self.fits(&word[..start]) {
                self.new_line(indent);
            }
            for node in word {
                let is_small = node.text.len() < self.width / 4;
                match &node.inner {
                    Some(inner) if !is_small && !self.fits(std::slice::from_ref(node)) => {
                        // It ends under the start of the line that it begins on.
                        let line = self.out.rsplit('\n').next().unwrap_or_default();
                        let outer = line.len() - line.trim_start_matches(' ').len();
                        self.put("(", node.spaced);
                        self.new_line(outer + INDENT);
                        self.query(inner, outer + INDENT);
                        if node.is_closed() {
                            self.new_line(outer);
                            self.put(")", false);
                        }
                    }
                    Some(_) if !self.fits(std::slice::from_ref(node)) => {
                        self.new_line(indent);
                        self.put(node.text, false);
                    }
                    _ => self.put(node.text, node.spaced),
                }
            }
        }
    }
}
