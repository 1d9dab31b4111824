//! Stacks, reboots and busy hosts, and what must hold for any stops. Times are in milliseconds.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use proptest::prelude::*;

use crate::{
    judge::{
        Policy,
        tests::{
            arbitrary,
            script::{END, Script, child, from, judge, ms, process, systemd, verdicts},
        },
    },
    model::{
        Episode, Exit, Lineage, Occasion, Process, ProcessId, Service, ServiceNames, Source,
        Supervisor, Verdict,
    },
};

impl Script {
    /// A clean stop from `at` to `until`.
    pub fn drain(self, at: u64, until: u64, from: Source, to: &Process) -> Self {
        self.term(at, from, to).exit(until, to, Exit::Code(0))
    }
}

/// supervisord stops web and cron together, then a slow worker that fails, and then db.
pub fn stack(worker: &str) -> Script {
    let manager = process(100, "supervisord");
    let [web, cron, worker, db] = [(101, "web"), (102, "cron"), (103, worker), (104, "db")]
        .map(|(pid, name)| child(&manager, pid, name));
    let thread = Process { forked: true, ..child(&web, 110, "web") };
    Script::new()
        .drain(1_000, 7_000, from(&process(50, "bash")), &manager)
        .drain(1_200, 1_800, from(&manager), &web)
        .drain(1_201, 1_202, from(&manager), &cron)
        .drain(1_205, 1_790, from(&web), &thread)
        .term(1_810, from(&manager), &worker)
        .exit(5_810, &worker, Exit::Code(1))
        .drain(6_400, 6_950, from(&manager), &db)
}

/// supervisord stops this many programs in turn, and the one in the middle is slow.
pub fn crowd(programs: u32) -> Script {
    let manager = process(100, "supervisord");
    let (mut script, mut now) = (Script::new().term(0, systemd(), &manager), 1);
    for program in 0..programs {
        let (name, took) = if program == programs / 2 { ("slow", 25_000) } else { ("quick", 110) };
        script =
            script.drain(now, now + took, from(&manager), &child(&manager, 200 + program, name));
        now += took + 1;
    }
    script.exit(now, &manager, Exit::Code(0))
}

fn stops(script: Script) -> Vec<Arc<Verdict>> {
    let end = script.0.iter().map(|event| event.at.0 / 1_000).max().unwrap_or(0);
    verdicts(&script.run(Policy::default(), end + 5, END))
}

fn among(stops: &[Arc<Verdict>]) -> Vec<Episode> {
    super::episodes(stops.iter().map(|stop| (stop, None)))
}

/// Each episode as its members, with "<" for `after`, ">" for `waited_for` and "!" for a culprit.
fn outline(episodes: &[Episode]) -> Vec<String> {
    let outline = |episode: &Episode| {
        let name = |place: usize| &episode.members[place].verdict.process.name;
        let members = episode.members.iter().enumerate().map(|(place, member)| {
            let after = member.after.map(|it| format!("<{}", name(it))).unwrap_or_default();
            let waited = member.waited_for.map(|it| format!(">{}", name(it))).unwrap_or_default();
            let culprit = if episode.culprits.contains(&place) { "!" } else { "" };
            format!("{}{culprit}{after}{waited}", name(place))
        });
        members.collect::<Vec<_>>().join(" ")
    };
    episodes.iter().map(outline).collect()
}

fn told(script: Script) -> Vec<String> {
    outline(&among(&stops(script)))
}

const NOTHING: [&str; 0] = [];

fn born(at: u64, process: Process) -> Process {
    Process { id: ProcessId { start: ms(at).0, ..process.id }, ..process }
}

fn serving(mut process: Process, supervisor: Supervisor, names: ServiceNames) -> Process {
    process.join(Arc::new(Service { supervisor, names, terms: None }));
    process
}

fn unit(pid: u32, name: &str) -> Process {
    let unit = Some(format!("{name}.service").as_str().into());
    serving(process(pid, name), Supervisor::Systemd, ServiceNames { unit, ..Default::default() })
}

fn container(pid: u32, name: &str, names: &ServiceNames) -> Process {
    let [container, container_id] = [name; 2].map(|name| Some(name.into()));
    serving(
        process(pid, name),
        Supervisor::Docker,
        ServiceNames { container, container_id, ..names.clone() },
    )
}

fn runc(pid: u32) -> Source {
    from(&process(pid, "runc"))
}

/// A child whose lineage names its parent.
fn offspring(parent: &Process, pid: u32, name: &str) -> Process {
    let ancestors = vec![crate::model::Ancestor { pid: parent.id.pid, name: parent.name.clone() }];
    Process {
        lineage: Some(Arc::new(Lineage { ancestors, ..Lineage::default() })),
        ..child(parent, pid, name)
    }
}

