//! Recognises a constant in normalised text: a literal with any casts, or a tuple or an array
//! of such.

/// Words that continue a type's name, or the unit of an interval.
const TYPE_WORDS: &str = "array char character charset day hour int integer microsecond minute \
    month precision quarter second set signed time to unsigned varying week with without year \
    zone";

/// Keywords that go before a literal as a type does.
const TYPE_KEYWORDS: [&[u8]; 2] = [b"INTERVAL", b"BINARY"];

#[inline]
pub fn is_constant(text: &[u8]) -> bool {
    text == b"?" || Reader { rest: text }.constant().is_some()
}

struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    /// Reads all the text. Its brackets are balanced already, so they are not counted.
    fn constant(&mut self) -> Option<()> {
        loop {
            while self.take_any(&["(", "[", "ROW(", "ARRAY[", "CAST(", "-", "+"]) {}
            if !self.take_any(&["?", "..."]) {
                self.typed_literal()?;
            }
            while !self.take_any(&[", "]) {
                if self.rest.is_empty() {
                    return Some(());
                }
                if self.take_any(&["::", " AS ", " COLLATE "]) {
                    self.type_name()?;
                } else if !self.take_any(&[")", "]"]) {
                    return None;
                }
            }
        }
    }

    /// `date ?`, `INTERVAL ? day`.
    fn typed_literal(&mut self) -> Option<()> {
        let is_type = self.rest.first()?.is_ascii_lowercase()
            || TYPE_KEYWORDS.iter().any(|word| self.rest.starts_with(word));
        is_type.then_some(())?;
        self.name()?;
        self.type_words();
        self.take_any(&[" ?"]).then(|| self.type_words())
    }

    /// `int`, `public."Mood"[]`, `timestamp(?) with time zone`.
    fn type_name(&mut self) -> Option<()> {
        self.name()?;
        loop {
            self.type_words();
            if self.take_any(&["."]) {
                self.name()?;
            } else if !self.take_any(&["[]", "[?]", "(?)", "(?, ?)", " (?)", " (?, ?)"]) {
                return Some(());
            }
        }
    }

    fn type_words(&mut self) {
        while let Some(rest) = self.rest.strip_prefix(b" ") {
            let mut ahead = Reader { rest };
            let Some(word) = ahead.name() else { return };
            let is_known = |part: &[u8]| {
                let mut known = TYPE_WORDS.split(' ');
                known.any(|known| part.eq_ignore_ascii_case(known.as_bytes()))
            };
            // MySQL's `day_hour`.
            if !word.split(|&byte| byte == b'_').all(is_known) {
                return;
            }
            if word == b"SET" || word == b"charset" {
                ahead.take_any(&[" "]);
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
                let in_name = |byte: &&u8| super::word::is_name_byte(**byte) || **byte == b'?';
                rest.iter().take_while(in_name).count()
            }
        };
        let name;
        (name, self.rest) = self.rest.split_at(len);
        (len > 0).then_some(name)
    }

    #[inline]
    fn take_any(&mut self, options: &[&str]) -> bool {
        let mut options = options.iter();
        let rest = options.find_map(|option| self.rest.strip_prefix(option.as_bytes()));
        rest.inspect(|rest| self.rest = rest).is_some()
    }
}
