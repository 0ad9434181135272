//! What a token means for the one after it.

/// The kind of a keyword, or of the token that was last written. The order matters: the
/// methods below test ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    // A value may follow, with no space before it.
    /// Nothing yet, or `; `.
    Start,
    Open,
    Dot,
    /// A dot after a [`Source`](Self::Source).
    SourceDot,
    /// A dot after a [`Target`](Self::Target).
    TargetDot,
    /// `::`.
    Cast,
    /// A unary `+` or `-`.
    Sign,
    /// `:` in a slice, `@` in an account, a unary `~`.
    Joiner,

    // A value may follow.
    Operator,
    Comma,
    /// Any other keyword that a value may follow.
    Lead,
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
    /// A keyword that a list of positions follows: `ROLLUP`, `CUBE`.
    Grouping,

    // Keywords that the writer acts on. A value may follow.
    Select,
    /// Starts a query, if it comes first: `INSERT`, `DELETE`.
    Verb,
    Update,
    Values,
    /// MySQL's `VALUE`, which is more often a column.
    ValueWord,
    /// MySQL's `FROM` and `JOIN`, which start a list of tables.
    MysqlFrom,
    /// MySQL's `SET`, which ends one.
    MysqlSet,
    As,
    On,
    Not,
    By,
    Of,
    /// Ends an `ORDER BY`: `LIMIT`, `HAVING`.
    Clause,
    /// Ends an `ORDER BY`, and only keywords follow it: `FETCH`, `UNION`.
    Tail,
    Null,
    Boolean,
    /// A keyword after another, as in `PRIMARY KEY`, and otherwise a name.
    Second,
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
    Source,
    /// A name after [`Into`](Self::Into).
    Target,
    Close,
    /// A literal or a placeholder.
    Value,
    /// A literal that another may continue.
    String,
}

impl Kind {
    #[inline]
    pub fn wants_gap(self) -> bool {
        self >= Self::Operator
    }

    /// Whether even a keyword is a name after this.
    #[inline]
    pub fn wants_name(self) -> bool {
        (Self::Dot..=Self::Cast).contains(&self)
    }

    /// What a name is after this: a table, a table's alias, or something else.
    #[inline(always)]
    pub fn of_next_name(self) -> Self {
        static KINDS: [Kind; Kind::String as usize + 1] = {
            let mut kinds = [Kind::Name; Kind::String as usize + 1];
            kinds[Kind::From as usize] = Kind::Source;
            kinds[Kind::Source as usize] = Kind::Source;
            kinds[Kind::SourceDot as usize] = Kind::Source;
            kinds[Kind::Into as usize] = Kind::Target;
            kinds[Kind::TargetDot as usize] = Kind::Target;
            kinds
        };
        KINDS[self as usize]
    }

    /// What a dot is after this.
    #[inline]
    pub fn of_dot(self) -> Self {
        match self {
            Self::Source => Self::SourceDot,
            Self::Target => Self::TargetDot,
            _ => Self::Dot,
        }
    }

    #[inline]
    pub fn needs_action(self) -> bool {
        (Self::Select..=Self::Zone).contains(&self)
    }

    #[inline]
    pub fn ends_value(self) -> bool {
        self >= Self::Keyword
    }
}
