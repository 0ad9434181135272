//! The clause or construct that a pair of brackets holds.

use super::kind::Kind;

/// The state of one nesting level. It is one byte, because a command can be millions of
/// brackets deep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Plain,
    /// A query starts at this level, so its `ORDER BY` is not a window's or an aggregate's.
    Query,
    /// A list of MySQL's tables, with any conditions that join them.
    Tables,
    OrderBy,
    GroupBy,
    /// Brackets around positions, as in `ROLLUP (1, 2)`.
    Positions,
    /// Brackets around one item, as in `ORDER BY (1)`.
    Position,
    DistinctOn,
    Subscript,
    /// `IN (…)`, `ARRAY[…]` or a row of `VALUES`.
    List,
}

impl Level {
    #[inline]
    pub fn is_query(self) -> bool {
        matches!(
            self,
            Self::Query | Self::Tables | Self::OrderBy | Self::GroupBy
        )
    }

    /// Whether a number that stands alone is a column's position.
    #[inline]
    pub fn takes_positions(self) -> bool {
        matches!(
            self,
            Self::OrderBy | Self::GroupBy | Self::Positions | Self::Position | Self::DistinctOn
        )
    }

    /// Starts a clause, if this is a query.
    #[inline]
    pub fn start_clause(&mut self, clause: Self) {
        if self.is_query() {
            *self = clause;
        }
    }

    #[inline]
    pub fn end_clause(&mut self) {
        self.start_clause(Self::Query);
    }

    /// The kind of a comma at this level. MySQL keeps the case of each table in `FROM a, b`.
    #[inline]
    pub fn comma(self) -> Kind {
        match self {
            Self::Tables => Kind::From,
            _ => Kind::Comma,
        }
    }
}
