//! The bytes of a file, however it was packed or saved.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::bail;
use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The first bytes of an input, and all of it.
fn peek<'a>(mut input: Box<dyn Read + 'a>) -> io::Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut start = Vec::new();
    (&mut input).take(4).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(io::Cursor::new(start).chain(input))))
}

/// What is in a gzip, bzip2 or zstd file, or else the input itself.
pub fn unpacked<'a>(input: Box<dyn Read + 'a>) -> anyhow::Result<Box<dyn Read + 'a>> {
    let (start, input) = peek(input)?;
    Ok(match start[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(input)),
        [b'B', b'Z', b'h', b'1'..=b'9'] => Box::new(bzip2::read::MultiBzDecoder::new(input)),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            Box::new(zstd::Decoder::new(input)?)
        }
        [0xfd, b'7', b'z', b'X'] => bail!("it is packed with xz: pipe it through xzcat"),
        [b'P', b'K', 3, 4] => bail!("it is a zip archive: unpack it first"),
        _ => input,
    })
}

/// Skips the zeros that a log begins with after `copytruncate`, if its server does not append.
pub fn without_hole<'a>(input: Box<dyn Read + 'a>) -> anyhow::Result<Box<dyn Read + 'a>> {
    let (start, input) = peek(input)?;
    if start != [0; 4] {
        return Ok(input);
    }
    let mut input = BufReader::new(input);
    loop {
        let zeros = input
            .fill_buf()?
            .iter()
            .take_while(|&&byte| byte == 0)
            .count();
        if zeros == 0 {
            return Ok(Box::new(input));
        }
        input.consume(zeros);
    }
}

/// The input as UTF-8. Windows PowerShell's `>` writes UTF-16.
pub fn decoded<'a>(input: Box<dyn Read + 'a>) -> anyhow::Result<Box<dyn Read + 'a>> {
    let (start, input) = peek(input)?;
    let encoding = match start[..] {
        [0x1f, 0x8b, ..] => bail!("it is compressed: pipe it through zcat"),
        [0xff, 0xfe, 0, 0] | [0, 0, ..] | [_, 0, 0, 0] => {
            bail!("it is UTF-32, or no text at all: save it as UTF-8")
        }
        [0xff, 0xfe, ..] | [_, 0, _, 0] => UTF_16LE,
        [0xfe, 0xff, ..] | [0, _, 0, _] => UTF_16BE,
        _ => return Ok(input),
    };
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(Box::new(
        decoder
            .encoding(Some(encoding))
            .bom_sniffing(false)
            .build(input),
    ))
}
