//! The HTML report, as Chromium sees it.

use std::{
    fs,
    net::TcpListener,
    sync::mpsc::{self, Receiver},
    thread,
};

use serde_json::{Value, json};
use signal_trace_tests::{Lab, Process, programs};

const CHROMIUM: &str = "chromium --headless --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync \
    --user-data-dir=profile";

const NAMES: [&str; 5] =
    ["<script>", "\"><img src=x>", "'><svg onload=", "<!--&amp;", "<plaintext>"];

/// Markup that leaves a trace if it is obeyed: an attribute on the body, and a request.
struct Trap {
    markup: String,
    requests: Receiver<()>,
}

impl Trap {
    fn set() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (sender, requests) = mpsc::channel();
        thread::spawn(move || listener.incoming().try_for_each(|_held| sender.send(())));
        let script = "<script>document.body.dataset.sprung=1</script>";
        Self { markup: format!("<img src=http://{address}/>{script}"), requests }
    }

    /// Whether its script ran in this document, and whether there has been a request.
    fn sprung(&self, dom: &str) -> (bool, bool) {
        (dom.contains("data-sprung"), self.requests.try_recv().is_ok())
    }
}

/// The document once it has loaded, serialized.
fn render(lab: &Lab, page: &str) -> String {
    let path = lab.write("page.html", page);
    // Chromium's sandbox does not work for root.
    let sandbox = if nix::unistd::geteuid().is_root() { "--no-sandbox" } else { "" };
    lab.run(&format!("{CHROMIUM} {sandbox} --dump-dom 'file://{}'", path.display()))
}

/// Records the bad stops of `processes` in `run.jsonl`.
fn record(lab: &Lab, processes: &[Process]) {
    let pids: Vec<_> = processes.iter().map(|process| process.pid().to_string()).collect();
    let (targets, pids) = (pids.join(" --pid "), pids.join(" "));
    lab.run(&format!(
        "signal-trace record -o run.jsonl --args --react 10s --pid {targets} -- kill {pids}"
    ));
}

#[test]
fn hostile_names_stay_text() {
    let (lab, trap) = (Lab::open(), Trap::set());
    let argument = format!("</code></pre>{}", trap.markup);
    let processes = NAMES.map(|name| {
        lab.link(programs::fixture(), name);
        let arguments = ["--exit", "1", "--drain", "200ms", "--worker-name", &argument];
        lab.program(name).with(|command| command.args(arguments)).start()
    });
    record(&lab, &processes);
    let page = lab.run("signal-trace report run.jsonl --format html");

    // Escaping must be enough without the policy, and the policy without escaping.
    let lax = page.replace("Content-Security-Policy", "none");
    let dom = render(&lab, &lax);
    assert_eq!(trap.sprung(&dom), (false, false));
    for (name, process) in NAMES.iter().zip(&processes) {
        let text = name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        assert!(dom.contains(&format!(">{text} ({})</h3>", process.pid())), "{name} as a heading");
        assert!(dom.contains(&format!(">{text}</text>")), "{name} in a drawing");
        let quoted = text.replace('"', "&quot;");
        assert!(dom.contains(&format!("\"The timeline of {quoted} (")), "{name} in an attribute");
    }
    assert!(dom.contains("&lt;/pre&gt;&lt;img src=http://127.0.0.1"));
    for fetcher in ["<script", "<img", "<link", "<iframe", "<use", "url(", "@import"] {
        assert!(!dom.contains(fetcher), "{fetcher}");
    }
    assert_eq!(dom.matches("href=").count(), dom.matches("href=\"#").count());

    let planted = |page: &str| page.replace("<main>", &format!("<main>{}", trap.markup));
    assert_eq!(trap.sprung(&render(&lab, &planted(&page))), (false, false));
    assert_eq!(trap.sprung(&render(&lab, &planted(&lax))), (true, true), "the trap works");
}

#[test]
fn ten_thousand_bad_stops_are_all_there() {
    const STOPS: usize = 10_000;
    let lab = Lab::open();
    record(&lab, &[lab.start("server --exit 1")]);
    let recorded = fs::read_to_string(lab.directory().join("run.jsonl")).unwrap();
    let header: Value = serde_json::from_str(recorded.lines().next().unwrap()).unwrap();
    let start = header["at"].as_u64().unwrap();

    let stops = (2..).take(STOPS).flat_map(|pid: u64| {
        let (at, process) = (start + pid * 100_000, json!({"pid": pid, "start": 1}));
        let from = json!({"pid": 1, "start": 1, "name": "init"});
        let to = json!({"pid": pid, "start": 1, "name": format!("service-{pid}")});
        [
            json!({"type": "signal", "at": at, "signal": "SIGTERM", "from": from, "to": to, "disposition": "pending"}),
            json!({"type": "delivery", "at": at, "signal": "SIGTERM", "process": process, "disposition": "handled"}),
            json!({"type": "exit", "at": at + 50_000, "process": process, "code": 1}),
        ]
    });
    let lines: Vec<_> = [header].into_iter().chain(stops).map(|line| line.to_string()).collect();
    lab.write("many.jsonl", &(lines.join("\n") + "\n"));

    let dom = render(&lab, &lab.run("signal-trace report many.jsonl --format html"));
    assert_eq!(dom.matches("<pre id=\"stop-").count(), STOPS);
    assert_eq!(dom.matches("warning dirty-exit: ").count(), STOPS);
    assert_eq!(dom.matches("<td>service-").count(), STOPS);
    // Loading time follows the number of elements, which unlike a time is the same on every machine.
    let elements = dom.matches("</").count();
    assert!(elements < 20 * STOPS, "{elements} elements");
}
