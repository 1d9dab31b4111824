//! For each runtime and hang, the text report of the capture leads with the guilty function.

use signal_trace_tests::Lab;

use crate::{native::{self, Language}, postmortem::Postmortem, python, support::Build};

/// The hangs run side by side, since each spends its time waiting out the grace.
fn each(hangs: &[(&str, &str)], command: impl Fn(&Lab, &str) -> String + Sync) {
    let test = |(hang, guilty): &(&str, &str)| {
        let lab = Lab::open();
        Postmortem::of(&lab, &lab.start(&command(&lab, hang)))
            .leads_with(&[guilty])
            .reads(&[guilty]);
    };
    for few in hangs.chunks(3) {
        std::thread::scope(|scope| few.iter().for_each(|hang| _ = scope.spawn(|| test(hang))));
    }
}

#[test]
fn python() {
    for build in Build::BOTH {
        each(python::HANGS, |lab, hang| python::command(lab, build, hang));
    }
}

#[test]
fn each_reading_of_a_python_chooses_its_advice() {
    for (hang, reading, advice) in [
        ("non-daemon", "A non-daemon thread held the exit", "daemon=True"),
        (
            "c-call",
            "Its handler never ran: the main thread was in a C call",
            "Move the work to another thread",
        ),
        ("lock", "waiting for a lock", "Do not hold that lock"),
    ] {
        let lab = Lab::open();
        let service = lab.start(&python::command(&lab, Build::Debian, hang));
        Postmortem::of(&lab, &service).reads(&[reading]).advises(&[advice]);
    }
}

#[test]
fn rust_c_and_cpp() {
    for language in [Language::Rust, Language::C, Language::Cpp] {
        let own = native::HANGS.iter().filter(|(its, ..)| *its == language);
        let hangs: Vec<_> = own.map(|&(_, hang, guilty)| (hang, guilty)).collect();
        each(&hangs, |lab, hang| native::command(lab, language, hang));
    }
}
