//! Policy that real processes show only by chance, or after minutes.

use super::prelude::*;
use crate::{
    judge::Selector,
    model::{Reading, Update},
};

#[test]
fn an_assumed_grace_warns_until_the_kill_comes() {
    let asked = Script::new().term(0, systemd(), &api());
    assert_eq!(
        outcome(asked.clone(), Policy::default(), 40_000),
        ["api running warning:grace-overrun"]
    );
    assert_eq!(
        outcome(asked.kill(90_000, systemd(), &api()), Policy::default(), 91_000),
        ["api killed error:grace-overrun"]
    );
}

#[test]
fn a_kill_long_past_the_deadline_belongs_to_the_same_stop() {
    let killed = Script::new().term(0, systemd(), &api()).kill(11 * 60_000, systemd(), &api());
    assert_eq!(outcome(killed, Policy::default(), 12 * 60_000), ["api killed error:grace-overrun"]);
}

#[test]
fn a_stop_with_no_exit_closes_after_a_day() {
    const DAY: u64 = 86_400_000;
    let asked = Script::new().term(0, systemd(), &api());
    assert_eq!(verdicts(&asked.clone().run(grace(5), DAY - 1, Observation::Tick)).len(), 0);
    assert_eq!(
        verdicts(&asked.run(grace(5), DAY + 1, Observation::Tick))[0].drain,
        Duration::from_hours(24)
    );
}

#[test]
fn an_exit_that_is_read_late_is_no_overrun() {
    let script = Script::new()
        .term(0, systemd(), &api())
        .at(2_500, Observation::Tick)
        .exit(500, &api(), Exit::Code(0))
        .at(2_600, END);
    assert_eq!(verdicts(&judge(grace(2), script.0))[0].findings, []);
}

#[test]
fn a_step_of_the_wall_clock_changes_no_drain() {
    let stepped = Observation::Clock("2020-01-01T00:00:00Z".parse().unwrap());
    let script =
        Script::new().term(0, systemd(), &api()).at(100, stepped).exit(700, &api(), Exit::Code(0));
    let verdict = &verdicts(&script.run(grace(2), 900, END))[0];
    assert_eq!((verdict.drain, verdict.findings.len()), (Duration::from_millis(700), 0));
}

#[test]
fn a_loss_withholds_an_overrun_until_the_process_is_seen() {
    let lossy = Script::new()
        .term(0, systemd(), &api())
        .at(500, Observation::Lost { events: 1, critical: 1, until: ms(500) });
    assert_eq!(outcome(lossy.clone(), grace(2), 5_000), ["api running"]);
    let gone = Observation::Sampled { process: api().id, began: ms(3_000), reading: Reading::Gone };
    assert_eq!(outcome(lossy.clone().at(3_000, gone), grace(2), 5_000), ["api unknown"]);
    let seen = lossy.sample(600, &api(), Sample::default());
    assert!(verdicts(&seen.clone().run(grace(2), 5_000, END))[0].uncertain);
    assert_eq!(outcome(seen, grace(2), 5_000), ["api running error:grace-overrun"]);
}

#[test]
fn a_kill_whose_request_may_have_been_lost_is_a_note() {
    let main = Process { main: true, ..api() };
    let lost = Observation::Lost { events: 1, critical: 1, until: ms(100) };
    assert_eq!(
        usual(Script::new().kill(9_000, systemd(), &main)),
        ["api killed warning:killed-without-warning"]
    );
    assert_eq!(
        usual(Script::new().at(100, lost).kill(9_000, systemd(), &main)),
        ["api killed note:killed-without-warning"]
    );
}

#[test]
fn a_reused_pid_closes_a_stop_whose_exit_was_lost() {
    let next = Process { id: ProcessId { pid: 10, start: 5 }, ..process(10, "next") };
    let script = Script::new().term(0, systemd(), &api()).term(500, systemd(), &next).exit(
        600,
        &next,
        Exit::Code(0),
    );
    assert_eq!(usual(script), ["api unknown", "next drained"]);
}

#[test]
fn a_slow_wrapper_that_is_no_target_still_sends_a_duplicate() {
    let wrapper = process(9, "wrapper");
    let once = Script::new().term(0, systemd(), &api()).term(3_000, relayed(&wrapper, 0), &api());
    assert_eq!(usual(once.clone().exit(9_000, &api(), Exit::Code(0))), ["api drained"]);
    let twice = once
        .term(5_000, relayed(&wrapper, 0), &api())
        .sample(5_500, &api(), catching())
        .exit(9_000, &api(), Exit::Code(0));
    assert_eq!(usual(twice), ["api drained error:swallowed-repeat"]);
}

#[test]
fn a_shell_that_was_once_interrupted_still_repeats() {
    let shell = || relayed(&process(9, "bash"), 0);
    let script = Script::new()
        .term(5_000, shell(), &api())
        .term(6_000, shell(), &api())
        .sample(6_500, &api(), catching())
        .exit(9_000, &api(), Exit::Code(0));
    assert_eq!(usual(script), ["api drained error:swallowed-repeat"]);
}

