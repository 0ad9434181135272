//! Shortens a statement by leaving out what statements have in common, such as lists of columns.

use std::borrow::Cow;

use ahash::{AHashMap, AHashSet};

use super::tree::{Clause, Node, clauses, is_query, parse};
use crate::model::human::{cut, width_of};

/// A list of so many bytes is kept at every level: `COUNT(*)` says what a statement is for.
const SHORT_LIST: usize = 20;

const CUT_END: usize = 12;

/// Each level also leaves out what those before it do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    /// Needless quotes, and the table before each column if there is only one.
    Quotes,
    /// All but the first two of a list of columns.
    ListEnds,
    /// All but the first.
    ListSeconds,
    /// Lists of columns, the conditions of joins, and the table before each column.
    Lists,
    Joins,
}

const LEVELS: [Level; 5] = [
    Level::Quotes,
    Level::ListEnds,
    Level::ListSeconds,
    Level::Lists,
    Level::Joins,
];

/// The text within `width` columns, with `…` wherever something is left out.
pub fn abridge(text: &str, width: usize) -> Cow<'_, str> {
    if width_of(text) <= width {
        return text.into();
    }
    let nodes = parse(text);
    let mut short = Cow::Borrowed(text);
    for level in LEVELS.into_iter().filter(|_| is_query(&nodes)) {
        short = Writer::write(&nodes, level).into();
        if width_of(&short) <= width {
            break;
        }
    }
    cut(&short, width).into()
}

/// Abridges the texts of a table. Those that would then look alike show where they differ.
pub fn tell_apart(texts: &[(&str, usize)]) -> Vec<String> {
    let abridged = (texts.iter()).map(|&(text, width)| abridge(text, width).into_owned());
    let mut short = Vec::from_iter(abridged);
    let mut alike = AHashMap::<&str, Vec<usize>>::new();
    for (at, text) in short.iter().enumerate() {
        // A difference in the last few letters before a cut is too little to read.
        let end = text
            .len()
            .saturating_sub(if text.ends_with('…') { CUT_END } else { 0 });
        alike
            .entry(&text[..text.floor_char_boundary(end)])
            .or_default()
            .push(at);
    }
    for rows in Vec::from_iter(alike.into_values()) {
        let distinct = AHashSet::from_iter(rows.iter().map(|&at| texts[at].0));
        if distinct.len() < 2 {
            continue;
        }
        let forms = distinct_forms(distinct);
        let mut sorted = Vec::from_iter(forms.values().map(String::as_str));
        sorted.sort_unstable();
        for at in rows {
            let (form, width) = (&*forms[texts[at].0], texts[at].1);
            // The text that shares the longest start with it is one of its neighbours in order.
            let place = sorted.partition_point(|other| *other < form);
            let neighbours = [place.wrapping_sub(1), place + 1].map(|at| sorted.get(at));
            let shared = |other: &&str| {
                let pairs = form.bytes().zip(other.bytes());
                pairs.take_while(|(a, b)| a == b).count()
            };
            let differs = neighbours.into_iter().flatten().map(shared).max();
            short[at] = around(&short[at], form, differs.unwrap_or(0), width);
        }
    }
    short
}

/// Each text at the highest level at which no two are the same.
fn distinct_forms(texts: AHashSet<&str>) -> AHashMap<&str, String> {
    let trees = Vec::from_iter(texts.iter().map(|&text| (text, parse(text))));
    let at_level = |level| {
        let forms = (trees.iter()).map(|(text, nodes)| (*text, Writer::write(nodes, level)));
        Some(AHashMap::from_iter(forms))
            .filter(|forms| AHashSet::from_iter(forms.values()).len() == texts.len())
    };
    (LEVELS.into_iter().rev().find_map(at_level))
        .unwrap_or_else(|| texts.iter().map(|&text| (text, text.into())).collect())
}

/// The start of `short`, and then `form` from a little before the byte at which it `differs`.
fn around(short: &str, form: &str, differs: usize, width: usize) -> String {
    let differs = form.floor_char_boundary(differs);
    let earliest = form.floor_char_boundary(differs.saturating_sub(width / 4));
    let word = form[earliest..differs].find(' ');
    let from = word.map_or(earliest, |at| earliest + at + 1);
    let end = cut(&form[from..], width.div_ceil(2));
    match from + width_of(&end) < width {
        true => cut(form, width),
        false => {
            let start = cut(short, width.saturating_sub(width_of(&end) + 2));
            let start = start.trim_end_matches('…');
            // A piece of a keyword, as in `SELECT … F`, says nothing.
            let is_whole = short[start.len()..].starts_with([' ', '…']) || short == start;
            let start = match start.rsplit_once(' ') {
                Some((before, last))
                    if !is_whole && last.bytes().all(|byte| byte.is_ascii_uppercase()) =>
                {
                    before
                }
                _ => start,
            };
            let start = start.strip_suffix('…').unwrap_or(start);
            cut(&format!("{start}… {end}"), width)
        }
    }
}

