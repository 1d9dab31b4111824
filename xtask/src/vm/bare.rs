//! A guest with nothing but a kernel and busybox, for the tests of the BPF programs.

use std::path::Path;

use anyhow::Result;

use super::{Job, initramfs, programs::Programs, qemu::Machine, run_tests};

/// Between them, these run every BPF program. Under emulation the tool takes seconds to start, and
/// the rest of the suite is the same on any kernel.
const KERNEL_DEPENDENT: &[&str] = &[
    "bounds::a_process_that_was_forgotten",
    "causes::fault",
    "causes::namespace_exit",
    "causes::oom",
    "causes::parent_death",
    "causes::terminal_closing",
    "cgroups::a_cgroup_that_is_removed",
    "cgroups::a_process_born",
    "cgroups::members",
    "clients::a_dependency",
    "clients::a_killed_process",
    "clients::refusals",
    "dispositions::pending_and_merged",
    "dispositions::shielded",
    "dispositions::too_late",
    "dispositions::waited",
    "names::a_process_that_renames",
    "names::a_script",
    "namespaces::a_process_in",
    "namespaces::the_whole_host",
    "scenarios::never_lands::launcher_leaves_its_listening_child",
    "scenarios::nothing_wrong::a_hundred_threads_die",
    "scenarios::nothing_wrong::execs_from_another_thread",
    "scenarios::second_signal::handler_is_kept",
    "scenarios::second_signal::wrapper_forwards_a_duplicate_late",
    "start_up::the_verifier_accepts",
];

/// The boot of `kernel` that does `job`.
pub fn boot(
    name: &str,
    kernel: &Path,
    programs: &Programs,
    job: &Job,
    scratch: &Path,
) -> Result<Machine> {
    let tests = |filters: &[&str]| run_tests("kernel-tests", 2, filters);
    let command = match *job {
        Job::Exec(command) => command.into(),
        Job::Tests(Some(filter)) => tests(&[filter]),
        Job::Tests(None) => tests(KERNEL_DEPENDENT),
    };
    let files = [
        ("busybox", programs.busybox.as_path()),
        ("fixture", &programs.fixture),
        ("signal-trace", &programs.tool),
        ("kernel-tests", &programs.kernel_tests),
    ];
    Ok(Machine {
        name: name.into(),
        kernel: kernel.into(),
        initramfs: initramfs::write(scratch, include_str!("init.sh"), &files, &command)?,
        disk: None,
        memory: "1G",
    })
}
