//! Who sent a signal: a process, or the kernel for some cause.

use signal_trace_tests::{Cgroup, Lab, Process, Signal::SIGTERM, Trace, report::Sent};

fn watch(lab: &Lab, program: &Process) -> Trace {
    lab.watch(&format!("--all-signals --pid {}", program.pid()))
}

fn first(trace: &mut Trace, signal: &str) -> Sent {
    trace.wait_for(signal, |report| {
        report.signals.iter().find(|sent| sent.signal == signal).cloned()
    })
}

#[track_caller]
fn assert_cause(mut trace: Trace, signal: &str, cause: &str) {
    let sent = first(&mut trace, signal);
    assert_eq!(sent.cause.as_deref(), Some(cause), "{sent:?}");
    assert!(sent.from.is_none(), "{sent:?}");
    trace.end();
}

/// Asks a program to stop, which leads the kernel to send `signal`.
#[track_caller]
fn assert_cause_after_a_request(program: &str, signal: &str, cause: &str) {
    let lab = Lab::open();
    let mut program = lab.command(program).spawn();
    program.expect("server ready");
    let trace = watch(&lab, &program);
    program.signal(SIGTERM);
    assert_cause(trace, signal, cause);
}

/// Has a shell run `script`, which leads the kernel to send `signal`.
#[track_caller]
fn assert_cause_in_a_shell(script: &str, signal: &str, cause: &str) {
    let lab = Lab::open();
    let mut shell = lab.start(&format!("sh -c 'echo ready; read line; {script}'"));
    let trace = watch(&lab, &shell);
    shell.type_in("\n");
    assert_cause(trace, signal, cause);
}

#[test]
fn a_sender_that_is_already_gone_is_named() {
    let lab = Lab::open();
    let server = lab.start("server");
    let mut trace = watch(&lab, &server);
    let mut killer = lab.command(&format!("sh -c 'kill {}'", server.pid())).spawn();
    killer.wait();
    let sent = first(&mut trace, "SIGTERM");
    let from = sent.from.expect("a sender");
    assert_eq!((from.pid, from.name.as_str(), sent.cause), (killer.pid(), "sh", None));
}

#[test]
fn terminal() {
    let lab = Lab::open();
    let mut server = lab.command("server").on_terminal(80, 24).start();
    let trace = watch(&lab, &server);
    server.type_in("\x03");
    assert_cause(trace, "SIGINT", "terminal");
}

#[test]
fn terminal_closing() {
    let lab = Lab::open();
    let mut server = lab.command("server").on_terminal(80, 24).start();
    let trace = watch(&lab, &server);
    server.hang_up();
    assert_cause(trace, "SIGHUP", "terminal");
}

#[test]
fn timer() {
    assert_cause_after_a_request("server --then alarm", "SIGALRM", "timer");
}

#[test]
fn fault() {
    assert_cause_after_a_request("server --then fault", "SIGSEGV", "fault");
}

#[test]
fn io() {
    assert_cause_after_a_request("server --then io", "SIGIO", "io");
}

#[test]
fn parent_death() {
    let program = "wrapper --handler none -- server --parent-death USR2";
    assert_cause_after_a_request(program, "SIGUSR2", "parent-death");
}

#[test]
fn child() {
    assert_cause_in_a_shell("(exit); read line", "SIGCHLD", "child");
}

#[test]
fn cpu_limit() {
    assert_cause_in_a_shell("ulimit -S -t 1; while :; do :; done", "SIGXCPU", "cpu-limit");
}

#[test]
fn oom() {
    let lab = Lab::open();
    let server = lab.start("server --then allocate");
    let memory = Cgroup::with_memory_limit(16 << 20);
    memory.admit(server.pid());
    let trace = watch(&lab, &server);
    server.signal(SIGTERM);
    assert_cause(trace, "SIGKILL", "oom");
}

#[test]
fn namespace_exit() {
    let lab = Lab::open();
    let mut init = lab.command("wrapper --no-forward -- server").pid1().start();
    init.expect("ready");
    let trace = watch(&lab, &init);
    init.signal(SIGTERM);
    assert_cause(trace, "SIGKILL", "namespace-exit");
}

#[test]
fn kernel_for_a_sigkill_that_is_not_the_oom_killers() {
    assert_cause_in_a_shell("ulimit -t 1; while :; do :; done", "SIGKILL", "kernel");
}
