//! Whether a verdict is `uncertain`: something was lost or left out, and could have changed it.

use super::{
    advice::stock,
    facts::{Facts, Killer},
    rules::{NotForwarded, Rule as _},
    stops::Stop,
};
use crate::model::Finding;

pub fn any(facts: &Facts<'_>, findings: &[Finding]) -> bool {
    facts.stop.loss.is_some()
        || facts.stop.is_incomplete
        || facts.stop.awaits_terms()
        || (facts.is_final && facts.stop.membership.is_doubtful)
        || (facts.terms().is_some() && facts.family.is_line_cut())
        || has_unread_orphan(facts)
        || is_because(findings, "asked-before-the-run")
        || may_be_no_helper(facts, findings)
        || may_have_lost_a_server(facts, findings)
        || may_be_named(facts, findings)
        || may_be_a_stock_worker(facts, findings)
        || may_have_a_manager(facts)
}

/// Whether a child was left running and no sample read its sockets, so that it may be a server.
fn has_unread_orphan(facts: &Facts<'_>) -> bool {
    let mut orphans = facts.family.unasked_orphans().filter(|it| !stock::is_utility(&it.name));
    facts.is_final && orphans.any(|it| it.gone.is_none() && !it.is_searched)
}

/// Whether it was excused for listening on nothing, when not all its descriptors were searched.
fn may_be_no_helper(facts: &Facts<'_>, findings: &[Finding]) -> bool {
    facts.first.more_descriptors && is_because(findings, "helper-hung-up")
}

fn is_because(findings: &[Finding], adjustment: &str) -> bool {
    findings.iter().flat_map(|finding| &finding.because).any(|reason| reason.name == adjustment)
}

/// Whether a child was killed unasked with descriptors unsearched, and no other was as bad a loss.
fn may_have_lost_a_server(facts: &Facts<'_>, findings: &[Finding]) -> bool {
    let is_told = |it: &Finding| *it.kind == NotForwarded::KIND && it.because.is_empty();
    let is_unsearched = |child: &Stop| {
        child.timeline.kill().is_some_and(|kill| kill.more_descriptors)
            && !facts.family.was_asked(child.id())
    };
    let orphans = facts.stop.orphans.iter().filter_map(|it| facts.run.stops.get(it.id));
    facts.is_firm()
        && facts.exit().is_some()
        && !findings.iter().any(is_told)
        && facts.family.children().chain(orphans).any(is_unsearched)
}

/// Whether `--allow` or `--deny` may name its unknown script.
fn may_be_named(facts: &Facts<'_>, findings: &[Finding]) -> bool {
    facts.stop.is_script_unknown()
        && findings.iter().any(|it| facts.run.policy.may_name(it, &facts.subject.names()))
}

/// Whether an unknown script, its own or its parent's, decides if a master answers for it.
fn may_be_a_stock_worker(facts: &Facts<'_>, findings: &[Finding]) -> bool {
    let is_undecided = || match facts.family.stock_master() {
        Some(_) => facts.stop.is_script_unknown(),
        None => facts.family.spawner().is_some_and(Stop::is_script_unknown),
    };
    let could_be_bad = |it: &Finding| it.is_bad() || !it.because.is_empty();
    !facts.stop.process.is_worker() && findings.iter().any(could_be_bad) && is_undecided()
}

/// Whether its killer's unknown script may be a process manager, whose kill would be a timeout.
fn may_have_a_manager(facts: &Facts<'_>) -> bool {
    facts.kill.is_some_and(|kill| {
        let killer = kill.entry.from.sender().and_then(|it| facts.run.stops.get(it.id));
        matches!(kill.killer, Killer::Wrapper | Killer::Asker { has_waited: true })
            && killer.is_some_and(Stop::is_script_unknown)
    })
}

#[cfg(test)]
mod tests {
    use crate::judge::tests::prelude::*;

    fn is_uncertain_under(policy: Policy, script: Script, process: &Process) -> bool {
        let verdicts = verdicts(&script.run(policy, 20_000, END));
        verdicts.iter().find(|it| it.process.id == process.id).expect("a stop").uncertain
    }

    fn is_uncertain(script: Script, process: &Process) -> bool {
        is_uncertain_under(Policy::default(), script, process)
    }

    /// `None` is a script that is unknown, and `""` is none.
    fn python(process: &Process, script: Option<&str>) -> Observation {
        let program = Program {
            name: "python3".into(),
            script: script.filter(|it| !it.is_empty()).map(Into::into),
            script_unknown: script.is_none(),
            ..Program::default()
        };
        Observation::Runs { process: process.id, program: Box::new(program) }
    }

    #[test]
    fn a_main_process_that_was_asked_before_the_run_may_have_overrun() {
        let killed = |by, process| {
            let old = forked_at(1, process);
            is_uncertain(Script::beginning(2_000).kill(3_000, by, &old), &old)
        };
        assert!(killed(runc(20), container(Supervisor::Docker)));
        assert!(!killed(operator(), container(Supervisor::Docker)));
        assert!(!killed(runc(20), Process { main: false, ..container(Supervisor::Docker) }));
    }

