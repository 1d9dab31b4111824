//! A stack under supervisord, on one time axis.

use std::fmt::Write as _;

use serde::Deserialize;
use signal_trace_tests::{
    Lab, Process, Signal, programs,
    report::{Episode, Stop},
    until,
};

use crate::tui::Tmux;

/// Each program's name and priority. The highest is stopped first.
const PROGRAMS: [(&str, u32); 4] = [("proxy", 40), ("web", 30), ("queue", 20), ("db", 10)];

#[derive(Deserialize)]
struct Postmortem {
    episodes: Vec<Episode>,
    stops: Vec<Stop>,
}

/// Starts the stack, whose queue has these options.
fn start(lab: &Lab, queue: &str) -> Process {
    let here = lab.directory().display();
    let mut conf = format!("[supervisord]\nnodaemon = true\nchildlogdir = {here}\n");
    for (name, priority) in PROGRAMS {
        lab.link(programs::fixture(), name);
        lab.write(&format!("{name}.log"), "");
        let options = if name == "queue" { queue } else { "--drain 300ms" };
        writeln!(
            conf,
            "[program:{name}]\ncommand = {here}/{name} {options}\npriority = {priority}\n\
             stopwaitsecs = 100\nstdout_logfile = {here}/{name}.log"
        )
        .unwrap();
    }
    lab.write("supervisord.conf", &conf);
    let supervisord = lab.command("supervisord -c supervisord.conf").spawn();
    for (name, _) in PROGRAMS {
        until(name, || lab.read(&format!("{name}.log")).contains("ready"));
    }
    supervisord
}

#[test]
fn every_report_has_the_order_and_the_culprit_and_no_bystander() {
    let lab = Lab::open();
    let mut supervisord = start(&lab, "--drain 8s --exit 1");
    let mut bystander = lab.start("server --drain-until done");
    let pids = format!("--pid {} --pid {}", supervisord.pid(), bystander.pid());
    let mut trace = lab.watch(&format!("{pids} --record run.jsonl"));
    supervisord.signal(Signal::SIGTERM);
    until("the queue's drain", || lab.read("queue.log").contains("draining"));
    bystander.signal(Signal::SIGTERM);
    supervisord.wait();
    lab.write("done", "");
    bystander.wait();
    trace.stop(bystander.pid());
    trace.end();

    let report = |format| lab.run(&format!("signal-trace report run.jsonl --format {format}"));
    let Postmortem { episodes, stops } = serde_json::from_str(&report("json")).unwrap();
    let name = |id| stops.iter().find(|stop| stop.id == id).unwrap().process.name.as_str();
    let [episode] = &episodes[..] else { panic!("{episodes:?}") };
    let members = episode.members.iter().map(|it| {
        [Some(it.stop), it.asked_by, it.after, it.waited_for]
            .map(|id| id.map_or("-", name))
            .join(" ")
    });
    assert_eq!(
        members.collect::<Vec<_>>(),
        [
            "supervisord - - db",
            "proxy supervisord - -",
            "web supervisord proxy -",
            "queue supervisord web -",
            "db supervisord queue -",
        ]
    );
    assert_eq!(episode.culprits.iter().copied().map(name).collect::<Vec<_>>(), ["queue"]);
    let held: f64 = episode.chain.iter().map(|link| link.held_s).sum();
    assert!((held - episode.length_s).abs() < 0.001, "{episode:?}");

    let queue = stops.iter().find(|stop| stop.process.name == "queue").unwrap();
    let blame = format!("queue ({}) held it up for ", queue.process.pid);
    for format in ["text", "markdown", "html"] {
        let report = report(format);
        let (_, mut rest) = report.split_once(&blame).unwrap_or_else(|| panic!("{report}"));
        for next in ["after proxy", "dirty-exit", "after queue"] {
            rest = rest.split_once(next).unwrap_or_else(|| panic!("{next} in {report}")).1;
        }
    }

    let tmux = Tmux::start(&lab, "replay run.jsonl");
    tmux.shows(&["a time axis", &blame]);
    tmux.press("a");
    tmux.shows(&["5 stops in", "after proxy", "dirty-exit · after web", "waited for db"]);
}

#[test]
fn the_tui_shows_what_a_stack_is_waiting_for() {
    let lab = Lab::open();
    let mut supervisord = start(&lab, "--drain-until done");
    let tmux = Tmux::start(&lab, &format!("--pid {}", supervisord.pid()));
    tmux.shows(&["No stops yet"]);
    supervisord.signal(Signal::SIGTERM);
    tmux.shows(&["queue", "a time axis"]);
    tmux.press("a");
    let blame = format!("queue ({}) held it up", lab.pid_of("queue"));
    tmux.shows(&["4 stops in", "so far", "waits for queue", "after web", &blame]);
    lab.write("done", "");
    supervisord.wait();
    tmux.shows(&["5 stops in", "after queue", "waited for db"]);
}
