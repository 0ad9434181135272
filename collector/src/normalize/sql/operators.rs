//! Operators and signs, and the placeholders that look like them: `?`, `:name`, `@name`, `%s`.

use super::Engine;
use super::block::is_name_byte;
use super::kind::Kind;
use super::level::Level;
use super::statement::Mode;
use super::writer::Writer;
use crate::normalize::word_set::WordSet;

/// Types that can precede a literal and have no `%` operator, so `date %s` is a placeholder.
static LITERAL_TYPES: WordSet<64> = WordSet::new(
    "bool boolean bytea char cidr date inet json jsonb text time timestamp timestamptz timetz \
     uuid varchar",
);

/// The bytes that PostgreSQL's operators are made of.
fn is_operator_byte(byte: u8) -> bool {
    matches!(byte, b'+' | b'-' | b'*' | b'/' | b'<' | b'>' | b'=') || is_non_arithmetic(byte)
}

/// The bytes that let a PostgreSQL operator end in `+` or `-`.
fn is_non_arithmetic(byte: u8) -> bool {
    matches!(
        byte,
        b'~' | b'!' | b'@' | b'#' | b'%' | b'^' | b'&' | b'|' | b'`' | b'?'
    )
}

/// The length of the `%s` or `%(name)s` that `bytes` starts with. psycopg also takes `b` and `t`.
fn percent_placeholder(bytes: &[u8]) -> Option<usize> {
    let mut rest = bytes.strip_prefix(b"%")?;
    if let Some(name) = rest.strip_prefix(b"(") {
        let in_name = |&&byte: &&u8| is_name_byte(byte) || byte == b'-';
        rest = name[name.iter().take_while(in_name).count()..].strip_prefix(b")")?;
    }
    let [b's' | b'b' | b't', rest @ ..] = rest else {
        return None;
    };
    let ends = !rest.first().is_some_and(|&byte| is_name_byte(byte));
    ends.then_some(bytes.len() - rest.len())
}

/// The length of the `@name` that `bytes` starts with, as .NET and Go programs write them. Before
/// a call or a qualified name, the `@` is PostgreSQL's absolute value.
fn at_placeholder(bytes: &[u8]) -> Option<usize> {
    let [b'@', b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] = bytes else {
        return None;
    };
    let len = 1 + bytes[1..]
        .iter()
        .take_while(|&&byte| is_name_byte(byte))
        .count();
    // A quote would make the name the prefix of a string.
    (!matches!(bytes.get(len), Some(b'(' | b'.' | b'\'' | b'&'))).then_some(len)
}

/// The length of the MySQL or SQLite operator that `bytes` starts with.
fn fixed_operator(bytes: &[u8]) -> usize {
    match bytes {
        [b'<', b'=', b'>', ..] | [b'-', b'>', b'>', ..] => 3,
        [b'<' | b'>' | b'!' | b'=' | b':', b'=', ..]
        | [b'<' | b'-' | b'>', b'>', ..]
        | [b'<', b'<', ..]
        | [b'|', b'|', ..]
        | [b'&', b'&', ..] => 2,
        _ => 1,
    }
}

