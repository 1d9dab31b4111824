//! `report --baseline`, and the figures of each service.

use serde_json::Value;
use signal_trace_tests::{Finished, Lab, Signal};

use crate::{
    support::{Captures as _, DIRTY, sample},
    written::{Written, segment_name},
};

const RUNS: usize = 20;

fn document(finished: &Finished) -> Value {
    serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished:#?}"))
}

/// The exit status under `--fail-on warning`, and each change as "new server dirty-exit".
fn gate(lab: &Lab, arguments: &str) -> (i32, Vec<String>) {
    let finished = lab.attempt(&format!("report -f json --fail-on warning {arguments}"));
    let told = |change: &Value| {
        let words = ["change", "service", "finding", "drain"].map(|field| change[field].as_str());
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    let document = document(&finished);
    let changes = document["baseline"]["changes"].as_array().expect("changes").iter().map(told);
    (finished.status.code().expect("a status"), changes.collect())
}

#[track_caller]
fn assert_gate(lab: &Lab, arguments: &str, status: i32, changes: &[&str]) {
    let changes = changes.iter().map(ToString::to_string).collect();
    assert_eq!(gate(lab, arguments), (status, changes), "{arguments}");
}

#[test]
fn twice_as_slow_fails_and_the_same_again_passes_every_time() {
    let lab = Lab::open();
    let names: Vec<_> = (0..RUNS).map(|_| lab.alias("api")).collect();
    for (capture, drain) in [("before", "1s"), ("again", "1s"), ("slower", "2s")] {
        lab.record(&format!("-o {capture}.jsonl"), || {
            let start = |name| lab.start(&format!("{name} --drain {drain}"));
            let mut servers: Vec<_> = names.iter().map(start).collect();
            for server in &servers {
                server.signal(Signal::SIGTERM);
            }
            assert!(servers.iter_mut().all(|server| server.wait().success()));
        });
    }
    for name in &names {
        let options = format!("--baseline before.jsonl --name {name}");
        assert_gate(&lab, &format!("again.jsonl {options}"), 0, &[]);
        let slower = format!("slower {name} median");
        assert_gate(&lab, &format!("slower.jsonl {options}"), 1, &[&slower]);
    }
}

#[test]
fn only_a_new_finding_fails_and_only_a_stop_mends_one() {
    let lab = Lab::open();
    for (capture, servers) in [
        ("before", [DIRTY, "wrapper --exit 1"].as_slice()),
        ("again", &[DIRTY]),
        ("clean", &["server"]),
    ] {
        lab.record(&format!("-o {capture}"), || servers.iter().for_each(|it| _ = lab.stop(it)));
    }
    let untested = "untested wrapper dirty-exit";
    assert_gate(&lab, "again --baseline before", 0, &[untested, "known server dirty-exit"]);
    assert_gate(&lab, "clean --baseline before", 0, &["mended server dirty-exit", untested]);
    assert_gate(&lab, "again --baseline clean", 1, &["new server dirty-exit"]);
    assert_gate(&lab, "again --baseline clean --allow dirty-exit", 0, &[]);
    assert_gate(
        &lab,
        "again --baseline clean --baseline before --name server",
        0,
        &["known server dirty-exit"],
    );
    for options in ["", "--fail-on error"] {
        let text = lab.attempt(&format!("report again --baseline clean {options}")).success();
        assert!(text.contains("1 thing got worse."), "{text}");
    }
}

#[test]
fn a_lost_handler_is_a_warning_unless_it_is_accepted() {
    let lab = Lab::open();
    lab.record("-o before", || lab.stop("server --drain 300ms"));
    lab.record("-o now", || {
        let mut server = lab.start("server --handler none");
        // It must not be much younger than the baseline's, or it may have been starting up.
        std::thread::sleep(std::time::Duration::from_secs(1));
        server.terminate();
    });
    let service = "[[service]]\nname = 'api'\nmatch = { name = 'server' }\n";
    lab.write("c.toml", &format!("{service}allow = [{{ finding = 'no-drain', reason = 'idle' }}]"));
    assert_gate(&lab, "now --baseline before", 1, &["drain-lost server no-drain"]);
    for accepting in ["--allow no-drain:server", "--config c.toml"] {
        assert_gate(&lab, &format!("now --baseline before {accepting}"), 0, &[]);
    }
    let text = lab.attempt("report now --baseline before --fail-on error").success();
    assert!(text.contains("1 thing got worse."), "{text}");
}

#[test]
fn a_script_is_matched_whichever_of_its_namesakes_stopped() {
    let lab = Lab::open();
    let stop = |folder: &str| {
        std::fs::create_dir_all(lab.directory().join(folder)).expect("a folder");
        let status = u8::from(folder.ends_with("billing"));
        let script = format!("trap 'exit {status}' TERM; echo ready; while sleep 0.02; do :; done");
        lab.write(&format!("{folder}/serve.sh"), &script);
        let launch = lab.command("sh serve.sh");
        launch.with(|it| it.current_dir(lab.directory().join(folder))).start().terminate();
    };
    for (capture, folders) in [
        ("both", ["billing", "search"].as_slice()),
        ("one", &["billing"]),
        ("moved", &["ci/billing", "ci/search"]),
    ] {
        lab.record(&format!("-o {capture}"), || folders.iter().for_each(|it| stop(it)));
    }
    assert_gate(&lab, "one --baseline both", 0, &["known serve.sh dirty-exit"]);
    for arguments in ["both --baseline one", "moved --baseline both"] {
        assert_gate(&lab, arguments, 0, &["known billing/serve.sh dirty-exit"]);
    }
}

#[test]
fn a_flight_recorders_folder_is_its_own_baseline() {
    let lab = Lab::open();
    std::fs::create_dir(lab.directory().join("folder")).expect("a folder");
    for (number, (run, day, took)) in (1..).zip([("a", 1, 9), ("b", 2, 2), ("c", 3, 6)]) {
        let written = Written::new(run, 100, &format!("2027-01-0{day}T14:00:00Z"));
        let written = written.segment("stops", 0).signal(110, "SIGTERM", 7).exit(110 + took, 7);
        written.end(200).save(&lab, &segment_name(number, "stops"));
    }
    let slower = ["slower server median"];
    for (options, status, changes) in [
        ("--since 2027-01-03T00:00Z", 0, [].as_slice()),
        ("--since 2027-01-03T00:00Z --baseline-since 2027-01-02T00:00Z", 1, &slower),
        ("--boot 0 --baseline-boot -1", 1, &slower),
        ("--boot -1 --baseline-until 2027-01-02T00:00Z", 0, &["faster server median"]),
    ] {
        assert_gate(&lab, &format!("folder --baseline folder {options}"), status, changes);
    }
    lab.attempt("report folder --baseline folder --fail-on error").refused("the report's own");
}

#[test]
fn a_gate_that_cannot_compare_does_not_pass() {
    let (lab, _) = sample();
    lab.record("-o other.jsonl", || lab.stop("wrapper"));
    let written = Written::new("a", 100, "2027-01-02T14:00:00Z").stop(110, 7);
    written.lost(150).end(200).save(&lab, "lossy.jsonl");
    for (arguments, cause) in [
        ("c.jsonl --baseline other.jsonl", "no service stopped in both"),
        ("c.jsonl --baseline other.jsonl --name server", "the baseline has no stop"),
        ("c.jsonl --baseline lossy.jsonl", "the baseline lost 1 stop event"),
        ("lossy.jsonl --baseline c.jsonl", "1 stop events were lost"),
        ("c.jsonl --baseline missing", "--baseline: missing"),
        ("c.jsonl --baseline-boot 0", "--baseline"),
        (
            "c.jsonl --baseline other.jsonl --baseline-since now --baseline-until 1h",
            "is later than",
        ),
        ("c.jsonl --baseline other.jsonl -o other.jsonl --force", "input"),
        ("- --baseline -", "cannot both be stdin"),
    ] {
        lab.attempt(&format!("report --fail-on warning {arguments}")).refused(cause);
    }
}

#[test]
fn the_grace_that_is_called_enough_clears_every_finding() {
    let lab = Lab::open();
    lab.record("-o c.jsonl --grace 500ms", || lab.stop("server --drain 900ms"));
    let service = &document(&lab.attempt("report -f json c.jsonl"))["services"][0];
    assert_eq!(service["drain"]["p95_s"], service["drain"]["longest_s"]);
    let enough = service["enough_grace_s"].as_f64().expect("a grace");
    let status = |grace| {
        lab.attempt(&format!("report c.jsonl --fail-on warning --grace {grace}")).status.code()
    };
    assert_eq!([status(enough), status(enough - 1.0)], [Some(0), Some(1)]);
}
