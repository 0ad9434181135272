//! What a command's figures can be split and filtered by.

use std::sync::LazyLock;

use cmdstat_protocol::datagram::Labels;
use cmdstat_protocol::snapshot::Backend;
use compact_str::CompactString;

/// The value of a dimension in a group that holds its rare values together.
pub const FOLDED: &str = "(other)";

/// Declares each dimension with its name in flags, parameters, JSON and SQL. A label is also a
/// field of that name in a datagram's labels and in a backend.
macro_rules! dimensions {
    (labels: $($label:ident $field:ident),*; others: $($other:ident $name:ident),*) => {
        /// One thing that figures can be split by. Later ones are finer.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Dimension { $($other,)* $($label),* }

        impl Dimension {
            /// Those that a backend gives, which each store has a column for.
            pub const LABELS: [Self; [$(Self::$label),*].len()] = [$(Self::$label),*];
            pub const ALL: [Self; Self::LABELS.len() + [$(Self::$other),*].len()] =
                [$(Self::$other,)* $(Self::$label),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$other => stringify!($name),)*
                    $(Self::$label => stringify!($field),)*
                }
            }

            /// Its value for events with these labels; empty if it is no label.
            pub fn of_labels<'a>(self, labels: &Labels<'a>) -> &'a [u8] {
                match self {
                    $(Self::$label => labels.$field,)*
                    _ => &[],
                }
            }

            /// Its value for a backend; empty if it is no label.
            pub fn of_backend(self, backend: &Backend) -> &str {
                match self {
                    $(Self::$label => &backend.$field,)*
                    _ => "",
                }
            }
        }
    };
}

dimensions! {
    labels: Service service, Database database, User user;
    others: Host host
}

const COUNT: usize = Dimension::ALL.len();

impl Dimension {
    /// By its name, in any case.
    pub fn named(name: &str) -> Option<Self> {
        (Self::ALL.into_iter()).find(|dimension| dimension.name().eq_ignore_ascii_case(name))
    }

    /// Stands for one of its values. The seed is secret, so no sender can make two collide.
    fn hash(self, value: &str) -> u64 {
        static HASHER: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);
        match value {
            "" => 0,
            _ => HASHER.hash_one((self as u8, value)),
        }
    }
}

/// Some of the dimensions, such as those that a report keeps apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DimensionSet(u32);

impl DimensionSet {
    pub fn contains(self, dimension: Dimension) -> bool {
        self.0 >> dimension as u32 & 1 == 1
    }

    /// In the order of their declaration.
    pub fn iter(self) -> impl Iterator<Item = Dimension> + Clone {
        (Dimension::ALL.into_iter()).filter(move |&dimension| self.contains(dimension))
    }
}

impl FromIterator<Dimension> for DimensionSet {
    fn from_iter<I: IntoIterator<Item = Dimension>>(dimensions: I) -> Self {
        let bits = dimensions.into_iter().map(|one| 1 << one as u32);
        Self(bits.fold(0, |set, bit| set | bit))
    }
}

/// A value for each dimension. An empty one is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dimensions {
    values: [CompactString; COUNT],
    hashes: [u64; COUNT],
}

impl Dimensions {
    pub fn new<S: AsRef<str>>(value: impl Fn(Dimension) -> S) -> Self {
        let values = Dimension::ALL.map(|dimension| CompactString::new(value(dimension)));
        let hashes = Dimension::ALL.map(|dimension| dimension.hash(&values[dimension as usize]));
        Self { values, hashes }
    }

    /// What [`id`](Self::id) would be for these values, without copying them.
    pub fn id_of<S: AsRef<str>>(value: impl Fn(Dimension) -> S) -> u64 {
        let hash = |dimension: Dimension| dimension.hash(value(dimension).as_ref());
        Dimension::ALL.map(hash).into_iter().fold(0, |a, b| a ^ b)
    }

    /// Tells these values from others within this process.
    pub fn id(&self) -> u64 {
        self.hashes.into_iter().fold(0, |a, b| a ^ b)
    }

    /// The id of only the values in `set`.
    pub fn id_within(&self, set: DimensionSet) -> u64 {
        (set.iter()).fold(0, |id, dimension| id ^ self.hashes[dimension as usize])
    }

    pub fn get(&self, dimension: Dimension) -> &str {
        &self.values[dimension as usize]
    }

    /// The same values, but [`FOLDED`] for the dimensions in `set`.
    pub fn folded(&self, set: DimensionSet) -> Self {
        Self::new(|dimension| match set.contains(dimension) {
            true => FOLDED,
            false => self.get(dimension),
        })
    }

    /// The dimensions whose value is [`FOLDED`].
    pub fn folded_set(&self) -> DimensionSet {
        (Dimension::ALL
            .into_iter()
            .filter(|&one| self.get(one) == FOLDED))
        .collect()
    }

    /// Whether any value is [`FOLDED`].
    pub fn is_folded(&self) -> bool {
        self.values.iter().any(|value| value == FOLDED)
    }

    /// The bytes that they take.
    pub fn size(&self) -> usize {
        let long = self.values.iter().filter(|value| value.is_heap_allocated());
        size_of::<Self>() + long.map(CompactString::len).sum::<usize>()
    }
}
