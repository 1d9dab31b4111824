//! The flight recorder: `record -o DIR --keep SIZE`.

use std::fs;

use signal_trace_tests::{Lab, Signal, pause, until};

use crate::support::{Captures as _, DIRTY, DIRTY_VERDICT, SINK, burst, kill};

const KEEP: u64 = 64 << 10;
const OPTIONS: &str = "-o folder --keep 64K";
/// This many segments hold several times what is kept.
const MANY: u64 = 50;

/// The segments, oldest first, which must be within the size.
#[track_caller]
fn segments(lab: &Lab) -> Vec<String> {
    let entries = fs::read_dir(lab.directory().join("folder")).expect("the folder").flatten();
    let mut files: Vec<_> = entries
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.metadata().ok()?)))
        .filter(|(name, _)| name.starts_with("0000"))
        .map(|(name, metadata)| (name, metadata.len()))
        .collect();
    files.sort();
    assert!(files.iter().map(|(_, size)| size).sum::<u64>() <= KEEP, "{files:#?}");
    files.into_iter().map(|(name, _)| name).collect()
}

/// Does `work` until the recorder has begun this many segments.
#[track_caller]
fn rotate(lab: &Lab, count: u64, mut work: impl FnMut()) {
    let newest = || segments(lab).pop().expect("a segment")[..8].parse::<u64>().expect("a number");
    for number in 2..=count {
        until(format_args!("segment {number}"), || {
            let is_begun = newest() >= number;
            if !is_begun {
                work();
            }
            is_begun
        });
    }
}

#[test]
fn healthy_stops_make_way_and_each_segment_reads_alone() {
    let lab = Lab::open();
    let (healthy, bad, last) = lab.record(OPTIONS, || {
        let (healthy, bad) = (lab.stop("server"), lab.stop(DIRTY));
        rotate(&lab, 24, || {
            // Asked before it is ready, this one leaves children, so its verdict is slow to come.
            lab.stop("server --workers 100 --worker-drain 20ms");
            lab.stop_crowd();
        });
        (healthy, bad, lab.stop("server"))
    });
    let whole = lab.postmortem("folder");
    assert!(!whole.pids().contains(&healthy));
    assert!(whole.coverage[0].thinned.as_ref().is_some_and(|thinned| thinned.stops > 100));
    assert!(lab.attempt("report folder").success().contains("healthy stops"));
    assert_eq!(whole.verdict(bad), DIRTY_VERDICT);
    assert_eq!(whole.verdict(last), "drained");
    assert_eq!((whole.endings(), whole.gaps.len()), (vec!["asked"], 0));
    assert_eq!((whole.summary.errors, whole.summary.warnings), (0, 1));
    for segment in segments(&lab) {
        let alone = lab.postmortem(&format!("folder/{segment}"));
        let expected = (0, alone.pids().contains(&bad).into());
        assert_eq!((alone.summary.errors, alone.summary.warnings), expected, "{segment}");
    }
}

#[test]
fn a_stop_across_segments_is_one_stop_and_no_segment_blames_it() {
    let lab = Lab::open();
    let pid = lab.record(OPTIONS, || {
        let mut server = lab.start("server --drain-until done --workers 2");
        // Each of the three says so, in any order.
        (0..2).for_each(|_| server.expect("ready"));
        server.signal(Signal::SIGTERM);
        rotate(&lab, 3, || _ = lab.stop("server --workers 10"));
        lab.write("done", "");
        server.wait();
        server.pid()
    });
    assert_eq!(lab.replay("folder --grace 10m").stop(pid).verdict(), "drained");
    for segment in segments(&lab) {
        let alone = lab.postmortem(&format!("folder/{segment} --grace 10m"));
        assert_eq!((alone.summary.errors, alone.summary.warnings), (0, 0), "{segment}");
    }
}

#[test]
fn a_missing_segment_is_a_gap() {
    let lab = Lab::open();
    lab.record(OPTIONS, || rotate(&lab, 4, || _ = lab.stop("server --workers 10")));
    lab.run(&format!("rm folder/{}", segments(&lab)[1]));
    let postmortem = lab.postmortem("folder");
    assert_eq!(postmortem.gaps.len(), 1, "{:#?}", postmortem.coverage);
    assert_eq!((postmortem.summary.errors, postmortem.summary.warnings), (0, 0));
}

fn keeps_a_stop_through_a_flood_of(signal: Signal, receiver: &str) {
    let lab = Lab::open();
    let pid = lab.record(OPTIONS, || {
        let pid = lab.stop(DIRTY);
        let sink = lab.start(receiver);
        rotate(&lab, MANY, || burst(&sink, signal));
        pid
    });
    segments(&lab);
    assert_eq!(lab.postmortem("folder").verdict(pid), DIRTY_VERDICT);
}

#[test]
fn a_flood_of_sigusr1_pushes_no_stop_out() {
    keeps_a_stop_through_a_flood_of(Signal::SIGUSR1, SINK);
}

#[test]
fn a_flood_of_sigterm_pushes_no_stop_out() {
    keeps_a_stop_through_a_flood_of(Signal::SIGTERM, SINK);
}

#[test]
fn a_flood_that_a_handler_takes_pushes_no_stop_out() {
    keeps_a_stop_through_a_flood_of(Signal::SIGTERM, "server --drain forever");
}

