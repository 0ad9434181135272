//! A `log_line_prefix` that the user has given.

use std::str::FromStr;

use super::prefix::{Fields, severity_at};
use crate::logs::{Calendar, number, scaled};
use crate::sys::clock::SECOND;

/// No field is longer.
const MAX_FIELD: usize = 300;
/// A line that takes more tries than this is taken not to match.
const MAX_TRIES: u32 = 5000;

#[derive(Clone, Debug, PartialEq)]
enum Item {
    Literal(u8),
    /// The letter of an escape, such as `u` for `%u`, and the width that it is padded to.
    Field(u8, usize),
}

#[derive(Clone, Debug)]
pub struct Template(Vec<Item>);

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // As it stands in postgresql.conf.
        let text = text
            .strip_prefix('\'')
            .and_then(|text| text.strip_suffix('\''))
            .unwrap_or(text);
        let (mut items, mut bytes) = (Vec::new(), text.trim_end().bytes());
        while let Some(byte) = bytes.next() {
            // A width may stand between the sign and the letter.
            let mut width = 0;
            let is_letter = |byte: &u8| {
                if byte.is_ascii_digit() {
                    width = (10 * width + usize::from(byte - b'0')).min(MAX_FIELD);
                }
                !matches!(byte, b'-' | b'0'..=b'9')
            };
            let letter = (byte == b'%').then(|| bytes.find(is_letter));
            items.push(match letter {
                None => Item::Literal(byte),
                Some(Some(b'%')) => Item::Literal(b'%'),
                Some(Some(letter)) if b"audrhLbpPtmniecslvxqQ".contains(&letter) => {
                    Item::Field(letter, width)
                }
                Some(_) => return Err(
                    "it has a % that is none of PostgreSQL's escapes, such as %m, %p, %u and %d"
                        .into(),
                ),
            });
        }
        Ok(Self(items))
    }
}

impl Template {
    pub(super) fn read<'a>(&self, line: &'a [u8], calendar: &mut Calendar) -> Option<Fields<'a>> {
        let mut fields = Fields::default();
        match_items(&self.0, line, &mut fields, calendar, &mut { MAX_TRIES }).map(|()| fields)
    }
}

/// Each field takes as little as lets the rest match.
fn match_items<'a>(
    items: &[Item],
    line: &'a [u8],
    fields: &mut Fields<'a>,
    calendar: &mut Calendar,
    tries: &mut u32,
) -> Option<()> {
    *tries = tries.checked_sub(1)?;
    let Some((item, rest)) = items.split_first() else {
        (fields.severity, fields.text) = severity_at(line.trim_ascii_start())?;
        return Some(());
    };
    match *item {
        Item::Literal(byte) => {
            match_items(rest, line.strip_prefix(&[byte])?, fields, calendar, tries)
        }
        // A process with no session writes nothing after `%q`.
        Item::Field(b'q', _) => match_items(&[], line, fields, calendar, tries)
            .or_else(|| match_items(rest, line, fields, calendar, tries)),
        Item::Field(letter @ (b't' | b'm' | b'n' | b's'), _) => {
            let line = line.trim_ascii_start();
            let (time_ns, after) = if letter == b'n' {
                scaled(line, SECOND)
            } else {
                calendar.date_time(line)
            }?;
            fields.time_ns = if letter == b's' {
                fields.time_ns
            } else {
                time_ns
            };
            match_items(rest, after, fields, calendar, tries)
        }
        Item::Field(letter, width) => {
            let can_hold = |byte: &&u8| match letter {
                b'p' | b'P' | b'l' | b'x' | b'Q' => matches!(byte, b'0'..=b'9' | b' ' | b'-'),
                b'e' => matches!(byte, b'0'..=b'9' | b'A'..=b'Z' | b' '),
                b'c' | b'v' => matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'.' | b'/' | b' '),
                _ => true,
            };
            let longest = line.iter().take(MAX_FIELD).take_while(can_hold).count();
            let is_in_word = |len: usize| {
                len > 0
                    && line[len - 1].is_ascii_lowercase()
                    && line.get(len).is_some_and(u8::is_ascii_lowercase)
            };
            let ends = (width..=longest).filter(|&len| !is_in_word(len));
            let len = { ends }
                .find(|&len| match_items(rest, &line[len..], fields, calendar, tries).is_some())?;
            let value = line[..len].trim_ascii();
            match letter {
                b'u' => fields.who[0] = value,
                b'd' => fields.who[1] = value,
                b'a' => fields.who[2] = value,
                b'p' => fields.pid = number(value).map_or(0, |(pid, _)| pid as u32),
                b'c' if fields.pid == 0 => {
                    let pid = str::from_utf8(value).ok().and_then(|id| id.split_once('.'));
                    fields.pid = pid
                        .and_then(|(_, pid)| u32::from_str_radix(pid, 16).ok())
                        .unwrap_or(0);
                }
                b'e' => fields.code = value,
                b'Q' => fields.query_id = value,
                _ => {}
            }
            Some(())
        }
    }
}
