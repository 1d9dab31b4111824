//! Where `record` writes, whose the file is, and what stays out of it.

use std::{
    fs,
    os::unix::fs::{MetadataExt as _, lchown, symlink},
};

use signal_trace_tests::{Lab, NOBODY};

use crate::support::{Captures as _, DIRTY, DIRTY_VERDICT, sample};

/// Each way to write a file called `out`.
const OUTPUTS: [&str; 4] = [
    "record -o out --force -- true",
    "--record out --force -- true",
    "report c.jsonl -o out --format html --force",
    "check --junit out --ready-log ready -- server",
];

fn metadata(lab: &Lab, name: &str) -> fs::Metadata {
    fs::metadata(lab.directory().join(name)).expect("the file exists")
}

#[test]
fn a_file_is_private_and_replays_with_no_privileges() {
    for name in ["c.jsonl", "c.jsonl.zst"] {
        let lab = Lab::open();
        let pid = lab.record(&format!("-o {name}"), || lab.stop(DIRTY));
        assert_eq!(metadata(&lab, name).mode() & 0o777, 0o600);
        assert_eq!(lab.replay(name).stop(pid).verdict(), DIRTY_VERDICT);
        assert_eq!(
            lab.replay_unprivileged(name).lines().collect::<Vec<_>>(),
            lab.replay(name).lines
        );
    }
}