#[test]
fn a_flood_of_reloads_pushes_no_stop_out() {
    keeps_a_stop_through_a_flood_of(Signal::SIGHUP, "server --on-hup reload");
}

#[test]
fn it_resumes_after_sigkill() {
    let lab = Lab::open();
    let first = lab.record(OPTIONS, || lab.stop(DIRTY));
    kill(&mut lab.start(&lab.record_line(OPTIONS)));
    let last = lab.record(OPTIONS, || lab.stop(DIRTY));
    let postmortem = lab.postmortem("folder");
    assert_eq!(postmortem.pids(), [first, last]);
    assert_eq!(postmortem.endings(), ["asked", "cut", "asked"]);
    assert_eq!(postmortem.gaps.len(), 2);
}

#[test]
fn other_files_are_left_alone() {
    let lab = Lab::open();
    let others = ["folder/notes.txt", "folder/kept.jsonl.zst", "folder/1-old.stops.jsonl.zst"];
    lab.run("mkdir folder");
    for name in others {
        lab.write(name, "precious");
    }
    let pid = lab.record(OPTIONS, || {
        let sink = lab.start(SINK);
        rotate(&lab, MANY, || burst(&sink, Signal::SIGUSR1));
        lab.stop(DIRTY)
    });
    assert_eq!(others.map(|name| lab.read(name)), ["precious"; 3]);
    let postmortem = lab.postmortem("folder");
    assert_eq!(postmortem.verdict(pid), DIRTY_VERDICT);
    postmortem.assert_notice("kept.jsonl.zst");
}

#[test]
fn a_smaller_size_is_said_and_keeps_the_bad_stops() {
    let lab = Lab::open();
    let pid = lab.record("-o folder --keep 64M", || {
        let pid = lab.stop(DIRTY);
        (0..15).for_each(|_| lab.stop_crowd());
        pid
    });
    let again = lab.command(&lab.record_line("-o folder --keep 32K --duration 1s")).finish();
    assert!(again.stderr.contains("more than --keep"), "{again:#?}");
    segments(&lab);
    assert_eq!(lab.postmortem("folder").verdict(pid), DIRTY_VERDICT);
}

#[test]
fn thinning_hides_no_damage() {
    let lab = Lab::open();
    lab.record(OPTIONS, || rotate(&lab, 3, || lab.stop_crowd()));
    lab.run(&format!("truncate -s -100 folder/{}", segments(&lab)[0]));
    lab.record(OPTIONS, || rotate(&lab, 24, || lab.stop_crowd()));
    assert!(segments(&lab)[0].contains("thinned"));
    lab.attempt("report folder --fail-on error").refused("lost");
}

#[test]
fn nor_does_it_take_the_end_of_a_killed_run_for_damage() {
    let lab = Lab::open();
    let mut recorder = lab.start(&lab.record_line(OPTIONS));
    let pid = lab.stop(DIRTY);
    until("the stop to be in the folder", || {
        lab.postmortem("folder").stops.iter().any(|stop| stop.verdict() == DIRTY_VERDICT)
    });
    kill(&mut recorder);
    lab.record(OPTIONS, || rotate(&lab, 24, || lab.stop_crowd()));
    assert!(segments(&lab)[0].contains("thinned"));
    assert_eq!(lab.postmortem("folder").verdict(pid), DIRTY_VERDICT);
    lab.attempt("report folder --fail-on error").success();
}

#[test]
fn a_segment_that_cannot_be_thinned_is_named_and_a_stale_draft_is_removed() {
    let lab = Lab::open();
    lab.record(OPTIONS, || lab.stop(DIRTY));
    let spoiled = lab.write(&format!("folder/{}", segments(&lab)[0]), "no capture");
    let draft = lab.write("folder/.thinning", "half a file");
    let mut recorder = lab.start(&lab.record_line(OPTIONS));
    assert!(!draft.exists());
    rotate(&lab, 24, || lab.stop_crowd());
    recorder.expect("cannot be thinned, and is deleted whole");
    assert!(recorder.terminate().success() && !spoiled.exists());
}

#[test]
fn a_second_recorder_is_refused() {
    let lab = Lab::open();
    let pid = lab.record(OPTIONS, || {
        lab.command(&lab.record_line(OPTIONS)).finish().refused("another recorder");
        lab.stop(DIRTY)
    });
    let postmortem = lab.postmortem("folder");
    assert_eq!((postmortem.pids(), postmortem.endings()), (vec![pid], vec!["asked"]));
}

#[test]
fn heartbeats_cover_a_quiet_time() {
    let lab = Lab::open();
    let _recorder = lab.start(&lab.record_line(OPTIONS));
    let covered_to = || lab.postmortem("folder").coverage.remove(0).to;
    for _ in 0..2 {
        let before = covered_to();
        until("a heartbeat", || {
            pause("250ms");
            covered_to() > before
        });
    }
}

#[test]
fn a_wrong_destination_is_explained() {
    let lab = Lab::open();
    lab.write("file", "precious");
    lab.attempt("record -o . -- true").refused("--keep");
    lab.attempt("record -o file --keep 1M -- true").refused("needs a folder");
    lab.attempt("record -o folder --keep 100 -- true").refused("at least");
}
