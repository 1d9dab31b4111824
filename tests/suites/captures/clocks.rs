//! A host's wall clock may be wrong for a time, or for a whole boot.

use signal_trace_tests::Lab;

use crate::{
    support::Captures as _,
    written::{Written, segment_name},
};

/// A lab whose `folder` has a boot from 10:00 to 10:10, with a stop of pid 10.
fn after_a_good_boot() -> Lab {
    let lab = Lab::open();
    lab.run("mkdir folder");
    let good = Written::new("a", 0, "2027-01-02T10:00:00Z").stop(60, 10).end(600);
    good.save(&lab, &segment_name(1, "stops"));
    lab
}

/// Asserts that a second boot began at 10:15, and stopped pid 20 at 10:16 and pid 21 at 10:25.
#[track_caller]
fn assert_corrected(lab: &Lab, files: &str) {
    let pids = |scope: &str| lab.postmortem(&format!("{files} {scope}")).pids();
    assert_eq!(pids("--boot 0"), [20, 21]);
    assert_eq!(pids("--boot -1"), [10]);
    assert_eq!(pids("--since 2027-01-02T10:15:30Z --until 2027-01-02T10:17Z"), [20]);
    assert_eq!(pids("--since 'Sat 2027-01-02 11:20:00 CET'"), [21]);
    let postmortem = lab.postmortem(files);
    assert_eq!(postmortem.pids(), [10, 20, 21]);
    let gap = &postmortem.gaps[0];
    assert_eq!((&gap.from[11..19], &gap.to[11..19], gap.reboot), ("10:10:00", "10:15:00", true));
    postmortem.assert_notice("shown as corrected");
}

const WRONG_TIMES: [&str; 3] =
    ["1970-01-01T00:00:00Z", "2027-01-02T09:15:00Z", "2027-01-02T12:15:00Z"];

#[test]
fn a_correction_reaches_back_to_the_start_of_its_run() {
    for wrong in WRONG_TIMES {
        let lab = after_a_good_boot();
        let run = Written::new("b", 0, wrong).stop(60, 20).clock(300, "2027-01-02T10:20:00Z");
        run.stop(600, 21).end(900).save(&lab, "late.zst");
        assert_corrected(&lab, "folder late.zst");
        lab.run("sh -c 'cat late.zst folder/* >joined'");
        assert_corrected(&lab, "joined");
    }
}

#[test]
fn a_correction_reaches_back_from_a_later_segment() {
    let lab = after_a_good_boot();
    let segment = |index, at, time| Written::new("b", at, time).segment("stops", index);
    let segments = [
        segment(0, 0, "1970-01-01T00:00:00Z").stop(60, 20),
        segment(1, 120, "1970-01-01T00:02:00Z").clock(180, "2027-01-02T09:18:00Z"),
        segment(2, 240, "2027-01-02T09:19:00Z").clock(300, "2027-01-02T10:20:00Z"),
        segment(3, 360, "2027-01-02T10:21:00Z").stop(600, 21).end(900),
    ];
    for (number, segment) in (2..).zip(segments) {
        segment.save(&lab, &segment_name(number, "stops"));
    }
    assert_corrected(&lab, "folder");
    lab.run(&format!("rm {}", segment_name(4, "stops")));
    assert_corrected(&lab, "folder");
}

#[test]
fn a_correction_reaches_back_to_an_earlier_run_of_the_boot() {
    let lab = after_a_good_boot();
    Written::new("b1", 0, "2027-01-02T09:15:00Z").stop(60, 20).end(100).save(&lab, "first");
    let second = Written::new("b2", 120, "2027-01-02T09:17:00Z").clock(300, "2027-01-02T10:20:00Z");
    second.stop(600, 21).end(900).save(&lab, "second");
    assert_corrected(&lab, "folder first second");
}

#[test]
fn a_clock_that_was_set_between_two_runs_corrects_1970() {
    let lab = after_a_good_boot();
    Written::new("b1", 0, "1970-01-01T00:00:00Z").stop(60, 20).end(100).save(&lab, "first");
    Written::new("b2", 300, "2027-01-02T10:20:00Z").stop(600, 21).end(900).save(&lab, "second");
    assert_corrected(&lab, "folder first second");
}

#[test]
fn sleep_and_drift_correct_nothing() {
    let lab = Lab::open();
    let run = Written::new("a1", 0, "2027-01-02T10:00:00Z").stop(60, 10);
    let run = run.clock(90, "2027-01-02T10:01:32Z").slept(120, 3600);
    run.clock(120, "2027-01-02T11:02:02Z").stop(180, 11).end(200).save(&lab, "first");
    Written::new("a2", 300, "2027-01-02T20:00:00Z").stop(360, 12).end(400).save(&lab, "second");
    let postmortem = lab.postmortem("first second");
    let mut times: Vec<_> = postmortem.stops.iter().map(|stop| &stop.time[11..19]).collect();
    times.sort_unstable();
    assert_eq!(times, ["10:01:00", "11:03:02", "20:01:00"]);
    assert_eq!(postmortem.notices, [""; 0]);
}

#[test]
fn the_files_numbers_order_a_boot_whose_clock_was_never_set() {
    let lab = after_a_good_boot();
    let unset = Written::new("b", 0, "1970-01-01T00:00:00Z").stop(60, 20).end(100);
    unset.save(&lab, &segment_name(2, "stops"));
    let good = Written::new("c", 0, "2027-01-02T11:00:00Z").stop(60, 30).end(100);
    good.save(&lab, &segment_name(3, "stops"));
    for (boot, pid) in [("-2", 10), ("-1", 20), ("0", 30)] {
        assert_eq!(lab.postmortem(&format!("folder --boot {boot}")).pids(), [pid], "{boot}");
    }
    lab.postmortem("folder").assert_notice("wrong throughout a boot");
}

#[test]
fn a_gap_that_a_slow_clock_hides_is_mentioned() {
    let lab = after_a_good_boot();
    Written::new("b", 0, "2027-01-02T10:05:00Z").end(900).save(&lab, "slow");
    lab.postmortem("folder slow").assert_notice("Two boots of written overlap");
}
