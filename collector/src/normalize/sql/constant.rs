//! Recognises a constant in normalised text: a literal with any casts, or a tuple or an array
//! of constants.

use crate::normalize::word_set::WordSet;

/// Words that continue a type's name, or the unit of an interval.
static TYPE_WORDS: WordSet<64> = WordSet::new(
    "array char character charset day hour int integer microsecond minute \
    month precision quarter second set signed time to unsigned varying week with without year \
    zone",
);

/// Keywords that go before a literal as a type does.
const TYPE_KEYWORDS: [&[u8]; 2] = [b"INTERVAL", b"BINARY"];

#[inline]
pub fn is_constant(text: &[u8]) -> bool {
    text == b"?" || ConstantParser { rest: text }.constant().is_some()
}

struct ConstantParser<'a> {
    rest: &'a [u8],
}

impl<'a> ConstantParser<'a> {
    /// Succeeds if the whole text is a constant. Its brackets are known to be balanced.
    fn constant(&mut self) -> Option<()> {
        loop {
            while self.consume_any(&["(", "[", "ROW(", "ARRAY[", "CAST(", "-", "+"]) {}
            if !self.consume_any(&["?", "..."]) {
                self.typed_literal()?;
            }
            loop {
                if self.rest.is_empty() {
                    return Some(());
                }
                if self.consume_any(&["::", " AS ", " COLLATE "]) {
                    self.type_name()?;
                } else if self.consume_any(&[", "]) {
                    break;
                } else if !self.consume_any(&[")", "]"]) {
                    return None;
                }
            }
        }
    }

    /// `date ?`, `pg_catalog.timestamp(?) ?`, `INTERVAL ? day TO second(?)`.
    fn typed_literal(&mut self) -> Option<()> {
        let is_type = matches!(self.rest.first()?, b'a'..=b'z' | b'_' | b'"')
            || TYPE_KEYWORDS.iter().any(|word| self.rest.starts_with(word));
        is_type.then_some(())?;
        self.type_name()?;
        self.consume_any(&[" ?"]).then(|| self.type_words())?;
        self.consume_any(&["(?)"]);
        Some(())
    }

    /// `int`, `public."Mood"[]`, `timestamp(?) with time zone`, `geometry(point, ?)`.
    fn type_name(&mut self) -> Option<()> {
        self.name()?;
        loop {
            self.type_words();
            if self.consume_any(&["."]) {
                self.name()?;
            } else if self.consume_any(&["(", " ("]) {
                self.modifiers()?;
            } else if !self.consume_any(&["[]", "[?]"]) {
                return Some(());
            }
        }
    }

    /// Reads a type's modifiers and the closing bracket, as in `numeric(?, ?)`.
    fn modifiers(&mut self) -> Option<()> {
        loop {
            if !self.consume_any(&["?"]) {
                self.name()?;
            }
            if !self.consume_any(&[", "]) {
                return self.consume_any(&[")"]).then_some(());
            }
        }
    }

    fn type_words(&mut self) {
        while let Some(rest) = self.rest.strip_prefix(b" ") {
            let mut ahead = ConstantParser { rest };
            let Some(word) = ahead.name() else { return };
            // MySQL's `day_hour`.
            if !word
                .split(|&byte| byte == b'_')
                .all(|part| TYPE_WORDS.contains(part))
            {
                return;
            }
            if word == b"SET" || word == b"charset" {
                ahead.consume_any(&[" "]);
                ahead.name();
            }
            self.rest = ahead.rest;
        }
    }

    fn name(&mut self) -> Option<&'a [u8]> {
        let len = match self.rest {
            [quote @ (b'"' | b'`'), name @ ..] => memchr::memchr(*quote, name)? + 2,
            [b'?', ..] => return None,
            // A folded suffix is a `?` within a name.
            rest => {
                let in_name = |byte: &&u8| super::block::is_name_byte(**byte) || **byte == b'?';
                rest.iter().take_while(in_name).count()
            }
        };
        let name;
        (name, self.rest) = self.rest.split_at(len);
        (len > 0).then_some(name)
    }

    #[inline]
    fn consume_any(&mut self, options: &[&str]) -> bool {
        let mut options = options.iter();
        let rest = options.find_map(|option| self.rest.strip_prefix(option.as_bytes()));
        rest.inspect(|rest| self.rest = rest).is_some()
    }
}
