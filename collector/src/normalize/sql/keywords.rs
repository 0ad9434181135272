//! The keywords of queries, in a perfect hash table that is built at compile time.
//!
//! Words that are more often columns (`name`, `type`, `date`, `user`) and the names of
//! functions are left out: as names they group just as well, and read better.

use super::Engine;
use super::block::Block;
use super::kind::Kind;
use crate::normalize::word_set::split_word;

const POSTGRES: u8 = 1 << Engine::Postgres as u8;
const MYSQL: u8 = 1 << Engine::Mysql as u8;
const SQLITE: u8 = 1 << Engine::Sqlite as u8;
const ALL: u8 = POSTGRES | MYSQL | SQLITE;

const KEYWORDS: &[(Kind, u8, &str)] = &[
    (Kind::Select, ALL, "select"),
    (Kind::Verb, ALL, "insert delete"),
    (Kind::Verb, POSTGRES, "merge"),
    (Kind::Update, ALL, "update"),
    (Kind::Values, ALL, "values"),
    (Kind::ValueWord, MYSQL, "value"),
    (Kind::As, ALL, "as"),
    (Kind::On, ALL, "on"),
    (Kind::Not, ALL, "not"),
    (Kind::By, ALL, "by"),
    (Kind::Of, ALL, "of"),
    (Kind::Case, ALL, "case"),
    (Kind::Or, ALL, "or"),
    (Kind::Is, ALL, "is"),
    (Kind::In, ALL, "in"),
    (Kind::Set, POSTGRES | SQLITE, "set"),
    (Kind::MysqlSet, MYSQL, "set"),
    (Kind::Order, ALL, "order group"),
    (Kind::From, POSTGRES | SQLITE, "from join"),
    (Kind::MysqlFrom, MYSQL, "from join straight_join"),
    (Kind::Into, ALL, "into table references"),
    (Kind::Array, POSTGRES, "array"),
    (Kind::Grouping, POSTGRES | MYSQL, "rollup cube"),
    (Kind::Clause, ALL, "limit having returning for"),
    (Kind::Clause, POSTGRES, "offset"),
    (Kind::Offset, MYSQL | SQLITE, "offset"),
    (
        Kind::KeywordClause,
        ALL,
        "fetch union intersect except window",
    ),
    (Kind::KeywordClause, MYSQL, "lock"),
    (Kind::Null, ALL, "null"),
    (Kind::Boolean, ALL, "true false"),
    (Kind::Zone, POSTGRES | MYSQL, "zone"),
    (Kind::Direction, ALL, "asc desc nulls"),
    (
        Kind::BeforeValue,
        ALL,
        "all and between collate default distinct else escape exists like then to using when \
         where with",
    ),
    (Kind::BeforeValue, POSTGRES | MYSQL, "both leading trailing"),
    (
        Kind::BeforeValue,
        POSTGRES,
        "asymmetric ilike overlaps placing similar symmetric variadic",
    ),
    (
        Kind::BeforeValue,
        MYSQL,
        "binary distinctrow div elseif high_priority interval low_priority mod return \
         rlike separator sql_big_result sql_cache sql_no_cache xor",
    ),
    (Kind::BeforeValue, MYSQL | SQLITE, "regexp"),
    (Kind::BeforeValue, SQLITE, "glob match"),
    (
        Kind::Keyword,
        ALL,
        "conflict constraint cross current current_date current_time current_user do end \
         filter following foreign full grouping inner isnull lateral materialized natural \
         nothing notnull only outer over partition preceding primary range recursive rows \
         unbounded unique unknown within",
    ),
    (
        Kind::Keyword,
        POSTGRES | MYSQL,
        "localtime localtimestamp nowait session_user share skip tablesample",
    ),
    (
        Kind::Keyword,
        POSTGRES,
        "interval matched ordinality overriding ties",
    ),
    (Kind::Keyword, MYSQL | SQLITE, "ignore index"),
    (Kind::Keyword, SQLITE, "indexed"),
    (
        Kind::Keyword,
        MYSQL,
        "against delayed dual dumpfile duplicate force outfile procedure use",
    ),
    (
        Kind::Function,
        ALL,
        "any cast extract if left replace right row some",
    ),
    (Kind::Function, MYSQL, "convert match"),
    (
        Kind::Contextual,
        ALL,
        "first key last locked mode next sets",
    ),
];

/// The kind of a word that is too long for the table.
pub fn kind_of_long(word: &[u8]) -> Kind {
    if word.eq_ignore_ascii_case(b"current_timestamp") {
        Kind::Keyword
    } else if [
        "sql_calc_found_rows",
        "sql_small_result",
        "sql_buffer_result",
    ]
    .iter()
    .any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
    {
        Kind::BeforeValue
    } else {
        Kind::Name
    }
}

const SLOT_BITS: u32 = 12;

#[derive(Clone, Copy)]
struct Keyword {
    word: u128,
    /// By [`Engine`].
    kinds: [Kind; 3],
}

struct KeywordTable {
    multiplier: u64,
    /// Indexes into `entries`, whose first element is an empty one for unused slots.
    slots: [u8; 1 << SLOT_BITS],
    entries: [Keyword; 256],
}

static TABLE: KeywordTable = KeywordTable::build();
const MULTIPLIER: u64 = TABLE.multiplier;

/// The kind of a keyword in lower case, and [`Kind::Name`] for any other word.
#[inline(always)]
pub fn kind_of(word: Block, engine: Engine) -> Kind {
    let word = word.number();
    let entry = &TABLE.entries[usize::from(TABLE.slots[slot(word, MULTIPLIER)])];
    match entry.word == word {
        true => entry.kinds[engine as usize],
        false => Kind::Name,
    }
}

#[inline(always)]
const fn slot(word: u128, multiplier: u64) -> usize {
    let mixed = (word as u64).wrapping_add((word >> 64) as u64);
    (mixed.wrapping_mul(multiplier) >> (64 - SLOT_BITS)) as usize
}

impl KeywordTable {
    const fn build() -> Self {
        let (entries, count) = entries();
        let mut multiplier: u64 = 0x9E37_79B9_7F4A_7C15;
        // About one multiplier in ten gives every keyword a slot of its own.
        loop {
            let mut slots = [0; 1 << SLOT_BITS];
            let mut index = 1;
            while index < count && slots[slot(entries[index].word, multiplier)] == 0 {
                slots[slot(entries[index].word, multiplier)] = index as u8;
                index += 1;
            }
            if index == count {
                return Self {
                    multiplier,
                    slots,
                    entries,
                };
            }
            multiplier = multiplier.wrapping_mul(0xD134_2543_DE82_EF95);
        }
    }
}

/// One entry for each distinct word of [`KEYWORDS`], and how many are in use.
const fn entries() -> ([Keyword; 256], usize) {
    let mut entries = [Keyword {
        word: 0,
        kinds: [Kind::Name; 3],
    }; 256];
    let (mut count, mut line) = (1, 0);
    while line < KEYWORDS.len() {
        let (kind, engines, words) = KEYWORDS[line];
        let mut rest = words.as_bytes();
        while !rest.is_empty() {
            let word;
            (word, rest) = split_word(rest);
            let mut index = 1;
            while index < count && entries[index].word != word {
                index += 1;
            }
            count += (index == count) as usize;
            entries[index].word = word;
            let mut engine = 0;
            while engine < 3 {
                if engines >> engine & 1 == 1 {
                    entries[index].kinds[engine] = kind;
                }
                engine += 1;
            }
        }
        line += 1;
    }
    (entries, count)
}
