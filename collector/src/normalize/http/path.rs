//! Writes a path, which is either the URL of one request or a router's template. Its fixed
//! parts stay, and each identifier and placeholder becomes `?`.

use super::identifier::{identifier_ending, is_data, is_numeric_version};
use super::template::{Notation, Parser, name_len};
use crate::normalize::text::Text;

/// Appends the normal form of `path`. If it `is_cut`, its last segment is left out, because the
/// start of an identifier can look like a word.
pub fn write(path: &[u8], is_cut: bool, text: &mut Text) {
    let start = text.len();
    let mut writer = PathWriter::new(text, false);
    let mut is_complete = writer.write(path);
    // Only the whole path tells whether it is a template, whose words are judged leniently.
    if writer.parser.is_template && writer.has_hidden {
        text.truncate(start);
        writer = PathWriter::new(text, true);
        is_complete = writer.write(path);
    }
    if is_cut && !is_complete {
        writer.text.truncate(writer.segment_start);
    }
}

struct PathWriter<'a> {
    text: &'a mut Text,
    parser: Parser,
    /// Whether the path is known to be written by a programmer.
    is_lenient: bool,
    /// Whether anything has been hidden as an identifier.
    has_hidden: bool,
    /// Where in the text the current segment starts.
    segment_start: usize,
    /// Whether a part of the current segment is a user's data, which hides all of it.
    is_segment_data: bool,
}

impl<'a> PathWriter<'a> {
    fn new(text: &'a mut Text, is_lenient: bool) -> Self {
        Self {
            segment_start: text.len(),
            text,
            parser: Parser::default(),
            is_lenient,
            has_hidden: false,
            is_segment_data: false,
        }
    }

    /// Writes `path` up to any query string or fragment, and returns whether there was one.
    fn write(&mut self, path: &[u8]) -> bool {
        self.is_lenient |= is_rpc_call(path);
        let has_query = self.parts(path);
        self.end_segment();
        has_query
    }

    fn parts(&mut self, path: &[u8]) -> bool {
        // The fixed text that is yet to be written starts at `start`.
        let (mut start, mut at, mut previous) = (0, 0, None);
        while let Some(skipped) = path[at..].iter().position(u8::is_ascii_punctuation) {
            at += skipped;
            let (fixed, rest) = (&path[start..at], &path[at..]);
            let before = match path[..at] {
                // Google's wildcard, as in `projects/-:search`, counts as a word.
                [.., b'/', b'-'] => b'a',
                [.., byte] => byte,
                [] => b'/',
            };
            let adjacent = previous.filter(|_| fixed.is_empty());
            let (notation, len) = match rest[0] {
                b'/' => (Notation::Punctuation(b"/"), 1),
                // Matrix parameters such as `;jsessionid=…` are dropped, like a query string.
                b';' => {
                    let end = memchr::memchr3(b'/', b'?', b'#', rest);
                    (Notation::Nothing, end.unwrap_or(rest.len()))
                }
                _ if let Some(found) = self.parser.parse(rest, before, adjacent) => found,
                _ => {
                    at += 1;
                    continue;
                }
            };
            match (notation, fixed) {
                // In `@{user}` and `color={color}`, the sign belongs to the route.
                (
                    Notation::Placeholder | Notation::Parameter,
                    [word @ .., sign @ (b'@' | b'=' | b'+')],
                ) => {
                    self.fixed(word);
                    self.text.push(&[*sign]);
                }
                _ => self.fixed(fixed),
            }
            if notation == Notation::End {
                return true;
            }
            self.notation(notation, before.is_ascii_alphanumeric());
            at += len;
            (start, previous) = (at, Some(notation));
        }
        self.fixed(&path[start..]);
        false
    }

