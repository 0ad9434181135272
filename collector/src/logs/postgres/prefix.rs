//! The start of a line of the server's log: `log_line_prefix`, and the severity after it.
//!
//! Unless the user gives the prefix, its fields are known by their form (a time, `[pid]`,
//! `user@database`, a session id, a SQLSTATE) or by a name before them, as in `db=shop`.

use super::{Severity, Template, is_sqlstate};
use crate::logs::time::is_date_time;
use crate::logs::{Calendar, number, scaled, split_once};
use crate::model::error_name;
use crate::sys::clock::SECOND;

const MAX_PREFIX: usize = 1024;
/// The server cuts an application's name to 63 bytes, and may then escape each.
const MAX_APPLICATION: usize = 4 * 63;

/// What a line's start says, and the text after it.
#[derive(Default)]
pub struct Fields<'a> {
    pub time_ns: u64,
    pub pid: u32,
    /// User, database and application.
    pub who: [&'a [u8]; 3],
    pub code: &'a [u8],
    pub query_id: &'a [u8],
    pub severity: Severity,
    pub text: &'a [u8],
    /// It has a word that could be a user or a database.
    pub has_unnamed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Key {
    User,
    Database,
    Application,
    Pid,
    Code,
    QueryId,
}

#[inline]
fn key_named(word: &[u8]) -> Option<Key> {
    Some(match word {
        b"user" | b"usr" | b"u" | b"username" | b"user_name" | b"role" | b"USER" | b"User" => {
            Key::User
        }
        b"db" | b"database" | b"d" | b"dbname" | b"database_name" | b"datname" | b"DB"
        | b"Database" => Key::Database,
        b"app" | b"application" | b"a" | b"appname" | b"app_name" | b"application_name"
        | b"appli" | b"APP" => Key::Application,
        b"pid" | b"p" | b"PID" => Key::Pid,
        b"sql_error_code" | b"sqlstate" | b"e" | b"code" | b"state" | b"err" | b"error"
        | b"errcode" => Key::Code,
        b"queryid" | b"query_id" | b"qid" | b"Q" => Key::QueryId,
        _ => return None,
    })
}

/// Letters, digits, `_`, `.`, `$`, and all that is not ASCII.
static IN_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([true; 256], 0_u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$');
        byte += 1;
    }
    table
};

#[inline]
fn in_word(byte: u8) -> bool {
    IN_WORD[usize::from(byte)]
}

#[inline]
fn word_len(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|&&byte| in_word(byte)).count()
}

/// The length of a user's or a database's name, which may have hyphens.
#[inline]
fn name_len(bytes: &[u8]) -> usize {
    let len = bytes
        .iter()
        .take_while(|&&byte| in_word(byte) || matches!(byte, b'-' | b'@'))
        .count();
    // The severity may follow it with no space, or after a hyphen.
    let severity = (bytes[len..].starts_with(b":  ")).then(|| severity_ending(&bytes[..len]));
    let name = &bytes[..len - severity.flatten().map_or(0, |(_, len)| len)];
    name.len() - usize::from(name.ends_with(b"-"))
}

/// The severity that a word ends in, and its length.
fn severity_ending(word: &[u8]) -> Option<(Severity, usize)> {
    let endings =
        (3..=word.len().min(9)).map(|len| (Severity::named(&word[word.len() - len..]), len));
    { endings }.find(|(severity, _)| *severity != Severity::Unknown)
}

/// The severity that `bytes` begin with, and the text after it.
#[inline]
pub(super) fn severity_at(bytes: &[u8]) -> Option<(Severity, &[u8])> {
    let (word, rest) = bytes.split_at(word_len(bytes));
    let severity = Severity::named(word);
    match rest.strip_prefix(b": ")? {
        [b' ', text @ ..] if severity != Severity::Unknown => Some((severity, text)),
        // Some tools squeeze the two spaces into one.
        text if severity != Severity::Unknown => Some((severity, text)),
        [b' ', text @ ..]
            if word.len() > 2
                && !word
                    .iter()
                    .any(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit()) =>
        {
            Some((severity, text))
        }
        _ => None,
    }
}

pub struct Prefix {
    template: Option<Template>,
    /// What follows the application, such as `,client=`. A client can choose its name, and so put
    /// in it what looks like the end of the prefix.
    after_application: Vec<u8>,
    /// The first number in brackets has been 0, so it is `%x` and no pid.
    begins_with_xid: bool,
}

