//! The tool with `--metrics`, and a client of it.

use std::{
    io::{Read as _, Write as _},
    net::{SocketAddr, TcpStream},
};

use signal_trace_tests::{Lab, Process, Signal, eventually, pause};

pub const SCRAPE: &str = "GET /metrics HTTP/1.1\r\nHost: test\r\n\r\n";

pub struct Exporter<'a> {
    lab: &'a Lab,
    pub tool: Process,
    pub address: SocketAddr,
}

impl<'a> Exporter<'a> {
    /// Records all that is in the lab.
    pub fn start(lab: &'a Lab, options: &str) -> Self {
        let cgroup = lab.cgroup().path().display();
        let line = format!("signal-trace record -o capture --metrics 0 --cgroup {cgroup}");
        Self::of(lab, lab.start(&format!("{line} {options}")))
    }

    /// Reads the address from the tool's notice.
    pub fn of(lab: &'a Lab, mut tool: Process) -> Self {
        let address = eventually("the address", || {
            let notices = tool.output.text();
            notices.split_once("metrics at http://")?.1.split_once("/metrics")?.0.parse().ok()
        });
        Self { lab, tool, address }
    }

    pub fn connect(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).expect("a connection");
        stream.write_all(request.as_bytes()).expect("a request");
        stream
    }

    /// The whole response.
    pub fn ask(&self, request: &str) -> String {
        let mut response = String::new();
        self.connect(request).read_to_string(&mut response).expect("a response in UTF-8");
        response
    }

    pub fn scrape(&self) -> Scrape {
        let response = self.ask(SCRAPE);
        assert!(response.starts_with("HTTP/1.1 200"), "{response}");
        Scrape(response.split_once("\r\n\r\n").expect("a body").1.into())
    }

    /// The first scrape that has this many stops. promtool must pass it.
    #[track_caller]
    pub fn after_stops(&self, stops: u64) -> Scrape {
        let scrape = eventually(format_args!("{stops} stops"), || {
            Some(self.scrape()).filter(|scrape| scrape.sum("stops_total") >= stops)
        });
        assert_eq!(scrape.sum("stops_total"), stops, "{}", scrape.0);
        self.lab.write("scrape", &scrape.0);
        self.lab.run("sh -c 'promtool check metrics <scrape'");
        scrape
    }
}

pub struct Scrape(pub String);

impl Scrape {
    /// The values of the series that begin with `signal_trace_` and then `series`.
    pub fn values(&self, series: &str) -> Vec<u64> {
        let prefix = format!("signal_trace_{series}");
        let lines = self.0.lines().filter(|line| line.starts_with(&prefix));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse().expect("a count")).collect()
    }

    pub fn sum(&self, series: &str) -> u64 {
        self.values(series).iter().sum()
    }

    #[track_caller]
    pub fn assert(&self, series: &str, values: &[u64]) {
        assert_eq!(self.values(series), values, "{series} in\n{}", self.0);
    }
}

/// Stops `server` as a supervisor would that runs out of patience after a grace of 1 s.
pub fn overrun(lab: &Lab) {
    let mut server = lab.start("server --drain forever");
    server.signal(Signal::SIGTERM);
    pause("1200ms");
    server.signal(Signal::SIGKILL);
    server.wait();
}

/// A command that stops that many processes, each under a name of its own.
pub fn junk(names: u64) -> String {
    let each = "printf junk$n >/proc/self/comm; : <never & kill $!; wait $! 2>/dev/null";
    format!("sh -c 'mkfifo never; for n in $(seq {names}); do {each}; done; true'")
}
