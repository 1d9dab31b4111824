//! The TUI in a real terminal: tmux, on a socket of the lab's own.

use signal_trace_tests::{Lab, Report, Signal, eventually, pause, send};

/// Runs the tool, then shows its status and whether the terminal still echoes.
const SESSION: &str =
    "signal-trace \"$@\"; echo \"status $?\"; stty -a | grep -o -w -e '-\\?echo'; exec cat";

pub struct Tmux<'a>(&'a Lab);

impl<'a> Tmux<'a> {
    pub fn start(lab: &'a Lab, arguments: &str) -> Self {
        lab.write("session.sh", SESSION);
        let tmux = Self(lab);
        tmux.run(&format!("-f /dev/null new-session -d -x 80 -y 24 sh session.sh {arguments}"));
        tmux
    }

    fn run(&self, arguments: &str) -> String {
        self.0.run(&format!("tmux -u -S tmux.socket {arguments}"))
    }

    pub fn press(&self, keys: &str) {
        self.run(&format!("send-keys {keys}"));
    }

    /// Waits until the screen has all of `texts`, and returns it.
    #[track_caller]
    pub fn shows(&self, texts: &[&str]) -> String {
        eventually(format_args!("a screen with {texts:?}"), || {
            Some(self.run("capture-pane -p -J"))
                .filter(|screen| texts.iter().all(|text| screen.contains(text)))
        })
    }

    #[track_caller]
    fn is_restored(&self, status: u8) -> String {
        let screen = self.shows(&[&format!("status {status}\necho")]);
        assert_eq!(self.run("display -p '#{alternate_on} #{cursor_flag}'"), "0 1\n");
        screen
    }
}

#[test]
fn shows_a_stop_live_and_leaves_a_recap() {
    let lab = Lab::open();
    let mut server = lab.start("server --drain-until done --listen 0 --connections 2");
    let tmux = Tmux::start(&lab, &format!("--pid {} --grace 60s", server.pid()));
    tmux.shows(&["No stops yet", &format!("pid {}", server.pid())]);

    server.signal(Signal::SIGTERM);
    tmux.shows(&["draining", "2 connections open", "s/60s"]);
    pause("300ms");
    server.signal(Signal::SIGTERM);
    tmux.shows(&["1 error", "swallowed-repeat", "Fix (Rust)"]);
    tmux.press("2");
    tmux.shows(&["DISPOSITION", "handled"]);
    tmux.press("1 / x y z Enter");
    tmux.shows(&["Nothing matches /xyz"]);
    tmux.press("Escape");
    tmux.run("resize-window -x 120 -y 30");
    tmux.shows(&["PID", "draining"]);

    lab.write("done", "");
    server.wait();
    tmux.shows(&["drained: exited 0"]);
    tmux.press("q");
    let screen = tmux.is_restored(0);
    assert!(
        screen.contains("error swallowed-repeat") && screen.contains("1 stop, 1 error"),
        "{screen}"
    );
}

#[test]
fn names_the_line_of_a_drain_while_it_ticks_and_in_the_recap() {
    let lab = Lab::open();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/hangs/service.py");
    let mut server = lab.start(&format!("/usr/bin/python3 '{script}' lock"));
    let tmux = Tmux::start(&lab, &format!("--pid {} --grace 5m", server.pid()));
    tmux.shows(&["No stops yet"]);
    server.signal(Signal::SIGTERM);
    tmux.shows(&["draining", "Cache.flush", "service.py:", "waits for a lock"]);
    tmux.press("Enter");
    tmux.run("resize-window -x 120 -y 60");
    tmux.shows(&["Whole stacks", "Cache.on_term"]);
    server.signal(Signal::SIGKILL);
    server.wait();
    tmux.shows(&["killed"]);
    tmux.press("q");
    assert!(tmux.is_restored(0).contains("Cache.flush"));
}

