//! What the `signal` lines say became of each signal.

use std::ptr;

use nix::errno::Errno;
use signal_trace_tests::{
    Lab, Process,
    Signal::{self, SIGCONT, SIGKILL, SIGTERM, SIGUSR1, SIGWINCH},
};

/// The signals that a program is reported to have received while `act` ran.
fn received(program: &str, options: &str, act: impl FnOnce(&mut Process)) -> Vec<String> {
    let lab = Lab::open();
    let mut server = lab.start(program);
    let trace = lab.watch(&format!("--pid {} {options}", server.pid()));
    act(&mut server);
    trace.end().received(server.pid())
}

fn usr1_ends_it(server: &mut Process) {
    server.signal(SIGUSR1);
    server.wait();
}

#[test]
fn handled() {
    assert_eq!(received("server --signal USR1", "", usr1_ends_it), ["SIGUSR1 handled"]);
}

#[test]
fn default() {
    assert_eq!(received("server", "", usr1_ends_it), ["SIGUSR1 default"]);
}

#[test]
fn default_stops_and_continues() {
    let seen = received("server", "", |server| {
        server.suspend();
        server.signal(SIGCONT);
    });
    assert_eq!(seen, ["SIGSTOP default", "SIGCONT default"]);
}

#[test]
fn waited() {
    for handler in ["sigwait", "signalfd"] {
        let program = format!("server --signal USR1 --handler {handler}");
        assert_eq!(received(&program, "", usr1_ends_it), ["SIGUSR1 waited"], "{handler}");
    }
}

#[test]
fn ignored() {
    let seen = received("server --signal USR1 --handler ignore", "", |server| {
        server.signal(SIGUSR1);
    });
    assert_eq!(seen, ["SIGUSR1 ignored"]);
}

#[test]
fn shielded() {
    let lab = Lab::open();
    let init = lab.command("server").pid1().start();
    let trace = lab.watch(&format!("--pid {}", init.pid()));
    init.signal(SIGUSR1);
    assert_eq!(trace.end().received(init.pid()), ["SIGUSR1 shielded"]);
}

#[test]
fn pending_and_merged() {
    let mut seen = received("server --signal USR1 --handler block", "", |server| {
        server.signal(SIGUSR1);
        server.signal(SIGUSR1);
    });
    seen.sort();
    assert_eq!(seen, ["SIGUSR1 merged", "SIGUSR1 pending"]);
}

#[test]
fn overflow() {
    let seen = received("server", "", |server| {
        let no_room = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        let value = libc::sigval { sival_ptr: ptr::null_mut() };
        // SAFETY: the limit outlives the call, and nothing follows either null pointer.
        let queued = unsafe {
            libc::prlimit(
                server.pid(),
                libc::RLIMIT_SIGPENDING,
                &raw const no_room,
                ptr::null_mut(),
            );
            libc::sigqueue(server.pid(), libc::SIGRTMIN() + 3, value)
        };
        assert_eq!(Errno::result(queued), Err(Errno::EAGAIN));
    });
    assert_eq!(seen, ["SIGRTMIN+3 overflow"]);
}

#[test]
fn too_late_is_neither_a_request_nor_a_kill() {
    let lab = Lab::open();
    let mut shell = lab.start("sh -c 'echo ready; read line'");
    let trace = lab.watch(&format!("--pid {}", shell.pid()));
    shell.type_in("\n");
    shell.await_state('Z');
    shell.signal(SIGTERM);
    shell.signal(SIGKILL);
    let report = trace.end();
    assert_eq!(report.received(shell.pid()), ["SIGTERM too-late", "SIGKILL too-late"]);
    assert!(report.stops.is_empty());
}

const ROUTINE: [Signal; 8] = [
    Signal::SIGURG,
    Signal::SIGCHLD,
    Signal::SIGPROF,
    Signal::SIGALRM,
    Signal::SIGVTALRM,
    Signal::SIGWINCH,
    Signal::SIGPIPE,
    Signal::SIGIO,
];

fn send_routine_signals(options: &str) -> Vec<String> {
    let ignored = ROUTINE.map(|signal| format!("--signal {signal}")).join(" ");
    received(&format!("server --handler ignore {ignored}"), options, |server| {
        for signal in ROUTINE {
            server.signal(signal);
        }
    })
}

#[test]
fn routine_signals_are_left_out() {
    assert_eq!(send_routine_signals(""), [""; 0]);
}

#[test]
fn routine_signals_show_with_all_signals() {
    let ignored = ROUTINE.map(|signal| format!("{signal} ignored"));
    assert_eq!(send_routine_signals("--all-signals"), ignored);
}

#[test]
fn a_routine_signal_can_be_the_stop_signal() {
    let lab = Lab::open();
    let mut server = lab.start("server --signal WINCH");
    let trace = lab.watch(&format!("--signal WINCH --pid {}", server.pid()));
    server.signal(SIGWINCH);
    server.wait();
    let report = trace.end();
    assert_eq!(report.received(server.pid()), ["SIGWINCH handled"]);
    assert_eq!(report.stop(server.pid()).verdict(), "drained");
}