#[test]
fn zstd_and_jq_read_it() {
    let lab = Lab::open();
    let pid = lab.record("-o c.jsonl.zst", || lab.stop(DIRTY));
    lab.run("zstd -d c.jsonl.zst");
    assert_eq!(lab.run("jq -n input.version c.jsonl"), "1\n");
    let exits = lab.run(r#"jq -c 'select(.type == "exit") | [.process.pid, .code]' c.jsonl"#);
    assert_eq!(exits, format!("[{pid},1]\n"));
}

#[test]
fn stdout_holds_the_capture_alone_and_pipes_into_replay() {
    let lab = Lab::open();
    lab.write("job.sh", "echo chatter; kill $$");
    let recorded = lab.attempt("record -o - -- sh job.sh");
    assert!(recorded.stderr.contains("chatter"), "{recorded:#?}");
    lab.write("c.jsonl", &recorded.stdout);
    let postmortem = lab.postmortem("c.jsonl");
    assert_eq!((postmortem.stops.len(), postmortem.notices.len()), (1, 0), "{postmortem:?}");

    let piped = lab.run("sh -c 'signal-trace record -o - -- sh job.sh | signal-trace report -'");
    assert!(piped.contains("1 terminated"), "{piped}");
}

#[test]
fn under_sudo_what_is_written_belongs_to_the_caller() {
    let lab = Lab::open();
    // What sudo tells a command about its caller.
    let sudo = format!("env SUDO_UID={NOBODY} SUDO_GID={NOBODY} SUDO_USER=nobody");
    for options in ["-o c.jsonl", "-o folder --keep 1M", "-o deep/folder --keep 1M"] {
        lab.run(&format!("{sudo} {} --duration 100ms", lab.record_line(options)));
    }
    lab.run(&format!("{sudo} signal-trace report c.jsonl -o report.md"));
    lab.share("signal-trace");
    for capture in ["c.jsonl", "folder", "deep/folder"] {
        lab.command(&format!("./signal-trace report {capture}")).user(NOBODY).finish().success();
    }
    for name in ["c.jsonl", "folder", "report.md"] {
        let file = metadata(&lab, name);
        assert_eq!((file.uid(), file.gid()), (NOBODY, NOBODY), "{name}");
    }
}

#[test]
fn only_force_overwrites() {
    let (lab, _) = sample();
    for arguments in ["record -o old -- true", "--record old -- true", "report c.jsonl -o old"] {
        lab.run("rm -f old");
        lab.write("old", "precious");
        lab.attempt(arguments).refused("--force");
        assert_eq!(lab.read("old"), "precious");
        lab.attempt(&arguments.replace("old", "old --force")).success();
        assert_ne!(lab.read("old"), "precious");
        assert_eq!(metadata(&lab, "old").mode() & 0o777, 0o600);
    }
}

#[test]
fn no_output_follows_another_users_link() {
    let (lab, _) = sample();
    let link = lab.directory().join("out");
    symlink(lab.write("other", "precious"), &link).expect("a link");
    lchown(&link, Some(NOBODY), None).expect("another owner");
    for arguments in OUTPUTS {
        lab.attempt(arguments).refused("another user");
        assert_eq!(lab.read("other"), "precious");
    }
}

#[test]
fn every_output_is_written_through_a_link() {
    let (lab, _) = sample();
    for target in ["log", "/proc/self/fd/1"] {
        lab.run(&format!("ln -sfn {target} out"));
        for arguments in OUTPUTS {
            let redirect = if target == "log" { ">/dev/null" } else { ">log" };
            lab.run(&format!("sh -c 'rm -f log; signal-trace {arguments} {redirect}'"));
            assert!(lab.directory().join("out").is_symlink(), "{arguments}");
            assert!(lab.read("log").contains("signal-trace"), "{arguments}");
        }
    }
}

#[test]
fn no_output_replaces_an_input() {
    let lab = Lab::open();
    let pid = lab.record("-o folder --keep 1M", || lab.stop(DIRTY));
    let segment = lab.run("ls folder").lines().next().expect("a segment").to_owned();
    lab.attempt(&format!("report folder -o folder/{segment} --force")).refused("input");
    assert_eq!(lab.postmortem("folder").verdict(pid), DIRTY_VERDICT);

    lab.write("job.sh", "exit");
    for output in ["check --junit", "check --record", "record --force -o", "--force --record"] {
        for command in ["./job.sh", "sh job.sh"] {
            lab.attempt(&format!("{output} job.sh -- {command}")).refused("input");
            assert_eq!(lab.read("job.sh"), "exit");
        }
    }
}

#[test]
fn a_report_never_replaces_its_capture() {
    let (lab, pids) = sample();
    lab.attempt("report c.jsonl -o ./c.jsonl --force").refused("capture");
    assert_eq!(lab.postmortem("c.jsonl").pids(), pids);
}

/// Asserts that a command which cannot start neither touches an old file nor leaves a new one.
#[track_caller]
fn assert_leaves_no_trace(line: &str, cause: &str) {
    let lab = Lab::open();
    lab.share("signal-trace");
    lab.write("old", "precious");
    lab.command(&line.replace("FILE", "old --force")).finish().refused(cause);
    assert_eq!(lab.read("old"), "precious");
    lab.command(&line.replace("FILE", "new")).finish().refused(cause);
    assert!(!lab.directory().join("new").exists());
}

#[test]
fn a_start_without_privileges_destroys_nothing() {
    let powerless = "setpriv --bounding-set -all --inh-caps -all";
    assert_leaves_no_trace(&format!("{powerless} signal-trace record -o FILE -- true"), "sudo");
}

#[test]
fn a_start_with_a_wrong_pid_destroys_nothing() {
    assert_leaves_no_trace("signal-trace record -o FILE --pid 4194304", "4194304");
}

#[test]
fn a_start_with_a_mistyped_command_destroys_nothing() {
    assert_leaves_no_trace("signal-trace record -o FILE -- ./mistyped", "mistyped");
}

#[test]
fn a_report_of_a_missing_capture_destroys_nothing() {
    assert_leaves_no_trace("signal-trace report absent.jsonl -o FILE", "absent.jsonl");
}

#[test]
fn arguments_are_kept_only_on_request_and_the_environment_never() {
    let lab = Lab::open();
    lab.write(
        "job.sh",
        "server --drain-until secret-of-child & sh -c 'kill $1' secret-of-sender $$",
    );
    let capture = |options: &str| {
        let record = format!("signal-trace record -o - {options} -- sh job.sh secret-of-command");
        lab.command(&format!("env TOKEN=secret-in-environment {record}")).finish().stdout
    };
    let (plain, full) = (capture(""), capture("--args"));
    assert!(plain.contains("SIGTERM") && !plain.contains("secret"), "{plain}");
    assert!(full.contains("secret-of-command") && !full.contains("secret-in"), "{full}");
}

#[test]
fn inline_code_is_no_script_name() {
    let lab = Lab::open();
    lab.record("-o c.jsonl", || {
        lab.stop("sh -c 'secret=1; echo ready; read line'");
        lab.stop("sh -ec 'secret=1; echo ready; read line' secret");
    });
    let capture = lab.read("c.jsonl");
    assert!(capture.contains("SIGTERM") && !capture.contains("secret"), "{capture}");
}

#[test]
fn a_closed_pipe_still_completes_the_capture() {
    let lab = Lab::open();
    let cgroup = lab.cgroup().path().display();
    let watch = format!("signal-trace --json --cgroup {cgroup} --record c.jsonl.zst");
    let mut job = lab.command(&format!("sh -c '{watch} | sed -u /dirty-exit/q'")).start();
    let pid = lab.stop(DIRTY);
    job.wait();
    let postmortem = lab.postmortem("c.jsonl.zst");
    assert_eq!(
        (postmortem.verdict(pid).as_str(), postmortem.endings()),
        (DIRTY_VERDICT, vec!["asked"])
    );
}