    fn notation(&mut self, notation: Notation, after_word: bool) {
        match notation {
            Notation::Placeholder | Notation::Parameter => self.placeholder(),
            Notation::Nothing | Notation::End => {}
            Notation::Unclosed => self.is_segment_data = true,
            Notation::Punctuation(b"/") => self.slash(),
            Notation::Punctuation(punctuation) => self.text.push(punctuation),
            Notation::Alternatives(words) => self.bracketed(|writer| writer.fixed(words)),
            Notation::Optional(inner) => self.bracketed(|writer| _ = writer.parts(inner)),
            Notation::Arguments(list) => {
                self.bracketed(|writer| writer.arguments(list, after_word))
            }
            Notation::Pattern(pattern) => {
                for (index, segment) in pattern.split(|&byte| byte == b'/').enumerate() {
                    if index > 0 {
                        self.slash();
                    }
                    let wildcard = segment.strip_suffix(b"**").or(segment.strip_suffix(b"*"));
                    self.fixed(wildcard.unwrap_or(segment));
                    if wildcard.is_some() {
                        self.placeholder();
                    }
                }
            }
        }
    }

    /// Writes what is within round brackets. Directly `after_word` they hold OData's keys, whose
    /// names stay and whose values are hidden. Elsewhere they may hold a word, as in `/(admin)`.
    fn arguments(&mut self, list: &[u8], after_word: bool) {
        if !after_word && !list.iter().any(|byte| b"/{'".contains(byte)) {
            return self.fixed(list);
        }
        let mut is_quoted = false;
        let arguments = list.split(|&byte| {
            is_quoted ^= byte == b'\'';
            byte == b',' && !is_quoted
        });
        for (index, argument) in arguments
            .filter(|argument| !argument.is_empty())
            .enumerate()
        {
            // Base64 may end with `=`, and what precedes that is not a name.
            if let (name @ [_, ..], [b'=', value, ..]) = argument.split_at(name_len(argument))
                && *value != b'='
            {
                self.text.push_prefix(false, b",", index.min(1));
                self.fixed(name);
                self.text.push(b"=");
            }
            self.placeholder();
        }
    }

    fn bracketed(&mut self, write: impl FnOnce(&mut Self)) {
        self.text.push(b"(");
        write(self);
        self.text.push(b")");
    }

    /// Writes text that has no notation, unless it is an identifier or data.
    fn fixed(&mut self, fixed: &[u8]) {
        if fixed.is_empty() {
            return;
        }
        if is_data(fixed) {
            self.is_segment_data = true;
        } else if self.is_lenient && self.expects_version() && is_numeric_version(fixed) {
            self.text.push(fixed);
        } else if let Some(ending) = identifier_ending(fixed, self.is_lenient) {
            self.has_hidden = true;
            self.placeholder();
            self.text.push(ending);
        } else {
            self.text.push_unvalidated(fixed);
        }
    }

    /// Whether the path's first segment comes next, or the one after `api` or `rest`.
    fn expects_version(&self) -> bool {
        let written = self.text.as_bytes();
        matches!(written, b"/" | [.., b' ', b'/'])
            || written.ends_with(b"api/")
            || written.ends_with(b"rest/")
    }

    fn placeholder(&mut self) {
        if !self.text.as_bytes().ends_with(b"?") {
            self.text.push(b"?");
        }
    }

    fn slash(&mut self) {
        self.end_segment();
        self.text.push(b"/");
        self.segment_start = self.text.len();
    }

    fn end_segment(&mut self) {
        if std::mem::take(&mut self.is_segment_data) {
            self.text.truncate(self.segment_start);
            self.text.push(b"?");
        }
    }
}

/// Whether `path` ends with `package.Service/Method`, as in gRPC, Connect and Twirp.
fn is_rpc_call(path: &[u8]) -> bool {
    let mut segments = path.rsplit(|&byte| byte == b'/');
    let (Some(method), Some(service)) = (segments.next(), segments.next()) else {
        return false;
    };
    let name = service
        .rsplit(|&byte| byte == b'.')
        .next()
        .unwrap_or(service);
    matches!((service, name), ([b'a'..=b'z', ..], [b'A'..=b'Z', _, ..]))
        && name.iter().any(u8::is_ascii_lowercase)
        && method.first().is_some_and(u8::is_ascii_alphabetic)
        && name_len(method) == method.len()
}
