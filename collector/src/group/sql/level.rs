//! What is known of the text within one pair of brackets.

use super::kind::Kind;

/// One byte, because a command can be millions of brackets deep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Plain,
    /// A query starts at this level, so its `ORDER BY` is not a window's or an aggregate's.
    Query,
    OrderBy,
    GroupBy,
    /// Brackets around positions, as in `ROLLUP (1, 2)` and `DISTINCT ON (1)`.
    Positions,
    Subscript,
    /// `IN (…)`, `ARRAY[…]` or a row of `VALUES`.
    List,
}

impl Level {
    #[inline]
    pub fn is_query(self) -> bool {
        matches!(self, Self::Query | Self::OrderBy | Self::GroupBy)
    }

    /// Whether a number that stands alone is a column's position.
    #[inline]
    pub fn takes_positions(self) -> bool {
        matches!(self, Self::OrderBy | Self::GroupBy | Self::Positions)
    }

    /// Starts `OrderBy` or `GroupBy`, if this is a query.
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

    /// The level within a bracket that opens no list, and comes after `prev`.
    #[inline]
    pub fn within(self, prev: Kind) -> Self {
        match (self, prev) {
            (
                Self::GroupBy | Self::Positions,
                Kind::By | Kind::Comma | Kind::Open | Kind::Grouping,
            ) => Self::Positions,
            _ => Self::Plain,
        }
    }
}
