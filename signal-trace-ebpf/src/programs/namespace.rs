//! The tool's pid namespace, into which every pid is translated.

use aya_ebpf::{
    macros::{map, raw_tracepoint},
    maps::Array,
    programs::RawTracePointContext,
};
use signal_trace_ebpf::config::ToolNamespaces;

use crate::{
    kernel::{Pointer, Probed},
    loaded, now,
    task::Task,
};

#[map]
static TOOL_NAMESPACES: Array<ToolNamespaces> = Array::with_max_entries(1, 0);

/// Never attached: the tool runs it once, as the current task, before it attaches the others.
#[raw_tracepoint]
fn locate(_: RawTracePointContext) -> i32 {
    let Some(pid) = Task::current().pid_object() else {
        return 1;
    };
    let level = level(pid);
    let tool =
        ToolNamespaces { namespace: number_at(pid.probed(), level).namespace, level, clock: now() };
    i32::from(TOOL_NAMESPACES.set(0, tool, 0).is_err())
}

/// The kernel's `struct upid`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Number {
    pid: u32,
    namespace: u64,
}

#[inline(always)]
fn level(pid: impl Pointer) -> u64 {
    pid.read::<u32>(loaded!(LAYOUT.pid_level)).into()
}

/// Linux 6.12 and earlier refuse a plain load past the first number.
#[inline(always)]
fn number_at(pid: Probed, level: u64) -> Number {
    pid.skip((level & 63) * size_of::<Number>() as u64).read(loaded!(LAYOUT.pid_numbers))
}

/// The number that the tool knows a `struct pid` by, if it can see it.
#[inline(always)]
pub fn visible(pid: impl Pointer) -> Option<u32> {
    let tool = TOOL_NAMESPACES.get(0)?;
    let number = if level(pid) < tool.level {
        0
    } else {
        // A sibling container has numbers at the same level.
        let number = number_at(pid.probed(), tool.level);
        if number.namespace == tool.namespace { number.pid } else { 0 }
    };
    (number != 0).then_some(number)
}

/// The number of a `struct pid` in its own namespace, if that lies below the tool's.
#[inline(always)]
pub fn innermost(pid: impl Pointer) -> Option<u32> {
    let level = level(pid);
    (level > TOOL_NAMESPACES.get(0)?.level).then(|| number_at(pid.probed(), level).pid)
}
