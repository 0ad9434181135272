//! Redis: a command's name and, where it has subcommands, the subcommand's.

use cmdstat_protocol::redis::has_subcommands;

use super::text::Text;

const LONGEST_NAME: usize = 32;

pub fn normalize(raw: &[u8], whole: bool, text: &mut Text) {
    let is_space = |byte: &u8| *byte <= b' ';
    // In a command that was cut, the last word may be incomplete, so it is ignored.
    let known = match whole {
        true => raw,
        false => &raw[..raw.iter().rposition(is_space).unwrap_or(0)],
    };
    // Redis's own statistics write `config|get`.
    let words = known.split(|byte| is_space(byte) || *byte == b'|');
    let words = words.filter(|word| !word.is_empty());
    // In a RESP array, an element count comes first and a length precedes each word.
    let wire = usize::from(matches!(known, [b'*', b'0'..=b'9', ..]));
    let mut words = words.skip(2 * wire).step_by(1 + wire);

    let Some(command) = words.next() else { return };
    push_name(command, text);
    if has_subcommands(text.as_bytes())
        && let Some(subcommand) = words.next()
    {
        text.push(b" ");
        push_name(subcommand, text);
    }
}

/// Writes `word` in upper case if it has the shape of a name, and `?` if it may be data.
fn push_name(word: &[u8], text: &mut Text) {
    let name = match word {
        [b'"', name @ .., b'"'] | [b'\'', name @ .., b'\''] => name,
        _ => word,
    };
    // Only a module's prefix has digits, as in `R64.GETBIT`.
    let verb = name.rsplit(|&byte| byte == b'.').next().unwrap_or(name);
    let allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    if (1..=LONGEST_NAME).contains(&name.len())
        && name.iter().all(allowed)
        && !verb.iter().any(u8::is_ascii_digit)
    {
        let start = text.len();
        text.push(name);
        text.since(start).make_ascii_uppercase();
    } else {
        text.push(b"?");
    }
}
