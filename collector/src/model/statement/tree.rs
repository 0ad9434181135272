//! A text as tokens within parentheses, and a query as clauses.

/// Deeper parentheses are plain tokens, which bounds the recursion.
const MAX_DEPTH: usize = 24;

/// The words that begin a clause. One that starts another stands after it.
const CLAUSES: [&str; 36] = [
    "SELECT DISTINCT",
    "SELECT",
    "WITH RECURSIVE",
    "WITH",
    "INSERT INTO",
    "UPDATE",
    "DELETE FROM",
    "FROM",
    "JOIN",
    "INNER JOIN",
    "CROSS JOIN",
    "LEFT JOIN",
    "LEFT OUTER JOIN",
    "RIGHT JOIN",
    "RIGHT OUTER JOIN",
    "FULL JOIN",
    "FULL OUTER JOIN",
    "SET",
    "VALUES",
    "WHERE",
    "GROUP BY",
    "HAVING",
    "WINDOW",
    "ORDER BY",
    "LIMIT",
    "FETCH",
    "FOR NO KEY UPDATE",
    "FOR UPDATE",
    "FOR SHARE",
    "UNION",
    "INTERSECT",
    "EXCEPT",
    "ON CONFLICT",
    "ON DUPLICATE KEY UPDATE",
    "DO UPDATE",
    "RETURNING",
];
/// The words that a query can begin with.
const VERBS: [&str; 6] = ["SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE"];

pub struct Node<'a> {
    /// A word, a quoted name or a sign; or a parenthesis with all that it holds.
    pub text: &'a str,
    /// Whether a space stands before it.
    pub spaced: bool,
    /// What a parenthesis holds.
    pub inner: Option<Vec<Node<'a>>>,
}

impl Node<'_> {
    /// Whether it is a parenthesis that ends. That of a cut text may not.
    pub fn is_closed(&self) -> bool {
        let last = self.inner.iter().flatten().last();
        self.text.len() > 1 && last.is_none_or(|last| end_of(last.text) != end_of(self.text))
    }

    pub fn is_name(&self) -> bool {
        (self.text).starts_with(|first: char| is_in_word(first) || matches!(first, '"' | '`'))
    }
}

fn end_of(text: &str) -> *const u8 {
    text.as_bytes().as_ptr_range().end
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The length of the token that `text` begins with.
fn token_len(text: &str) -> usize {
    let until = |end: char| text[1..].find(end).map_or(text.len(), |at| at + 2);
    match text.chars().next() {
        Some(quote @ ('"' | '`' | '\'')) => until(quote),
        Some(first) if is_in_word(first) => text.find(|c| !is_in_word(c)).unwrap_or(text.len()),
        first => first.map_or(0, char::len_utf8),
    }
}

pub fn parse(mut text: &str) -> Vec<Node<'_>> {
    parse_within(&mut text, 0)
}

/// Reads up to the end of the parenthesis that it is in.
fn parse_within<'a>(rest: &mut &'a str, depth: usize) -> Vec<Node<'a>> {
    let (mut nodes, mut too_deep) = (Vec::new(), 0);
    loop {
        let start = rest.trim_start_matches(' ');
        if start.is_empty() {
            return nodes;
        }
        let (spaced, mut inner) = (start.len() < rest.len(), None);
        let token;
        (token, *rest) = start.split_at(token_len(start));
        match token {
            "(" if depth < MAX_DEPTH => inner = Some(parse_within(rest, depth + 1)),
            "(" => too_deep += 1,
            ")" if too_deep > 0 => too_deep -= 1,
            ")" if depth > 0 => return nodes,
            _ => {}
        }
        nodes.push(Node {
            text: &start[..start.len() - rest.len()],
            spaced,
            inner,
        });
    }
}

/// Whether it is a query, or a statement with one in it, such as `EXPLAIN`.
pub fn is_query(nodes: &[Node<'_>]) -> bool {
    let is_select = |node: &Node<'_>| node.spaced && node.text == "SELECT";
    // A request such as `DELETE /cart` has a path after its method.
    let is_request = nodes.get(1).is_some_and(|second| second.text == "/");
    nodes.first().is_some_and(|first| {
        (VERBS.contains(&first.text) && !is_request)
            || first.inner.as_deref().is_some_and(is_query)
            || nodes.iter().any(is_select)
    })
}

pub struct Clause<'n, 'a> {
    /// Empty for what stands before the first clause.
    pub name: &'static str,
    /// The tokens of `name`.
    pub keywords: &'n [Node<'a>],
    pub body: &'n [Node<'a>],
}

/// The clause that begins at a node, if one does.
fn clause_at(nodes: &[Node<'_>], at: usize) -> Option<&'static str> {
    let is_keyword = nodes[at].text.starts_with(|c: char| c.is_ascii_uppercase());
    // As in `IS DISTINCT FROM`, `TIME WITH TIME ZONE` and `= VALUES(price)`.
    let is_within = at > 0
        && match nodes[at].text {
            "FROM" => nodes[at - 1].text == "DISTINCT",
            "WITH" => true,
            _ => !nodes[at].spaced || nodes[at - 1].text == "=",
        };
    let stands_here = |name: &&str| {
        let mut tokens = nodes[at..].iter().map(|node| node.text);
        name.split(' ').all(|word| tokens.next() == Some(word))
    };
    (is_keyword && !is_within).then(|| CLAUSES.into_iter().find(stands_here))?
}

/// All the nodes, in clauses. What is no query is one clause with no name.
pub fn clauses<'n, 'a>(nodes: &'n [Node<'a>]) -> Vec<Clause<'n, 'a>> {
    let (mut clauses, is_query) = (Vec::new(), is_query(nodes));
    let mut start = 0;
    while start < nodes.len() {
        let name_at = |at| clause_at(nodes, at).filter(|_| is_query);
        let name = name_at(start).unwrap_or("");
        let body = start + name.split_whitespace().count();
        let end = (body.max(start + 1)..nodes.len())
            .find(|&at| name_at(at).is_some())
            .unwrap_or(nodes.len());
        clauses.push(Clause {
            name,
            keywords: &nodes[start..body],
            body: &nodes[body..end],
        });
        start = end;
    }
    clauses
}
