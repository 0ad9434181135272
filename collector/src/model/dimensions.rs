//! The values that some events have in each dimension.

use std::sync::LazyLock;

use cmdstat_protocol::Dialect;

use super::value::Fingerprint;
use super::{Dimension, DimensionSet, FOLDED};

const FIXED: usize = Dimension::FIXED.len();
/// The seed is secret, so no sender can make two values collide.
static HASHER: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);

/// A value for each dimension. An empty one is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dimensions {
    id: u64,
    labels_id: u64,
    /// Where the value of each fixed dimension ends in `text`.
    ends: [u32; FIXED],
    /// Those values, and then a line `key=value` for each other tag.
    text: Box<str>,
}

impl Dimensions {
    /// The low bits of every id are 0, and free for other uses.
    pub const SPARE_BITS: u64 = 15;

    /// Each dimension may come once.
    pub fn new<S: AsRef<str>>(values: impl IntoIterator<Item = (Dimension, S)>) -> Self {
        let mut values = Vec::from_iter(values);
        values.retain(|(_, value)| !value.as_ref().is_empty());
        values.sort_unstable_by_key(|(dimension, _)| *dimension);
        let (mut all, mut text) = (Self::default(), String::new());
        for (dimension, value) in &values {
            let hash = Self::hash(dimension, value.as_ref());
            all.id ^= hash;
            all.labels_id ^= if dimension.is_detail() { 0 } else { hash };
            match dimension.position() {
                Some(position) => {
                    text += value.as_ref();
                    all.ends[position..].fill(text.len() as u32);
                }
                None => text.extend([
                    dimension.name(),
                    "=",
                    &value.as_ref().replace('\n', " "),
                    "\n",
                ]),
            }
        }
        all.text = text.into();
        all
    }

    /// What one value adds to an [`id`](Self::id), by XOR.
    #[inline]
    pub fn hash(dimension: &Dimension, value: &str) -> u64 {
        let hash = match dimension.position() {
            _ if value.is_empty() => 0,
            _ if *dimension == Dimension::Plan
                && let Some(Fingerprint(id)) = Fingerprint::parse(value) =>
            {
                Self::hash_of_plan(id)
            }
            Some(position) => HASHER.hash_one((position, value)),
            None => HASHER.hash_one((dimension.name(), value)),
        };
        hash & !Self::SPARE_BITS
    }

    /// The [`hash`](Self::hash) of a plan, without writing its id out as text.
    #[inline]
    pub fn hash_of_plan(id: u64) -> u64 {
        HASHER.hash_one(id) & !Self::SPARE_BITS
    }

    /// What [`id`](Self::id) would be for these values, without copying them.
    #[inline]
    pub fn id_of<S: AsRef<str>>(values: impl IntoIterator<Item = (Dimension, S)>) -> u64 {
        let values = values.into_iter();
        values.fold(0, |id, (one, value)| id ^ Self::hash(&one, value.as_ref()))
    }

    /// Tells these values from others within this process.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The id without the details.
    #[inline]
    pub fn labels_id(&self) -> u64 {
        self.labels_id
    }

    /// The id of the details alone.
    #[inline]
    pub fn details_id(&self) -> u64 {
        self.id ^ self.labels_id
    }

    /// The id of only the values in `set`.
    pub fn id_within(&self, set: &DimensionSet) -> u64 {
        Self::id_of(
            set.iter()
                .map(|&dimension| (dimension, self.get(dimension))),
        )
    }

    #[inline]
    pub fn get(&self, dimension: Dimension) -> &str {
        let Some(position) = dimension.position() else {
            let found = self.named_tags().find(|(key, _)| *key == dimension.name());
            return found.map_or("", |(_, value)| value);
        };
        let start = position.checked_sub(1).map_or(0, |last| self.ends[last]);
        &self.text[start as usize..self.ends[position] as usize]
    }

    fn named_tags(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        let lines = self.text[self.ends[FIXED - 1] as usize..].split_terminator('\n');
        lines.filter_map(|line| line.split_once('='))
    }

    /// The values that are known, in the order of their dimensions.
    pub fn iter(&self) -> impl Iterator<Item = (Dimension, &str)> + Clone {
        let fixed = Dimension::FIXED
            .iter()
            .map(|&dimension| (dimension, self.get(dimension)));
        let named = (self.named_tags())
            .filter_map(|(key, value)| Some((Dimension::named(key).ok()?, value)));
        fixed.chain(named).filter(|(_, value)| !value.is_empty())
    }

    pub fn labels(&self) -> impl Iterator<Item = (Dimension, &str)> + Clone {
        self.iter().take_while(|(one, _)| !one.is_detail())
    }

    pub fn details(&self) -> impl Iterator<Item = (Dimension, &str)> + Clone {
        self.iter().skip_while(|(one, _)| !one.is_detail())
    }

    /// Its tags as a JSON object, which is how stores have them.
    pub fn tags_json(&self) -> String {
        let tags = self.iter().filter(|(dimension, _)| dimension.is_tag());
        let tags = tags.map(|(tag, value)| (tag.name().to_owned(), serde_json::Value::from(value)));
        serde_json::Value::Object(tags.collect()).to_string()
    }

    /// The id of the plan, unless there is none or it was folded.
    pub fn plan(&self) -> Option<u64> {
        Fingerprint::parse(self.get(Dimension::Plan)).map(|id| id.0)
    }

    /// Whether these are requests, whose time holds that of their statements.
    #[inline]
    pub fn is_request(&self) -> bool {
        self.get(Dimension::Dialect) == Dialect::Http.name()
    }

    /// The same values, but [`FOLDED`] for the dimensions in `set`.
    pub fn folded(&self, set: &DimensionSet) -> Self {
        let kept = self.iter().filter(|(one, _)| !set.contains(*one));
        Self::new(kept.chain(set.iter().map(|&dimension| (dimension, FOLDED))))
    }

    /// The dimensions whose value is [`FOLDED`].
    pub fn folded_set(&self) -> DimensionSet {
        let folded = self.iter().filter(|(_, value)| *value == FOLDED);
        folded.map(|(dimension, _)| dimension).collect()
    }

    /// Whether any value is [`FOLDED`].
    pub fn is_folded(&self) -> bool {
        self.text.contains('(') && self.iter().any(|(_, value)| value == FOLDED)
    }

    /// The bytes that they take.
    pub fn size(&self) -> usize {
        size_of::<Self>() + 40 + self.text.len()
    }
}
