//! Stops that harm nobody, though a client spoke last or was refused.

use std::net::TcpStream;

use signal_trace_tests::{
    Lab, NOBODY, Process,
    Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR2},
    eventually,
    http::{self, Load},
    pause,
    report::Stop,
    send, until,
};

use crate::{
    proxies::{BACKENDS, FRONT, Kind, Proxy, nginx_with},
    rollouts::{Language, start_backend},
    support::{FIXTURES, assert_no_alarm, watched_lab},
};

fn stopped_while_talking(server: &str, clients: &str) -> Stop {
    let (lab, trace) = watched_lab();
    let start = |role| lab.start(&format!("/usr/bin/python3 {FIXTURES}/talkers.py {role}"));
    let (mut server, _clients) = (start(server), start(clients));
    server.terminate();
    pause("6s");
    assert_no_alarm(trace).stop(server.pid()).clone()
}

#[test]
fn grpc() {
    let stop = stopped_while_talking("grpc_server", "grpc_clients");
    assert!(stop.clients.refused.is_some(), "{stop:?}");
}

#[test]
fn websockets() {
    let stop = stopped_while_talking("websocket_server", "websocket_clients");
    assert_eq!(stop.clients.closed.values().sum::<usize>(), 5, "{stop:?}");
}

#[test]
fn a_stream_of_logs() {
    assert_eq!(stopped_while_talking("log_server", "log_client").clients.outline(), "1 unclear");
}

#[test]
fn postgresql_with_an_idle_session_a_query_and_a_standby() {
    let (lab, trace) = watched_lab();
    std::os::unix::fs::chown(lab.directory(), Some(NOBODY), None).expect("a directory");
    let as_nobody = |line: &str| lab.command(line).user(NOBODY);
    as_nobody("initdb --no-sync --auth trust --username postgres data").finish().success();
    let mut server = as_nobody("postgres -D data -k . -c fsync=off -c log_statement=all").spawn();
    server.expect("ready to accept connections");
    let to = "-h 127.0.0.1 -U postgres";
    let mut standby = lab.command(&format!("pg_receivewal {to} -D . -s 1 --verbose")).spawn();
    standby.expect("starting log streaming");
    let mut idle = lab.command(&format!("psql {to}")).spawn();
    idle.type_in("select 6 * 7;\n");
    idle.expect("42");
    let query = format!("select pg_sleep(300), $${}$$", ".".repeat(80));
    let _busy = lab.command(&format!("psql {to} -c '{query}'")).spawn();
    server.expect("pg_sleep");
    server.signal(SIGINT);
    server.wait();
    pause("1s");
    let report = assert_no_alarm(trace);
    let closed: usize = report.stops.iter().flat_map(|stop| stop.clients.closed.values()).sum();
    assert!(closed >= 2, "{:#?}", report.stops);
}

#[test]
fn redis_with_a_replica_and_a_blocked_client() {
    let (lab, trace) = watched_lab();
    let start = |options: &str, ready| {
        let mut server = lab.command(&format!("redis-server --save '' {options}")).spawn();
        server.expect(ready);
        server
    };
    let mut primary = start("--repl-diskless-sync-delay 0", "Ready to accept");
    let mut replica = start("--port 6380 --replicaof 127.0.0.1 6379", "Finished with success");
    let _blocked = lab.command("redis-cli blpop jobs 0").spawn();
    until("a blocked client", || lab.run("redis-cli info clients").contains("blocked_clients:1"));
    primary.terminate();
    pause("3s");
    replica.terminate();
    let report = assert_no_alarm(trace);
    assert_eq!(report.stop(primary.pid()).clients.closed.get("unanswered"), Some(&1));
}

fn nginx_master(lab: &Lab, other_than: Option<i32>) -> i32 {
    eventually("a master", || {
        let pid = std::fs::read_to_string(lab.directory().join("nginx.pid")).ok()?;
        pid.trim().parse().ok().filter(|pid| Some(*pid) != other_than)
    })
}

#[test]
fn nginx_reloads_and_upgrades_its_binary_under_load() {
    let (lab, mut trace) = watched_lab();
    let _backend = start_backend(&lab, Language::Go, "8001 patient");
    lab.write("nginx.conf", &nginx_with(2, "server 127.0.0.1:8001;", "http"));
    // Only a daemon upgrades itself.
    let mut launcher = lab
        .command(&format!("/usr/sbin/nginx -p {} -c nginx.conf", lab.directory().display()))
        .spawn();
    assert!(launcher.wait().success());
    let (old, load) = (nginx_master(&lab, None), Load::start(FRONT, "/", 40));
    for signal in [SIGHUP, SIGUSR2] {
        pause("1s");
        send(signal, old);
    }
    nginx_master(&lab, Some(old));
    pause("1s");
    send(SIGQUIT, old);
    let stop = trace.stop(old);
    assert_eq!((load.end().failed, stop.verdict().as_str()), (0, "drained"));
    assert_no_alarm(trace);
}

#[test]
fn health_checks_go_on_after_a_perfect_stop() {
    let (lab, trace) = watched_lab();
    let start = |port| start_backend(&lab, Language::Go, &format!("{port} patient"));
    let [mut backend, _other]: [Process; 2] = BACKENDS.map(start);
    // Besides HAProxy's own, and more eager than any real one.
    let (_proxy, checks) =
        (Proxy::start(&lab, Kind::Haproxy, false), Load::start("127.0.0.1:8001", "/health", 4));
    pause("1s");
    backend.terminate();
    pause("5s");
    let refused = assert_no_alarm(trace).stop(backend.pid()).clients.refused.clone();
    assert!(refused.expect("refusals").count >= checks.end().failed / 2);
}

#[test]
fn a_sole_server_is_stopped_for_good() {
    let (lab, trace) = watched_lab();
    let mut server = start_backend(&lab, Language::Go, "80 patient");
    let load = Load::start(FRONT, "/", 40);
    pause("1s");
    server.terminate();
    pause("5s");
    let refused = assert_no_alarm(trace).stop(server.pid()).clients.refused.clone();
    assert!(refused.expect("refusals").count >= load.end().failed / 2);
}

#[test]
fn another_process_shares_the_port() {
    let (lab, mut trace) = watched_lab();
    let configuration = format!(
        "global\nmaxconn 100\nfrontend shop\nbind {FRONT}\nmode http\ntimeout client 9s\nhttp-request return status 200\n"
    );
    lab.write("haproxy.cfg", &configuration);
    let start = || {
        let haproxy = lab.command("haproxy -W -db -f haproxy.cfg");
        let mut haproxy = haproxy.spawn();
        haproxy.expect("Loading success");
        haproxy
    };
    let (old, _new) = (start(), start());
    until("a listener", || TcpStream::connect(FRONT).is_ok());
    assert!((0..20).all(|_| http::succeeds(FRONT, "/")));
    old.signal(SIGTERM);
    trace.stop(old.pid());
    assert!((0..20).all(|_| http::succeeds(FRONT, "/")));
    pause("1s");
    let report = assert_no_alarm(trace);
    assert!(report.stops.iter().any(|stop| stop.clients.listener.is_some()));
    assert!(report.stops.iter().all(|stop| stop.clients.refused.is_none()));
}
