//! For each runtime and hang, the text report of the capture leads with the guilty function.

use signal_trace_tests::Lab;

use crate::{
    go, jvm,
    native::{self, Language},
    postmortem::Postmortem,
    python,
    support::Build,
};

/// The hangs run side by side, since each spends its time waiting out the grace.
fn each(hangs: &[(&str, &str)], command: impl Fn(&Lab, &str) -> String + Sync) {
    let test = |(hang, guilty): &(&str, &str)| {
        let (lab, short) = (Lab::open(), guilty.rsplit('/').next().expect("a name"));
        Postmortem::of(&lab, &lab.start(&command(&lab, hang))).leads_with(&[short]);
    };
    for few in hangs.chunks(3) {
        std::thread::scope(|scope| few.iter().for_each(|hang| _ = scope.spawn(|| test(hang))));
    }
}

#[test]
fn python() {
    for build in Build::all() {
        each(python::HANGS, |lab, hang| python::command(lab, build, hang));
    }
}

#[test]
fn go() {
    for build in Build::all() {
        each(go::HANGS, |lab, hang| go::command(lab, build, hang));
    }
}

#[test]
fn the_jvm() {
    for build in Build::all() {
        each(jvm::HANGS, |lab, hang| jvm::command(lab, build, hang));
    }
}

/// Each case is a hang, what the finding says of it, and what the fix does.
fn assert_readings(command: fn(&Lab, Build, &str) -> String, cases: &[(&str, &str, &str)]) {
    for (hang, reading, advice) in cases {
        let lab = Lab::open();
        let service = lab.start(&command(&lab, Build::Debian, hang));
        Postmortem::of(&lab, &service).reads(&[reading]).advises(&[advice]);
    }
}

#[test]
fn each_reading_of_a_python_chooses_its_advice() {
    let never_ran = "Its handler never ran: the main thread was in a C call from save_order";
    assert_readings(
        python::command,
        &[
            (
                "non-daemon",
                "held the exit after the program had ended: thread consumer",
                "daemon=True",
            ),
            ("c-call", never_ran, "Move the work to another thread"),
            ("lock", "Its handler was stuck in Cache.flush", "Do not hold that lock"),
            ("asyncio", "in close_streams", "Tell the work that it waits for to end"),
        ],
    );
}

#[test]
fn each_reading_of_a_go_program_chooses_its_advice() {
    assert_readings(
        go::command,
        &[
            ("waitgroup", "stuck in main.awaitConsumers", "Tell the work that it waits for to end"),
            (
                "stream",
                "open connection held the drain, in main.streamEvents",
                "RegisterOnShutdown",
            ),
            ("mutex", "in store.(*Client).Close (store.go", "Do not hold that lock"),
        ],
    );
}

#[test]
fn each_reading_of_a_jvm_chooses_its_advice() {
    assert_readings(
        jvm::command,
        &[
            ("pool", "A shutdown hook was stuck in com.acme.Orders.drain", "Tell the work"),
            (
                "monitor",
                "a lock that thread replicate-to-the-standby holds",
                "Do not hold that lock",
            ),
            ("non-daemon", "thread consumer, in com.acme.Orders.consume", "make it a daemon"),
        ],
    );
}

#[test]
fn rust_c_and_cpp() {
    for language in [Language::Rust, Language::C, Language::Cpp] {
        let own = native::HANGS.iter().filter(|(its, ..)| *its == language);
        let hangs: Vec<_> = own.map(|&(_, hang, guilty)| (hang, guilty)).collect();
        each(&hangs, |lab, hang| native::command(lab, language, hang));
    }
}
