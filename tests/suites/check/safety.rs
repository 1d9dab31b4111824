//! What `check` leaves behind, whom it runs things as, and where it can run.

use std::{fs, os::unix::fs::MetadataExt as _};

use signal_trace_tests::{Lab, NOBODY, Signal, until};

use crate::checked::{ALL_PASS, Checked, QUICK_PASS, check};

/// Ends a check whose service and work have each left a daemon that ignores signals.
fn end_in_mid_round(options: &str, signal: Signal) -> Option<i32> {
    let lab = Lab::open();
    let daemon = "setsid --fork wrapper --handler ignore";
    let work = format!("--work '{daemon}; sleep 600' --work-delay 600s");
    let service = format!("sh -c '{daemon}; exec server --workers 2'");
    let line =
        format!("signal-trace check {options} --ready-log 'server ready' {work} -- {service}");
    let mut tool = lab.command(&line).spawn();
    until("both daemons", || lab.all_called("wrapper").len() == 2);
    tool.signal_group(signal);
    let status = tool.wait();
    until("every process to end", || lab.cgroup().members().is_empty());
    status.code()
}

#[test]
fn nothing_outlives_a_sigkill() {
    assert_eq!(end_in_mid_round("", Signal::SIGKILL), None);
}

#[test]
fn nothing_outlives_a_sigkill_with_pid1() {
    assert_eq!(end_in_mid_round("--pid1", Signal::SIGKILL), None);
}

#[test]
fn a_cancelled_check_leaves_nothing_and_does_not_pass() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        assert_eq!(end_in_mid_round("", signal), Some(2));
    }
}

#[test]
fn under_sudo_the_commands_and_the_files_are_the_callers() {
    let lab = Lab::open();
    lab.share("server");
    lab.run("chmod 777 .");
    let options = "--junit junit --record capture --ready-log ready --ready-cmd 'touch probe'";
    let service = "sh -c 'touch service; id -G >groups; exec ./server --on-hup reload'";
    // Root needs no rule in sudoers, so the variables that name another caller are set by hand.
    let caller = format!("env SUDO_UID={NOBODY} SUDO_GID={NOBODY} SUDO_USER=nobody");
    let check = format!(
        "./signal-trace check {options} --work 'touch work; sleep 0.5' --break-config 'touch broken'"
    );
    lab.run(&format!("sudo {caller} {check} -- {service}"));
    for file in ["service", "probe", "work", "broken", "junit", "capture"] {
        let owner = fs::metadata(lab.directory().join(file)).expect(file).uid();
        assert_eq!(owner, NOBODY, "the owner of {file}");
    }
    assert_eq!(lab.read("groups"), format!("{NOBODY}\n"));
}

#[test]
fn user_holds_for_pid_1_too() {
    let lab = Lab::open();
    lab.share("server");
    let checked = check(&lab, "--user nobody --pid1 --ready-log ready -- ./server");
    assert_eq!(checked.expect(QUICK_PASS).stop("stop")["process"]["uid"], NOBODY);
}

/// As on a container runner, whose PID 1 is something else.
fn check_in_a_namespace(arguments: &str) -> Checked {
    let lab = Lab::open();
    let init = lab.command("wrapper").pid1().start();
    let line = format!("signal-trace check --json --ready-log ready {arguments}");
    let run = lab.command(&line).inside(&init).finish();
    assert_eq!(lab.cgroup().members(), [init.pid()]);
    Checked::read(&run)
}

#[test]
fn it_passes_and_fails_in_a_pid_namespace() {
    check_in_a_namespace("-- server --handler one-shot --drain 2s").expect(ALL_PASS);
    check_in_a_namespace("-- server --drain 2s").fails("repeat fail, error swallowed-repeat");
}

#[test]
fn pid1_works_in_a_pid_namespace() {
    check_in_a_namespace("--pid1 -- server --handler none").fails("stop fail, error stop-ignored");
}

#[test]
fn it_works_as_pid_1_itself() {
    let lab = Lab::open();
    let line = "signal-trace check --json --ready-log ready -- server --abort-with 3 --drain 2s";
    Checked::read(&lab.command(line).pid1().finish()).expect(ALL_PASS);
}
