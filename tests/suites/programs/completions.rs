//! The completion scripts, in the shells that they are for.

use signal_trace_tests::Lab;

/// What is typed before Tab, and what that adds.
const CASES: [(&str, &str); 3] = [
    ("signal-trace reco", "rd"),
    ("signal-trace record --metr", "ics"),
    ("signal-trace explain swallo", "wed-repeat"),
];

fn completes_at_a_terminal(shell: &str, setup: &str) {
    let lab = Lab::open();
    let mut shell = lab.command(shell).on_terminal(200, 24).spawn();
    shell.type_in(&format!("{setup}; echo $((6 * 7))ready\n"));
    shell.expect("42ready");
    for (typed, added) in CASES {
        // Ctrl-A goes to the start of the line, so that the shell prints it and does not run it.
        shell.type_in(&format!("{typed}\t\x01echo $((6 * 7))\n"));
        shell.expect(&format!("42{typed}{added}"));
    }
}

#[test]
fn in_bash() {
    completes_at_a_terminal("bash --norc", "source <(signal-trace completions bash)");
}

#[test]
fn in_zsh() {
    let setup =
        "signal-trace completions zsh >_signal-trace; fpath+=$PWD; autoload compinit; compinit -u";
    completes_at_a_terminal("zsh -f", setup);
}

#[test]
fn in_fish() {
    let lab = Lab::open();
    // The script for fish has no operands.
    for (typed, added) in &CASES[..2] {
        let script = format!("signal-trace completions fish | source; complete -C '{typed}'");
        let offered = lab.run(&format!("fish --no-config -c \"{script}\""));
        let word = typed.rsplit(' ').next().unwrap_or_default();
        assert!(offered.starts_with(&format!("{word}{added}")), "{typed}: {offered:?}");
    }
}
