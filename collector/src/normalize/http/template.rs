//! The notations in which routers write a route: `{id}`, `:id`, `<int:id>`, `[id]`, optional
//! groups and regular expressions, and OData's keys in brackets.

/// What a piece of notation stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation<'a> {
    /// A part that varies between requests.
    Placeholder,
    /// `:name`, which a pattern or a `?` may follow.
    Parameter,
    /// Has no fixed part and matches no identifier: a quantifier, a lookahead, `(.:format)`.
    Nothing,
    /// Punctuation that is written as given.
    Punctuation(&'a [u8]),
    /// The words of `(start|stop)`.
    Alternatives(&'a [u8]),
    /// The segments of `{name=projects/*/topics/*}`.
    Pattern(&'a [u8]),
    /// What is within the braces of Express's `{/:id}`.
    Optional(&'a [u8]),
    /// What is within the brackets of `Invoices(17)` or `search(q='a')`.
    Arguments(&'a [u8]),
    /// A bracket that is never closed, so that all the rest may be data.
    Unclosed,
    /// The `?` or `#` that ends the path.
    End,
}

/// What the notation read so far says about the rest of a route.
#[derive(Clone, Copy, Default)]
pub struct Parser {
    /// Whether it is a regular expression, in which `?` is a quantifier.
    is_regex: bool,
    /// Whether it has a placeholder, and so is not the URL of one request.
    pub is_template: bool,
}

impl Parser {
    /// Returns the notation that `rest` starts with, and its length. `before` is the byte before
    /// it, and `previous` any notation that ends with that byte.
    pub fn parse<'a>(
        &mut self,
        rest: &'a [u8],
        before: u8,
        previous: Option<Notation>,
    ) -> Option<(Notation<'a>, usize)> {
        use Notation::{Alternatives, End, Nothing, Parameter, Placeholder, Punctuation};
        let after_word = before.is_ascii_alphanumeric() || !before.is_ascii();
        let after_placeholder = matches!(previous, Some(Placeholder | Parameter | Alternatives(_)));
        let found = match rest {
            [b'?', ..] if self.is_regex => (Nothing, 1),
            [b'?'] | [b'?', b'/' | b'.' | b'(' | b'-' | b'$', ..]
                if after_placeholder || self.is_template && before == b')' =>
            {
                (Nothing, 1)
            }
            [b'?' | b'#', ..] => (End, 1),
            [b'*' | b'+', ..]
                if after_placeholder && (self.is_regex || previous == Some(Parameter)) =>
            {
                (Placeholder, 1)
            }
            [b'^', ..] if before == b'/' => {
                self.is_regex = true;
                (Punctuation(b"^"), 1)
            }
            [b'$'] if self.is_regex => (Punctuation(b"$"), 1),
            [b'.', b'*' | b'+', ..] if self.is_regex => (Placeholder, 2),
            [b'\\', b'd' | b'w' | b'S', b'+' | b'*' | b'{', ..] => {
                self.is_regex = true;
                (Placeholder, 2)
            }
            [b'\\', escaped, ..] if self.is_regex || self.is_template => match escaped {
                b'd' | b'w' | b'S' => (Placeholder, 2),
                b'A' | b'Z' | b'z' | b'b' => (Nothing, 2),
                b':' | b'(' | b')' | b'[' | b'{' | b'$' => (Punctuation(&rest[1..2]), 2),
                _ => (Nothing, 1),
            },
            [b':', b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] if b"/.-_(@~,{".contains(&before) => {
                (Parameter, 1 + name_len(&rest[1..]))
            }
            [b'{', ..] => enclosed(rest, b'}', braces),
            [b'<', ..] => enclosed(rest, b'>', |_| Placeholder),
            [b'[', ..] if self.is_regex || !after_word => {
                let (notation, len) = enclosed(rest, b']', |_| Placeholder);
                self.is_regex |= matches!(rest.get(len), Some(b'+' | b'*'));
                (notation, len)
            }
            [b'(', ..] => self.group(rest, previous == Some(Parameter)),
            [b')', ..] => (Punctuation(b")"), 1),
            _ => return None,
        };
        self.is_template |=
            self.is_regex || matches!(found.0, Placeholder | Parameter | Notation::Pattern(_));
        Some(found)
    }

    /// Reads what starts with a round bracket.
    fn group<'a>(&mut self, rest: &'a [u8], after_parameter: bool) -> (Notation<'a>, usize) {
        const RAILS_FORMAT: &[u8] = b"(.:format)";
        if rest.starts_with(RAILS_FORMAT) {
            self.is_template = true;
            return (Notation::Nothing, RAILS_FORMAT.len());
        }
        match &rest[1..] {
            // What is within an optional group is read like the rest of the route.
            [b'?', b':', ..] => {
                self.is_regex = true;
                return (Notation::Punctuation(b"("), 3);
            }
            [b'/' | b':', ..] | [b'.' | b'-', b':', ..] => return (Notation::Punctuation(b"("), 1),
            [b'?', b'P' | b'<' | b'!' | b'=' | b'i', ..]
            | [b'[' | b'\\', ..]
            | [b'.', b'*' | b'+', ..] => self.is_regex = true,
            [b'?', ..] => return (Notation::End, 1),
            _ => {}
        }
        if !self.is_regex && !after_parameter {
            return arguments(rest);
        }
        enclosed(rest, b')', |inner| {
            let pattern = match inner {
                [b'?', b'P', b'<', named @ ..] | [b'?', b'<', named @ ..]
                    if let [b'>', pattern @ ..] = &named[name_len(named)..] =>
                {
                    pattern
                }
                [b'?', ..] => return Notation::Nothing,
                _ => inner,
            };
            let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-|".contains(byte);
            match pattern.iter().all(is_plain) {
                true => Notation::Alternatives(pattern),
                false => Notation::Placeholder,
            }
        })
    }
}

/// The length of the run of letters, digits and underscores that `bytes` starts with.
pub fn name_len(bytes: &[u8]) -> usize {
    let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    bytes.iter().take_while(in_name).count()
}

/// Reads from the bracket that `rest` starts with to the `close` that matches it, and passes
/// what is between them to `classify`.
fn enclosed<'a>(
    rest: &'a [u8],
    close: u8,
    classify: impl FnOnce(&'a [u8]) -> Notation<'a>,
) -> (Notation<'a>, usize) {
    let (mut depth, mut at, mut in_class) = (0_usize, 0, false);
    while let Some(&byte) = rest.get(at) {
        match byte {
            b'\\' => at += 1,
            // Within a character class, as in `[^)]`, a round bracket is an ordinary character.
            b'[' | b']' if close == b')' => in_class = byte == b'[',
            _ if in_class => {}
            _ if byte == rest[0] => depth += 1,
            _ if byte == close && depth == 1 => return (classify(&rest[1..at]), at + 1),
            _ if byte == close => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    (Notation::Unclosed, rest.len())
}

/// What `{inner}` stands for.
fn braces(inner: &[u8]) -> Notation<'_> {
    let is_flat = !inner.contains(&b'{');
    let in_field = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.".contains(byte);
    match inner.split_at(inner.iter().take_while(in_field).count()) {
        // A URI template's query string, as in `{?page,per_page}`.
        ([], [b'?' | b'&' | b'#', ..]) => Notation::Nothing,
        _ if is_flat && matches!(inner, [b'/' | b'.' | b'-', ..]) && inner.contains(&b':') => {
            Notation::Optional(inner)
        }
        ([], [b'/', ..]) => Notation::Pattern(b"/*"),
        ([b'.', ..], []) => Notation::Pattern(b".*"),
        // Not `{controller=Home}`, which is a default.
        (field, [b'=', pattern @ ..])
            if is_flat && (field == b"name" || pattern.contains(&b'/')) =>
        {
            Notation::Pattern(pattern)
        }
        _ => Notation::Placeholder,
    }
}

/// Reads a list of arguments in round brackets. Those in quotes may hold any character.
fn arguments(rest: &[u8]) -> (Notation<'_>, usize) {
    let (mut depth, mut is_quoted) = (0_usize, false);
    for (at, &byte) in rest.iter().enumerate() {
        match byte {
            b'\'' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            b'(' => depth += 1,
            b')' if depth == 1 => return (Notation::Arguments(&rest[1..at]), at + 1),
            b')' => depth -= 1,
            b'?' | b'#' => break,
            _ => {}
        }
    }
    (Notation::Unclosed, rest.len())
}