impl Prefix {
    pub fn new(template: Option<Template>) -> Self {
        Self {
            template,
            after_application: Vec::new(),
            begins_with_xid: false,
        }
    }

    /// Whether only PostgreSQL would have written this line.
    pub fn recognises(&mut self, line: &[u8], calendar: &Calendar) -> bool {
        let fields = self.read(line, &mut calendar.clone());
        fields.is_some_and(|fields| {
            let has_two_spaces = line[..line.len() - fields.text.len()].ends_with(b"  ");
            match fields.severity {
                Severity::Unknown => fields.time_ns > 0,
                _ => has_two_spaces || fields.text.starts_with(b"duration: "),
            }
        })
    }

    /// `None` if the line does not begin a part of a message.
    #[inline]
    pub fn read<'a>(&mut self, line: &'a [u8], calendar: &mut Calendar) -> Option<Fields<'a>> {
        match &self.template {
            Some(template) => template.read(line, calendar),
            None => self.guess(line, calendar),
        }
    }

    #[inline]
    fn guess<'a>(&mut self, line: &'a [u8], calendar: &mut Calendar) -> Option<Fields<'a>> {
        let (mut fields, mut rest) = (Fields::default(), line);
        // A number that stands alone may be the pid, if nothing else is.
        let (mut likely_pid, mut line_or_pid, mut has_bracketed) = (0, 0, false);
        loop {
            let gap = rest.iter().take_while(|&&byte| !in_word(byte)).count();
            let before = gap.checked_sub(1).map_or(0, |last| rest[last]);
            rest = &rest[gap..];
            if rest.is_empty() || line.len() - rest.len() > MAX_PREFIX {
                return None;
            }
            if is_date_time(rest)
                && let Some((time_ns, after)) = calendar.date_time(rest)
            {
                // The other time that a prefix can have is the session's start.
                (fields.time_ns, rest) = (fields.time_ns.max(time_ns), after);
                continue;
            }
            let (word, after) = rest.split_at(word_len(rest));
            if let [b':', b' ', ..] = after {
                let glued = || severity_ending(word).zip(after.strip_prefix(b":  "));
                let found =
                    severity_at(rest).filter(|(severity, _)| *severity != Severity::Unknown);
                let found = found.or_else(|| glued().map(|((severity, _), text)| (severity, text)));
                if let Some(found) = found.or_else(|| severity_at(rest)) {
                    (fields.severity, fields.text) = found;
                    let mut pids = [fields.pid, likely_pid, line_or_pid].into_iter();
                    fields.pid = pids.find(|&pid| pid != 0).unwrap_or(0);
                    return Some(fields);
                }
            }
            let value = match after {
                [b'=', value @ ..] | [b' ', b'=', b' ', value @ ..] => Some(value),
                [b':', value @ ..] if word.len() > 1 && key_named(word).is_some() => {
                    Some(value.trim_ascii_start())
                }
                _ => None,
            };
            rest = match (value, number(word)) {
                (Some(value), _) => self.named(key_named(word), value, &mut fields),
                (_, Some((pid, [])))
                    if before == b'[' && after.starts_with(b"]") && word != b"00000" =>
                {
                    let is_first = !std::mem::replace(&mut has_bracketed, true);
                    self.begins_with_xid |= is_first && pid == 0;
                    match fields.pid {
                        0 if is_first && self.begins_with_xid => {}
                        0 => fields.pid = pid as u32,
                        _ => note_code(word, &mut fields),
                    }
                    after
                }
                // `[%l-1]`, unless it is `[%p-%l]` on a session's first line.
                (_, Some((number, []))) if before == b'[' && after.starts_with(b"-1]") => {
                    line_or_pid = number as u32;
                    &after[3..]
                }
                (_, Some((pid, []))) if !after.starts_with(b"@") => {
                    match likely_pid + fields.pid {
                        0 if before != b'(' => likely_pid = pid as u32,
                        _ => note_code(word, &mut fields),
                    }
                    after
                }
                _ => unnamed(rest, word.len(), &mut fields, &mut likely_pid),
            };
        }
    }

    /// Reads the value after a name, and returns what follows it.
    #[inline]
    fn named<'a>(&mut self, key: Option<Key>, rest: &'a [u8], fields: &mut Fields<'a>) -> &'a [u8] {
        let (value, after) = match (rest, key) {
            _ if key.is_none() && is_date_time(rest.strip_prefix(b"\"").unwrap_or(rest)) => {
                return rest;
            }
            ([quote @ (b'"' | b'\''), inside @ ..], _) => {
                split_once(inside, &[*quote]).unwrap_or((b"", inside))
            }
            ([b'[', ..], _) if rest.starts_with(b"[unknown]") || key.is_none() => (
                &b""[..],
                split_once(rest, b"]").map_or(rest, |(_, after)| after),
            ),
            (_, Some(Key::Application)) => rest.split_at(self.application_len(rest)),
            _ => rest.split_at(name_len(rest)),
        };
        match key {
            Some(Key::User) => fields.who[0] = value,
            Some(Key::Database) => fields.who[1] = value,
            Some(Key::Application) => fields.who[2] = value,
            Some(Key::Pid) => fields.pid = number(value).map_or(0, |(pid, _)| pid as u32),
            Some(Key::Code) => fields.code = value,
            Some(Key::QueryId) => fields.query_id = value,
            None => {}
        }
        after
    }

    /// An application's name may have spaces. It ends before the next field's name, or the severity.
    #[inline]
    fn application_len(&mut self, rest: &[u8]) -> usize {
        let start = &rest[..rest
            .len()
            .min(MAX_APPLICATION + self.after_application.len())];
        if let Some((name, _)) = split_once(start, &self.after_application) {
            return name.len();
        }
        let (mut at, mut depth) = (0, 0);
        loop {
            let end = at + word_len(&rest[at..]);
            let gap = rest[end..]
                .iter()
                .take_while(|&&byte| !in_word(byte))
                .count();
            for (within, byte) in rest[end..end + gap].iter().enumerate() {
                depth += i32::from(matches!(byte, b'[' | b'(' | b'{'))
                    - i32::from(matches!(byte, b']' | b')' | b'}'));
                if depth < 0 {
                    return end + within;
                }
            }
            at = end + gap;
            let closing = rest[end..at]
                .iter()
                .take_while(|byte| matches!(byte, b']' | b')'));
            let (end, next) = (end + closing.count(), word_len(&rest[at..]));
            if end < at && rest[at + next..].starts_with(b"=") {
                self.after_application = rest[end..=at + next].into();
                return end;
            }
            if gap == 0 || at > MAX_APPLICATION || severity_at(&rest[at..]).is_some() {
                return if severity_at(rest).is_some() { 0 } else { end };
            }
        }
    }
}

