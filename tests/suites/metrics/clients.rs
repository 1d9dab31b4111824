//! The endpoint, and clients that misbehave.

use std::{
    fs,
    io::{ErrorKind, Read as _, Write as _},
    net::{Ipv4Addr, TcpListener, TcpStream},
    time::{Duration, Instant},
};

use signal_trace_tests::{Lab, Process, pause, until};

use crate::exporter::{Exporter, SCRAPE, junk};

const UNFINISHED: &str = "GET /metrics HTTP/1.1\r\nX-Slow: ";

fn entries(tool: &Process, folder: &str) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(format!("/proc/{}/{folder}", tool.pid())).expect("the tool").flatten()
}

/// The addresses on which it listens, in procfs's hexadecimal.
fn listeners(tool: &Process) -> Vec<String> {
    let files: Vec<_> = entries(tool, "fd").flat_map(|fd| fs::read_link(fd.path())).collect();
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(fs::read_to_string);
    let own = |row: &str| {
        let row: Vec<_> = row.split_whitespace().collect();
        (row[3] == "0A" && files.contains(&format!("socket:[{}]", row[9]).into()))
            .then(|| row[1].to_owned())
    };
    tables.collect::<String>().lines().filter_map(own).collect()
}

fn is_closed(stream: &mut TcpStream) -> bool {
    stream.set_nonblocking(true).expect("a socket");
    !stream.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

#[test]
fn it_is_off_by_default_and_a_bare_port_is_on_loopback() {
    let lab = Lab::open();
    let exporter = Exporter::start(&lab, "");
    assert_eq!(listeners(&exporter.tool), [format!("0100007F:{:04X}", exporter.address.port())]);
    assert!(listeners(&lab.watch(&format!("--pid {}", exporter.tool.pid())).tool).is_empty());
}

#[test]
fn a_taken_port_is_refused_before_anything_starts() {
    let lab = Lab::open();
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a port");
    let address = taken.local_addr().expect("its address");
    lab.command(&format!("signal-trace record -o capture --metrics {address} -- touch started"))
        .finish()
        .refused(&format!("cannot serve metrics on {address}: Address already in use"));
    assert!(!["capture", "started"].iter().any(|file| lab.directory().join(file).exists()));
}

#[test]
fn other_requests_get_an_error() {
    let lab = Lab::open();
    let exporter = Exporter::start(&lab, "");
    for (request, status) in
        [("GET / HTTP/1.1", "404"), ("POST /metrics HTTP/1.1", "405"), ("hello", "400")]
    {
        let response = exporter.ask(&format!("{request}\r\n\r\n"));
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{response}");
    }
}

#[test]
fn an_idle_endpoint_never_wakes_the_tool() {
    let lab = Lab::open();
    let server = lab.start("server");
    let tool = lab.start(&format!("signal-trace --plain --metrics 0 --pid {}", server.pid()));
    let exporter = Exporter::of(&lab, tool);
    exporter.scrape();
    let switches = || {
        let threads = entries(&exporter.tool, "task");
        let status: String =
            threads.flat_map(|it| fs::read_to_string(it.path().join("status"))).collect();
        status.lines().filter(|line| line.contains("ctxt_switches")).collect::<String>()
    };
    until("three seconds with no wake-up", || {
        let before = switches();
        pause("3s");
        before == switches()
    });
}

#[test]
fn stuck_clients_hold_up_neither_a_scrape_nor_a_verdict_nor_the_exit() {
    let lab = Lab::open();
    let mut exporter = Exporter::start(&lab, "");
    lab.run(&junk(100));
    exporter.after_stops(100);
    let descriptors = entries(&exporter.tool, "fd").count();

    let began = Instant::now();
    let requests = ["", UNFINISHED, SCRAPE].into_iter().cycle();
    let _stuck: Vec<_> = requests.take(99).map(|request| exporter.connect(request)).collect();
    lab.start("server").terminate();
    until("the stop", || exporter.scrape().sum("stops_total") == 101);
    assert!(entries(&exporter.tool, "fd").count() <= descriptors + 16);
    assert!(exporter.tool.terminate().success());
    assert!(began.elapsed() < Duration::from_secs(10), "it waited for their time to run out");
}

#[test]
fn a_client_that_trickles_is_cut_off() {
    let lab = Lab::open();
    let exporter = Exporter::start(&lab, "");
    let mut slow = exporter.connect(UNFINISHED);
    let began = Instant::now();
    until("the server to hang up", || {
        pause("200ms");
        slow.write_all(b"x").is_err() || is_closed(&mut slow)
    });
    assert!((5..20).contains(&began.elapsed().as_secs()), "after {:?}", began.elapsed());
}
