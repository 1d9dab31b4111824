//! The evidence of why a drain is stuck.

use std::{env, fs, path::PathBuf};

use nix::mount::{MsFlags, mount, umount};
use signal_trace_tests::{
    Cgroup, Lab,
    Signal::{SIGKILL, SIGTERM},
    until,
};

#[test]
fn a_stuck_drain_shows_its_sockets_threads_and_children() {
    let lab = Lab::open();
    let mut server = lab.start(
        "server --drain forever --listen 0 --keep-listening --connections 3 --threads 4 -- sleep 300",
    );
    let mut trace = lab.watch(&format!("--grace 2s --pid {}", server.pid()));
    server.signal(SIGTERM);
    trace.finding("grace-overrun");
    let report = trace.end();

    let sample = report.stop(server.pid()).sample.as_ref().expect("a sample");
    let [address] = &sample.listening[..] else {
        panic!("one listener in {sample:?}");
    };
    assert!(server.output.text().contains(&format!("listening on {address}\n")), "{address}");
    assert_eq!(sample.connections, Some(3));
    assert_eq!(sample.threads.iter().map(|threads| threads.count).sum::<usize>(), 5);
    assert!(sample.threads.iter().any(|threads| threads.count >= 4), "the idle ones are one group");
    assert_eq!(sample.children.len(), 1);
    assert!(sample.children[0].to_string().contains(&lab.pid_of("sleep").to_string()));
}

#[test]
fn a_process_that_survives_sigkill_is_unkillable() {
    let lab = Lab::open();
    let server = lab.start("server");
    let mut trace = lab.watch(&format!("--pid {}", server.pid()));
    let _frozen = Frozen::new(server.pid());
    server.signal(SIGKILL);
    trace.finding("unkillable");
    let verdict = trace.end().stop(server.pid()).verdict();
    assert!(verdict.starts_with("running") && verdict.ends_with("error unkillable"), "{verdict}");
}

#[test]
fn a_frozen_process_blocks_its_stop() {
    let lab = Lab::open();
    let server = lab.start("server");
    let mut trace = lab.watch(&format!("--pid {}", server.pid()));
    let _frozen = Frozen::new(server.pid());
    server.signal(SIGTERM);
    trace.finding("stop-blocked");
    assert_eq!(trace.end().stop(server.pid()).verdict(), "running, error stop-blocked");
}

/// Holds a process in the v1 freezer, which unlike its successor does not let SIGKILL through.
struct Frozen {
    cgroup: Cgroup,
    _hierarchy: Hierarchy,
}

impl Frozen {
    fn new(pid: i32) -> Self {
        let hierarchy = Hierarchy::mount();
        let frozen = Self { cgroup: Cgroup::under(&hierarchy.0), _hierarchy: hierarchy };
        frozen.cgroup.admit(pid);
        frozen.cgroup.set("freezer.state", "FROZEN");
        let state = frozen.cgroup.path().join("freezer.state");
        until("the freeze", || fs::read(&state).is_ok_and(|state| state == b"FROZEN\n"));
        frozen
    }
}

/// A mount of the freezer. It is outside the lab, whose removal would descend into it.
struct Hierarchy(PathBuf);

impl Hierarchy {
    fn mount() -> Self {
        let hierarchy = Self(env::temp_dir().join(Lab::unique("signal-trace-freezer")));
        fs::create_dir(&hierarchy.0).expect("a mount point");
        mount(Some("none"), &hierarchy.0, Some("cgroup"), MsFlags::empty(), Some("freezer"))
            .expect("the kernel has the v1 freezer");
        hierarchy
    }
}

impl Drop for Hierarchy {
    fn drop(&mut self) {
        let _ = umount(&self.0);
        let _ = fs::remove_dir(&self.0);
    }
}