#[test]
fn a_jvm_that_swallows_repeats_and_exits_143_has_drained() {
    let script =
        (0..12).fold(Script::new(), |script, index| script.term(index * 400, systemd(), &api()));
    assert_eq!(
        usual(script.exit(4_700, &api(), Exit::Code(143))),
        ["api drained error:swallowed-repeat"]
    );
}

#[test]
fn a_duplicate_that_is_blamed_by_timing_alone_is_a_warning() {
    let script = Script::new()
        .term(0, systemd(), &api())
        .term(60, relayed(&process(9, "wrapper"), 0), &api())
        .exit(62, &api(), Exit::Code(3));
    assert_eq!(usual(script), ["api aborted warning:aborted-by-duplicate"]);
}

#[test]
fn a_flood_keeps_the_verdict_and_counts_what_it_leaves_out() {
    let usr1 = "USR1".parse().unwrap();
    let script = (0..500).fold(Script::new(), |script, index| {
        script.term(index * 10, systemd(), &api()).handled(index * 10 + 5, usr1, systemd(), &api())
    });
    let verdict = &verdicts(&script.kill(5_000, systemd(), &api()).run(grace(5), 6_000, END))[0];
    let kinds: Vec<_> = verdict.findings.iter().map(|finding| finding.kind.name).collect();
    assert_eq!(kinds, ["grace-overrun", "swallowed-repeat"]);
    assert_eq!(verdict.signals.len() as u64 + verdict.signals_omitted, 1_001);
}

#[test]
fn an_interrupt_is_firm_for_the_children_that_it_reached_first() {
    let npm = Process { main: true, ..process(9, "npm") };
    let node = child(&npm, 10, "server");
    let ctrl_c = |script: Script, at| {
        let terminal = || Source::Kernel(Cause::Terminal);
        script.handled(at, Signal::INT, terminal(), &node).handled(
            at + 1,
            Signal::INT,
            terminal(),
            &npm,
        )
    };
    let script = ctrl_c(ctrl_c(Script::new(), 0), 500)
        .sample(1_000, &node, catching())
        .exit(4_000, &node, Exit::Code(0))
        .exit(4_001, &npm, Exit::Code(0));
    assert_eq!(usual(script), ["npm drained", "server drained error:swallowed-repeat"]);
}

#[test]
fn a_tentative_request_is_forgotten_after_the_grace() {
    let cancelled = Script::new().handled(0, Signal::INT, systemd(), &api());
    assert_eq!(
        outcome(cancelled.clone().exit(31_000, &api(), Exit::Code(1)), Policy::default(), 40_000),
        [""; 0]
    );
    assert_eq!(
        usual(cancelled.clone().exit(9_000, &api(), Exit::Code(1))),
        ["api failed note:dirty-exit"]
    );
    let oom = cancelled.kill(9_000, Source::Kernel(Cause::Oom(None)), &api());
    assert_eq!(usual(oom), ["api oom-killed error:oom-killed"]);
}

#[test]
fn a_wrapper_points_to_the_child_whose_status_it_passes_on() {
    let tini = process(9, "tini");
    let server = child(&tini, 10, "server");
    let script = Script::new().term(0, systemd(), &tini).term(1, relayed(&tini, 0), &server);
    let script = script.exit(3_000, &server, Exit::Code(1)).exit(3_001, &tini, Exit::Code(1));
    assert_eq!(usual(script), ["tini failed note:dirty-exit", "server failed warning:dirty-exit"]);
}

#[test]
fn node_with_no_listener_is_not_aborted_by_a_duplicate() {
    let node = process(10, "node");
    let one_shot = Observation::Delivered {
        process: node.id,
        signal: Signal::TERM,
        disposition: Disposition::Handled,
        one_shot: true,
    };
    let script = Script::new()
        .send(0, Signal::TERM, systemd(), &node, Disposition::Pending)
        .at(0, one_shot)
        .send(1, Signal::TERM, systemd(), &node, Disposition::Default)
        .exit(2, &node, died_of(Signal::TERM));
    assert_eq!(usual(script), ["node terminated note:no-drain"]);
}

#[test]
fn a_selector_with_a_name_beats_one_without() {
    let selector = |text: &str| text.parse::<Selector>().unwrap();
    let policy = Policy {
        deny: vec![selector("dirty-exit")],
        allow: vec![selector("dirty-exit:a*")],
        ..Policy::default()
    };
    let fail = |script: Script, process: &Process| {
        script.term(0, systemd(), process).exit(9, process, Exit::Code(1))
    };
    let script = fail(fail(Script::new(), &api()), &process(11, "web"));
    assert_eq!(
        outcome(script, policy, 100),
        ["api failed note:dirty-exit", "web failed error:dirty-exit"]
    );
}

#[test]
fn an_early_warning_is_given_once_and_again_when_it_gets_worse() {
    let script = Script::new().send(
        0,
        Signal::TERM,
        from(&process(9, "kill")),
        &api(),
        Disposition::Ignored,
    );
    let alerts: Vec<_> = (script.run(grace(3), 9_000, END).iter())
        .filter_map(|update| if let Update::Finding(alert) = update { Some(alert) } else { None })
        .map(|alert| {
            format!(
                "{} {}:{}",
                alert.time.strftime("%S"),
                alert.finding.severity,
                alert.finding.kind
            )
        })
        .collect();
    assert_eq!(
        alerts,
        ["01 warning:stop-ignored", "03 error:stop-ignored", "03 error:grace-overrun"]
    );
}

