//! Cgroups, by which supervisors are known: tells the tool of each as it comes and goes, and holds
//! what the tool has learned about them.

use aya_ebpf::{
    bindings::BPF_F_NO_PREALLOC,
    helpers::generated::bpf_probe_read_kernel_str,
    macros::{map, raw_tracepoint},
    maps::{Array, HashMap},
    programs::RawTracePointContext,
};
use signal_trace_ebpf::{
    config::{CgroupSettings, LEGACY, Priority},
    record::Cgroup,
};

use crate::{
    kernel::{Pointer, Probed, size},
    loaded, ring,
    task::Task,
};

/// Only the tool writes this map, so entries can be allocated as they are needed.
#[map]
static CGROUP_SETTINGS: HashMap<u64, CgroupSettings> =
    HashMap::with_max_entries(1 << 15, BPF_F_NO_PREALLOC);

/// Every signal that some cgroup declares. No other needs a lookup.
#[map]
static DECLARED: Array<u64> = Array::with_max_entries(1, 0);

/// The id of the newest cgroup that the tool has dealt with, or 0 until it has begun to: in the unified
/// hierarchy, and in version 1's for memory. Ids only rise.
#[map]
static NEWEST_KNOWN: Array<[u64; 2]> = Array::with_max_entries(1, 0);

/// Whether the signal with this bit is a stop signal of the task's service.
#[inline(always)]
pub fn declares(task: Task, bit: u64) -> bool {
    is_declared_anywhere(bit) && settings(task.cgroup_ids()).declared & bit != 0
}

#[inline(always)]
pub fn is_declared_anywhere(bit: u64) -> bool {
    DECLARED.get(0).is_some_and(|any| any & bit != 0)
}

/// A cgroup that the tool has yet to hear of may be a target's, so it is watched until then.
#[inline(always)]
pub fn is_watched(task: Task) -> bool {
    if loaded!(CONFIG.by_container) == 0 {
        return false;
    }
    let ids = task.cgroup_ids();
    // The tool writes a cgroup's settings before it counts as known, so they are read after.
    is_new(ids) || settings(ids).watched != 0
}

#[inline(always)]
fn is_new(ids: [u64; 2]) -> bool {
    let is_past = |id: u64, known: u64| id > known && known != 0;
    NEWEST_KNOWN.get(0).is_some_and(|known| is_past(ids[0], known[0]) || is_past(ids[1], known[1]))
}

#[inline(always)]
pub fn settings([unified, legacy]: [u64; 2]) -> CgroupSettings {
    let settings = CGROUP_SETTINGS.get_ptr(unified).or_else(|| CGROUP_SETTINGS.get_ptr(legacy));
    // SAFETY: an entry is not freed while a program that found it runs.
    settings.map_or(CgroupSettings::default(), |settings| unsafe { *settings })
}

#[raw_tracepoint(tracepoint = "cgroup_mkdir")]
fn cgroup_mkdir(ctx: RawTracePointContext) -> i32 {
    report(Probed::new(ctx.arg(0)), false);
    0
}

#[raw_tracepoint(tracepoint = "cgroup_rmdir")]
fn cgroup_rmdir(ctx: RawTracePointContext) -> i32 {
    report(Probed::new(ctx.arg(0)), true);
    0
}

#[inline(always)]
fn report(cgroup: Probed, removed: bool) {
    let root = cgroup.member(loaded!(LAYOUT.cgroup_root));
    let is_unified = root.read::<u32>(loaded!(LAYOUT.root_number)) == 0;
    let controllers: u32 = root.read(loaded!(LAYOUT.root_controllers));
    let has_memory = controllers >> (loaded!(LAYOUT.memory_controller) & 31) & 1 != 0;
    if !is_unified && !has_memory {
        return;
    }
    let node = |cgroup: Probed| cgroup.member(loaded!(LAYOUT.cgroup_node));
    let hierarchy = if is_unified { 0 } else { LEGACY };
    let id = |cgroup| node(cgroup).read::<u64>(loaded!(LAYOUT.node_id)) | hierarchy;
    let name = node(cgroup).member(loaded!(LAYOUT.node_name));
    ring::send(Priority::Critical, |record: &mut Cgroup| {
        record.header = ring::header(Cgroup::KIND, removed.into());
        record.id = id(cgroup);
        record.parent = id(cgroup.member(loaded!(LAYOUT.cgroup_parent)));
        // SAFETY: the size is the field's. The helper takes any source.
        unsafe {
            bpf_probe_read_kernel_str(
                record.name.as_mut_ptr().cast(),
                size::<[u64; 32]>(),
                name.address() as _,
            )
        };
    });
}
