//! A guest with nothing but a kernel and busybox, for the tests of the BPF programs.

use std::path::Path;

use anyhow::Result;

use super::{
    Job, initramfs,
    programs::Programs,
    qemu::{Machine, Processor},
    run_tests,
};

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

/// The command that runs the tests that `filter` selects, or else those that depend on the kernel.
pub fn tests(filter: Option<&str>) -> String {
    run_tests(
        "kernel-tests",
        2,
        if filter.is_some() { filter.as_slice() } else { KERNEL_DEPENDENT },
    )
}

/// The boot of `kernel` that does `job`.
pub fn boot(
    name: &str,
    kernel: &Path,
    programs: &Programs,
    job: &Job,
    scratch: &Path,
) -> Result<Machine> {
    let command = match *job {
        Job::Exec(command) => command.into(),
        Job::Tests(filter) => tests(filter),
    };
    let files = [
        ("busybox", programs.busybox.as_path()),
        ("fixture", &programs.fixture),
        ("signal-trace", &programs.tool),
        ("kernel-tests", &programs.kernel_tests),
    ];
    machine(name, kernel, &files, &command, scratch)
}

/// The boot of `kernel` that runs the shell `command`, with `files` in `/bin`. One must be busybox.
pub fn machine(
    name: &str,
    kernel: &Path,
    files: &[(&str, &Path)],
    command: &str,
    scratch: &Path,
) -> Result<Machine> {
    Ok(Machine {
        name: name.into(),
        processor: Processor::X86_64,
        kernel: kernel.into(),
        initramfs: initramfs::write(scratch, include_str!("init.sh"), files, command)?,
        disk: None,
        memory: "1G",
        has_apparmor: false,
    })
}
