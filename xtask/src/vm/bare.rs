//! A guest with nothing but a kernel and busybox, for the tests of the BPF programs.

use std::path::Path;

use anyhow::Result;

use super::{Job, initramfs, programs::Programs, qemu::Machine, run_tests};

/// The tests that exercise the BPF programs. Under emulation the tool takes seconds to start, and
/// the rest of the suite is the same on any kernel.
const KERNEL_DEPENDENT: &[&str] = &[
    "scenarios::",
    "dispositions::",
    "causes::",
    "names::a_script",
    "names::a_process_that_renames",
    "cgroups::members",
    "cgroups::a_process_born",
    "namespaces::the_whole_host",
    "namespaces::a_process_in",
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