    #[test]
    fn unsearched_descriptors_matter_to_a_helper_that_is_hung_up() {
        let helper = child(&api(), 11, "job");
        let hung_up = |by, more| {
            Script::new().fatal(0, Signal::HUP, by, &helper).with(|it| it.more_descriptors = more)
        };
        assert!(is_uncertain(hung_up(from(&api()), true), &helper));
        assert!(!is_uncertain(hung_up(from(&api()), false), &helper));
        assert!(!is_uncertain(hung_up(operator(), true), &helper));
    }

    #[test]
    fn and_to_the_parent_of_a_child_that_is_killed_unasked() {
        let job = child(&api(), 11, "job");
        let killed = |network, more| {
            let script = Script::new().term(0, systemd(), &api()).kill(2_000, systemd(), &api());
            let script = script.kill(2_000, systemd(), &job);
            script.with(|it| (it.network, it.more_descriptors) = (network, more))
        };
        assert!(is_uncertain(killed(Network::None, true), &api()));
        assert!(!is_uncertain(killed(Network::None, true), &job));
        assert!(!is_uncertain(killed(Network::None, false), &api()));
        assert!(!is_uncertain(killed(Network::Client, true), &api()));
    }

    #[test]
    fn an_unknown_script_matters_where_a_finding_is_accepted_by_name() {
        let failed = |script| {
            let asked = Script::new().term(0, systemd(), &api()).at(0, python(&api(), script));
            asked.exit(200, &api(), Exit::Code(1))
        };
        let with = |selector: &str, script| {
            let policy = Policy { allow: vec![selector.parse().unwrap()], ..Policy::default() };
            is_uncertain_under(policy, script, &api())
        };
        assert!(with("dirty-exit:app.py", failed(None)));
        assert!(!with("dirty-exit:app.py", failed(Some("other.py"))));
        for selector in ["dirty-exit", "dirty-exit:api", "near-miss:app.py"] {
            assert!(!with(selector, failed(None)), "{selector}");
        }
        let program = Program { name: "python3".into(), ..Program::default() };
        let read = Sample { program: Some(program), ..deep(&api()) };
        assert!(!with("dirty-exit:app.py", failed(None).sample(100, &api(), read)));
    }

    #[test]
    fn and_where_it_may_make_a_worker() {
        let job = child(&api(), 11, "job");
        let ends = |parents, own, code| {
            let script = Script::new().term(0, systemd(), &api()).at(0, python(&api(), parents));
            let script = script.term(5, from(&api()), &job).at(5, python(&job, own));
            is_uncertain(script.exit(200, &job, Exit::Code(code)).exit(300, &api(), OK), &job)
        };
        assert!(ends(None, Some(""), 1));
        assert!(ends(Some("uvicorn"), None, 1));
        assert!(!ends(None, None, 0));
        assert!(!ends(Some("uvicorn"), Some(""), 1));
        assert!(!ends(Some("app.py"), None, 1));
        assert!(!ends(None, Some("job.py"), 1));
    }

    #[test]
    fn and_where_it_may_make_a_manager() {
        let job = child(&api(), 11, "job");
        let killed = |script| {
            let asked = Script::new().term(0, systemd(), &api()).at(0, python(&api(), script));
            let asked = asked.term(5, from(&api()), &job);
            is_uncertain(asked.kill(3_000, from(&api()), &job), &job)
        };
        assert!(killed(None));
        assert!(!killed(Some("supervisord")) && !killed(Some("app.py")));
    }

    #[test]
    fn a_supervisors_request_is_followed_down_64_generations() {
        let line: Vec<_> = (10..75)
            .map(|pid| Process { parent: id(pid - 1), ..process(pid, "api") })
            .map(|process| under(Supervisor::Docker, terms(), process))
            .collect();
        let asked = Script::new().term(0, runc(200), &line[0]);
        let asked = line.windows(2).fold(asked, |it, pair| it.term(1, from(&pair[0]), &pair[1]));
        let verdicts = verdicts(&asked.run(Policy::default(), 1_000, END));
        let judged = |pid| {
            let verdict = verdicts.iter().find(|it| it.process.id.pid == pid).unwrap();
            (verdict.grace.period == terms().grace, verdict.uncertain)
        };
        assert_eq!([judged(73), judged(74)], [(true, false), (false, true)]);
    }

    #[test]
    fn a_wrapper_is_known_for_one_among_many_senders() {
        let wrapper = process(9, "sudo");
        let after = |others: u32| {
            let asked = (0..others).fold(Script::new(), |script, index| {
                script.term(0, from(&process(100 + index, "kill")), &api())
            });
            let relayed = asked.term(1, systemd(), &wrapper).term(2, from(&wrapper), &api());
            relayed.exit(200, &api(), Exit::Code(1)).exit(210, &wrapper, Exit::Code(1))
        };
        assert_eq!(usual(after(30))[1], "sudo failed note:dirty-exit");
        assert!(!is_uncertain(after(30), &wrapper));
        assert!(is_uncertain(after(64), &wrapper));
    }
}
