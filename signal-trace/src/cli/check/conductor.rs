//! Checks one service after another, and prints each round as it ends.

use std::sync::Arc;

use anyhow::{Result, bail};
use nix::sys::signal::Signal;

use super::Printer;
use crate::{
    capture::Destination,
    cli::{is_closed_pipe, options::Gate, unjudged},
    judge::{SCHEMA, ServicePolicy},
    model::{Round, Update, json::write_line},
    run::{
        check::{Check, Plan, Series, name_of},
        live::StopSignals,
    },
    show::{
        self,
        check::{Checked, github, json, text},
    },
};

pub(super) struct Conductor {
    pub checked: Vec<Checked>,
    printer: Printer,
    series: Series,
    has_said_ready: bool,
    /// No further service is checked.
    is_interrupted: bool,
}

impl Conductor {
    pub fn new(printer: Printer, destination: Option<Destination>) -> Self {
        let series = Series::new(destination);
        Self { checked: Vec::new(), printer, series, has_said_ready: false, is_interrupted: false }
    }

    /// A service that cannot be checked does not keep the next from being.
    pub async fn check_all(&mut self, plans: Vec<Plan>) -> Result<()> {
        let (mut signals, count) = (StopSignals::catch()?, plans.len());
        for (plan, place) in plans.into_iter().zip(1..) {
            let configured = plan.policy.services.first().map(Arc::clone);
            let mut checked = Checked {
                service: configured.as_ref().map_or(name_of(&plan.command), |it| it.name.clone()),
                is_configured: configured.is_some(),
                ..Checked::default()
            };
            let mut outcome = self.check(plan, &mut checked, &mut signals).await;
            if place == count {
                outcome = outcome.and(std::mem::take(&mut self.series).finish());
            }
            if let Err(error) = outcome.and_then(|()| self.conclude(&mut checked, configured)) {
                self.is_interrupted |= is_closed_pipe(&error);
                self.complain(&mut checked, &unjudged(error, Some(Gate::Error)));
            }
            self.checked.push(checked);
            if self.is_interrupted {
                return std::mem::take(&mut self.series).finish();
            }
            if count > 1 {
                self.printer.text("\n")?;
            }
        }
        if count > 1 {
            self.printer.text(&text::overall(&self.checked))?;
        }
        if self.checked.iter().all(|it| it.trouble.is_none()) {
            self.printer.json(|out| json::summary(&self.checked, out))?;
        }
        Ok(())
    }

    async fn check(
        &mut self,
        plan: Plan,
        checked: &mut Checked,
        signals: &mut StopSignals,
    ) -> Result<()> {
        let mut check = tokio::select! {
            check = Check::attach(plan, &mut self.series) => check?,
            signal = signals.next() => return self.interrupted(signal, ""),
        };
        let outcome = self.play(&mut check, checked, signals).await;
        checked.summary = check.summary;
        self.series = check.leave();
        outcome
    }

    async fn play(
        &mut self,
        check: &mut Check,
        checked: &mut Checked,
        signals: &mut StopSignals,
    ) -> Result<()> {
        if !std::mem::replace(&mut self.has_said_ready, true) {
            let ready = Update::Ready { schema: SCHEMA, ready: check.host().clone() };
            self.printer.json(|out| write_line(&ready, out))?;
        }
        for name in check.plan.rounds() {
            let round = tokio::select! {
                round = check.round(name) => round?,
                signal = signals.next() => return self.interrupted(signal, &format!(" in round {name}")),
            };
            if let Some(ready) = check.ready.as_ref().filter(|_| checked.rounds.is_empty()) {
                self.printer.text(&format!("{} was {ready}\n", checked.service))?;
            }
            self.printer.text(&text::round(&round, &checked.rounds))?;
            self.printer.json(|out| json::round(checked, &round, out))?;
            checked.rounds.push(round);
        }
        Ok(())
    }

    fn interrupted(&mut self, signal: Signal, when: &str) -> Result<()> {
        self.is_interrupted = true;
        bail!("{signal} ended the check{when}")
    }

    fn conclude(&self, checked: &mut Checked, policy: Option<Arc<ServicePolicy>>) -> Result<()> {
        if let Some(doubt) = Gate::doubt(checked.summary, checked.has_passed()) {
            bail!("cannot judge: {doubt}");
        }
        if let Some(policy) = policy {
            let findings = checked.rounds.iter().flat_map(Round::all_findings);
            checked.unused =
                policy.unused(findings.map(|(_, it)| it)).into_iter().cloned().collect();
        }
        self.printer.text(&text::conclusion(checked))?;
        if github::is_runner()
            && let Err(error) = github::write_summary(checked)
        {
            show::notice(format_args!("cannot write the step summary: {error}"));
        }
        Ok(())
    }

    fn complain(&self, checked: &mut Checked, error: &anyhow::Error) {
        let whose =
            if checked.is_configured { format!("{}: ", checked.service) } else { String::new() };
        if github::is_runner() {
            self.printer.to_runner(&github::inert(&format!("signal-trace: {whose}{error:#}\n")));
        } else {
            show::notice(format_args!("{whose}{error:#}"));
        }
        checked.trouble = Some(format!("{error:#}"));
    }
}
