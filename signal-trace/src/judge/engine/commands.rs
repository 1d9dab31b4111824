//! A unit can be stopped with no signal, by an `ExecStop` that talks to a socket. The kernel shows
//! only that systemd began some command, which begins a stop on trust until systemd has answered.

use super::{Engine, roles::Effect};
use crate::{
    judge::{
        facts::Family,
        stops::{Basis, Stop},
    },
    model::{ProcessId, Role},
};

/// A stop that a signal has begun is told by its signals alone.
pub(super) fn effect_of_a_command(stop: Option<&Stop>) -> Option<Effect> {
    match stop {
        Some(stop) if stop.basis.is_a_command() => Some(Effect::Join(Role::Other)),
        Some(stop) if stop.is_certain() || stop.basis == Basis::Watchdog => None,
        _ => Some(Effect::Open(Basis::Command, Role::Request)),
    }
}

impl Engine {
    /// Confirms or takes back a stop that a command began, now that systemd has answered.
    pub(super) fn settle_command(&mut self, id: ProcessId) {
        let Some(stop) = self.stops.get(id).filter(|stop| stop.basis == Basis::Command) else {
            return;
        };
        if !stop.process.main
            || Family::of(stop, &self.stops).stopping_since(stop.began()).is_none()
        {
            return self.stops.remove(id);
        }
        if let Some(stop) = self.stops.get_mut(id) {
            stop.basis = Basis::StopCommand;
        }
        self.confirm(id);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{option, prelude::*, sample::select};

    use crate::{
        judge::tests::{arbitrary::seeded, prelude::*},
        model::Update,
    };

    fn running() -> Process {
        unit(Terms { stop_command: true, ..terms() })
    }

    fn command(script: Script, at: u64, answer: Terms) -> Script {
        let service = service(Supervisor::Systemd, answer);
        script
            .send(at, Signal::STOP_COMMAND, systemd(), &running(), Disposition::Handled)
            .with(|it| it.enquiry = true)
            .at(at + 50, Observation::Supervised { process: api().id, service })
    }

    fn ordered() -> Script {
        command(Script::new(), 0, stopping(0))
    }

    #[test]
    fn it_is_judged_against_the_timeout() {
        let exits = |at, code| usual(ordered().exit(at, &api(), Exit::Code(code)));
        assert_eq!([exits(900, 0), exits(900, 143)], [["api drained"]; 2]);
        assert_eq!(exits(4_500, 0), ["api drained warning:near-miss"]);
        assert_eq!(exits(900, 1), ["api failed warning:dirty-exit"]);
        let killed = ordered().kill(5_000, systemd(), &unit(stopping(0)));
        assert_eq!(usual(killed), ["api killed error:grace-overrun"]);
    }

    #[test]
    fn its_json_lists_no_signal() {
        let updates = ordered().exit(900, &api(), OK).run(Policy::default(), 9_000, END);
        assert!(!updates.iter().any(|it| matches!(it, Update::Signal(_))));
        let stop = serde_json::to_value(&*verdicts(&updates)[0]).unwrap();
        assert_eq!(
            (&stop["signals"], &stop["stopping_since"]),
            (&serde_json::json!([]), &stop["time"])
        );
    }

    #[test]
    fn the_answer_may_follow_the_exit() {
        let mut script = ordered().exit(10, &api(), OK);
        script.0.sort_by_key(|event| event.at);
        assert_eq!(usual(script), ["api drained"]);
    }

    #[test]
    fn each_command_has_the_whole_timeout() {
        let twice = command(ordered(), 3_000, stopping(0));
        assert_eq!(usual(twice.exit(4_900, &api(), OK)), ["api drained"]);
    }

    #[test]
    fn a_reload_is_no_stop() {
        let reloaded = command(Script::new(), 0, Terms { stop_command: true, ..terms() });
        assert!(usual(reloaded.exit(900, &api(), Exit::Code(1))).is_empty());
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn a_stop_with_a_signal_is_judged_as_if_the_command_had_not_been_seen(
            name in select(&["TERM", "INT", "QUIT", "HUP", "ABRT"][..]),
            by_systemd: bool,
            at in 60..5_100_u64,
            drain in 1..7_000_u64,
            code in option::of(0..2_u8),
        ) {
            prop_assume!(by_systemd || name != "ABRT");
            let stop = |script: Script| {
                let (api, sender) = (unit(stopping(0)), if by_systemd { systemd() } else { operator() });
                let script = script.handled(at, signal(name), sender, &api);
                usual(match code {
                    Some(code) => script.exit(at + drain, &api, Exit::Code(code)),
                    None => script.kill(at + drain, systemd(), &api),
                })
            };
            prop_assert_eq!(stop(ordered()), stop(Script::new()));
        }
    }
}
