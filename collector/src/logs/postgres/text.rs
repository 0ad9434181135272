//! The server's log as text: a message is a line, the lines with a tab that go on with it, and
//! perhaps `DETAIL:` and `STATEMENT:` lines after it.

use super::prefix::Fields;
use super::{Message, Sessions, Severity, is_sqlstate, plan};
use crate::logs::{Line, Output, Skip, append, set};

#[derive(Default)]
pub struct TextLog {
    message: Message,
    /// The part of the message that further lines belong to; `None` between messages.
    part: Option<Severity>,
    /// Where the message begins.
    offset: u64,
}

impl TextLog {
    pub fn has_message(&self) -> bool {
        self.part.is_some()
    }

    /// Whether the start of a line may be of one that adds to the message at hand.
    pub fn may_go_on_with(&self, start: &[u8]) -> bool {
        let needs_no_more =
            self.message.text.starts_with(b"duration: ") && !start.starts_with(b"\t");
        self.has_message()
            && ((!start.is_empty() && !needs_no_more) || plan::is_unfinished(&self.message.text))
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    #[inline]
    pub fn line(&mut self, line: Line<'_>, sessions: &mut Sessions, out: &mut Output<'_>) {
        // The server puts a tab after each line feed of a text, so no text can begin a line. Some
        // tools turn that tab into spaces.
        if line.text.starts_with(b"\t") || line.text.starts_with(b"    ") {
            return self.go_on(b"\n", &line.text[1..], out);
        }
        match sessions.prefix.read(line.text, out.calendar) {
            Some(fields) if fields.severity.begins_message() => {
                self.begin(line, &fields, sessions, out)
            }
            Some(fields) => self.add_part(line, &fields, out),
            None if line.text.starts_with(b" ") => self.go_on(b"\n", line.text, out),
            None => out.summary.skip_line(line.text),
        }
    }

    /// Takes a chunk from syslog that is not the first of its message.
    pub fn chunk(&mut self, line: Line<'_>, sessions: &mut Sessions, out: &mut Output<'_>) {
        if line.text.starts_with(b"\t") || line.text.starts_with(b"       ") {
            return self.go_on(b"\n", &line.text[1..], out);
        }
        // It may be the rest of a long line, with any text, so the calendar must not learn from it.
        let fields = sessions.prefix.read(line.text, &mut out.calendar.clone());
        match fields.filter(|fields| !fields.severity.begins_message()) {
            Some(fields) => self.add_part(line, &fields, out),
            None => self.go_on(b"", line.text, out),
        }
    }

    #[inline]
    fn begin(
        &mut self,
        line: Line<'_>,
        fields: &Fields<'_>,
        sessions: &mut Sessions,
        out: &mut Output<'_>,
    ) {
        if self.has_message() {
            sessions.take(&mut self.message, out);
        }
        let (message, mut text, mut code) = (&mut self.message, fields.text, fields.code);
        // With `log_error_verbosity = verbose`, the SQLSTATE comes first.
        if let [_, _, _, _, _, b':', b' ', rest @ ..] = text
            && is_sqlstate(&text[..5])
            && text[..5].iter().any(u8::is_ascii_digit)
        {
            (code, text) = (&text[..5], rest);
        }
        message.time_ns = if fields.time_ns == 0 {
            line.time_ns
        } else {
            fields.time_ns
        };
        message.pid = if line.pid == 0 { fields.pid } else { line.pid };
        (message.offset, message.server, message.severity) =
            (line.offset, line.server, fields.severity);
        message.set_numbers(code, fields.query_id);
        message.who.set(fields.who);
        set(&mut message.text, text);
        message.detail.clear();
        message.statement.clear();
        message.has_context = false;
        out.summary.has_unnamed_fields |= fields.has_unnamed && fields.who[..2] == [b"", b""];
        (self.part, self.offset) = (Some(Severity::Log), line.offset);
    }

    fn add_part(&mut self, line: Line<'_>, fields: &Fields<'_>, out: &mut Output<'_>) {
        let message = &mut self.message;
        // Without the logging collector, the lines of two processes can mix.
        let is_its = line.pid != 0 || fields.pid == message.pid;
        out.summary
            .skip(Skip::Stray, u64::from(!is_its && self.part.is_some()));
        self.part = self.part.map(|_| {
            if is_its {
                fields.severity
            } else {
                Severity::Hint
            }
        });
        match self.part {
            Some(Severity::Detail) => set(&mut message.detail, fields.text),
            Some(Severity::Context) => message.has_context = true,
            Some(Severity::Statement) => {
                set(&mut message.statement, fields.text);
                message.offset = line.offset;
            }
            _ => {}
        }
    }

    fn go_on(&mut self, separator: &[u8], text: &[u8], out: &mut Output<'_>) {
        let buffer = match self.part {
            Some(Severity::Log) => &mut self.message.text,
            Some(Severity::Detail) => &mut self.message.detail,
            Some(Severity::Statement) => &mut self.message.statement,
            Some(_) => return,
            None => return out.summary.skip_line(text),
        };
        append(buffer, separator);
        append(buffer, text);
    }

    /// Ends the message at hand, unless the `cut` line at the log's end belongs to it.
    #[inline]
    pub fn end(
        &mut self,
        cut: Option<Line<'_>>,
        sessions: &mut Sessions,
        out: &mut Output<'_>,
    ) -> Option<u64> {
        let has_message = self.part.take().is_some();
        let goes_on = || match cut {
            Some(line) => line.text.starts_with(b"\t"),
            None => plan::is_unfinished(&self.message.text),
        };
        if has_message && goes_on() {
            return Some(self.offset);
        }
        if has_message {
            sessions.take(&mut self.message, out);
        }
        cut.map(|line| line.offset)
    }
}
