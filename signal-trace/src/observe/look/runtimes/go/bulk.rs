//! Reads many small pieces of a process's memory with few system calls.

use std::io::IoSliceMut;

use nix::{
    sys::uio::{RemoteIoVec, process_vm_readv},
    unistd::Pid,
};

use super::Target;

/// The most pieces that the kernel takes in one call.
pub const BATCH: usize = 1024;

/// The words at each address, as many as is asked. A piece that cannot be read comes back empty.
pub fn read(target: &Target, pieces: impl Iterator<Item = (u64, usize)>) -> Vec<Vec<u64>> {
    let (remote, mut words): (Vec<_>, Vec<_>) = pieces
        .map(|(address, count)| {
            let base = usize::try_from(address).unwrap_or(0);
            (RemoteIoVec { base, len: count * 8 }, vec![0_u64; count])
        })
        .unzip();
    let pid = Pid::from_raw(target.pid.cast_signed());
    let mut next = 0;
    while next < words.len() {
        let end = words.len().min(next + BATCH);
        let buffers = words[next..end].iter_mut();
        let mut local: Vec<_> =
            buffers.map(|it| IoSliceMut::new(bytemuck::cast_slice_mut(it))).collect();
        let mut bytes = process_vm_readv(pid, &mut local, &remote[next..end]).unwrap_or(0);
        while next < end && remote[next].len <= bytes {
            bytes -= remote[next].len;
            next += 1;
        }
        // The kernel gave up at this piece, and has not tried those after it.
        if next < end {
            words[next].clear();
            next += 1;
        }
    }
    words
}
