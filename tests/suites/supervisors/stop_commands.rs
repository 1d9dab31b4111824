//! Units that are stopped with no signal, as Tomcat is.

use signal_trace_tests::{Trace, report::Stop};

use crate::{guest::roles, service::Service, supervisor::Supervisor::Systemd};

/// Starts a unit that runs `drain` once its `ExecStop` has told it to, and a trace of that unit.
fn start(grace: u32, drain: &str) -> (Service, i32, Trace) {
    let mut service = Service::untraced(Systemd).grace(grace);
    let orders = service.lab.directory().join("orders").display().to_string();
    service.lab.run(&format!("mkfifo {orders}"));
    service.options = format!(
        r#"-p 'ExecStop=sh -c "echo >{orders}; sleep 5; exec tail -s 0.2 --pid $MAINPID -f /dev/null"' -p ExecReload=true"#
    );
    service.lab.run(&Systemd.start(&service, &format!("sh -c 'read order <{orders}; {drain}'")));
    let pid = service.order("show --property MainPID --value").trim().parse().expect("a pid");
    let trace = service.lab.watch(&format!("{} --record c.jsonl", Systemd.target(&service.name)));
    (service, pid, trace)
}

#[track_caller]
fn stop(grace: u32, drain: &str, verdict: &str) -> Stop {
    let (service, pid, mut trace) = start(grace, drain);
    service.order("reload");
    service.stop();
    let stop = trace.stop(pid);
    service.assert_judged(&stop, verdict);
    let live = trace.end();
    assert_eq!(live.stops.iter().filter(|stop| stop.process.pid == pid).count(), 1);
    let replay = service.lab.run("signal-trace replay --json c.jsonl");
    assert_eq!(signal_trace_tests::Report::parse(&replay).verdicts(), live.verdicts());
    stop
}

#[test]
fn it_is_a_stop_from_when_the_unit_began_to_stop() {
    let stop = stop(40, "sleep 32", "drained, warning near-miss");
    assert_eq!(roles(&stop), [""; 0]);
    assert!((32.0..40.0).contains(&stop.drain_s.expect("a drain")), "{stop:?}");
}

#[test]
fn one_that_fails_at_once_is_seen_too() {
    stop(120, "exit 3", "failed, warning dirty-exit");
}
