//! Grouping: from a command as it ran to its normalised text and fingerprint.
//!
//! One linear pass per dialect writes the text, which is then hashed. `docs/reference/grouping.md`
//! has the rules. A change that alters any command's text must raise [`VERSION`].

mod http;
mod outline;
mod redis;
mod sql;
mod tags;
mod text;
mod word_set;

use cmdstat_protocol::{Dialect, Syntax};

pub use self::http::without_query;
pub use self::outline::hide_literals;
use self::sql::Rules;
pub use self::sql::shape::comments::EndComments;
pub use self::sql::shape::{ExpectedCommand, Shaper};
pub use self::tags::{TRACEPARENT, TagPlaces, TagValue, TracedComment, each_tag};
use self::text::Text;

/// The normaliser's version, named in stored data.
pub const VERSION: u16 = 2;

/// The most bytes of a normalised text that are stored.
pub const MAX_TEXT: usize = 64 * 1024;

/// What an operator can choose about grouping.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Groups names that differ only in a numeric or random suffix, such as partitions.
    pub fold_suffixes: bool,
}

/// Normalises commands. Its buffers are reused, and keep the size that the longest command needed.
///
/// ```
/// use cmdstat::normalize::{Normalizer, Options};
/// use cmdstat_protocol::Dialect;
///
/// let mut normalizer = Normalizer::new(Options::default());
/// let raw = b"select * from T where id in (1,2,3);";
/// let group = normalizer.normalize(raw, Dialect::Postgres.into());
/// assert_eq!(group.text(), "SELECT * FROM t WHERE id IN (...)");
/// ```
#[derive(Debug)]
pub struct Normalizer {
    options: Options,
    text: Text,
    nesting: sql::Nesting,
    /// The fingerprint of `text`, whether it is cut, and where its command had tags.
    last: Option<(u64, bool, TagPlaces)>,
}

/// A command's normalised text and its fingerprint.
#[derive(Clone, Copy, Debug)]
pub struct Normalized<'a> {
    /// XXH3-64, with seed 0, of all the normalised text, even if that is cut.
    pub fingerprint: u64,
    /// Whether [`text`](Self::text) is only the start of the normalised text.
    pub cut: bool,
    /// Where the command has comments in which [`each_tag`] may find something.
    pub tagged: TagPlaces,
    bytes: &'a [u8],
}

impl<'a> Normalized<'a> {
    /// The normalised text: at most [`MAX_TEXT`] bytes, and no NUL.
    pub fn text(&self) -> &'a str {
        // The bytes are valid UTF-8. That is checked much faster than a valid start is found.
        let start = |_| {
            self.bytes
                .utf8_chunks()
                .next()
                .map_or("", |chunk| chunk.valid())
        };
        str::from_utf8(self.bytes).unwrap_or_else(start)
    }
}

impl Normalizer {
    /// A normaliser with empty buffers.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            text: Text::default(),
            nesting: sql::Nesting::default(),
            last: None,
        }
    }

    /// Normalises a whole command.
    pub fn normalize(&mut self, raw: &[u8], syntax: Syntax) -> Normalized<'_> {
        self.run(raw, syntax, true)
    }

    /// Normalises a command that was cut at an arbitrary byte. Its text ends with " …" and the
    /// fingerprint covers that suffix, so it never shares a group with a whole command.
    pub fn normalize_start(&mut self, raw: &[u8], syntax: Syntax) -> Normalized<'_> {
        self.run(without_split_character(raw), syntax, false)
    }

    /// Whether all whole commands with this shape, from a [`Shaper`], have one normalised text.
    pub fn shape_is_sound(&mut self, shape: &[u8], syntax: Syntax) -> bool {
        Rules::of(syntax).is_some_and(|rules| {
            sql::shape::is_sound(shape, rules, self.normalize(shape, syntax).bytes)
        })
    }

    fn run(&mut self, raw: &[u8], syntax: Syntax, whole: bool) -> Normalized<'_> {
        let text = &mut self.text;
        text.clear();
        let mut tagged = TagPlaces::default();
        if let Some(rules) = Rules::of(syntax) {
            tagged = sql::normalize(raw, whole, rules, self.options, text, &mut self.nesting);
        } else {
            match syntax.dialect() {
                Some(Dialect::Redis) => redis::normalize(raw, whole, text),
                Some(Dialect::Http) => http::normalize(raw, whole, text),
                Some(Dialect::Raw) => text.push_unvalidated(raw),
                _ => text.push(b"(unknown dialect)"),
            }
        }
        let (fingerprint, cut) = text.finish(whole);
        self.last = Some((fingerprint, cut, tagged));
        self.last().expect("it has just been set")
    }

    /// The latest result again.
    pub fn last(&self) -> Option<Normalized<'_>> {
        self.last.map(|(fingerprint, cut, tagged)| Normalized {
            fingerprint,
            cut,
            tagged,
            bytes: self.text.as_bytes(),
        })
    }
}

/// Removes an incomplete UTF-8 character from the end of `raw`.
fn without_split_character(raw: &[u8]) -> &[u8] {
    let split = (raw.len().saturating_sub(3)..raw.len()).find(|&at| {
        str::from_utf8(&raw[at..]).is_err_and(|e| e.valid_up_to() == 0 && e.error_len().is_none())
    });
    &raw[..split.unwrap_or(raw.len())]
}
