//! What a command's figures can be split and filtered by.

use std::sync::Arc;

use cmdstat_protocol::datagram::{Labels, MAX_TAG_KEY};
use cmdstat_protocol::snapshot::Backend;

/// The value of a dimension in a group that holds its rare values together.
pub const FOLDED: &str = "(other)";

/// Declares each dimension with its name in flags, parameters, JSON and SQL.
macro_rules! dimensions {
    ($($dimension:ident $name:literal),*) => {
        /// One thing that figures can be split by. Later ones are finer.
        ///
        /// Those up to `User` tell groups apart. The others are *details*, which split a group
        /// into parts.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Dimension {
            $($dimension,)*
            /// A tag that the operator has named.
            Tag(TagKey),
        }

        impl Dimension {
            /// All that every collector knows.
            pub const FIXED: [Self; [$($name),*].len()] = [$(Self::$dimension),*];

            #[inline(always)]
            pub fn name(&self) -> &str {
                match self {
                    $(Self::$dimension => $name,)*
                    Self::Tag(key) => key.as_str(),
                }
            }

            /// Its place in [`FIXED`](Self::FIXED).
            #[inline]
            pub(super) fn position(&self) -> Option<usize> {
                enum Position { $($dimension),* }
                match self {
                    $(Self::$dimension => Some(Position::$dimension as usize),)*
                    Self::Tag(_) => None,
                }
            }
        }
    };
}

dimensions! {
    Host "host", Service "service", Database "database", User "user",
    Dialect "dialect", Application "application",
    Route "route", Controller "controller", Action "action", Job "job", Plan "plan"
}

impl Dimension {
    /// Those that a backend gives and that tell groups apart. Each store has a column for them.
    pub const LABELS: [Self; 3] = [Self::Service, Self::Database, Self::User];
    /// Those that have a filter of their own name, such as `--service`.
    pub const FILTERS: [Self; 6] = [
        Self::Service,
        Self::Database,
        Self::User,
        Self::Application,
        Self::Dialect,
        Self::Plan,
    ];
    /// The tags that every collector reads.
    pub const TAGS: [Self; 4] = [Self::Route, Self::Controller, Self::Action, Self::Job];

    /// By its name. That of a fixed one may be in any case; any other is taken for a tag's key.
    pub fn named(name: &str) -> Result<Self, String> {
        let mut fixed = Self::FIXED.into_iter();
        (fixed.find(|dimension| dimension.name().eq_ignore_ascii_case(name)))
            .map_or_else(|| TagKey::new(name).map(Self::Tag), Ok)
    }

    /// Like [`named`](Self::named), for a name that must be a tag's.
    pub fn tag_named(key: &str) -> Result<Self, String> {
        match Self::named(key)? {
            tag if tag.is_tag() => Ok(tag),
            other => Err(format!(
                "{} is a dimension of its own, and no tag",
                other.name()
            )),
        }
    }

    /// The dimensions of the stored tags whose keys are valid.
    pub fn of_tags(
        tags: impl IntoIterator<Item = (String, String)>,
    ) -> impl Iterator<Item = (Self, String)> {
        (tags.into_iter()).filter_map(|(key, value)| Some((Self::tag_named(&key).ok()?, value)))
    }

    pub fn is_detail(&self) -> bool {
        *self > Self::User
    }

    pub fn is_tag(&self) -> bool {
        matches!(self, Self::Tag(_)) || Self::TAGS.contains(self)
    }

    /// Its value for events with these labels; empty if it is no label.
    #[inline]
    pub fn of_labels<'a>(&self, labels: &Labels<'a>) -> &'a [u8] {
        match self {
            Self::Service => labels.service,
            Self::Database => labels.database,
            Self::User => labels.user,
            Self::Application => labels.application,
            Self::Dialect => {
                (labels.syntax.dialect()).map_or(&[], |dialect| dialect.name().as_bytes())
            }
            _ => &[],
        }
    }

    /// Its value for a backend; `None` if backends have none.
    pub fn of_backend<'a>(&self, backend: &'a Backend) -> Option<&'a str> {
        Some(match self {
            Self::Service => &backend.service,
            Self::Database => &backend.database,
            Self::User => &backend.user,
            Self::Application => &backend.application,
            _ => return None,
        })
    }
}

/// The key of a tag. It is held in place, so that a dimension can be copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TagKey {
    bytes: [u8; MAX_TAG_KEY],
    len: u8,
}

impl TagKey {
    fn new(key: &str) -> Result<Self, String> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        if !(1..=MAX_TAG_KEY).contains(&key.len()) || !key.bytes().all(is_allowed) {
            return Err(format!(
                "a tag's key is up to {MAX_TAG_KEY} letters, digits, dots, dashes and underscores"
            ));
        }
        let plain = key.to_ascii_lowercase().replace(['_', '-', '.'], "");
        if matches!(&*plain, "traceparent" | "tracestate" | "traceid" | "spanid") {
            return Err("a trace id is new for each request, so it is never a dimension".into());
        }
        let mut bytes = [0; MAX_TAG_KEY];
        bytes[..key.len()].copy_from_slice(key.as_bytes());
        let len = key.len() as u8;
        Ok(Self { bytes, len })
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.len.into()]).expect("a key is ASCII")
    }
}

/// Some of the dimensions, such as those that a report keeps apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DimensionSet(Arc<[Dimension]>);

impl DimensionSet {
    pub fn contains(&self, dimension: Dimension) -> bool {
        self.0.contains(&dimension)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In the order of their declaration.
    pub fn iter(&self) -> std::slice::Iter<'_, Dimension> {
        self.0.iter()
    }
}

impl FromIterator<Dimension> for DimensionSet {
    fn from_iter<I: IntoIterator<Item = Dimension>>(dimensions: I) -> Self {
        let mut dimensions = Vec::from_iter(dimensions);
        dimensions.sort_unstable();
        dimensions.dedup();
        Self(dimensions.into())
    }
}
