//! Reads another process's memory while it runs.

use std::io::{self, IoSliceMut};

use bytemuck::Pod;
use nix::{
    sys::uio::{RemoteIoVec, process_vm_readv},
    unistd::Pid,
};

/// An address space. Whatever comes from one may be torn, stale or made up by its owner.
pub trait Memory {
    /// Fills all of `bytes`, or fails.
    fn fill(&self, address: u64, bytes: &mut [u8]) -> io::Result<()>;
}

impl dyn Memory + '_ {
    pub fn get<T: Pod>(&self, address: u64) -> io::Result<T> {
        let mut value = T::zeroed();
        self.fill(address, bytemuck::bytes_of_mut(&mut value))?;
        Ok(value)
    }

    /// The caller bounds `count`, since it is allocated first.
    pub fn array<T: Pod>(&self, address: u64, count: usize) -> io::Result<Vec<T>> {
        let mut values = vec![T::zeroed(); count];
        self.fill(address, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }
}

impl Memory for Pid {
    fn fill(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        let (base, len) = (usize::try_from(address).map_err(io::Error::other)?, bytes.len());
        let read =
            process_vm_readv(*self, &mut [IoSliceMut::new(bytes)], &[RemoteIoVec { base, len }])?;
        if read == len { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

/// An address space that begins at 0.
#[cfg(test)]
impl Memory for Vec<u8> {
    fn fill(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        let rest = usize::try_from(address).ok().and_then(|address| self.get(address..));
        io::Read::read_exact(&mut rest.unwrap_or_default(), bytes)
    }
}
