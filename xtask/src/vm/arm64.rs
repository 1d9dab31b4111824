//! The emulated arm64 guest. One boot runs the suite `kernel` as a kernel's guest does, and
//! another runs tests of each runtime's stacks in a Debian.

mod prebuilt;

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::cmd;

use super::{
    Job, bare, disk,
    qemu::{self, Machine, Processor},
    run_tests,
};
use crate::{
    arch::Arch,
    dist,
    host::apt::{self, Need},
    workspace::{Executables, TESTS, TOOL, Workspace},
};

pub const NAME: &str = "arm64";

const NEEDS: &[Need] = &[Need::program(qemu::PROGRAM_FOR_ARM64, "qemu-system-arm")];

/// The tests of the suite `hangs` that it runs. They need no compiler but those of [`prebuilt`].
const STACKS: &[&str] = &[
    "go::a_busy_goroutine_is_placed",
    "go::frames_are_those_of_the_runtimes_own_dumps",
    "jvm::a_busy_hook_is_placed",
    "jvm::a_hook_is_blocked_on_the_monitor_of_a_thread_that_reads",
    "jvm::inlined_frames_are_read_though_their_code_has_been_given_up",
    "native::a_function_that_left_by_a_tail_call_is_named",
    "native::a_mutex_has_its_holder",
    "native::c_optimized",
    "native::c_static_with_frame_pointers_and_compressed_dwarf",
    "native::c_unoptimized",
    "native::c_with_signed_return_addresses",
    "native::cpp_optimized",
    "native::cpp_unoptimized",
    "native::rust",
    "python::a_handler_waits_for_a_lock",
    "python::a_thread_that_is_no_daemon_holds_the_exit",
    "python::suspended_tasks_show_what_they_await",
    "readings::a_socket_that_node_has_unrefed_is_not_blamed",
    "reports::each_reading_of_a_go_program_chooses_its_advice",
    "servers::a_clients_stream_holds_node",
    "waits::a_child_is_named_with_the_lock_that_it_waits_for_and_its_holder",
];

/// The boots that do `job`, with the tool as its Debian package has it.
pub fn boots(
    workspace: &Workspace,
    tool: Option<&Path>,
    job: &Job,
    scratch: &Path,
) -> Result<Vec<Machine>> {
    let sh = &workspace.sh;
    apt::require(sh, NEEDS)?;
    let debian =
        disk::fetch(&workspace.cache()?, include_str!("arm64/disk.sh"), &["trixie", NAME])?;
    let tool = workspace.static_tool(Arch::Arm64, tool)?;
    let (_, deb) = dist::package(workspace, Arch::Arm64, &tool, &scratch.join("dist"))?;
    cmd!(sh, "dpkg-deb --extract {deb} {scratch}/deb").quiet().run()?;

    let targets = ["--bin=fixture", "--bin=rust-hangs", "--test=kernel", "--test=hangs"];
    let cargo = Arch::Arm64.build(workspace, &[])?;
    let tests = Executables::build(cargo.args(["--package", TESTS]).args(targets))?;
    let common = [
        ("busybox", debian.join("busybox")),
        (TOOL, scratch.join("deb/usr/bin").join(TOOL)),
        ("fixture", tests.get("fixture")?),
    ];
    let boot = |files: &[(&str, PathBuf)], command: &str| {
        let files = common.iter().chain(files).map(|(name, path)| (*name, path.as_path()));
        bare::machine(NAME, &debian.join("vmlinuz"), &files.collect::<Vec<_>>(), command, scratch)
    };

    let mut boots = Vec::new();
    if let Job::Tests(filter) = job {
        let bare = boot(&[("kernel-tests", tests.get("kernel")?)], &bare::tests(*filter))?;
        boots.push(Machine { processor: Processor::Arm64, ..bare });
    }
    if let Some(command) = command_in_debian(job) {
        let (script, disk) = (scratch.join("in-debian"), scratch.join("disk"));
        sh.write_file(&script, include_str!("arm64/in-debian.sh"))?;
        disk::copy(&debian, &disk)?;
        let files = [
            ("in-debian", script),
            ("stack-tests", tests.get("hangs")?),
            ("rust-hangs", tests.get("rust-hangs")?),
            ("fixtures.tar", prebuilt::archive(workspace, scratch)?),
        ];
        let bare = boot(&files, &shlex::try_join(["in-debian", &command])?)?;
        boots.push(Machine {
            processor: Processor::SigningArm64,
            disk: Some(disk),
            memory: "3G",
            has_apparmor: false,
            ..bare
        });
    }
    Ok(boots)
}

fn command_in_debian(job: &Job) -> Option<String> {
    let filter = match *job {
        Job::Exec(command) => return Some(command.into()),
        Job::Tests(filter) => filter.unwrap_or_default(),
    };
    let tests: Vec<_> = STACKS.iter().copied().filter(|it| it.contains(filter)).collect();
    (!tests.is_empty()).then(|| run_tests("stack-tests --exact", 1, &tests))
}