#[test]
fn a_managers_programs_are_in_order_and_the_whole_time_is_shared_out() {
    let episodes = among(&stops(stack("worker")));
    assert_eq!(outline(&episodes), ["supervisord>db web cron worker!<web db<worker"]);
    let episode = &episodes[0];
    let held = |place: &usize| episode.members[*place].time_held().as_millis();
    assert_eq!(episode.chain.iter().map(held).collect::<Vec<_>>(), [850, 600, 4_000, 550]);
    assert_eq!((episode.size(), &episode.occasion), (6, &Occasion::Family));
}

#[test]
fn a_manager_waits_for_the_program_that_still_runs() {
    let mut script = stack("worker");
    script.0.retain(|event| event.at < ms(4_000));
    let stops = stops(script);
    let episodes = super::episodes(stops.iter().map(|stop| (stop, Some(ms(4_000)))));
    assert_eq!(outline(&episodes), ["supervisord>worker web cron worker!<web"]);
    assert_eq!(episodes[0].length, Duration::from_secs(3));
}

#[test]
fn one_service_with_its_wrapper_workers_and_filter_has_nothing_to_tell() {
    let shell = process(10, "sh");
    let (master, tee) = (child(&shell, 11, "gunicorn"), child(&shell, 12, "tee"));
    let script = Script::new()
        .drain(0, 2_020, systemd(), &shell)
        .drain(1, 2_010, from(&shell), &master)
        .drain(1, 2_015, from(&shell), &tee);
    let script = (20..24).fold(script, |script, pid| {
        let worker = Process { forked: true, ..child(&master, pid, "gunicorn") };
        script.drain(2, u64::from(pid - 19) * 500, from(&master), &worker)
    });
    assert_eq!(told(script), NOTHING);
}

#[test]
fn workers_that_are_stopped_in_turn_are_told_but_not_those_stopped_at_a_steady_pace() {
    let master = process(10, "master");
    let with_pace = |pace: u64| {
        let script = Script::new().drain(0, 3 * pace + 970, systemd(), &master);
        told((0..4_u32).fold(script, |script, turn| {
            let worker = Process { forked: true, ..child(&master, 20 + turn, &format!("w{turn}")) };
            let at = 1 + u64::from(turn) * pace;
            script.drain(at, at + 950, from(&master), &worker)
        }))
    };
    assert_eq!(with_pace(955), ["master>w3 w0 w1<w0 w2<w1 w3<w2"]);
    assert_eq!(with_pace(500), NOTHING);
}

#[test]
fn stops_that_only_overlap_or_follow_another_senders_are_no_event() {
    let [a, b, c] = [(10, "a"), (11, "b"), (12, "c")].map(|(pid, name)| unit(pid, name));
    let script = Script::new()
        .drain(0, 9_000, systemd(), &a)
        .drain(3_000, 4_000, systemd(), &b)
        .drain(9_005, 9_500, from(&process(77, "bash")), &c);
    assert_eq!(told(script), NOTHING);
}

#[test]
fn a_long_burst_of_requests_waits_for_none_of_the_stops_that_end_during_it() {
    let script = (0..100).fold(Script::new(), |script, it| {
        let at = u64::from(it) * 10;
        script.drain(at, at + 150 + u64::from(it * 37 % 400), systemd(), &unit(10 + it, "unit"))
    });
    let episodes = among(&stops(script));
    assert_eq!(episodes[0].members.iter().filter(|it| it.after.is_none()).count(), 100);
}

#[test]
fn workers_that_a_running_master_retires_are_no_event() {
    let master = process(10, "udevd");
    let script = (20..30).fold(Script::new(), |script, pid| {
        let worker = Process { forked: true, ..child(&master, pid, "worker") };
        script.drain(pid.into(), u64::from(pid) * 30, from(&master), &worker)
    });
    assert_eq!(told(script), NOTHING);
}

#[test]
fn a_restart_does_not_wait_for_what_it_replaces() {
    let script = |start| {
        let script = Script::new().drain(1_000, 2_000, systemd(), &unit(10, "old"));
        script.drain(2_050, 2_500, systemd(), &born(start, unit(11, "new")))
    };
    assert_eq!(told(script(500)), ["old! new<old"]);
    assert_eq!(told(script(2_010)), NOTHING);
}

