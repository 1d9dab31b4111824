//! The runs of the programs that the kernel skipped.
//!
//! From Linux 7.0 a tracepoint can be preempted, and until it resumes its program is skipped on that
//! CPU. Nobody can tell whose event was missed, and on most hosts it is no target's, so a miss is an
//! ordinary loss. The judge finds out for itself when it was the exit that a stop was waiting for.

use std::{
    fs::File,
    os::{
        fd::{AsFd as _, AsRawFd as _},
        unix::fs::FileExt as _,
    },
};

use aya::Ebpf;

pub(super) struct Misses {
    /// The `fdinfo` of each loaded program.
    programs: Vec<File>,
    reported: u64,
}

impl Misses {
    pub fn new(ebpf: &Ebpf) -> std::io::Result<Self> {
        // Those for clients are skipped whenever a packet interrupts them, and so for others' sockets.
        let is_for_signals = |name| super::load::FOR_CLIENTS.iter().all(|(it, _)| *it != name);
        let programs = ebpf.programs().filter(|(name, _)| is_for_signals(*name));
        let loaded = programs.filter_map(|(_, program)| program.fd().ok());
        let files =
            loaded.map(|fd| File::open(format!("/proc/self/fdinfo/{}", fd.as_fd().as_raw_fd())));
        Ok(Self { programs: files.collect::<Result<_, _>>()?, reported: 0 })
    }

    /// The misses since the last call.
    pub fn take(&mut self) -> u64 {
        let total: u64 = self.programs.iter().filter_map(misses).sum();
        let new = total.saturating_sub(self.reported);
        self.reported += new;
        new
    }
}

fn misses(info: &File) -> Option<u64> {
    let mut text = [0; 1024];
    let length = info.read_at(&mut text, 0).ok()?;
    let mut lines = str::from_utf8(&text[..length]).ok()?.lines();
    lines.find_map(|line| line.strip_prefix("recursion_misses:"))?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_miss_is_counted_once() {
        let info = tempfile::tempfile().unwrap();
        let mut misses = Misses { programs: vec![info.try_clone().unwrap()], reported: 0 };
        for (total, new) in [(0, 0), (3, 3), (3, 0), (14, 11)] {
            let text = format!("run_cnt:\t9\nrecursion_misses:\t{total}\nverified_insns:\t7\n");
            info.write_all_at(text.as_bytes(), 0).unwrap();
            assert_eq!(misses.take(), new);
        }
    }
}
