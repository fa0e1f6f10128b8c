//! Presents a file as UTF-8.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

/// Decodes the UTF-16 that a byte order mark names. Anything else passes through unchecked, since
/// `kcat` writes binary payloads as they are.
pub fn as_utf8(mut source: Box<dyn Read>) -> io::Result<Box<dyn Read>> {
    let mut start = Vec::new();
    source.by_ref().take(2).read_to_end(&mut start)?;
    let marked = Encoding::for_bom(&start);
    let source = Box::new(Cursor::new(start).chain(source));
    Ok(match marked {
        Some((encoding, _)) => Box::new(Utf16::new(source, encoding)),
        None => source,
    })
}

/// Fails at a malformed character, where `encoding_rs_io` would put U+FFFD and carry on.
struct Utf16 {
    source: BufReader<Box<dyn Read>>,
    decoder: Decoder,
    malformed: bool,
    ended: bool,
}

impl Utf16 {
    fn new(source: Box<dyn Read>, encoding: &'static Encoding) -> Self {
        let decoder = encoding.new_decoder_without_bom_handling();
        Self { source: BufReader::new(source), decoder, malformed: false, ended: false }
    }
}

impl Read for Utf16 {
    /// `out` must have room for a character.
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while !self.malformed && !self.ended {
            let bytes = self.source.fill_buf()?;
            self.ended = bytes.is_empty();
            let (result, read, written) =
                self.decoder.decode_to_utf8_without_replacement(bytes, out, self.ended);
            self.source.consume(read);
            self.malformed = matches!(result, DecoderResult::Malformed(..));
            if written > 0 {
                return Ok(written);
            }
        }
        if self.malformed { Err(io::Error::other("the text is not valid UTF-16")) } else { Ok(0) }
    }
}
