//! A flight recorder's files read the same when they are joined into one.

use signal_trace_tests::{Lab, Signal, pause, until};

use crate::{
    support::{Captures as _, DIRTY, SINK, burst, kill},
    written::{Written, segment_name},
};

#[track_caller]
fn assert_joined_reads_the_same(lab: &Lab, join: &str) {
    let replay = |script: &str| {
        lab.write("read.sh", script);
        lab.run("sh read.sh")
    };
    let apart = replay("signal-trace replay --json folder");
    assert_eq!(replay(&format!("{join} >all; signal-trace replay --json all")), apart, "{join}");
    assert_eq!(replay(&format!("{join} | signal-trace replay --json -")), apart, "{join} |");
}

#[test]
fn the_unfinished_segments_of_killed_recorders_hide_no_stop() {
    let lab = Lab::open();
    let sink = lab.start(SINK);
    let files = || lab.run("ls folder").lines().count();
    let pids = [0, 1].map(|_| {
        let mut recorder = lab.start(&lab.record_line("-o folder --keep 256K"));
        let (early, before) = (lab.stop(DIRTY), files());
        until("the other signals to rotate", || {
            burst(&sink, Signal::SIGUSR1);
            files() >= before + 2
        });
        let late = lab.stop(DIRTY);
        pause("1s");
        kill(&mut recorder);
        [early, late]
    });
    assert_joined_reads_the_same(&lab, "cat folder/*");
    assert_eq!(lab.postmortem("all").pids(), pids.concat());
    assert_eq!(lab.postmortem("all").endings(), ["cut", "cut"]);
}

/// One run in three segments of stops, the stop of pid 11 across two, and two of other signals.
fn interleaved() -> Lab {
    let lab = Lab::open();
    lab.run("mkdir folder");
    let segment = |stream, index, minute: u64| {
        let time = format!("2027-01-02T10:{minute:02}:00Z");
        Written::new("a", minute * 60, &time).segment(stream, index)
    };
    let segments = [
        segment("stops", 0, 0).stop(10, 10).signal(119, "SIGTERM", 11),
        segment("signals", 0, 1).signal(70, "SIGUSR1", 9).signal(150, "SIGUSR1", 9),
        segment("stops", 1, 2).stop(121, 11),
        segment("signals", 1, 3).signal(190, "SIGUSR2", 9),
        segment("stops", 2, 4).stop(250, 12).end(300),
    ];
    for ((number, segment), stream) in (1..).zip(segments).zip(["stops", "signals"].repeat(3)) {
        segment.save(&lab, &segment_name(number, stream));
    }
    assert_eq!(lab.postmortem("folder").pids(), [10, 11, 12]);
    lab
}

#[test]
fn the_streams_may_come_in_any_order_and_encoding() {
    let lab = interleaved();
    for join in [
        "cat folder/*",
        "cat $(ls -r folder/*)",
        "cat folder/* folder/*",
        "zstdcat folder/*",
        "zstdcat folder/* | zstd",
        "zstdcat folder/* | gzip",
        "gzip -c folder/*",
        "{ zstdcat folder/*.stops.*; cat folder/*.signals.*; }",
    ] {
        assert_joined_reads_the_same(&lab, join);
    }
}

#[test]
fn a_segment_that_is_cut_or_damaged_hides_none_after_it() {
    let lab = interleaved();
    let [first, other] = [(1, "stops"), (2, "signals")].map(|(n, stream)| segment_name(n, stream));
    for (broken, notice) in [
        (format!("head -c -4 {first}"), "cut short"),
        (format!("cat {first}; head -c 60 {other}"), "cut short"),
        (format!("cat {first}; echo some notes"), "cannot be read"),
    ] {
        lab.run(&format!("sh -c '({broken}; cat folder/0000000[345]*) >all'"));
        let postmortem = lab.postmortem("all");
        assert_eq!(postmortem.pids(), [10, 11, 12], "{broken}");
        postmortem.assert_notice(notice);
    }
}

#[test]
fn a_damaged_line_keeps_its_number_in_the_joined_file() {
    let lab = interleaved();
    lab.run("sh -c 'zstdcat folder/* | sed 14s/type/typo/ >all'");
    lab.postmortem("all").assert_notice("all: line 14 is damaged");
}
