//! Servers of several processes, and servers that need each other.

use std::net::TcpStream;

use signal_trace_tests::{
    Signal::{SIGKILL, SIGQUIT, SIGTERM},
    http, pause,
    report::Stop,
    until,
};

use crate::{
    proxies::{FRONT, nginx_with, start_nginx},
    support::{failed, watched_lab},
};

#[test]
fn nginx_answers_for_its_workers_and_sigquit_lets_them_finish() {
    let (lab, mut trace) = watched_lab();
    let mut stop_with = |signal| {
        let mut backend = lab.start("server --listen 8001 --accept 12");
        let nginx = start_nginx(&lab, &nginx_with(3, "server 127.0.0.1:8001;", "http"));
        until("nginx", || TcpStream::connect(FRONT).is_ok());
        let clients = [(); 12].map(|()| http::send(FRONT, "/slow").expect("a connection"));
        backend.expect("accepted");
        nginx.signal(signal);
        pause("500ms");
        // With its backend gone, a worker that has waited can answer.
        drop(backend);
        let is_cut =
            |mut it: &TcpStream| std::io::Read::read(&mut it, &mut [0; 512]).unwrap_or(0) == 0;
        (trace.stop(nginx.pid()), clients.iter().filter(|it| is_cut(it)).count())
    };
    let (stop, cut) = stop_with(SIGTERM);
    assert_eq!((failed(&stop), cut), (12, 12));
    assert!(stop.finding("requests-cut").fix.as_ref().is_some_and(|fix| fix.contains("SIGQUIT")));
    let (stop, cut) = stop_with(SIGQUIT);
    assert_eq!((stop.verdict().as_str(), cut), ("drained", 0));
}

#[test]
fn workers_that_share_a_listener_each_count_their_own() {
    let (lab, mut trace) = watched_lab();
    let application =
        "import time\ndef application(*_):\n    print('working', flush=True)\n    time.sleep(60)\n";
    lab.write("app.py", application);
    let mut master = lab.command(&format!("gunicorn --workers 3 --bind {FRONT} app")).spawn();
    until("gunicorn", || TcpStream::connect(FRONT).is_ok());
    until("its workers", || master.output.text().matches("Booting worker").count() == 3);
    pause("1s");
    let clients = [(); 9].map(|()| http::send(FRONT, "/").expect("a connection"));
    (0..3).for_each(|_| master.expect("working"));
    master.signal_group(SIGKILL);
    trace.wait_for("four stops", |report| (report.stops.len() == 4).then_some(()));
    let stops = trace.end().stops;
    assert!(!clients.iter().any(http::is_answered));
    assert_eq!(stops.iter().map(failed).sum::<usize>(), clients.len(), "{stops:#?}");
}

/// Stops a worker that saves its state to Redis as it ends, and Redis, in the order of `priorities`.
fn under_supervisord([redis, worker]: [u32; 2]) -> Stop {
    let (lab, mut trace) = watched_lab();
    let script = "
import redis, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
store = redis.Redis()
while True:
    try:
        store.ping()
        break
    except redis.ConnectionError:
        time.sleep(0.05)
open('ready', 'w')
signal.sigwait([signal.SIGTERM])
time.sleep(0.3)
store.set('state', 'saved')
";
    lab.write("worker.py", script);
    let configuration = format!(
        "[supervisord]\nnodaemon=true\n\
         [program:redis]\ncommand=redis-server\npriority={redis}\n\
         [program:worker]\ncommand=/usr/bin/python3 worker.py\npriority={worker}\n"
    );
    lab.write("supervisord.conf", &configuration);
    let mut manager = lab.command("supervisord -c supervisord.conf").spawn();
    until("the worker", || lab.directory().join("ready").exists());
    let worker = lab.pid_of("python3");
    manager.terminate();
    trace.stop(worker)
}

#[test]
fn a_database_that_stops_first_is_named_and_the_other_order_mends_it() {
    let stop = under_supervisord([2, 1]);
    let finding = stop.finding("dependency-stopped-first");
    assert_eq!(finding.dependency.as_ref().map(|it| it.name.as_str()), Some("redis-server"));
    assert!(finding.fix.as_ref().is_some_and(|fix| fix.contains("priority")));
    assert_eq!(under_supervisord([1, 2]).verdict(), "drained");
}