#[test]
fn a_process_that_ignored_its_request_owns_nothing_that_it_stops_later() {
    let shell = process(10, "bash");
    let ignored = crate::model::Disposition::Ignored;
    let script = Script::new()
        .send(0, crate::model::Signal::TERM, systemd(), &shell, ignored)
        .drain(5_000, 6_000, from(&shell), &offspring(&shell, 11, "a"))
        .drain(9_000, 9_500, from(&shell), &offspring(&shell, 12, "b"));
    assert_eq!(told(script), NOTHING);
}

#[test]
fn equally_slow_stops_share_the_blame_and_a_crowd_of_them_has_none() {
    let with = |slow: u32| {
        let script = Script::new().drain(0, 200, systemd(), &unit(9, "quick"));
        let script = (0..slow).fold(script, |script, it| {
            script.drain(1, 5_000 + u64::from(it), systemd(), &unit(10 + it, "slow"))
        });
        among(&stops(script))[0].culprits.len()
    };
    assert_eq!([1, 2, 10].map(with), [1, 2, 0]);
}

#[test]
fn a_compose_project_and_a_pod_are_each_one_event() {
    let shop = ServiceNames { compose: Some("shop".into()), ..Default::default() };
    let [namespace, pod] = ["shop", "api-0"].map(|name| Some(name.into()));
    let pod = ServiceNames { pod, namespace, ..Default::default() };
    let script = Script::new()
        .drain(0, 300, runc(90), &container(10, "web", &shop))
        .drain(20, 4_000, runc(91), &container(11, "queue", &shop))
        .drain(4_400, 4_900, runc(92), &container(12, "db", &shop))
        .drain(4_010, 9_000, runc(93), &container(13, "app", &pod))
        .drain(7_000, 7_200, runc(94), &container(14, "hooked", &pod))
        .drain(9_300, 9_500, runc(95), &container(15, "sidecar", &pod));
    let episodes = among(&stops(script));
    assert_eq!(outline(&episodes), ["web queue! db<queue", "app! hooked sidecar<app"]);
    let occasions: Vec<_> = episodes.into_iter().map(|episode| episode.occasion).collect();
    assert_eq!(occasions, [Occasion::Compose("shop".into()), Occasion::Pod("shop/api-0".into())]);
}

#[test]
fn a_shutdown_is_one_event_through_its_lulls_and_leaves_out_what_came_before() {
    let (dockerd, main) = (unit(13, "dockerd"), unit(11, "hangs"));
    let sweep = || from(&process(1, "systemd-shutdow"));
    let script = Script::new()
        .drain(0, 500, systemd(), &unit(9, "earlier"))
        .drain(60_000, 60_300, systemd(), &unit(10, "web"))
        .drain(60_002, 60_010, systemd(), &main)
        .term(60_003, systemd(), &offspring(&main, 12, "child"))
        .kill(90_003, systemd(), &offspring(&main, 12, "child"))
        .drain(61_500, 62_500, systemd(), &dockerd)
        .drain(61_700, 62_000, runc(90), &container(20, "app", &ServiceNames::default()))
        .drain(90_150, 90_500, systemd(), &unit(14, "db"))
        .drain(93_000, 93_020, sweep(), &unit(15, "journald"));
    let episodes = among(&stops(script));
    assert_eq!(outline(&episodes), ["web hangs child! dockerd>app app db<child journald"]);
    assert_eq!(episodes[0].occasion, Occasion::Shutdown);
}

#[test]
fn a_shutdown_does_not_reach_back_through_a_busy_hosts_jobs() {
    let jobs = (1..30_u32).fold(Script::new(), |script, job| {
        let at = u64::from(job) * 2_000;
        script.drain(at, at + 300, systemd(), &born(at - 500, unit(100 + job, "job")))
    });
    let script = jobs.drain(60_000, 61_000, systemd(), &unit(10, "web")).drain(
        61_500,
        61_510,
        from(&process(1, "systemd-shutdow")),
        &unit(15, "journald"),
    );
    assert_eq!(told(script), ["job web! journald<web"]);
}

#[test]
fn a_hundred_thousand_stops_take_no_quadratic_time() {
    let one = stops(crowd(499));
    assert_eq!(among(&one)[0].chain.len(), 500);
    // The same pids again and again, as one endless series and as many episodes.
    for pause in [0, 600_000] {
        let period = one.iter().map(|stop| stop.drain).max().unwrap() + (ms(pause) - ms(0));
        let copies = (0..200).flat_map(|copy| one.iter().map(move |stop| (copy, stop)));
        let many = copies.zip(0..).map(|((copy, stop), id)| {
            let (began, mut grace) = (stop.began + period * copy, stop.grace);
            grace.began = began;
            Arc::new(Verdict { id, began, grace, ..Verdict::clone(stop) })
        });
        let many: Vec<_> = many.collect();
        let began = std::time::Instant::now();
        let episodes = among(&many);
        assert!(began.elapsed() < Duration::from_secs(30), "{:?}", began.elapsed());
        assert_eq!(episodes.len(), if pause == 0 { 1 } else { 200 });
        assert_eq!(episodes.iter().map(Episode::size).sum::<usize>(), 100_000);
    }
}

