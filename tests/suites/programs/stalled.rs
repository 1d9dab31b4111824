//! The run is over, and the tool's last words wait for a reader that never comes.

use std::os::unix::process::ExitStatusExt as _;

use signal_trace_tests::{
    Lab, Process,
    Signal::{SIGHUP, SIGINT, SIGTERM},
    eventually,
};

/// A tool whose run has ended in an error that it cannot write.
fn stuck(lab: &Lab, prelude: &str) -> Process {
    let fill = "mkfifo pipe; exec 2<>pipe; dd if=/dev/zero of=pipe oflag=nonblock 2>/dev/null";
    let run = "exec signal-trace --json --name no-such-program --duration 100ms --fail-on error";
    lab.write("stuck.sh", &format!("{prelude}\n{fill}\n{run}"));
    let mut tool = lab.command("sh stuck.sh").spawn();
    tool.expect(r#""type":"summary""#);
    eventually("the release of its signals", || {
        let caught = u64::from_str_radix(&tool.status("SigCgt"), 16).expect("a mask");
        let requests = [SIGHUP, SIGINT, SIGTERM].map(|signal| 1 << (signal as i32 - 1));
        requests.iter().all(|bit| caught & bit == 0).then_some(())
    });
    tool
}

#[test]
fn one_stop_signal_ends_it() {
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        let lab = Lab::open();
        let mut tool = stuck(&lab, "");
        tool.signal(signal);
        assert_eq!(tool.wait().signal(), Some(signal as i32));
    }
}

#[test]
fn under_nohup_a_hangup_does_not() {
    let lab = Lab::open();
    let mut tool = stuck(&lab, "trap '' HUP");
    tool.signal(SIGHUP);
    assert_eq!(tool.terminate().signal(), Some(SIGTERM as i32));
}
