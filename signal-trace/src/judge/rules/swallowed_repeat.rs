//! `swallowed-repeat`: a second signal did not end the drain.

use std::time::Duration;

use super::{GraceOverrun, Rule, StopBlocked, StopIgnored, Wake};
use crate::{
    judge::{
        advice::{
            Software,
            recipes::{self, Recipe},
            stock::Topic,
        },
        facts::{Facts, Holdup, ThirdSignal, whereabouts},
    },
    model::{Disposition, FindingKind, Fix, Role, Severity, Step, time::Brief},
};

pub struct SwallowedRepeat {
    repeat: Step,
    /// The time from the first request to the repeat.
    after: Duration,
    lived: Duration,
    repeats: u64,
    holdup: Holdup,
    /// What it was doing just after the repeat.
    doing: Option<String>,
    pub may_have_armed_the_third: bool,
}

impl Rule for SwallowedRepeat {
    const KIND: FindingKind = FindingKind {
        name: "swallowed-repeat",
        severity: Severity::Error,
        title: "a second signal did not end the drain",
        meaning: "The process took a stop request, was asked again, and was still running after --react. A \
            handler replaces the default kill until it is removed, so unless the program acts on the \
            second signal, only SIGKILL can hurry it. A wrapper is not blamed for a child that \
            swallows the repeat. Use --allow for a program that does this on purpose.",
    };
    const ADVICE: &str = "Exit with a status of its own on the second signal.";
    const RECIPES: &[Recipe] = &[recipes::REPEAT, recipes::DEFERRED_TRAP];
    const CAUSES: &[&FindingKind] = &[&StopBlocked::KIND, &StopIgnored::KIND, &GraceOverrun::KIND];
    const OUTLASTS_ITS_CAUSE: bool = true;

    fn check(facts: &Facts<'_>) -> Option<Self> {
        let survived = facts.survived_repeat().filter(|it| !it.third.is_armed())?;
        Some(Self {
            repeat: survived.repeat.step.clone(),
            after: survived.repeat.at - facts.first.at,
            lived: facts.ran_after(survived.repeat),
            repeats: facts.stop.timeline.repeats,
            holdup: Holdup::of(facts),
            doing: doing(facts),
            may_have_armed_the_third: survived.third == ThirdSignal::Unknown,
        })
    }

    fn wakes(facts: &Facts<'_>) -> Vec<Wake> {
        let repeats = || facts.stop.timeline.with_role(Role::Repeat);
        let handler = repeats().next().map(|first| Wake::Sample(facts.handler_settles(first)));
        repeats().map(|repeat| Wake::Review(repeat.at + facts.react)).chain(handler).collect()
    }

    fn message(&self) -> String {
        let fate = match self.repeat.disposition {
            Disposition::Handled => "reached the handler",
            Disposition::Waited => "was taken",
            Disposition::Ignored => "was ignored",
            Disposition::Shielded => "was discarded, because PID 1 has no default action",
            _ => "was never taken from the queue",
        };
        let count = match self.repeats {
            ..=1 => String::new(),
            repeats => format!(" It was asked again {repeats} times."),
        };
        let holdup = match self.holdup {
            Holdup::UnaskedServer { .. } | Holdup::DeferredTrap(_) => self.holdup.sentence(),
            _ => self.doing.clone().unwrap_or_default(),
        };
        let (repeat, after, lived) = (&self.repeat, Brief(self.after), Brief(self.lived));
        format!(
            "A repeated {repeat}, {after} after the first, {fate}; it was still running {lived} later.{count}{holdup}"
        )
    }

    fn fix(&self, software: &Software) -> Option<Fix> {
        match &self.holdup {
            Holdup::UnaskedServer { launch, .. } => return Some(launch.fix(software)),
            Holdup::DeferredTrap(_) if !software.is_stock() => {
                return software.edit(Self::ADVICE, recipes::DEFERRED_TRAP);
            }
            _ => {}
        }
        Some(match software.setting(Topic::Repeat) {
            Some(setting) => software.accept(&Self::KIND, &setting.text),
            None => software.edit_or_accept(&Self::KIND, Self::ADVICE, recipes::REPEAT),
        })
    }
}

