//! What the kernel shows of a stop's clients. The test of each count is the clients' own.

use std::{fs, io::Write as _, net::TcpStream};

use signal_trace_tests::{
    Lab, Process, Report,
    Signal::{SIGKILL, SIGTERM},
    Trace,
    http::{self, Load},
    pause,
    report::Stop,
};

const V4: &str = "127.0.0.1:80";
const V6: &str = "[::1]:80";

/// A lab whose servers are in another network namespace than the tool that records them.
fn watched_lab() -> (Lab, String, Trace) {
    let lab = Lab::open();
    let name = lab.alias("shop");
    let trace = lab.watch(&format!("--name {name}* --record capture.jsonl"));
    lab.enter_new_network();
    (lab, name, trace)
}

/// Ends the run, whose replay must agree with it.
fn end(lab: &Lab, trace: Trace) -> Report {
    let report = trace.end();
    let replayed = Report::parse(&lab.replay_unprivileged("capture.jsonl"));
    assert_eq!((replayed.verdicts(), report.lost), (report.verdicts(), 0));
    report
}

fn send_all(address: &str, paths: &[&str]) -> Vec<TcpStream> {
    paths.iter().map(|path| http::send(address, path).expect("a connection")).collect()
}

/// Stops a server with a connection in each state.
fn with_all_kinds(options: &str, address: &str, stop: fn(&Process)) -> Stop {
    let (lab, name, mut trace) = watched_lab();
    let mut server = lab.start(&format!("{name} --listen 80 --accept 7 {options}"));
    let answered = send_all(address, &["/quick"; 3]);
    assert!(answered.iter().all(http::is_answered));
    let mut doomed = send_all(address, &["/slow", "/slow", "/unread"]);
    // This client has given up, so nobody loses by it.
    drop(send_all(address, &["/slow"]));
    server.expect("accepted");
    doomed.extend(send_all(address, &["/queued"; 2]));
    // A control frame wants no answer.
    (&answered[0]).write_all(&[0; 17]).expect("an open connection");

    stop(&server);
    let stop = trace.stop(server.pid());
    assert!(!doomed.iter().any(http::is_answered));
    assert_eq!(stop.clients.outline(), "2 idle, 2 queued, 2 unanswered, 1 unclear, 1 unread");
    assert_eq!(stop.clients.requests_cut, doomed.len());
    assert_eq!(stop.clients.listener.as_ref().map(|it| it.port), Some(80));
    end(&lab, trace);
    stop
}

#[test]
fn a_server_that_exits_0_has_still_cut_its_requests() {
    let stop = with_all_kinds("", V4, |server| server.signal(SIGTERM));
    assert_eq!(stop.verdict(), "drained, warning requests-cut");
}

#[test]
fn so_has_one_with_no_handler_over_ipv6() {
    let stop = with_all_kinds("--handler none --address ::1", V6, |it| it.signal(SIGTERM));
    assert_eq!(stop.verdict(), "terminated, note no-drain, warning requests-cut");
}

#[test]
fn a_killed_process_has_its_requests_counted() {
    let stop = with_all_kinds("--threads 8", V4, |server| server.signal(SIGKILL));
    assert_eq!(stop.verdict(), "killed, warning killed-without-warning, warning requests-cut");
}

#[test]
fn and_one_whose_memory_takes_long_to_free() {
    with_all_kinds("--then allocate", V4, |server| server.signal(SIGTERM));
}

#[test]
fn twenty_thousand_connections_lose_nothing() {
    const COUNT: usize = 20_000;
    let (lab, name, mut trace) = watched_lab();
    let options = format!("--listen 80 --address 0.0.0.0 --connections {COUNT} --with-requests");
    let server = lab.start(&format!("{name} {options}"));
    server.signal(SIGKILL);
    assert_eq!(trace.stop(server.pid()).clients.requests_cut, COUNT);
    end(&lab, trace);
    assert!(lab.read("capture.jsonl").lines().count() < 200);
}

#[test]
fn a_long_poll_is_a_fact_and_no_finding() {
    let (lab, name, mut trace) = watched_lab();
    let mut server = lab.start(&format!("{name} --listen 80 --accept 3"));
    let _old = send_all(V4, &["/poll"; 2]);
    pause("2200ms");
    let _new = send_all(V4, &["/poll"]);
    server.expect("accepted");
    server.terminate();
    let stop = trace.stop(server.pid());
    assert_eq!(stop.verdict(), "drained");
    assert!(stop.clients.closed["waiting"] >= 2, "{stop:?}");
}

