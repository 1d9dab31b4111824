//! A report opens with when each host was being recorded.

use std::collections::BTreeSet;

use signal_trace_tests::Lab;

use crate::support::{Captures as _, DIRTY, kill, sample};

#[test]
fn gaps_and_the_end_of_each_run_come_first() {
    let lab = Lab::open();
    lab.record("-o asked", || lab.stop(DIRTY));
    kill(&mut lab.start(&lab.record_line("-o cut")));
    lab.run(&lab.record_line("-o duration --duration 100ms"));
    lab.run("signal-trace record -o command -- true");

    let files = "duration command cut asked";
    let postmortem = lab.postmortem(files);
    assert_eq!(postmortem.endings(), ["asked", "cut", "duration", "command"]);
    let gaps: Vec<_> = postmortem.gaps.iter().map(|gap| (&gap.from, &gap.to)).collect();
    let between = postmortem.coverage.windows(2).map(|pair| (&pair[0].to, &pair[1].from));
    assert_eq!(gaps, between.collect::<Vec<_>>());

    for format in ["text", "markdown"] {
        let report = lab.run(&format!("signal-trace report --format {format} {files}"));
        let (opening, _) = report.split_once("dirty-exit").expect("the finding");
        assert!(opening.trim_start_matches("## ").to_lowercase().starts_with("coverage"));
        assert_eq!(opening.matches("NOT RECORDED").count(), 3, "{report}");
        for ending in ["asked to stop", "killed", "--duration", "command ended"] {
            assert!(opening.contains(ending), "no {ending:?} in {report}");
        }
    }
}

#[test]
fn a_time_that_was_not_recorded_is_no_quiet_night() {
    let (lab, _) = sample();
    for scope in
        ["--since 2001-01-01 --until 2001-01-02", "--since 2999-01-01", "--until 2001-01-01"]
    {
        let report = lab.run(&format!("signal-trace report c.jsonl {scope}")).to_lowercase();
        let warnings = ["not recorded", "nothing was recorded", "recording ends before"];
        assert!(warnings.iter().any(|warning| report.contains(warning)), "{scope}: {report}");
    }
}

#[test]
fn hosts_merge_by_wall_clock() {
    let lab = Lab::open();
    let hosts = ["web-1", "web-2"];
    let names = hosts.map(|_| lab.alias("api"));
    let mut recorders = [0, 1].map(|index| {
        let (host, name) = (hosts[index], &names[index]);
        let record = format!("signal-trace record -o {host} --name {name}");
        lab.start(&format!("unshare --uts sh -c 'busybox hostname {host} && exec {record}'"))
    });
    let order = [0, 1, 0, 1];
    let stopped = order.map(|index| (hosts[index], lab.stop(&names[index])));
    assert!(recorders.iter_mut().all(|recorder| recorder.terminate().success()));

    let mut postmortem = lab.postmortem("web-2 web-1");
    postmortem.stops.sort_by(|one, other| one.time.cmp(&other.time));
    let stops = postmortem.stops.iter().map(|stop| (stop.host.as_str(), stop.process.pid));
    assert_eq!(stops.collect::<Vec<_>>(), stopped);
    assert_eq!(postmortem.stops.iter().map(|stop| stop.id).collect::<BTreeSet<_>>().len(), 4);
    assert_eq!(postmortem.coverage.iter().map(|period| &period.host).collect::<Vec<_>>(), hosts);
    assert!(postmortem.gaps.is_empty());

    lab.write("merged", &lab.run("signal-trace replay --json web-2 web-1"));
    let receivers = lab.run(r#"jq -r 'select(.type == "signal").to.host' merged"#);
    assert_eq!(receivers.lines().collect::<Vec<_>>(), order.map(|index| hosts[index]));
}

#[test]
fn captures_joined_end_to_end_read_as_they_do_apart() {
    let lab = Lab::open();
    let pids = ["a", "b"].map(|name| lab.record(&format!("-o {name}"), || lab.stop(DIRTY)));
    lab.write("joined", &lab.run("cat a b"));
    let postmortem = lab.postmortem("joined");
    assert_eq!((postmortem.pids(), postmortem.gaps.len()), (pids.into(), 1));
    assert_ne!(postmortem.stops[0].id, postmortem.stops[1].id);
}

#[test]
fn a_capture_joined_to_a_cut_one_keeps_its_gap() {
    let lab = Lab::open();
    let pids = ["a", "b"].map(|name| lab.record(&format!("-o {name}"), || lab.stop(DIRTY)));
    lab.run("truncate -s -10 a");
    lab.write("joined", &lab.run("cat a b"));
    let postmortem = lab.postmortem("joined");
    assert_eq!(postmortem.endings(), ["cut", "asked"]);
    assert_eq!((postmortem.pids(), postmortem.gaps.len()), (pids.into(), 1));
}

#[test]
fn replay_says_when_a_time_was_not_recorded() {
    let (lab, _) = sample();
    for scope in ["--since 2999-01-01", "--until 2001-01-01"] {
        let replay = lab.attempt(&format!("replay c.jsonl {scope}"));
        assert!(replay.stderr.to_lowercase().contains("record"), "{scope}: {replay:#?}");
    }
}
