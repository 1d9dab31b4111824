//! Turns a file's bytes into text, going by its content and never by its name.

use std::io::{self, BufRead, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use memchr::memmem;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// Enough for a zstd frame's header and its first block.
const LOOKAHEAD: usize = 129 << 10;

pub(super) type Input = Box<dyn Read + Send>;

/// An error ends only one of the files that were joined; reading may go on, until it gives nothing.
pub(super) fn unpack(mut input: impl Read + Send + 'static) -> io::Result<Input> {
    let mut magic = Vec::new();
    input.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut magic)?;
    let is_gzip = magic == GZIP_MAGIC;
    let input = io::Cursor::new(magic).chain(input);
    let input: Input = if is_gzip { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
    let members = Decompressed(Member::begin(Members::new(input))?);
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(members)))
}

struct Decompressed(Option<Member>);

enum Member {
    Plain(Members),
    Zstd(zstd::Decoder<'static, Members>),
}

impl Member {
    /// `None` at the end of the input.
    fn begin(mut members: Members) -> io::Result<Option<Self>> {
        members.is_at_start = true;
        members.fill_buf()?;
        Ok(match members.unread() {
            [] => None,
            // `pzstd` begins with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Some(Self::Zstd(zstd::Decoder::with_buffer(members)?))
            }
            _ => Some(Self::Plain(members)),
        })
    }

    fn next(self) -> io::Result<Option<Self>> {
        let mut members = match self {
            Self::Plain(members) => members,
            Self::Zstd(decoder) => decoder.finish(),
        };
        io::copy(&mut members, &mut io::sink())?;
        Self::begin(members)
    }
}

impl Read for Decompressed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = match &mut self.0 {
                Some(Member::Plain(members)) => members.read(buffer),
                Some(Member::Zstd(decoder)) => decoder.read(buffer),
                None => return Ok(0),
            };
            if matches!(read, Ok(1..)) || buffer.is_empty() {
                return read;
            }
            self.0 = self.0.take().map_or(Ok(None), Member::next)?;
            read?;
        }
    }
}

/// Seems to end wherever a compressed capture begins. The frame of a recorder that is running, or
/// was killed, has no end, and zstd would take the file that `cat` put after it for more of it.
struct Members {
    input: Input,
    buffer: Vec<u8>,
    /// How much of `buffer` has been read.
    taken: usize,
    /// How much of `buffer` is known to belong to this member.
    cleared: usize,
    is_at_start: bool,
    has_ended: bool,
    /// It is given once the bytes before it have been.
    failure: Option<io::Error>,
}

impl Members {
    fn new(input: Input) -> Self {
        Self {
            input,
            buffer: Vec::new(),
            taken: 0,
            cleared: 0,
            is_at_start: true,
            has_ended: false,
            failure: None,
        }
    }

    fn unread(&self) -> &[u8] {
        &self.buffer[self.taken..]
    }

    fn look_ahead(&mut self) {
        if self.has_ended || self.unread().len() >= LOOKAHEAD {
            return;
        }
        self.buffer.drain(..self.taken);
        (self.taken, self.cleared) = (0, 0);
        let wanted = 2 * LOOKAHEAD - self.buffer.len();
        self.buffer.reserve(wanted);
        self.failure = self.input.by_ref().take(wanted as u64).read_to_end(&mut self.buffer).err();
        self.has_ended = self.buffer.len() < 2 * LOOKAHEAD || self.failure.is_some();
    }
}

/// The magic number alone also comes by chance, once in 4 GiB.
fn begins_a_capture(bytes: &[u8]) -> bool {
    let mut first = [0];
    let mut decode = || zstd::Decoder::with_buffer(bytes)?.single_frame().read_exact(&mut first);
    bytes.starts_with(&ZSTD_MAGIC) && decode().is_ok() && first == *b"{"
}

impl BufRead for Members {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.taken == self.cleared {
            self.look_ahead();
            let is_at_start = std::mem::take(&mut self.is_at_start);
            let unread = self.unread();
            if unread.is_empty() {
                return self.failure.take().map_or(Ok(&[]), Err);
            }
            if is_at_start || !begins_a_capture(unread) {
                // A magic number may lie across the buffer's end.
                let whole = unread.len() - if self.has_ended { 0 } else { ZSTD_MAGIC.len() };
                self.cleared += memmem::find(&unread[1..], &ZSTD_MAGIC).map_or(whole, |it| it + 1);
            }
        }
        Ok(&self.buffer[self.taken..self.cleared])
    }

    fn consume(&mut self, count: usize) {
        self.taken += count;
    }
}

impl Read for Members {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|count| self.consume(*count))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write as _;

    use super::*;

    /// The text, with a `!` wherever there was an error.
    fn unpacked(bytes: Vec<u8>) -> Vec<u8> {
        let (mut input, mut text) = (unpack(io::Cursor::new(bytes)).unwrap(), Vec::new());
        while input.read_to_end(&mut text).is_err() {
            text.push(b'!');
        }
        text
    }

    fn unfinished(text: &[u8]) -> Vec<u8> {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.write_all(text).and_then(|()| encoder.flush()).unwrap();
        encoder.get_ref().clone()
    }

    #[test]
    fn a_frame_is_found_wherever_the_buffer_ends() {
        for length in 2 * LOOKAHEAD - 8..2 * LOOKAHEAD + 8 {
            let plain = vec![b' '; length];
            let text = unpacked([plain, unfinished(b"{one}"), unfinished(b"{two}")].concat());
            assert_eq!(&text[length..], b"{one}!{two}!", "{length}");
        }
    }

    #[test]
    fn a_magic_number_by_chance_begins_nothing() {
        let text = [b"{one", &ZSTD_MAGIC[..], b"two}"].concat();
        let frame = zstd::encode_all(&text[..], 1).unwrap();
        assert_eq!(memmem::find_iter(&frame, &ZSTD_MAGIC).count(), 2);
        assert_eq!(unpacked(frame), text);
    }
}
