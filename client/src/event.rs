//! Commands and events, as a backend reports them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cmdstat_protocol::datagram::{MAX_COUNTERS, MAX_TAGS};

use crate::Plan;
use crate::sys::cache::{prefetch, prefetch_start};
use crate::sys::clock;
use crate::text_key::{Secret, TextKey};

/// A command that runs many times. Its text is hashed once, and is then recognised without
/// being read.
///
/// ```
/// # use cmdstat_client::{Client, Labels, Prepared};
/// # let backend = Client::disabled().backend(Labels::new());
/// let by_id = Prepared::new("SELECT * FROM orders WHERE id = $1");
/// backend.start(&by_id).finish(1);
/// ```
#[derive(Clone, Debug)]
pub struct Prepared {
    text: Arc<[u8]>,
    key: TextKey,
}

impl Prepared {
    /// Copies the text. The result works with any client, backend and thread.
    pub fn new(text: impl AsRef<[u8]>) -> Self {
        Self {
            text: text.as_ref().into(),
            key: Secret::new().key(text.as_ref()),
        }
    }
}

/// The text of a command: made from a string, from bytes or from a [`Prepared`].
#[derive(Clone, Copy, Debug)]
pub struct Command<'a>(Source<'a>);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source<'a> {
    /// With its key, if it is a copy of a `Prepared`.
    Text(&'a [u8], Option<&'a TextKey>),
    /// It is read as late as can be, so that the wait for it overlaps the dictionary's.
    Prepared(&'a Prepared),
}

impl<'a> Command<'a> {
    #[inline(always)]
    pub(crate) fn with_key(text: &'a [u8], key: Option<&'a TextKey>) -> Self {
        Self(Source::Text(text, key))
    }

    #[inline(always)]
    pub(crate) fn source(self) -> Source<'a> {
        self.0
    }

    #[inline(always)]
    pub(crate) fn text(self) -> &'a [u8] {
        match self.0 {
            Source::Text(text, _) => text,
            Source::Prepared(prepared) => &prepared.text,
        }
    }

    /// Known if it came from a `Prepared`.
    #[inline(always)]
    pub(crate) fn key(self) -> Option<&'a TextKey> {
        match self.0 {
            Source::Text(_, key) => key,
            Source::Prepared(prepared) => Some(&prepared.key),
        }
    }

    /// Where the caller keeps it. That may say which command it is, and is known without reading any.
    #[inline(always)]
    pub(crate) fn address(self) -> usize {
        match self.0 {
            Source::Text(text, _) => text.as_ptr().addr(),
            Source::Prepared(prepared) => std::ptr::from_ref(prepared).addr(),
        }
    }

    /// Begins to fetch what its key is made from.
    #[inline(always)]
    pub(crate) fn prefetch(self) {
        match self.0 {
            Source::Text(text, None) => prefetch_start(text),
            Source::Text(_, Some(_)) => {}
            Source::Prepared(prepared) => prefetch(&prepared.key),
        }
    }
}

impl Default for Command<'_> {
    fn default() -> Self {
        Self::with_key(&[], None)
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Command<'a> {
    #[inline]
    fn from(text: &'a T) -> Self {
        Self::with_key(text.as_ref(), None)
    }
}

impl<'a> From<&'a Prepared> for Command<'a> {
    #[inline]
    fn from(prepared: &'a Prepared) -> Self {
        Self(Source::Prepared(prepared))
    }
}

/// When an event ended.
#[derive(Clone, Copy, Debug)]
pub(crate) enum End {
    Now,
    Monotonic(i64),
    Wall(i64),
}

/// A finished command, for [`Backend::record`](crate::Backend::record).
///
/// ```
/// # use std::time::Duration;
/// # use cmdstat_client::{Client, Event, Labels};
/// # let backend = Client::disabled().backend(Labels::new());
/// let event = Event::new("DELETE FROM carts", Duration::from_micros(420));
/// backend.record(event.rows(12).counters(&[("wal_bytes", 2048)]));
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "pass it to `Backend::record`"]
pub struct Event<'a> {
    pub(crate) command: Command<'a>,
    pub(crate) duration_ns: u64,
    pub(crate) rows: u64,
    pub(crate) end: End,
    pub(crate) nested: bool,
    pub(crate) cut: bool,
    pub(crate) error: Option<&'a str>,
    pub(crate) counters: &'a [(&'a str, u64)],
    pub(crate) query_id: Option<u64>,
    pub(crate) parameters: &'a [u8],
    pub(crate) tags: &'a [(&'a str, &'a str)],
    pub(crate) plan: Option<&'a Plan>,
    /// The bytes at the command's end that a reference to it leaves out. Only a sender sets it.
    pub(crate) comment_len: usize,
}