#[test]
fn ctrl_c_goes_to_the_command_whose_output_is_shown() {
    let lab = Lab::open();
    let tmux = Tmux::start(&lab, "-- server --drain forever --abort-with 3");
    tmux.shows(&["Output", "server ready"]);
    tmux.press("C-c");
    tmux.shows(&["draining", "SIGINT from signal-trace", "s/30s"]);
    tmux.press("C-c");
    let screen = tmux.is_restored(3);
    assert_eq!(screen.matches("server got SIGINT").count(), 2, "{screen}");
}

#[test]
fn a_signal_restores_the_terminal() {
    for signal in [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT] {
        let lab = Lab::open();
        let tmux = Tmux::start(&lab, &format!("--name {}", Lab::unique("absent")));
        tmux.shows(&["waiting for one"]);
        send(signal, lab.pid_of("signal-trace"));
        tmux.is_restored(0);
    }
}

#[test]
fn a_fatal_signal_restores_the_terminal() {
    for signal in [Signal::SIGUSR1, Signal::SIGALRM, Signal::SIGABRT, Signal::SIGXCPU] {
        let lab = Lab::open();
        let tmux = Tmux::start(&lab, &format!("--name {}", Lab::unique("absent")));
        tmux.shows(&["waiting for one"]);
        send(signal, lab.pid_of("signal-trace"));
        tmux.is_restored(128 + signal as u8);
    }
}

#[test]
fn a_save_on_a_full_disk_says_so_and_can_be_tried_again() {
    let lab = Lab::open();
    let mut server = lab.start("server --exit 1");
    let fill = "mount -t tmpfs -o size=64k tmpfs disk; cd disk; cat /dev/zero >filler";
    lab.write("full.sh", &format!("mkdir disk; {fill}; exec signal-trace --pid {}", server.pid()));
    let tmux = Tmux(&lab);
    tmux.run("-f /dev/null new-session -d -x 160 -y 24 unshare --mount sh full.sh");
    tmux.shows(&["No stops yet"]);
    let disk = format!("/proc/{}/cwd/", lab.pid_of("signal-trace"));
    server.terminate();
    tmux.shows(&["dirty-exit"]);
    tmux.press("s");
    tmux.shows(&["No space left"]);
    assert_eq!(lab.run(&format!("ls {disk}")), "filler\n");

    lab.run(&format!("rm {disk}filler"));
    tmux.press("s");
    tmux.shows(&["Saved to"]);
    let name = lab.run(&format!("ls {disk}"));
    let report = Report::parse(&lab.run(&format!("signal-trace replay --json {disk}{name}")));
    assert_eq!(report.stop(server.pid()).verdict(), "failed, warning dirty-exit");
}

#[test]
fn s_saves_a_capture_that_replays_in_the_tui() {
    let lab = Lab::open();
    let mut server = lab.start("server --exit 1");
    let tmux = Tmux::start(&lab, &format!("--pid {} --deny dirty-exit", server.pid()));
    tmux.shows(&["No stops yet"]);
    server.terminate();
    tmux.shows(&["1 error", "dirty-exit"]);
    tmux.press("s");
    let screen = tmux.shows(&["Saved to", ".jsonl"]);
    let capture = screen.split_whitespace().find(|word| word.contains(".jsonl")).expect("its name");
    tmux.press("q");
    tmux.is_restored(0);

    let elsewhere = Lab::open();
    elsewhere.write("saved", &lab.read(capture));
    let report = Report::parse(&elsewhere.replay_unprivileged("saved"));
    assert_eq!(report.stop(server.pid()).verdict(), "failed, error dirty-exit");
    let tmux = Tmux::start(&elsewhere, "replay saved --fail-on error");
    tmux.shows(&["1 error", "dirty-exit", "failed: exited 1"]);
    tmux.press("s");
    tmux.shows(&["a capture already"]);
    tmux.press("q");
    tmux.is_restored(1);
}
