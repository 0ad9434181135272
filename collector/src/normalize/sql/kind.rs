//! Classifies tokens by their effect on the token that follows.

/// The kind of a keyword, or of the token that was last written. The order matters: the
/// methods below test ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    // A value may follow, with no space before it.
    /// Nothing yet, or `; `.
    Start,
    Open,
    Dot,
    /// A dot after a [`FromTable`](Self::FromTable).
    FromTableDot,
    /// A dot after a [`IntoTable`](Self::IntoTable).
    IntoTableDot,
    /// `::`.
    Cast,
    /// A unary `+` or `-`.
    Sign,
    /// `:` in a slice, `@` in an account, a unary `~`.
    UnspacedOperator,

    // A value may follow.
    Operator,
    Comma,
    /// Any other keyword that a value may follow.
    BeforeValue,
    Is,
    Set,
    /// `ORDER` or `GROUP`.
    Order,
    In,
    /// A table's name follows, or a function's: `FROM`, `JOIN`.
    From,
    /// A table's name follows, and perhaps its columns: `INTO`, `TABLE`.
    Into,
    Array,
    /// A keyword that is followed by a list of column positions: `ROLLUP`, `CUBE`.
    Grouping,

    // Keywords that change the writer's state or depend on it. A value may follow.
    Select,
    /// Starts a query, if it comes first: `INSERT`, `DELETE`.
    Verb,
    Update,
    Values,
    /// MySQL's `VALUE`, which is more often a column.
    ValueWord,
    /// MySQL's `FROM` and `JOIN`, which start a list of tables.
    MysqlFrom,
    /// MySQL's `SET`, which ends a list of tables.
    MysqlSet,
    As,
    On,
    Not,
    By,
    Of,
    Case,
    Or,
    /// Ends an `ORDER BY`: `LIMIT`, `HAVING`.
    Clause,
    /// Ends an `ORDER BY`, and only keywords follow it: `FETCH`, `UNION`.
    KeywordClause,
    Null,
    Boolean,
    /// A keyword after another, as in `PRIMARY KEY`, and otherwise a name.
    Contextual,
    /// `OFFSET`, where it may also be a column.
    Offset,
    /// The end of `AT TIME ZONE` or `WITH TIME ZONE`, and otherwise a name.
    Zone,

    // These may end a value, so a sign after them is binary.
    /// A keyword that ends a value, or that may be a column's name.
    Keyword,
    /// May follow a position in `ORDER BY`.
    Direction,
    /// A keyword that is called like a function.
    Function,
    Name,
    /// A name after [`From`](Self::From).
    FromTable,
    /// A name after [`Into`](Self::Into).
    IntoTable,
    Close,
    /// A literal or a placeholder.
    Value,
    /// A string literal, which an adjacent string may continue.
    String,
}

impl Kind {
    #[inline]
    pub fn needs_space(self) -> bool {
        self >= Self::Operator
    }

    /// Whether the next word is a name even if it is spelt like a keyword.
    #[inline]
    pub fn expects_name(self) -> bool {
        (Self::Dot..=Self::Cast).contains(&self)
    }

    /// The kind of a name that follows this token: a table, a table's alias, or another name.
    #[inline(always)]
    pub fn of_next_name(self) -> Self {
        static KINDS: [Kind; Kind::String as usize + 1] = {
            let mut kinds = [Kind::Name; Kind::String as usize + 1];
            kinds[Kind::From as usize] = Kind::FromTable;
            kinds[Kind::FromTable as usize] = Kind::FromTable;
            kinds[Kind::FromTableDot as usize] = Kind::FromTable;
            kinds[Kind::Into as usize] = Kind::IntoTable;
            kinds[Kind::IntoTableDot as usize] = Kind::IntoTable;
            kinds
        };
        KINDS[self as usize]
    }

    /// The kind of a dot that follows this token.
    #[inline]
    pub fn of_dot(self) -> Self {
        match self {
            Self::FromTable => Self::FromTableDot,
            Self::IntoTable => Self::IntoTableDot,
            _ => Self::Dot,
        }
    }

    #[inline]
    pub fn depends_on_context(self) -> bool {
        (Self::Select..=Self::Zone).contains(&self)
    }

    #[inline]
    pub fn ends_value(self) -> bool {
        self >= Self::Keyword
    }
}
