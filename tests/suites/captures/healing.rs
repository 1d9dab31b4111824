//! The flight recorder goes on through deleted files and full disks, and declares what it missed.

use std::{
    fs,
    time::{Duration, Instant, SystemTime},
};

use signal_trace_tests::{Lab, Process, Signal, pause, until};

use crate::support::{Captures as _, DIRTY, DIRTY_VERDICT, SINK, burst, kill};

const OPTIONS: &str = "-o disk/folder --keep 10M";
const FILL: &str = "sh -c 'cat /dev/zero >>disk/filler; true'";

/// Makes `disk` a filesystem of 256 KiB, for as long as the process lives.
fn small_disk(lab: &Lab) -> Process {
    let mount = "mkdir point && mount -t tmpfs -o size=256k tmpfs point";
    let holder = lab.start(&format!("unshare --mount sh -c '{mount} && exec server'"));
    lab.link(format!("/proc/{}/cwd/point", holder.pid()), "disk");
    holder
}

/// The size of each file in the folder.
fn sizes(lab: &Lab) -> Vec<u64> {
    let entries = fs::read_dir(lab.directory().join("disk/folder")).into_iter().flatten();
    entries.filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len())).collect()
}

fn now() -> String {
    humantime::format_rfc3339_micros(SystemTime::now()).to_string()
}

#[test]
fn a_new_segment_begins_within_a_second_of_a_clean_up() {
    for clean_up in ["rm disk/folder/*", "rm -r disk", "mv disk/folder old", "mv disk/folder/* ."] {
        let lab = Lab::open();
        let pid = lab.record(OPTIONS, || {
            lab.run(&format!("sh -c '{clean_up}'"));
            let cleaned = Instant::now();
            until("a new segment", || !sizes(&lab).is_empty());
            assert!(cleaned.elapsed() < Duration::from_secs(1), "{clean_up}");
            lab.stop(DIRTY)
        });
        assert_eq!(lab.postmortem("disk/folder").verdict(pid), DIRTY_VERDICT, "{clean_up}");
    }
}

#[test]
fn what_a_clean_up_took_is_a_gap() {
    for clean_up in ["rm", "truncate -s 0"] {
        let lab = Lab::open();
        let pid = lab.record(OPTIONS, || {
            lab.stop(DIRTY);
            pause("1s");
            lab.run(&format!("sh -c '{clean_up} disk/folder/*'"));
            lab.stop(DIRTY)
        });
        let postmortem = lab.postmortem("disk/folder");
        assert_eq!((postmortem.pids(), postmortem.gaps.len()), (vec![pid], 1), "{clean_up}");
        postmortem.assert_notice("deleted");
    }
}

#[test]
fn on_a_full_disk_it_gives_up_its_least_important_files_and_goes_on() {
    let lab = Lab::open();
    let _disk = small_disk(&lab);
    let pids = lab.record(OPTIONS, || {
        let first = lab.stop(DIRTY);
        let sink = lab.start(SINK);
        (0..400).for_each(|_| burst(&sink, Signal::SIGUSR1));
        (0..60).for_each(|_| lab.stop_crowd());
        [first, lab.stop(DIRTY)]
    });
    let postmortem = lab.postmortem("disk/folder");
    assert!(postmortem.coverage[0].thinned.is_some(), "the disk never filled");
    assert_eq!(pids.map(|pid| postmortem.verdict(pid)), [DIRTY_VERDICT; 2]);
}

#[test]
fn started_on_a_full_disk_it_leaves_no_empty_file_and_records_once_there_is_room() {
    let lab = Lab::open();
    let _disk = small_disk(&lab);
    lab.run(FILL);
    let record = lab.record_line(&format!("{OPTIONS} --duration 100ms"));
    lab.command(&record).finish().refused("No space left");
    assert_eq!(sizes(&lab), [0_u64; 0]);

    let pid = lab.record(OPTIONS, || {
        lab.run("rm disk/filler");
        pause("1s");
        lab.stop(DIRTY)
    });
    let postmortem = lab.postmortem("disk/folder");
    assert_eq!((postmortem.verdict(pid).as_str(), postmortem.gaps.len()), (DIRTY_VERDICT, 1));
}

#[test]
fn a_closed_pipe_hides_no_full_disk() {
    let lab = Lab::open();
    let _disk = small_disk(&lab);
    let cgroup = lab.cgroup().path().display();
    let watch = format!("signal-trace --json --cgroup {cgroup} --record disk/c.jsonl");
    let script = format!("{{ {watch}; echo $? >status; }} | sed -u /dirty-exit/q");
    let mut job = lab.command(&format!("sh -c '{script}'")).start();
    lab.run(FILL);
    // Its events take more than what is left of the file's first page.
    lab.stop("server --workers 20 --exit 1");
    job.wait();
    job.expect("No space left");
    assert_eq!(lab.read("status"), "2\n");
}

fn survives_a_mix_of_faults(seed: u64) {
    let (lab, mut dice) = (Lab::open(), fastrand::Rng::with_seed(seed));
    let _disk = small_disk(&lab);
    let record = lab.record_line("-o disk/folder --keep 128K");
    let (began, mut recorder) = (now(), lab.start(&record));
    let sink = lab.start(SINK);
    let shell = |script: &str| lab.run(&format!("sh -c '{script}; true'"));
    let mut bad = Vec::new();
    for _ in 0..40 {
        let nth = format!("$(ls -d disk/folder/* | sed -n {}p)", dice.u8(1..4));
        match dice.u8(..20) {
            0 => _ = shell("rm -rf disk/folder"),
            1 => _ = shell(&format!("rm -f {nth}")),
            2 => _ = shell(&format!("truncate -c -s 0 {nth}")),
            3 | 4 => _ = lab.run(FILL),
            5..8 => _ = shell("rm -f disk/filler"),
            8 => {
                kill(&mut recorder);
                recorder = lab.start(&record);
            }
            9..12 => (0..20).for_each(|_| burst(&sink, Signal::SIGUSR1)),
            12..16 => (0..3).for_each(|_| lab.stop_crowd()),
            _ => pause("600ms"),
        }
        bad.push((now(), lab.stop(DIRTY), now()));
    }
    shell("rm -f disk/filler");
    pause("1s");
    let last = lab.stop(DIRTY);
    assert!(recorder.terminate().success());

    let postmortem = lab.postmortem(&format!("disk/folder --since {began}"));
    assert_eq!(postmortem.verdict(last), DIRTY_VERDICT);
    assert_eq!(postmortem.summary.errors, 0);
    for (from, pid, to) in bad {
        let is_in_gap = postmortem.gaps.iter().any(|gap| gap.from <= to && from <= gap.to);
        let is_reported =
            postmortem.pids().contains(&pid) && postmortem.verdict(pid) == DIRTY_VERDICT;
        assert!(is_reported || is_in_gap, "{pid} at {from}: {:#?}", postmortem.coverage);
    }
}

#[test]
fn after_any_mix_of_faults_each_bad_stop_is_reported_or_in_a_gap() {
    (1..=3).for_each(survives_a_mix_of_faults);
}