impl Writer<'_> {
    /// Reads the rest of the token that a symbol starts, and writes it.
    #[inline(never)]
    pub fn symbol(&mut self) {
        let bytes = &self.lexer.input[self.lexer.start..];
        if let Some(len) = self.placeholder(bytes) {
            self.lexer.at = self.lexer.start + len;
            if bytes[..len] == *b"?" && self.is_jsonb_operator() {
                self.text.push(b" ?");
                self.prev = Kind::Operator;
                return;
            }
            return self.value(Kind::Value);
        }
        let len = match (bytes, self.engine()) {
            ([b':', b':' | b'=', ..], Engine::Postgres) => 2,
            (_, Engine::Postgres) => self.postgres_operator(bytes),
            _ => fixed_operator(bytes),
        };
        self.lexer.at = self.lexer.start + len;
        if bytes[..len] == *b"::" && self.drop_cast_operator() {
            return;
        }
        let space = self.prev.needs_space();
        let (space, kind) = match &bytes[..len] {
            [sign @ (b'+' | b'-')] if !self.prev.ends_value() => return self.sign(*sign),
            b"::" => (false, Kind::Cast),
            b":" if self.nesting.level == Level::Subscript => (false, Kind::UnspacedOperator),
            b":" => (false, Kind::Operator),
            b"@" if self.engine() == Engine::Mysql => {
                (space && !self.prev.ends_value(), Kind::UnspacedOperator)
            }
            b"~" | b"!" if !self.prev.ends_value() => (space, Kind::UnspacedOperator),
            b"{" => (space, Kind::UnspacedOperator),
            b"}" => (false, Kind::Close),
            _ => (space || self.prev == Kind::Sign, Kind::Operator),
        };
        match bytes[..len] {
            [only] => self.text.push_spaced(space, &[only]),
            [first, second] => self.text.push_spaced(space, &[first, second]),
            ref long => {
                self.text.push_spaced(space, b"");
                self.text.push(long);
            }
        }
        self.prev = kind;
    }

    /// Writes a unary sign, which [`value`](Self::value) removes if a literal follows.
    fn sign(&mut self, sign: u8) {
        let repeated = self.prev == Kind::Sign;
        // `- -x` must not become a comment.
        self.text
            .push_spaced(repeated || self.prev.needs_space(), &[sign]);
        if !repeated {
            self.signs_start = self.text.len() - 1;
        }
        self.prev = Kind::Sign;
        // Any further signs are written here, which is faster than through the lexer.
        let end = match self.engine() {
            Engine::Postgres => self.signs_end,
            _ => usize::MAX,
        };
        while self.lexer.at < end {
            match self.lexer.rest() {
                [b'-', b'-' | b'>', ..] => break,
                [sign @ (b'+' | b'-'), ..] => self.text.push(&[b' ', *sign]),
                _ => break,
            }
            self.lexer.at += 1;
        }
    }

    /// The length of the placeholder that `bytes` starts with.
    fn placeholder(&self, bytes: &[u8]) -> Option<usize> {
        let after_value = self.prev.ends_value() && self.prev != Kind::Keyword;
        match bytes {
            // jsonb's and geometry's operators. A lone `?` is written the same either way.
            [b'?', b'|' | b'&' | b'#' | b'-' | b'?', ..] if after_value => {
                bytes.starts_with(b"?--").then_some(1)
            }
            [b'?', ..] => Some(self.lexer.run_end(self.lexer.at, |b| b.is_ascii_digit()))
                .map(|end| end - self.lexer.start),
            [b':', first, ..]
                if is_name_byte(*first) && *first != b'$' && self.colon_starts_placeholder() =>
            {
                Some(self.lexer.run_end(self.lexer.at, is_name_byte) - self.lexer.start)
                    .filter(|&len| bytes.get(len) != Some(&b'\''))
            }
            [b'@', ..] if self.engine() == Engine::Postgres && !after_value => {
                at_placeholder(bytes)
            }
            [b'%', ..] => percent_placeholder(bytes)
                .filter(|_| !after_value || LITERAL_TYPES.contains(self.last_word())),
            _ => None,
        }
    }

    /// Whether the lone `?` just read is PostgreSQL's operator, so that a value follows it.
    fn is_jsonb_operator(&self) -> bool {
        self.engine() == Engine::Postgres
            && self.mode == Mode::Query
            && self.prev > Kind::Function
            && !matches!(
                self.last_word(),
                b"date" | b"time" | b"timestamp" | b"timestamptz"
            )
    }

    /// Whether `:name` is a placeholder here, and not part of a slice, a JSON pair or a label.
    fn colon_starts_placeholder(&self) -> bool {
        if self.nesting.level == Level::Subscript {
            return !self.prev.ends_value() && self.prev != Kind::Open;
        }
        match self.engine() {
            Engine::Postgres => self.prev != Kind::String,
            _ => self.prev != Kind::Name || self.lexer.byte(self.lexer.start - 1) == b' ',
        }
    }

    /// The length of the operator that `bytes` starts with. As in the server, it is the longest
    /// run that opens no comment, less any signs at its end.
    fn postgres_operator(&mut self, bytes: &[u8]) -> usize {
        if self.lexer.start < self.signs_end || !is_operator_byte(bytes[0]) {
            return 1;
        }
        let continues = |at: &usize| match &bytes[*at..] {
            [b'-', b'-', ..] | [b'/', b'*', ..] => false,
            [b'?', ..] => matches!(&bytes[..*at], b"@" | b"?"),
            // In `<@a`, `@@a` and `^@a`, the `@` belongs to the operator.
            rest @ [b'@', ..] if !matches!(bytes[*at - 1], b'<' | b'@' | b'^') => {
                at_placeholder(rest).is_none()
            }
            rest @ [b'%', ..] => percent_placeholder(rest).is_none(),
            rest => is_operator_byte(rest[0]),
        };
        let len = 1 + (1..bytes.len()).take_while(continues).count();
        let signs = bytes[1..len].iter().rev();
        let stem = &bytes[..len - signs.take_while(|byte| b"+-".contains(byte)).count()];
        // The server would read `!=-` as one operator, but none exists, so the `-` is a sign.
        let standard = matches!(stem, b"!=" | b"%" | b"^" | b"&" | b"|" | b"||");
        if !standard && stem.iter().any(|&byte| is_non_arithmetic(byte)) {
            return len;
        }
        // Without this, each sign of a long run would read all the others again.
        self.signs_end = self.lexer.start + len;
        stem.len()
    }
}
