//! When a drain is looked into, and what is read from the looks.

use std::sync::Arc;

use super::prelude::*;
use crate::{
    judge::{
        Engine, Output,
        rules::{GraceOverrun, SwallowedRepeat},
    },
    model::{
        Connections, Direction, Duty, Event, Finding, Flow, Frame, Look, Observation, Origin,
        Party, Resource, Stack, Wait,
    },
};

fn stack(function: &str, duty: Duty, wait: Wait) -> Stack {
    let (file, origin) = (Some("/src/api.x".into()), Origin::Own);
    let frames = vec![Frame { function: function.into(), file, line: Some(7), origin }];
    Stack { count: 1, duty, wait, frames, ..Stack::default() }
}

fn of(stacks: impl Into<Vec<Stack>>) -> Look {
    let mut stacks = stacks.into();
    stacks.sort_by_key(Stack::rank);
    Look { stacks, ..Look::default() }
}

fn connection(direction: Direction, flow: Flow) -> Resource {
    let peer = Some("10.0.3.7".into());
    Resource::Connections(Connections { count: 1, direction, flow, peer, ..Connections::default() })
}

fn event_loop(on: impl Into<Vec<Resource>>) -> Stack {
    let on = on.into();
    let wait = Wait::EventLoop { timer: on.is_empty(), on, exact: true };
    Stack { count: 1, duty: Duty::Main, wait, ..Stack::default() }
}

/// Asked at 0, and looked into each second.
fn looked(runtime: Runtime, looks: &[Look]) -> Script {
    let asked =
        Script::new().term(0, systemd(), &api()).sample(9, &api(), written_in(runtime, &api()));
    looks.iter().zip((1_000..).step_by(1_000)).fold(asked, |script, (look, at)| {
        let look = Arc::new(look.clone());
        script.at(at + 5, Observation::Looked { process: api().id, began: ms(at), look })
    })
}

fn overrun(runtime: Runtime, looks: &[Look]) -> Option<Finding> {
    found_under::<GraceOverrun>(grace(5), looked(runtime, looks))
}

/// The moments, in milliseconds, at which the engine asks for a look.
fn requests(policy: Policy, script: Script, until: u64) -> Vec<u64> {
    let (mut engine, mut out, mut moments) = (Engine::new(policy), Output::default(), Vec::new());
    let mut events = script.0.into_iter().peekable();
    for now in (0..until).step_by(10) {
        while let Some(event) = events.next_if(|event| event.at <= ms(now)) {
            engine.handle(event, &mut out);
        }
        engine.handle(Event { at: ms(now + 1), what: Observation::Tick }, &mut out);
        moments.extend(out.looks.drain(..).map(|_| now));
    }
    moments
}

#[test]
fn looks_come_at_each_doubling_and_twice_before_the_deadline() {
    let asked = || Script::new().term(0, systemd(), &api());
    assert_eq!(requests(grace(10), asked(), 20_000), [1_000, 2_000, 4_000, 8_000, 9_000, 16_000]);
    assert_eq!(requests(grace(1), asked(), 1_000), [700]);
    let repeated = asked().term(2_500, systemd(), &api());
    assert_eq!(requests(grace(60), repeated, 5_000), [1_000, 2_000, 2_600, 4_000]);
}

#[test]
fn there_is_no_look_at_a_short_drain_nor_where_there_is_none() {
    let short = Script::new().term(0, systemd(), &api()).exit(990, &api(), OK);
    let ignored = Script::new().send(0, Signal::TERM, systemd(), &api(), Disposition::Ignored);
    for script in [short, ignored] {
        assert_eq!(requests(grace(5), script, 6_000), [0; 0]);
    }
}

#[test]
fn only_a_stop_that_went_wrong_keeps_its_look() {
    let has_a_look = |at| {
        let script = looked(Runtime::Go, &[of([stack("main", Duty::Main, Wait::WaitGroup)])]);
        verdicts(&script.exit(at, &api(), OK).run(grace(5), 9_000, END))[0].look().is_some()
    };
    assert_eq!([has_a_look(3_000), has_a_look(4_500)], [false, true]);
}

#[test]
fn stuck_and_slow_get_different_fixes() {
    let left = |count| {
        let workers = Stack { count, ..stack("work", Duty::Other, Wait::Time) };
        of([stack("main", Duty::Main, Wait::WaitGroup), workers])
    };
    let sleeping = overrun(Runtime::Go, &[left(9), left(3), left(3)]);
    assert_says(
        sleeping,
        "It was last seen in main (api.x:7), waiting for a WaitGroup.",
        "Tell the work",
    );
    let blocked = of([
        stack("main", Duty::Main, Wait::WaitGroup),
        stack("publish", Duty::Other, Wait::ChannelSend),
    ]);
    let finding = overrun(Runtime::Go, &[blocked.clone(), blocked]);
    assert_says(
        finding,
        "stuck in main (api.x:7), waiting for a WaitGroup. Meanwhile publish (api.x:7) was",
        "Tell the work",
    );
    let slow = overrun(Runtime::Go, &[left(9), left(9), left(3)]);
    assert_says(slow, "still getting through its work", "raise the grace");
    assert_says(overrun(Runtime::Go, &[left(3)]), "was last seen in main", "Tell the work");
}

#[test]
fn a_busy_thread_that_could_not_be_placed_gets_no_other_called_stuck() {
    let busy = |duty| Stack { count: 1, duty, wait: Wait::Nothing, ..Stack::default() };
    let look = of([busy(Duty::Main), stack("bystander", Duty::Other, Wait::ChannelReceive)]);
    let finding = overrun(Runtime::Go, &[look.clone(), look]);
    assert_says(finding, "It was last seen busy.", "once the drain has begun");
    let look = of([stack("main", Duty::Main, Wait::WaitGroup), busy(Duty::Other)]);
    let finding = overrun(Runtime::Go, &[look.clone(), look]);
    assert_says(finding, "It was last seen in main", "Tell the work");
}

