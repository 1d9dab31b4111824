//! Narrowing a capture by time, boot and target.

use signal_trace_tests::{Cgroup, Lab, Signal::SIGTERM, send, until};

use crate::support::{Captures as _, DIRTY, sample};

fn now(lab: &Lab) -> String {
    lab.run("date -u +%FT%T.%6NZ").trim().into()
}

#[test]
fn since_and_until_keep_the_stops_that_overlap() {
    let lab = Lab::open();
    let ([early, long, late], middle) = lab.record("-o c.jsonl", || {
        let early = lab.stop(DIRTY);
        let mut long = lab.start("server --drain-until done");
        long.signal(SIGTERM);
        let middle = now(&lab);
        lab.write("done", "");
        long.wait();
        ([early, long.pid(), lab.stop(DIRTY)], middle)
    });
    let pids = |scope: String| lab.postmortem(&format!("c.jsonl {scope}")).pids();
    assert_eq!(pids(format!("--since {middle}")), [long, late]);
    assert_eq!(pids(format!("--until {middle}")), [early, long]);
    assert_eq!(pids(format!("--since {middle} --until {middle}")), [long]);
    assert_eq!(pids("--since '2h ago'".into()), [early, long, late]);
    assert_eq!(lab.replay(&format!("c.jsonl --since {middle}")).stops.len(), 2);
    lab.attempt("report c.jsonl --since 2027-01-02 --until 2027-01-01").refused("later than");
    lab.attempt("report c.jsonl --since teatime").refused("teatime");
}

#[test]
fn boots_count_as_in_journalctl() {
    let lab = Lab::open();
    let [first, second, third] = ["a", "b", "c"].map(|name| {
        let pid = lab.record(&format!("-o {name}"), || lab.stop(DIRTY));
        let boot = format!("{}-0000-4000-8000-000000000000", name.repeat(8));
        lab.edit_header(name, name, "boot", boot);
        pid
    });
    for (boot, pid) in
        [("0", third), ("-1", second), ("-2", first), ("1", first), ("bbbbbbbb", second)]
    {
        assert_eq!(lab.postmortem(&format!("c a b --boot {boot}")).pids(), [pid], "{boot}");
    }
    assert!(lab.run("signal-trace report a b c --boot -1").contains("The running boot"));
    lab.attempt("report a b c --boot -3").refused("3 boots");
    assert!(lab.postmortem("a b c").gaps.iter().map(|gap| gap.reboot).eq([true, true]));
}

#[test]
fn a_pid_or_a_name_selects_descendants_too() {
    let lab = Lab::open();
    let (top, leaf) = (lab.alias("top"), lab.alias("leaf"));
    let (root, grandchild, other) = lab.record("-o c.jsonl", || {
        let mut root = lab.command(&format!("{top} -- wrapper -- {leaf}")).spawn();
        root.expect(&format!("{leaf} ready"));
        let grandchild = lab.pid_of(&leaf);
        // Its ancestors get no signal, so only its own lineage ties it to them.
        send(SIGTERM, grandchild);
        root.expect(&format!("{leaf} draining"));
        (root, grandchild, lab.stop(DIRTY))
    });
    let pids = |targets: String| lab.postmortem(&format!("c.jsonl {targets}")).pids();
    assert_eq!(pids(format!("--pid {}", root.pid())), [grandchild]);
    assert_eq!(pids(format!("--name {top}")), [grandchild]);
    assert_eq!(pids("--name 'lea*'".into()), [grandchild]);
    assert_eq!(pids(format!("--pid {other}")), [other]);
    assert_eq!(pids(format!("--name {leaf} --pid {other}")), [grandchild, other]);
    lab.replay(&format!("c.jsonl --pid {other}")).assert_only([other]);
}

#[test]
fn a_long_name_selects_descendants_too() {
    let lab = Lab::open();
    let name = "payment-gateway-supervisor";
    lab.link("wrapper", name);
    let (_parent, child) = lab.record("-o c.jsonl", || {
        let mut parent = lab.command(&format!("{name} -- server")).spawn();
        parent.expect("server ready");
        let child = lab.pid_of("server");
        send(SIGTERM, child);
        parent.expect("server draining");
        (parent, child)
    });
    assert_eq!(lab.postmortem(&format!("c.jsonl --name {name}")).pids(), [child]);
}

#[test]
fn a_cgroup_selects_all_below_it() {
    let lab = Lab::open();
    let shop = Cgroup::under(lab.cgroup().path());
    let api = Cgroup::under(shop.path());
    let [inside, outside] = lab.record("-o c.jsonl", || {
        let mut server = lab.start(DIRTY);
        api.admit(server.pid());
        server.terminate();
        [server.pid(), lab.stop(DIRTY)]
    });
    for (cgroup, pids) in
        [(&shop, &[inside][..]), (&api, &[inside]), (lab.cgroup(), &[inside, outside])]
    {
        let arguments = format!("c.jsonl --cgroup {}", cgroup.path().display());
        assert_eq!(lab.postmortem(&arguments).pids(), pids, "{arguments}");
    }
}

#[test]
fn a_target_that_matches_nothing_is_no_quiet_night() {
    let (lab, _) = sample();
    let report = lab.run("signal-trace report c.jsonl --name mistyped");
    assert!(report.contains("mistyped") && !report.contains("No stop was seen"), "{report}");
}

#[test]
fn a_cgroup_path_may_be_of_any_length_or_depth() {
    for (name, depth) in [("level".repeat(40), 4), ("a".into(), 20)] {
        let lab = Lab::open();
        let mut levels = vec![Cgroup::under(lab.cgroup().path())];
        let top = levels[0].path().to_owned();
        for _ in 0..depth {
            // The deepest comes first, so that it is removed first.
            levels.insert(0, Cgroup::at(levels[0].path().join(&name)));
        }
        let inside = lab.record("-o c.jsonl", || {
            let mut server = lab.start("server");
            levels[0].admit(server.pid());
            server.terminate();
            lab.stop(DIRTY);
            server.pid()
        });
        let postmortem = lab.postmortem(&format!("c.jsonl --cgroup {}", top.display()));
        assert_eq!((postmortem.pids(), postmortem.notices), (vec![inside], vec![]));
    }
}

#[test]
fn a_bad_stop_that_may_be_a_descendants_is_kept_and_declared() {
    for (generations, is_uncertain) in [(16, false), (17, true)] {
        let lab = Lab::open();
        let wrappers = "wrapper -- ".repeat(generations);
        let (root, leaf) = lab.record("-o c.jsonl", || {
            let mut root = lab.command(&format!("{wrappers}{DIRTY}")).spawn();
            root.expect("server ready");
            let leaf = lab.pid_of("server");
            send(SIGTERM, leaf);
            until("the server's end", || lab.all_called("server").is_empty());
            (root, leaf)
        });
        let postmortem = lab.postmortem(&format!("c.jsonl --pid {}", root.pid()));
        assert_eq!(postmortem.pids(), [leaf]);
        assert_eq!(postmortem.stops[0].uncertain, is_uncertain);
        assert_eq!(postmortem.notices.concat().contains("perhaps no target"), is_uncertain);
    }
}