impl<'a> Event<'a> {
    /// A command that took `duration`, succeeded with no rows, and ended just now.
    #[inline]
    pub fn new(command: impl Into<Command<'a>>, duration: Duration) -> Self {
        Self {
            command: command.into(),
            duration_ns: duration.as_nanos().try_into().unwrap_or(u64::MAX),
            rows: 0,
            end: End::Now,
            nested: false,
            cut: false,
            error: None,
            counters: &[],
            query_id: None,
            parameters: &[],
            tags: &[],
            plan: None,
            comment_len: 0,
        }
    }

    /// The part of the command that a reference would name.
    #[inline(always)]
    pub(crate) fn statement(&self) -> Command<'a> {
        match self.comment_len {
            0 => self.command,
            len => Command::from(&self.command.text()[..self.command.text().len() - len]),
        }
    }

    /// The rest of it.
    #[inline(always)]
    pub(crate) fn comment(&self) -> &'a [u8] {
        match self.comment_len {
            0 => &[],
            len => &self.command.text()[self.command.text().len() - len..],
        }
    }

    /// The rows that it returned or changed.
    #[inline]
    pub fn rows(self, rows: u64) -> Self {
        Self { rows, ..self }
    }

    /// It failed, with a code such as an SQLSTATE, of up to 64 bytes. A code is stored as it
    /// is, so do not pass a message that could hold a secret.
    #[inline]
    pub fn error(self, code: &'a str) -> Self {
        let error = Some(code);
        Self { error, ..self }
    }

    /// Named amounts, which the collector sums per group: the first 16 count, and the first
    /// 48 bytes of a name.
    #[inline]
    pub fn counters(self, counters: &'a [(&'a str, u64)]) -> Self {
        let counters = &counters[..counters.len().min(MAX_COUNTERS)];
        Self { counters, ..self }
    }

    /// Who ran it, as keys and values such as `("route", "/cart")`. They replace any that it has.
    /// The first 8 count, with 32 bytes of a key and 200 of a value. A value is stored as it is,
    /// so pass a route's template and not its path.
    #[inline]
    pub fn tags(self, tags: &'a [(&'a str, &'a str)]) -> Self {
        let tags = &tags[..tags.len().min(MAX_TAGS)];
        Self { tags, ..self }
    }

    /// The plan by which it ran.
    #[inline]
    pub fn plan(self, plan: &'a Plan) -> Self {
        let plan = (!plan.outline.is_empty()).then_some(plan);
        Self { plan, ..self }
    }

    /// When it ended. Without this, that is when it is recorded, by a clock that is cheap to
    /// read and a few milliseconds coarse.
    #[inline]
    pub fn ended_at(self, time: SystemTime) -> Self {
        let end = End::Wall(clock::wall_of(time));
        Self { end, ..self }
    }

    /// Whether it ran inside another command. Nested commands have groups of their own, and
    /// their time is not added to the total.
    #[inline]
    pub fn nested(self, nested: bool) -> Self {
        Self { nested, ..self }
    }

    /// Whether the host has only the start of the command. Such an event is marked incomplete,
    /// and counted apart from whole commands.
    #[inline]
    pub fn cut(self, cut: bool) -> Self {
        Self { cut, ..self }
    }

    /// The host's own id for the command, such as PostgreSQL's query id.
    #[inline]
    pub fn query_id(self, id: u64) -> Self {
        let query_id = Some(id);
        Self { query_id, ..self }
    }

    /// Its bind parameters as a person would read them, such as `$1 = '7'`. They reach the
    /// statement log only, and only if the collector runs with `--keep-literals`.
    #[inline]
    pub fn parameters(self, text: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        let parameters = text.as_ref();
        Self { parameters, ..self }
    }
}

/// An event with none of the rarer fields, without its command. The code that records it is compiled
/// apart, with those fields as constants, and so has a fraction of the instructions.
#[derive(Clone, Copy)]
pub(crate) struct PlainEvent<'a> {
    duration_ns: u64,
    rows: u64,
    end: End,
    tags: &'a [(&'a str, &'a str)],
    plan: Option<&'a Plan>,
}

impl<'a> PlainEvent<'a> {
    #[inline(always)]
    pub fn of(event: &Event<'a>) -> Option<Self> {
        let Event {
            command: _,
            duration_ns,
            rows,
            end,
            nested,
            cut,
            error,
            counters,
            query_id,
            parameters,
            tags,
            plan,
            comment_len: _,
        } = *event;
        let is_plain = !nested
            && !cut
            && error.is_none()
            && query_id.is_none()
            && counters.is_empty()
            && parameters.is_empty();
        is_plain.then_some(Self {
            duration_ns,
            rows,
            end,
            tags,
            plan,
        })
    }

    #[inline(always)]
    pub fn event(&self, command: Command<'a>, is_tagged: bool) -> Event<'a> {
        Event {
            duration_ns: self.duration_ns,
            rows: self.rows,
            end: self.end,
            tags: if is_tagged { self.tags } else { &[] },
            plan: self.plan.filter(|_| is_tagged),
            ..Event::new(command, Duration::ZERO)
        }
    }
}
