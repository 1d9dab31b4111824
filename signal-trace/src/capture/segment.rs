//! One file of a capture, being written.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context as _, Result};

use super::{Header, OutputFile, encoder::Encoder, output_file::is_same};
use crate::model::Event;

/// Bytes go on to the compressor, and from there to the file, when this many have gathered.
const CHUNK: usize = 16 << 10;
const ZSTD_LEVEL: i32 = 3;
/// 512 KiB of history is ample for lines that repeat, and keeps the recorder small.
const ZSTD_WINDOW_LOG: u32 = 19;

/// A capture's bytes, in memory until they are taken.
pub(super) struct Packer {
    encoder: Encoder,
    zstd: Option<zstd::Encoder<'static, Vec<u8>>>,
    /// The bytes given to the compressor since it was last flushed.
    unflushed: usize,
}

impl Packer {
    pub fn new(header: &Header, compressed: bool) -> io::Result<Self> {
        Ok(Self {
            encoder: Encoder::new(header)?,
            zstd: compressed.then(compressor).transpose()?,
            unflushed: 0,
        })
    }

    pub fn push(&mut self, event: &Event) -> io::Result<()> {
        self.encoder.push(event)?;
        if self.encoder.bytes.len() >= CHUNK { self.compress() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.encoder.heartbeat()?;
        self.compress()?;
        self.unflushed = 0;
        self.zstd.as_mut().map_or(Ok(()), Write::flush)
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.flush()?;
        self.zstd.as_mut().map_or(Ok(()), zstd::Encoder::do_finish)
    }

    /// What is ready for a file.
    pub fn ready(&mut self) -> &mut Vec<u8> {
        self.zstd.as_mut().map_or(&mut self.encoder.bytes, zstd::Encoder::get_mut)
    }

    fn compress(&mut self) -> io::Result<()> {
        if let Some(zstd) = &mut self.zstd {
            zstd.write_all(&self.encoder.bytes)?;
            self.unflushed += self.encoder.bytes.len();
            self.encoder.bytes.clear();
        }
        Ok(())
    }
}

/// A write that fails loses nothing: the next one tries the same bytes again.
pub struct Segment {
    pub path: PathBuf,
    pub file: Arc<File>,
    packer: Packer,
    /// The bytes that have reached the file.
    pub size: u64,
}

impl Segment {
    /// A name that ends in `.zst` compresses. The header is in the file when this returns.
    pub fn create(output: &OutputFile, header: &Header) -> Result<Self> {
        let compressed = output.path.extension().is_some_and(|it| it.eq_ignore_ascii_case("zst"));
        let mut segment = Self {
            path: output.path.clone(),
            file: Arc::new(output.create()?),
            packer: Packer::new(header, compressed)?,
            size: 0,
        };
        segment.flush()?;
        Ok(segment)
    }

    pub fn restart(&mut self, header: &Header) -> Result<()> {
        self.flush()?;
        self.packer.encoder = Encoder::new(header)?;
        Ok(())
    }

    pub fn write(&mut self, event: &Event) -> Result<()> {
        self.packer.push(event)?;
        if self.packer.ready().len() >= CHUNK { self.drain() } else { Ok(()) }
    }

    /// Puts everything so far where it survives the tool's death.
    pub fn flush(&mut self) -> Result<()> {
        self.packer.flush()?;
        self.drain()
    }

    pub fn finish(&mut self) -> Result<()> {
        self.packer.finish()?;
        self.drain()
    }

    /// The bytes whose compressed size is not yet known.
    pub fn unmeasured(&self) -> u64 {
        self.packer.unflushed as u64
    }

    /// Whether its path still leads to all that has been written.
    pub fn is_in_place(&self) -> bool {
        let both = fs::metadata(&self.path).ok().zip(self.file.metadata().ok());
        both.is_some_and(|(found, own)| is_same(&found, &own) && own.len() >= self.size)
    }

    /// Writes what is ready.
    pub fn drain(&mut self) -> Result<()> {
        let bytes = self.packer.ready();
        while !bytes.is_empty() {
            let written = match self.file.write(bytes) {
                Ok(0) => Err(io::ErrorKind::WriteZero.into()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(0),
                written => written,
            };
            let written = written.with_context(|| {
                format!("cannot write to {}, which keeps what it has so far", self.path.display())
            })?;
            bytes.drain(..written);
            self.size += written as u64;
        }
        Ok(())
    }
}

fn compressor() -> io::Result<zstd::Encoder<'static, Vec<u8>>> {
    let mut zstd = zstd::Encoder::new(Vec::new(), ZSTD_LEVEL)?;
    zstd.window_log(ZSTD_WINDOW_LOG)?;
    zstd.include_checksum(true)?;
    Ok(zstd)
}
