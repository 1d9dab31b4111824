//! Where a thread is, found without stopping it.

use std::{
    io, thread,
    time::{Duration, Instant},
};

use perf_event::{
    Builder, SampleFlag, Sampler,
    data::{Record, SampleRegsAbi},
    events::Software,
};

/// Each costs a descriptor and a ring of locked memory.
const MOST_THREADS: usize = 64;
/// On a loaded host, a thread that can run may wait this long for a core.
const PATIENCE: Duration = Duration::from_millis(200);
/// How long a thread runs before it is sampled.
const PERIOD_NS: u64 = 200_000;
/// The ring has room for one sample, so a thread pays for one copy of its stack.
const RING_BYTES: usize = 64 << 10;
const STACK_BYTES: u32 = 60 << 10;
/// As perf numbers them: the frame pointer, any link register, the stack pointer and the program counter.
const WANTED: u64 = if IS_ARM64 { 0b1111 << 29 } else { 0b111 << 6 };

/// The readers know two processors, and the other is x86-64.
pub const IS_ARM64: bool = cfg!(target_arch = "aarch64");

/// What a stack is unwound from.
#[derive(Clone, Debug, Default)]
pub struct Registers {
    pub pc: u64,
    pub sp: u64,
    /// The frame pointer. procfs does not give that of a thread which is blocked.
    pub fp: Option<u64>,
    /// The link register of arm64, where a call leaves its return address. procfs lacks that too.
    pub lr: Option<u64>,
    /// For a thread that is running: its stack from `sp` up, as it was at that moment.
    pub stack: Vec<u8>,
}

/// A return address, less the signature that arm64's pointer authentication may have put in it.
pub fn unsigned(address: u64) -> u64 {
    #[cfg(target_arch = "aarch64")]
    let address = {
        let mut address = address;
        // SAFETY: `xpaclri` changes only this register. It clears the bits that this kernel gives to
        // signatures, needs no key, and does nothing on a processor that has none.
        unsafe { std::arch::asm!("hint #7", inout("lr") address, options(nomem, nostack, pure)) };
        address
    };
    address
}

/// The registers of each of these running threads that could be caught in the act.
pub fn of_running(tids: &[u32]) -> Vec<Option<Registers>> {
    let mut caught = vec![None; tids.len()];
    let watched = tids.iter().enumerate().take(MOST_THREADS);
    let mut samplers: Vec<_> =
        watched.filter_map(|(index, &tid)| Some((index, sampler(tid).ok()?))).collect();
    let deadline = Instant::now() + PATIENCE;
    while !samplers.is_empty() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
        samplers.retain_mut(|(index, sampler)| {
            caught[*index] = sample(sampler);
            caught[*index].is_none()
        });
    }
    caught
}

fn sampler(tid: u32) -> io::Result<Sampler> {
    let mut sampler = Builder::new(Software::TASK_CLOCK)
        .observe_pid(tid.cast_signed())
        // A thread that is busy in system calls may hardly ever be in its own code.
        .include_kernel()
        .sample_period(PERIOD_NS)
        .sample(SampleFlag::REGS_USER | SampleFlag::STACK_USER)
        .sample_regs_user(WANTED)
        .sample_stack_user(STACK_BYTES)
        .build()?
        .sampled(RING_BYTES)?;
    sampler.enable()?;
    Ok(sampler)
}

fn sample(sampler: &mut Sampler) -> Option<Registers> {
    let record = sampler.next_record()?;
    let Record::Sample(sample) = record.parse_record().ok()? else { return None };
    let registers = sample.regs_user().filter(|it| it.abi == SampleRegsAbi::ABI_64)?;
    let [fp, ref link @ .., sp, pc] = *registers.regs else { return None };
    let lr = link.first().copied().map(unsigned);
    Some(Registers { pc, sp, fp: Some(fp), lr, stack: sample.stack_user()?.to_vec() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_does_not_exist_has_none() {
        assert!(matches!(of_running(&[0x7fff_fff0])[..], [None]));
    }
}