#[test]
fn a_repeat_with_no_sample_after_it_may_have_armed_the_third() {
    let twice = Script::new().term(0, systemd(), &api()).term(300, systemd(), &api()).exit(
        3_000,
        &api(),
        Exit::Code(0),
    );
    let caught = |caught| twice.clone().sample(800, &api(), Sample { caught, ..Sample::default() });
    assert_eq!(usual(twice.clone()), ["api drained warning:swallowed-repeat"]);
    assert_eq!(usual(caught(SignalSet::ALL)), ["api drained error:swallowed-repeat"]);
    assert_eq!(usual(caught(SignalSet::default())), ["api drained note:needs-third-signal"]);
}

#[test]
fn a_signal_that_a_debugger_holds_was_not_taken() {
    let held = Sample {
        threads: vec![Threads { state: ThreadState::Traced, wait: None, count: 1 }],
        ..Sample::default()
    };
    let script = Script::new().send(0, Signal::TERM, systemd(), &api(), Disposition::Pending);
    let script = script.sample(1_100, &api(), held).kill(2_000, from(&process(9, "gdb")), &api());
    assert_eq!(usual(script), ["api killed error:stop-blocked"]);
}

#[test]
fn a_checkpoint_is_no_part_of_a_later_stop() {
    let master = process(9, "postgres");
    let checkpointer = worker(&master, 10);
    let checkpoint =
        || Script::new().handled(0, Signal::INT, from(&worker(&master, 11)), &checkpointer);
    let drains = |script: Script| -> Vec<_> {
        let verdicts =
            verdicts(&script.exit(6_010, &checkpointer, OK).run(Policy::default(), 9_000, END));
        verdicts
            .iter()
            .filter(|it| it.process.id.pid == 10)
            .map(|it| it.drain.as_millis())
            .collect()
    };
    let stopping = checkpoint().term(6_000, systemd(), &master);
    assert_eq!(
        drains(stopping.clone().handled(6_005, signal("USR2"), from(&master), &checkpointer)),
        [5]
    );
    // Nor is it a stop where the worker later exits unasked, with its master or by itself.
    assert_eq!([drains(stopping), drains(checkpoint())], [[], []]);
}

#[test]
fn a_stop_that_is_still_running_is_undecided_whatever_it_has_against_it() {
    let script = Script::new().term(0, systemd(), &api()).term(300, systemd(), &api());
    let updates = script.run(Policy::default(), 5_000, END);
    assert!(
        matches!(updates.last(), Some(Update::Summary(it)) if (it.warnings, it.undecided) == (1, 1))
    );
}

#[test]
fn a_stop_that_meets_a_bound_is_uncertain() {
    let is_uncertain = |script: Script| {
        let updates = script.exit(200, &api(), Exit::Code(0)).run(grace(10), 9_000, END);
        verdicts(&updates).iter().find(|it| it.process.id == api().id).unwrap().uncertain
    };
    let asked = || Script::new().term(0, systemd(), &api());
    let children = |count: u32| (0..count).map(|index| child(&api(), 100 + index, "job"));
    for (count, is_over) in [(4_096, false), (4_097, true)] {
        let read = |it: &_| Sample { connections: Some(0), ..deep(it) };
        let left =
            children(count).fold(asked(), |script, it| script.leave(200, &api(), &it, read(&it)));
        assert_eq!(is_uncertain(left), is_over);
        let told = children(count)
            .fold(asked(), |script, it| script.handled(100, signal("USR1"), from(&api()), &it));
        assert_eq!(is_uncertain(told), is_over);
    }
    assert!(is_uncertain(asked().sample(100, &api(), Sample { partial: true, ..deep(&api()) })));
    let unread = Observation::Orphaned { parent: api().id, child: id(100), name: "job".into() };
    assert!(is_uncertain(asked().at(200, unread)));
    let job = child(&api(), 100, "job");
    let unreadable = Sample { connections: None, ..deep(&job) };
    assert!(is_uncertain(asked().leave(200, &api(), &job, unreadable)));
}

#[test]
fn a_missed_exit_is_a_critical_loss_that_touches_no_other_stop() {
    let other = process(11, "other");
    let gone = Observation::Sampled { process: api().id, began: ms(300), reading: Reading::Gone };
    let updates = Script::new()
        .term(0, systemd(), &api())
        .term(0, systemd(), &other)
        .at(100, Observation::Lost { events: 1, critical: 0, until: ms(100) })
        .at(300, gone)
        .exit(600, &other, Exit::Code(0))
        .run(grace(2), 5_000, END);
    let uncertain: Vec<_> = verdicts(&updates).iter().map(|it| it.uncertain).collect();
    assert_eq!(uncertain, [true, false]);
    assert!(
        matches!(updates.last(), Some(crate::model::Update::Summary(it)) if it.lost_critical == 1)
    );
}