#[test]
fn a_look_that_fails_does_not_cost_the_one_before() {
    let looks = [of([stack("main", Duty::Main, Wait::WaitGroup)]), Look::unread("it exited")];
    assert_says(overrun(Runtime::Go, &looks), "in main (api.x:7)", "Tell the work");
    let busy = Stack { count: 1, duty: Duty::Main, wait: Wait::Nothing, ..Stack::default() };
    let looks =
        [Look { stacks: vec![busy], ..Look::unread("no rights") }, Look::unread("it exited")];
    assert_says(overrun(Runtime::Go, &looks), "busy", "once the drain has begun");
}

#[test]
fn a_thread_that_was_caught_moving_is_not_one_that_has_finished() {
    let main = stack("main", Duty::Main, Wait::WaitGroup);
    let moving = Stack { count: 1, wait: Wait::Nothing, ..Stack::default() };
    let before = of([main.clone(), stack("work", Duty::Other, Wait::Time)]);
    for after in [of([main, moving.clone()]), of([moving])] {
        let finding = overrun(Runtime::Rust, &[before.clone(), after]);
        assert_says(finding, "last seen in main", "Tell the work");
    }
}

#[test]
fn a_handler_never_ran_only_if_it_was_due_from_the_first_look() {
    let running = of([stack("save", Duty::Main, Wait::Time)]);
    let due = Look { handler_is_due: true, ..running.clone() };
    let finding = overrun(Runtime::Python, &[due.clone(), due.clone()]);
    assert_says(finding, "Its handler never ran", "another thread");
    assert_says(overrun(Runtime::Python, &[running, due]), "was last seen in save", "timer");
}

#[test]
fn what_is_left_in_an_event_loop_chooses_the_reading() {
    let (client, request) = (
        connection(Direction::Inbound, Flow::Open),
        connection(Direction::Inbound, Flow::Unanswered),
    );
    let (pool, query) = (
        connection(Direction::Outbound, Flow::Open),
        connection(Direction::Outbound, Flow::Unanswered),
    );
    for (on, reading, advice) in [
        (vec![], "Only a timer", "unref()"),
        (vec![pool.clone()], "kept alive by 1 connection to 10.0.3.7", "Close those"),
        (vec![client, pool.clone()], "A client's stream", "end each"),
        (vec![request.clone(), pool], "A request that it had not finished", "requests a timeout"),
        (vec![request, query], "waiting on 1 connection to 10.0.3.7", "that peer a timeout"),
    ] {
        assert_says(overrun(Runtime::Node, &[of([event_loop(on)])]), reading, advice);
    }
}

#[test]
fn a_requests_handler_is_named_ahead_of_any_number_of_idle_loops() {
    let mut main = stack("main", Duty::Main, Wait::Select);
    main.frames.insert(0, Frame { function: "http.(*Server).Shutdown".into(), ..Frame::default() });
    let loops = Stack { count: 9, ..stack("tick", Duty::Other, Wait::Select) };
    let mut look = of([loops, stack("stream", Duty::Request, Wait::Select), main]);
    let client = Connections { count: 1, direction: Direction::Inbound, ..Connections::default() };
    look.connections = vec![client];
    assert_says(overrun(Runtime::Go, &[look]), "held the drain, in stream", "RegisterOnShutdown");
}

#[test]
fn a_drain_that_ended_by_itself_was_not_stuck() {
    let look = of([stack("main", Duty::Main, Wait::WaitGroup)]);
    let late = looked(Runtime::Go, &[look.clone(), look]).exit(6_000, &api(), OK);
    assert_says(
        found_under::<GraceOverrun>(grace(5), late),
        "was last seen in main",
        "Tell the work",
    );
}

#[test]
fn a_look_that_comes_long_after_a_repeat_says_so() {
    for (at, when) in
        [(2_100, "At the time, it was in main"), (5_000, "3s after the repeat, it was")]
    {
        let look = Arc::new(of([stack("main", Duty::Main, Wait::WaitGroup)]));
        let script = looked(Runtime::Go, &[]).term(2_000, operator(), &api());
        let script = script.at(at, Observation::Looked { process: api().id, began: ms(at), look });
        assert_says(found::<SwallowedRepeat>(script), when, "next signal");
    }
}

#[test]
fn a_hook_that_exits_is_not_told_of_the_jvms_own_lock() {
    let mut hook = stack("close", Duty::Handler, Wait::Lock { holder: None });
    hook.frames.insert(0, Frame { function: "java.lang.Shutdown.exit".into(), ..Frame::default() });
    assert_says(
        overrun(Runtime::Jvm, &[of([hook])]),
        "called System.exit, in close",
        "Runtime.halt",
    );
}

#[test]
fn an_epoll_alone_does_not_say_what_keeps_its_loop_alive() {
    let wait = Wait::EventLoop { on: Vec::new(), timer: true, exact: false };
    let finding = overrun(Runtime::Node, &[of([Stack { wait, ..event_loop([]) }])]).unwrap();
    assert!(finding.message.ends_with("the grace is 5s."), "{}", finding.message);
}

#[test]
fn a_workers_own_code_comes_before_its_masters_library() {
    let process = Some(Party { pid: 11, name: "pool".into(), wait: None });
    let task = Stack { process, ..stack("task", Duty::Main, Wait::Lock { holder: None }) };
    let finding = overrun(Runtime::Python, &[of([event_loop([]), task])]);
    assert_says(finding, "Its child pool (11) was last seen in task (api.x:7)", "that lock");
}