struct Writer {
    out: String,
    level: Level,
    keeps_tables: bool,
}

/// Whether the node at `at` is a name that a dot and a column follow.
fn is_qualifier(nodes: &[Node<'_>], at: usize) -> bool {
    let next = nodes.get(at + 1..at + 3);
    nodes[at].is_name() && next.is_some_and(|next| next[0].text == "." && !next[1].spaced)
}

fn count_qualifiers<'a>(nodes: &[Node<'a>], found: &mut AHashSet<&'a str>) {
    for (at, node) in nodes.iter().enumerate() {
        found.extend(is_qualifier(nodes, at).then_some(node.text));
        count_qualifiers(node.inner.as_deref().unwrap_or_default(), found);
    }
}

fn unquoted(token: &str) -> &str {
    let name = token.trim_matches(['"', '`']);
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || c == '_');
    match is_plain && !name.is_empty() {
        true => name,
        false => token,
    }
}

impl Writer {
    fn write(nodes: &[Node<'_>], level: Level) -> String {
        let mut qualifiers = AHashSet::new();
        if level < Level::Lists {
            count_qualifiers(nodes, &mut qualifiers);
        }
        let mut writer = Self {
            out: String::new(),
            level,
            keeps_tables: qualifiers.len() > 1,
        };
        writer.query(nodes);
        writer.out
    }

    fn token(&mut self, text: &str, spaced: bool) {
        if spaced && !self.out.ends_with(['(', ' ']) {
            self.out.push(' ');
        }
        self.out += text;
    }

    fn omit(&mut self) {
        if !self.out.ends_with('…') {
            self.token("…", true);
        }
    }

    fn query(&mut self, nodes: &[Node<'_>]) {
        clauses(nodes).iter().for_each(|clause| self.clause(clause));
    }

    fn clause(&mut self, clause: &Clause<'_, '_>) {
        let (name, body) = (clause.name, clause.body);
        let is_join = name.ends_with("JOIN");
        if is_join && self.level >= Level::Lists {
            if self.level >= Level::Joins {
                return self.omit();
            }
            let table = body.iter().take_while(|node| node.text != "ON").count();
            self.token("JOIN", true);
            self.expression(&body[..table], true);
            return self.omit();
        }
        self.expression(clause.keywords, true);
        match (name, body) {
            ("SELECT" | "SELECT DISTINCT" | "GROUP BY" | "RETURNING", _) => self.list(body, 0),
            // What is set first often tells two updates of a table apart.
            ("SET" | "ON DUPLICATE KEY UPDATE", _) => self.list(body, 1),
            ("INSERT INTO", [table @ .., last]) if last.inner.is_some() => {
                self.expression(table, true);
                self.token("(", last.spaced);
                self.list(last.inner.as_deref().unwrap_or_default(), 0);
                self.out.push(')');
            }
            // Django puts the whole of a condition in parentheses.
            ("WHERE" | "HAVING", [only]) if only.inner.is_some() => {
                self.out.push(' ');
                self.query(only.inner.as_deref().unwrap_or_default());
            }
            ("FROM" | "UPDATE" | "DELETE FROM" | "INSERT INTO", _) => self.expression(body, true),
            _ => self.expression(body, is_join && self.keeps_tables),
        }
    }

    /// Keeps at least `least` items.
    fn list(&mut self, nodes: &[Node<'_>], least: usize) {
        let start = self.out.len();
        self.expression(nodes, false);
        let kept = match self.level {
            Level::Quotes => return,
            Level::ListEnds => 2,
            Level::ListSeconds => 1,
            Level::Lists | Level::Joins => least,
        };
        let mut commas = (0..nodes.len()).filter(|&at| nodes[at].text == ",");
        let end = kept
            .checked_sub(1)
            .map_or(Some(0), |last| commas.nth(last).map(|at| at + 1));
        if let Some(end) = end.filter(|_| self.out.len() - start > SHORT_LIST) {
            self.out.truncate(start);
            self.expression(&nodes[..end], false);
            self.omit();
        }
    }

    fn expression(&mut self, nodes: &[Node<'_>], keeps_qualifiers: bool) {
        let (mut at, mut spaced) = (0, false);
        while let Some(node) = nodes.get(at) {
            spaced |= node.spaced;
            if !(keeps_qualifiers || self.keeps_tables) && is_qualifier(nodes, at) {
                at += 2;
                continue;
            }
            match &node.inner {
                Some(inner) => {
                    self.token("(", spaced);
                    self.query(inner);
                    self.out.extend(node.is_closed().then_some(')'));
                }
                None => self.token(unquoted(node.text), spaced),
            }
            (at, spaced) = (at + 1, false);
        }
    }
}