fn note_code<'a>(word: &'a [u8], fields: &mut Fields<'a>) {
    if is_sqlstate(word) && str::from_utf8(word).is_ok_and(|code| error_name(code).is_some()) {
        fields.code = word;
    }
}

/// Reads a field that has no name, and whose first word is `len` long. Returns what follows it.
#[inline]
fn unnamed<'a>(
    rest: &'a [u8],
    len: usize,
    fields: &mut Fields<'a>,
    likely_pid: &mut u32,
) -> &'a [u8] {
    let (word, after) = rest.split_at(len);
    if let Some((start, end)) =
        split_once(word, b".").filter(|(start, _)| matches!(start.len(), 8 | 10))
    {
        let hex = |digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        match (start.len(), scaled(word, SECOND), hex(start).and(hex(end))) {
            // `%n` is the time in seconds, and `%c` the session: its start and its pid, in hex.
            (10, Some((time_ns, [])), _) => fields.time_ns = time_ns,
            (8, _, Some(pid)) => *likely_pid = pid as u32,
            _ => fields.has_unnamed = true,
        }
        if !fields.has_unnamed {
            return after;
        }
    }
    let (name, after_name) = rest.split_at(name_len(rest));
    if let Some(at) = memchr::memrchr(b'@', name) {
        (fields.who[0], fields.who[1]) = (&name[..at], &name[at + 1..]);
        return after_name;
    }
    note_code(word, fields);
    fields.has_unnamed |=
        word[0].is_ascii_lowercase() && !matches!(word, b"unknown" | b"local" | b"localhost");
    after
}