/// A sentence, with a space before it.
fn doing(facts: &Facts<'_>) -> Option<String> {
    /// In a crowd, a look can come later than this.
    const PROMPT: Duration = Duration::from_secs(1);
    let timed = facts.stop.looks.at_repeat.as_ref()?;
    let lead = timed.look.telling().next()?;
    let delay = timed.at - facts.stop.timeline.with_role(Role::Repeat).next()?.at;
    let when = if delay <= PROMPT {
        "At the time".into()
    } else {
        format!("{} after the repeat", Brief(delay))
    };
    let who = lead.process.as_ref().map_or("it".into(), |child| format!("its child {child}"));
    (lead.place().is_some() || lead.wait.weight() > 0)
        .then(|| format!(" {when}, {who} was {}.", whereabouts(lead)))
}

#[cfg(test)]
mod tests {
    use super::SwallowedRepeat;
    use crate::judge::{advice::recipes, tests::prelude::*};

    fn twice(to: &Process) -> Script {
        Script::new().term(0, systemd(), to).term(300, systemd(), to).sample(800, to, catching())
    }

    #[test]
    fn a_repeat_that_is_survived_is_swallowed() {
        let script = twice(&api()).sample(900, &api(), written_in(Runtime::Go, &api()));
        assert_says(
            found::<SwallowedRepeat>(script.clone()),
            "300ms after the first, reached the handler",
            "Fix (Go)",
        );
        assert_follows_recipe(found::<SwallowedRepeat>(script), recipes::REPEAT);
    }

    #[test]
    fn it_is_raised_as_soon_as_react_has_passed() {
        let warned = |at| warned_by::<SwallowedRepeat>(at, twice(&api())).is_some();
        assert_eq!([warned(1_299), warned(1_300)], [false, true]);
    }

    #[test]
    fn a_drain_that_ends_within_react_of_it_has_not_swallowed_it() {
        assert_eq!(found::<SwallowedRepeat>(twice(&api()).exit(1_299, &api(), OK)), None);
    }

    #[test]
    fn the_default_action_restored_on_the_way_out_changes_nothing() {
        let script = twice(&api()).sample(2_500, &api(), Sample::default()).exit(4_000, &api(), OK);
        assert_eq!(usual(script), ["api drained error:swallowed-repeat"]);
    }

    #[test]
    fn a_late_sample_alone_does_not_show_that_the_repeat_restored_it() {
        let script = Script::new().term(0, systemd(), &api()).term(300, systemd(), &api());
        assert_eq!(
            usual(script.sample(2_500, &api(), Sample::default())),
            ["api running warning:swallowed-repeat"]
        );
    }

    #[test]
    fn restoring_the_default_action_is_no_answer_for_pid_1() {
        let init = init(api());
        let script = Script::new().term(0, systemd(), &init).term(300, systemd(), &init);
        assert_eq!(
            usual(script.sample(800, &init, Sample::default())),
            ["api running error:swallowed-repeat"]
        );
    }

    #[test]
    fn a_stock_server_is_not_to_be_edited() {
        for (name, option) in [
            ("uvicorn", "swallowed-repeat:uvicorn"),
            ("gunicorn: maste", "'swallowed-repeat:*gunicorn*'"),
        ] {
            let server = process(10, name);
            let fix = found::<SwallowedRepeat>(twice(&server)).unwrap().fix.unwrap();
            assert_eq!(fix.code, format!("--allow {option}"));
            let allow = vec![option.trim_matches('\'').parse().unwrap()];
            let accepted = found_under::<SwallowedRepeat>(
                Policy { allow, ..Policy::default() },
                twice(&server),
            );
            assert_eq!(accepted.unwrap().severity, Severity::Note);
        }
    }

    #[test]
    fn a_hang_comes_first_and_the_repeat_keeps_its_fix() {
        let all = findings(twice(&api()).kill(5_000, systemd(), &api()), grace(5));
        assert_eq!(all[0].kind.name, "grace-overrun");
        assert_eq!((all[1].follows.unwrap().kind, all[1].fix.is_some()), (all[0].kind, true));
    }
}
