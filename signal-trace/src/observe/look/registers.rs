//! Where a thread is, found without stopping it.

/// What a stack is unwound from.
#[derive(Clone, Debug, Default)]
pub struct Registers {
    pub pc: u64,
    pub sp: u64,
    /// The frame pointer. procfs does not give that of a thread which is blocked.
    pub fp: Option<u64>,
    /// For a thread that is running: its stack from `sp` up, as it was at that moment.
    pub stack: Vec<u8>,
}

/// The registers of each of these running threads that could be caught in the act.
pub fn of_running(tids: &[u32]) -> Vec<Option<Registers>> {
    vec![None; tids.len()]
}