/// Up to 30 processes that are stopped by systemd, by its sweep or by one another.
fn tangles() -> impl Strategy<Value = Script> {
    let time = || prop_oneof![0..30_u64, (0..8_u64).prop_map(|it| it * 200), 0..3_000_u64];
    let stop = (time(), time(), 0..12_u32, 1..12_u32, 0..5_u8);
    prop::collection::vec(stop, 0..30).prop_map(|stops| {
        let name = |pid| if pid % 5 == 0 { "supervisord".into() } else { format!("p{}", pid % 7) };
        let any = |pid| process(pid, &name(pid));
        (2..).zip(stops).fold(Script::new(), |script, (pid, (at, took, sender, parent, kind))| {
            let it = Process { forked: kind == 0, ..offspring(&any(parent), pid, &name(pid)) };
            let sender = match sender {
                0 if kind == 1 => from(&process(1, "systemd-shutdow")),
                0 | 1 | 10.. => systemd(),
                pid => from(&any(pid)),
            };
            match kind {
                2 => script.term(at, sender, &it),
                3 => script.term(at, sender.clone(), &it).kill(at + took, sender, &it),
                _ => script.drain(at, at + took, sender, &it),
            }
        })
    })
}

fn assert_sound(stops: &[Arc<Verdict>]) {
    let (episodes, mut seen) = (among(stops), BTreeSet::new());
    for episode @ Episode { members, .. } in &episodes {
        assert!(members.len() > 1);
        for (place, member) in members.iter().enumerate() {
            assert!(member.workers.iter().chain([&member.verdict.id]).all(|id| seen.insert(*id)));
            assert!(member.span.end <= episode.length);
            assert!(member.under.is_none_or(|above| above < place));
            assert!(member.after.is_none_or(|it| members[it].span.end <= member.span.start));
            assert!(member.waited_for.is_none_or(|it| members[it].under == Some(place)));
            let is_within = |it: &std::ops::Range<_>| {
                member.span.start <= it.start && it.end <= member.span.end
            };
            assert!(member.held.iter().all(is_within));
            assert_eq!(episode.chain.contains(&place), !member.held.is_empty());
        }
        let mut parts: Vec<_> = members.iter().flat_map(|member| &member.held).collect();
        parts.sort_by_key(|part| part.start);
        assert!(parts.windows(2).all(|pair| pair[0].end <= pair[1].start), "time counts once");
        assert!(episode.culprits.first().is_none_or(|first| episode.chain.contains(first)));
    }
    let reversed: Vec<_> = stops.iter().rev().cloned().collect();
    assert_eq!(among(&reversed), episodes);
}

proptest! {
    #![proptest_config(arbitrary::seeded(200))]

    #[test]
    fn any_tangle_of_stops_is_grouped_soundly(script in tangles()) {
        assert_sound(&stops(script));
    }

    #[test]
    fn any_events_are_grouped_soundly(events in arbitrary::events()) {
        assert_sound(&verdicts(&judge(Policy::default(), events)));
    }

    #[test]
    fn another_hosts_stops_change_nothing(script in tangles()) {
        let here = stops(script);
        let moved = |it: &Arc<Verdict>| Arc::new(Verdict { host: "db-1".into(), ..Verdict::clone(it) });
        let mut episodes = among(&here.iter().map(moved).chain(here.clone()).collect::<Vec<_>>());
        episodes.retain(|episode| episode.members[0].verdict.host.raw() == "web-3");
        prop_assert_eq!(episodes, among(&here));
    }
}

proptest! {
    #![proptest_config(arbitrary::seeded(40))]

    #[test]
    fn unrelated_stops_on_a_busy_host_are_no_event_and_hide_none(
        mean_pause in prop::sample::select(vec![400_u64, 1_000, 5_000, 20_000]),
        strangers in prop::collection::vec((0..2_000_u64, 0..5_000_u64), 150),
    ) {
        let (mut script, mut now) = (stack("worker"), 0);
        for (pid, (pause, took)) in (1_000..).zip(strangers) {
            now += pause * mean_pause / 1_000;
            script = script.drain(now, now + took, systemd(), &unit(pid, "stranger"));
        }
        prop_assert_eq!(told(script), told(stack("worker")));
    }
}
