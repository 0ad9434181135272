//! An event's tags, from the event itself and from the comments in its text.
//!
//! Tags from comments are written in the form that a datagram has them in, so all that follows
//! knows one form. Only the keys that are dimensions, and the trace context, are kept.

use std::borrow::Cow;

use cmdstat_protocol::Syntax;
use cmdstat_protocol::datagram::{Labels, MAX_TAG_VALUE, Tags, cut};

use crate::model::value::Fingerprint;
use crate::model::{Dimension, Dimensions};
use crate::normalize::{self, EndComments, TRACEPARENT, TagPlaces};
use crate::sys::simd::set_bits;

/// The most keys that an operator can name.
pub const MAX_NAMED_KEYS: usize = 8;
/// The trace context has the place after those of the dimensions.
const TRACE: usize = Dimension::TAGS.len() + MAX_NAMED_KEYS;

/// The tags that figures are split by: the usual ones, and these.
#[derive(Clone, Copy, Debug, Default)]
pub struct TagKeys(pub [Option<Dimension>; MAX_NAMED_KEYS]);

impl TagKeys {
    pub fn named(&self) -> impl Iterator<Item = &Dimension> + Clone {
        self.0.iter().map_while(Option::as_ref)
    }

    #[inline(always)]
    fn place(&self, key: &[u8]) -> Option<usize> {
        let is_it = |tag: &Dimension| tag.name().as_bytes() == key;
        // A plain loop is unrolled, and then compares with constants.
        for (place, tag) in Dimension::TAGS.iter().enumerate() {
            if is_it(tag) {
                return Some(place);
            }
        }
        match key == TRACEPARENT.as_bytes() {
            true => Some(TRACE),
            false => Some(Dimension::TAGS.len() + self.named().position(is_it)?),
        }
    }

    #[inline(always)]
    fn at(&self, place: usize) -> &Dimension {
        static USUAL: [Dimension; Dimension::TAGS.len()] = Dimension::TAGS;
        let named = || self.0[place - USUAL.len()].as_ref();
        USUAL
            .get(place)
            .or_else(named)
            .expect("a key has had this place")
    }

    /// Appends the tags in a command's comments to `out`.
    #[inline]
    pub fn write_comments(&self, raw: &[u8], syntax: Syntax, places: TagPlaces, out: &mut Vec<u8>) {
        let (mut found, mut given) = ([None; TRACE + 1], 0);
        normalize::each_tag(raw, syntax, places, |key, value| {
            if let Some(place) = self.place(key).filter(|_| !value.is_empty()) {
                (found[place], given) = (Some((key, value)), given | 1 << place);
            }
        });
        for (key, value) in set_bits(given).filter_map(|place| found[place]) {
            put(out, key);
            out.push(0);
            let start = out.len();
            // A few bytes more, so that the cut can fall between two characters.
            value.decode(MAX_TAG_VALUE + 4, out);
            out[start - 1] = (out.len() - start) as u8;
        }
    }

    /// The same for a comment that came with its event, or none.
    #[inline]
    pub fn write_own_comment(&self, comment: &[u8], out: &mut Vec<u8>) {
        if !comment.is_empty() {
            // A comment at an end is read alike in every dialect.
            let places = TagPlaces::of_ends(EndComments::of(comment));
            self.write_comments(comment, Syntax::default(), places, out);
        }
    }

    /// The value of each key. Of two, the later counts, so give an event's own tags last.
    #[inline]
    pub fn read<'a, const N: usize>(&'a self, layers: [Tags<'a>; N]) -> TagValues<'a> {
        let (mut values, mut given) = ([&[][..]; TRACE + 1], 0);
        for (key, value) in layers.into_iter().flatten() {
            let Some(place) = self.place(key) else {
                continue;
            };
            let value = match Dimension::TAGS.get(place) {
                Some(Dimension::Route) => normalize::without_query(value),
                _ => value,
            };
            if !value.is_empty() {
                (values[place], given) = (value, given | 1 << place);
            }
        }
        TagValues {
            keys: self,
            values,
            given,
        }
    }
}

#[inline(always)]
fn put(out: &mut Vec<u8>, text: &[u8]) {
    out.push(text.len() as u8);
    out.extend_from_slice(text);
}

/// Control characters and invalid bytes become U+FFFD.
#[inline]
fn printable(value: &[u8]) -> Cow<'_, str> {
    let is_plain = value
        .iter()
        .fold(true, |all, byte| all & (b' '..=b'~').contains(byte));
    if let Some(plain) = str::from_utf8(value).ok().filter(|_| is_plain) {
        return plain.into();
    }
    let mut text = String::from_utf8_lossy(value).replace(char::is_control, "\u{FFFD}");
    text.truncate(text.floor_char_boundary(MAX_TAG_VALUE));
    text.into()
}

/// One event's tags.
pub struct TagValues<'a> {
    keys: &'a TagKeys,
    values: [&'a [u8]; TRACE + 1],
    /// A bit for each value that is not empty.
    given: u64,
}

impl<'a> TagValues<'a> {
    #[inline]
    fn iter(&self) -> impl Iterator<Item = (&'a Dimension, Cow<'a, str>)> + Clone {
        set_bits(self.given & !(1 << TRACE))
            .map(|place| (self.keys.at(place), printable(self.values[place])))
    }

    /// What they add to the id of the event's dimensions.
    #[inline]
    pub fn id(&self) -> u64 {
        (self.iter()).fold(0, |id, (tag, value)| id ^ Dimensions::hash(tag, &value))
    }

    #[inline]
    pub fn has_trace(&self) -> bool {
        self.given >> TRACE == 1
    }

    pub fn traceparent(&self) -> Cow<'a, str> {
        printable(self.values[TRACE])
    }

    /// Replaces `out` with them, as a sink is shown them.
    pub fn write<'b>(&self, out: &'b mut Vec<u8>) -> Tags<'b> {
        out.clear();
        let trace = Some((TRACEPARENT, self.traceparent())).filter(|(_, value)| !value.is_empty());
        for (key, value) in self
            .iter()
            .map(|(tag, value)| (tag.name(), value))
            .chain(trace)
        {
            put(out, key.as_bytes());
            put(out, cut(value.as_bytes(), MAX_TAG_VALUE));
        }
        Tags(out)
    }

    /// All dimensions of an event with these tags.
    pub fn dimensions(
        &self,
        labels: Labels<'a>,
        plan: Option<u64>,
    ) -> impl Iterator<Item = (Dimension, Cow<'a, str>)> + Clone {
        let plan = plan.map(|id| (Dimension::Plan, Fingerprint(id).to_string().into()));
        let tags = self.iter().map(|(&tag, value)| (tag, value));
        of_labels(labels).chain(tags).chain(plan)
    }
}

/// The dimensions that labels give.
#[inline]
pub fn of_labels(labels: Labels<'_>) -> impl Iterator<Item = (Dimension, Cow<'_, str>)> + Clone {
    use Dimension::{Application, Database, Dialect, Service, User};
    let all = [Service, Database, User, Dialect, Application].iter();
    all.map(move |dimension| {
        (
            *dimension,
            String::from_utf8_lossy(dimension.of_labels(&labels)),
        )
    })
}

pub fn is_request(labels: &Labels<'_>) -> bool {
    labels.syntax.dialect() == Some(cmdstat_protocol::Dialect::Http)
}
