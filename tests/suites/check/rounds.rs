//! `--rounds`.

use signal_trace_tests::Lab;

use crate::checked::{check, run};

#[test]
fn only_the_chosen_rounds_are_played_and_in_their_order() {
    for (rounds, played) in [
        ("stop", &["stop pass"][..]),
        ("Interrupt", &["stop pass", "interrupt pass"]),
        ("reload --react 100ms", &["reload pass"]),
        (
            "reload,usual --react 300ms",
            &["stop pass", "repeat skipped", "interrupt pass", "reload pass"],
        ),
        ("interrupt --signal INT", &["stop pass", "interrupt skipped"]),
    ] {
        let arguments = format!("--ready-log ready --rounds {rounds} -- server --on-hup reload");
        check(&Lab::open(), &arguments).expect(played);
    }
}

#[test]
fn a_round_that_cannot_be_played_is_refused() {
    run(&Lab::open(), "--rounds budget -- server").refused("needs --stuck-work");
    run(&Lab::open(), "--rounds start -- server").refused("startup");
}