#[test]
fn refusals_are_counted_until_they_end() {
    for (listen, address) in [("0.0.0.0", V4), ("::1", V6), ("::", V4)] {
        let (lab, name, mut trace) = watched_lab();
        let mut server =
            lab.start(&format!("{name} --listen 80 --address {listen} --drain-until done"));
        server.signal(SIGTERM);
        server.expect("draining");
        let (load, elsewhere) =
            (Load::start(address, "/", 30), Load::start("127.0.0.1:81", "/", 30));
        pause("1s");
        lab.write("done", "");
        pause("500ms");
        let (seen, _) = (load.end(), elsewhere.end());
        let stop = trace.stop(server.pid());
        assert_eq!(stop.verdict(), "drained, warning connections-refused");
        assert_eq!(stop.clients.connections_refused, seen.failed);
        end(&lab, trace);
    }
}

#[test]
fn a_server_that_dies_between_two_clients_is_seen_to_refuse_the_next() {
    let (lab, name, mut trace) = watched_lab();
    let mut server = lab.start(&format!("{name} --listen 80 --accept 5 --handler none"));
    assert!((0..5).all(|_| http::succeeds(V4, "/quick")));
    server.terminate();
    pause("60ms");
    let load = Load::start(V4, "/", 20);
    pause("1s");
    let seen = load.end();
    assert_eq!(trace.stop(server.pid()).clients.connections_refused, seen.failed);
}

#[test]
fn a_restart_in_place_refuses_until_the_port_is_open_again() {
    let (lab, name, mut trace) = watched_lab();
    let mut server = lab.start(&format!("{name} --listen 80 --drain 500ms"));
    server.signal(SIGTERM);
    server.expect("draining");
    let load = Load::start(V4, "/", 50);
    server.wait();
    let next = lab.start("server --listen 80");
    let stop = trace.stop(server.pid());
    assert!(stop.finding("connections-refused").message.contains("until it was opened again"));
    drop(next);
    load.end();
}

/// The verdict on a client that has these options, and whose server stops first.
fn outlives_its_server(address: &str, options: &str) -> (Stop, i32) {
    let (lab, name, mut trace) = watched_lab();
    lab.run("busybox ip address add 192.0.2.1/32 dev lo");
    lab.link("server", format!("{name}d"));
    let mut server = lab.start(&format!("{name}d --listen 80 --address {address} --accept 1"));
    let mut client = lab.start(&format!("{name} --drain 400ms {options}"));
    if !options.contains("--connect") {
        assert!(http::succeeds(V4, "/quick"));
    }
    server.terminate();
    trace.stop(server.pid());
    client.terminate();
    let stop = trace.stop(client.pid());
    end(&lab, trace);
    (stop, server.pid())
}

#[test]
fn a_dependency_is_missed_by_a_client_that_connects_or_writes() {
    for (address, options) in [
        ("0.0.0.0", format!("--flush-to {V4}")),
        ("192.0.2.1", "--connect 192.0.2.1:80 --flush-to 192.0.2.1:80".into()),
    ] {
        let (stop, server) = outlives_its_server(address, &options);
        assert_eq!(stop.verdict(), "drained, warning dependency-stopped-first");
        let finding = stop.finding("dependency-stopped-first");
        let pids = [&finding.dependent, &finding.dependency].map(|it| it.as_ref().map(|it| it.pid));
        assert_eq!(pids, [Some(stop.process.pid), Some(server)]);
    }
}

#[test]
fn but_not_by_one_that_is_idle_or_turns_elsewhere() {
    for options in [format!("--connect {V4}"), "--flush-to 127.0.0.1:81".into()] {
        assert_eq!(outlives_its_server("0.0.0.0", &options).0.verdict(), "drained");
    }
}

#[test]
fn a_kernel_that_lacks_something_says_so_once_and_does_the_rest() {
    const BTF: &str = "/sys/kernel/btf/vmlinux";
    for (lacking, unobserved, verdict) in [
        ("SKB_DROP_REASON_NO_SOCKET", "refusals", "drained, warning requests-cut"),
        ("snd_wl1", "clients", "drained"),
    ] {
        let lab = Lab::open();
        lab.enter_new_network();
        let (mut types, name) = (fs::read(BTF).expect("BTF"), format!("\0{lacking}\0"));
        let found = types.windows(name.len()).position(|it| it == name.as_bytes());
        types[found.expect("the name") + 1] = b'x';
        fs::write(lab.directory().join("types"), types).expect("a copy");
        let mut server = lab.start("server --listen 80 --accept 1");
        let tool =
            format!("mount -o bind types {BTF} && exec signal-trace --json --pid {}", server.pid());
        let mut trace = lab.command(&format!("unshare -m sh -c '{tool}'")).trace();
        let _client = send_all(V4, &["/slow"]);
        server.expect("accepted");
        server.terminate();
        assert_eq!(trace.stop(server.pid()).verdict(), verdict);
        assert_eq!(trace.tool.output.text().matches("not observed").count(), 1);
        assert_eq!(trace.end().ready.and_then(|it| it.unobserved).as_deref(), Some(unobserved));
    }
}
