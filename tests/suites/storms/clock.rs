//! The wall clock is stepped, for the tool alone.

use std::{
    fs,
    time::{Duration, Instant},
};

use signal_trace_tests::{Lab, Report, Signal::SIGTERM, pause};

const HOUR: f64 = 3_600.0;

#[test]
fn a_step_of_the_wall_clock_changes_no_drain_time() {
    let lab = Lab::open();
    let step_to = |offset| {
        let new = lab.write("offset.new", offset);
        fs::rename(new, lab.directory().join("offset")).expect("a new offset");
    };
    step_to("+0");
    let library = lab.run("faketime -m -f +0 printenv LD_PRELOAD");
    let mut servers = [0, 1].map(|turn| lab.start(&format!("server --drain-until done{turn}")));
    let [first, second] = [0, 1].map(|turn| servers[turn].pid());
    let options = format!("--grace 10m --record c.jsonl --pid {first} --pid {second}");
    let tool = lab.tool(&options).with(|tool| {
        tool.env("LD_PRELOAD", library.trim())
            .env("FAKETIME_TIMESTAMP_FILE", "offset")
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
    });
    let mut trace = tool.trace();

    for (turn, (server, offset)) in servers.iter_mut().zip(["+1h", "-1h"]).enumerate() {
        let before = Instant::now();
        server.signal(SIGTERM);
        let asked = Instant::now();
        trace.wait_for("the request", |report| report.received(server.pid()).pop());
        step_to(offset);
        pause("600ms");
        let least = asked.elapsed();
        lab.write(&format!("done{turn}"), "");
        server.wait();
        let most = before.elapsed() + Duration::from_millis(1);

        let stop = trace.stop(server.pid());
        assert_eq!(stop.verdict(), "drained");
        let drain = Duration::from_secs_f64(stop.drain_s.expect("a drain"));
        assert!(least <= drain && drain <= most, "{drain:?} is not from {least:?} to {most:?}");
    }

    let report = trace.end();
    let began = |pid| humantime::parse_rfc3339(&report.stop(pid).time).expect("a time");
    let apart = began(second).duration_since(began(first)).expect("a later time");
    assert!(apart.as_secs_f64() > HOUR, "the tool saw no step; is it linked statically?");
    assert_eq!(Report::parse(&lab.replay_unprivileged("c.jsonl")).verdicts(), report.verdicts());
}
