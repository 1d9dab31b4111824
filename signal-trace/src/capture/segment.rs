//! One file of a capture, being written.

use std::{
    fs::File,
    io::{
        Write, {self},
    },
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context as _, Result};

use super::{Header, OutputFile, encoder::Encoder};
use crate::model::Event;

/// Lines go on to the file when this many bytes have gathered.
const CHUNK: usize = 16 << 10;
const ZSTD_LEVEL: i32 = 3;
/// 512 KiB of history is ample for lines that repeat, and keeps the recorder small.
const ZSTD_WINDOW_LOG: u32 = 19;

pub struct Segment {
    pub path: PathBuf,
    pub file: Arc<File>,
    encoder: Encoder,
    zstd: Option<zstd::Encoder<'static, Arc<File>>>,
    /// The bytes given to the compressor since it was last flushed.
    pub unflushed: usize,
}

impl Segment {
    /// A name that ends in `.zst` compresses. The header is in the file when this returns.
    pub fn create(output: &OutputFile, header: &Header) -> Result<Self> {
        let file = Arc::new(output.create()?);
        let compressed =
            output.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zst"));
        let zstd = compressed.then(|| compressor(Arc::clone(&file))).transpose()?;
        let mut segment = Self {
            path: output.path.clone(),
            file,
            encoder: Encoder::new(header)?,
            zstd,
            unflushed: 0,
        };
        segment.flush()?;
        Ok(segment)
    }

    pub fn restart(&mut self, header: &Header) -> Result<()> {
        self.flush()?;
        self.encoder = Encoder::new(header)?;
        Ok(())
    }

    pub fn write(&mut self, event: &Event) -> Result<()> {
        self.encoder.push(event)?;
        if self.encoder.bytes.len() >= CHUNK {
            self.attempt(Self::drain)?;
        }
        Ok(())
    }

    /// Puts everything so far where it survives the tool's death.
    pub fn flush(&mut self) -> Result<()> {
        self.encoder.heartbeat()?;
        self.attempt(|segment| {
            segment.drain()?;
            segment.unflushed = 0;
            segment.zstd.as_mut().map_or(Ok(()), Write::flush)
        })
    }

    pub fn finish(&mut self) -> Result<()> {
        self.flush()?;
        self.attempt(|segment| segment.zstd.as_mut().map_or(Ok(()), zstd::Encoder::do_finish))
    }

    pub fn size(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    fn drain(&mut self) -> io::Result<()> {
        let bytes = &mut self.encoder.bytes;
        match &mut self.zstd {
            Some(zstd) => zstd.write_all(bytes)?,
            None => self.file.write_all(bytes)?,
        }
        self.unflushed += bytes.len();
        bytes.clear();
        Ok(())
    }

    fn attempt(&mut self, write: impl FnOnce(&mut Self) -> io::Result<()>) -> Result<()> {
        write(self).with_context(|| {
            format!("cannot write to {}, which keeps what it has so far", self.path.display())
        })
    }
}

fn compressor(file: Arc<File>) -> io::Result<zstd::Encoder<'static, Arc<File>>> {
    let mut zstd = zstd::Encoder::new(file, ZSTD_LEVEL)?;
    zstd.window_log(ZSTD_WINDOW_LOG)?;
    zstd.include_checksum(true)?;
    Ok(zstd)
}
