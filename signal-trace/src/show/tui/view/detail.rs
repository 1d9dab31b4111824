//! One stop: its timeline, its findings and their fixes.

use std::time::Duration;

use ratatui::{
    Frame,
    layout::Rect,
    style::Style,
    text::{Line, Span},
};

use super::{
    put,
    text::{cell, clip, hanging, rule},
};
use crate::{
    model::{Fault, Finding, Moment, Role, Step, time::Brief},
    show::{
        axis,
        tui::{
            app::{App, Mode},
            history::Stop,
            theme::{self, ACCENT, FINE, KEY, MUTED, STRONG, WARNING},
        },
        words::{self, StackLine},
    },
};

/// The width of the timeline's first column.
const WHEN: usize = 12;
const THE_REST: &str = "enter shows the rest";

/// The rows that [`pane`] would fill at the width of `area`.
pub(super) fn height(area: Rect, app: &App) -> usize {
    Detail::of(app, area).map_or(0, |detail| {
        let findings: usize = detail.findings().iter().map(|lines| lines.len() + 1).sum();
        1 + detail.steps().len() + detail.seen().len() + detail.state().len() + findings
    })
}

/// Under the list. The signals, and then the stacks, give way to the first finding.
pub(super) fn pane(frame: &mut Frame<'_>, area: Rect, app: &App) {
    let Some(detail) = Detail::of(app, area) else {
        return;
    };
    let height = usize::from(area.height).saturating_sub(1);
    let (mut steps, mut seen) = (detail.steps(), detail.seen());
    let (state, findings) = (detail.state(), detail.findings());
    let for_timeline = height.saturating_sub(state.len() + findings.first().map_or(0, Vec::len));
    let room = for_timeline.saturating_sub(seen.len()).max(3);
    if steps.len() > room {
        let hidden = steps.len() - room + 1;
        steps.splice(1..=hidden, [more(words::count(hidden, "more signal"))]);
    }
    let room = for_timeline.saturating_sub(steps.len()).max(3);
    if seen.len() > room {
        seen.splice(room - 1.., [more(THE_REST.into())]);
    }

    let mut lines = [steps, seen, state].concat();
    let spacious =
        lines.len() + findings.iter().map(|lines| lines.len() + 1).sum::<usize>() <= height;
    for finding in findings {
        lines.extend(spacious.then(Line::default));
        lines.extend(finding);
    }
    if lines.len() > height {
        lines.truncate(height.saturating_sub(1));
        lines.push(more(THE_REST.into()));
    }
    put(frame, area, [detail.title()].into_iter().chain(lines));
}

/// On the whole screen, with each finding's meaning, the code of its fix, and the whole stacks.
pub(super) fn full(frame: &mut Frame<'_>, area: Rect, app: &mut App) {
    let (Some(detail), Mode::Detail(scroll)) = (Detail::of(app, area), app.mode) else {
        return;
    };
    let mut lines = [detail.steps(), detail.seen(), detail.state()].concat();
    for fault in detail.stop.verdict.faults() {
        lines.push(Line::default());
        lines.extend(detail.fault(&fault, true));
    }
    lines.extend(detail.stacks());
    let height = usize::from(area.height).saturating_sub(1);
    let scroll = scroll.min(lines.len().saturating_sub(height));
    let mut shown = lines.split_off(scroll);
    if shown.len() > height {
        shown.truncate(height.saturating_sub(1));
        shown.push(more("↓ for more".into()));
    }
    put(frame, area, [detail.title()].into_iter().chain(shown));
    app.mode = Mode::Detail(scroll);
}

fn more(text: String) -> Line<'static> {
    Line::from(vec![when("…"), Span::styled(text, MUTED)])
}

fn when(text: &str) -> Span<'static> {
    Span::styled(format!("{text:>0$}  ", WHEN - 2), MUTED)
}

fn offset(since: Duration) -> Span<'static> {
    when(&words::offset(since))
}

struct Detail<'a> {
    app: &'a App,
    stop: &'a Stop,
    width: usize,
}

impl<'a> Detail<'a> {
    fn of(app: &'a App, area: Rect) -> Option<Self> {
        Some(Self { app, stop: app.selected_stop()?, width: area.width.into() })
    }

    /// Long lines are hard to read, however wide the terminal.
    fn measure(&self) -> usize {
        self.width.min(110)
    }

    fn title(&self) -> Line<'static> {
        let process = &self.stop.verdict.process;
        let about = [
            process
                .command
                .as_ref()
                .filter(|command| *command != process.service())
                .map(ToString::to_string),
            process
                .within
                .unit
                .as_ref()
                .filter(|_| process.service.is_none())
                .map(|it| format!("in {it}")),
            process.ns_pid.map(|pid| format!("pid {pid} in its container")),
            process.master.map(|master| format!("worker of {}", master.pid)),
            Some(self.app.user(process.uid)),
        ];
        let about: Vec<_> = about.into_iter().flatten().map(|part| format!("· {part}")).collect();
        rule(process, &about.join(" "), self.width)
    }

    fn findings(&self) -> Vec<Vec<Line<'static>>> {
        self.stop.verdict.faults().iter().map(|fault| self.fault(fault, false)).collect()
    }

    fn steps(&self) -> Vec<Line<'static>> {
        let verdict = &self.stop.verdict;
        let sender = |step: &Step| words::sender(verdict, step, |uid| self.app.user(uid));
        let longest = verdict
            .signals
            .iter()
            .map(|step| Span::raw(format!("{} from {}", step.signal, sender(step))).width())
            .max();
        let width = longest
            .unwrap_or(0)
            .min(self.width.saturating_sub(WHEN + "  shielded, duplicate".len()));
        let line = |step: &Step| {
            let signal = step.signal.to_string();
            let landed = step.disposition.has_landed();
            Line::from(vec![
                offset(step.at - verdict.began),
                Span::styled(
                    signal.clone(),
                    if step.role == Role::Other { Style::new() } else { STRONG },
                ),
                cell(
                    format!(" from {}", sender(step)),
                    width.saturating_sub(signal.len()),
                    Style::new(),
                ),
                Span::styled(
                    format!("  {}", step.disposition),
                    if landed || step.role == Role::Other { Style::new() } else { WARNING },
                ),
                Span::styled(words::role(step), MUTED),
            ])
        };
        let omitted = (verdict.signals_omitted > 0).then(|| more(words::omitted(verdict)));
        let prelude =
            words::prelude(verdict).map(|(at, what)| Line::from(vec![when(&at), what.into()]));
        prelude.into_iter().chain(verdict.signals.iter().map(line)).chain(omitted).collect()
    }

    /// What was last seen of it, where that explains something.
    fn seen(&self) -> Vec<Line<'static>> {
        let verdict = &self.stop.verdict;
        let mut lines = Vec::new();
        let explains = self.stop.is_running() || verdict.is_bad();
        let seen = |at: Moment, text: String| {
            let since = at - verdict.began;
            let (label, text) = if self.stop.is_running() {
                let age = self.stop.drain(self.app.history().now).saturating_sub(since);
                (format!("{}s ago", age.as_secs()), text)
            } else {
                ("last seen".into(), format!("at {}: {text}", Brief(since)))
            };
            hanging(vec![when(&label)], &text, ACCENT, WHEN, self.measure())
        };
        if let Some(timed) = verdict.look() {
            lines.extend(seen(timed.at, words::look_heading(verdict, timed)));
            let margin = || vec![" ".repeat(WHEN + 2).into()];
            let answer = words::look_lines(&timed.look).into_iter();
            lines
                .extend(answer.flat_map(|it| hanging(margin(), &it, STRONG, WHEN + 6, self.width)));
        }
        let sample = verdict.sample.as_ref().filter(|_| explains);
        lines.extend(
            sample.and_then(|it| Some(seen(it.at, words::sample(it)?))).unwrap_or_default(),
        );
        lines
    }

    /// Where it stands or how it ended, and what is to be said of that.
    fn state(&self) -> Vec<Line<'static>> {
        let verdict = &self.stop.verdict;
        let mut lines = Vec::new();
        if self.stop.is_running() {
            let (drain, grace) = (self.stop.grace_used(self.app.history().now), verdict.grace);
            let standing = match grace.period {
                Some(period) if drain <= period => {
                    format!("{} left", Brief(period.abs_diff(drain)))
                }
                Some(period) => format!("{} past the deadline", Brief(period.abs_diff(drain))),
                None => "no deadline".into(),
            };
            lines.push(Line::from(vec![
                when("now"),
                format!("{standing} ({})", words::grace(grace)).into(),
            ]));
        } else {
            let outcome = clip(words::outcome(verdict), self.width.saturating_sub(WHEN));
            lines.push(Line::from(vec![
                offset(verdict.drain),
                Span::styled(
                    outcome,
                    if verdict.findings.is_empty() { FINE } else { Style::new() },
                ),
            ]));
        }
        if let Some(clients) = words::clients(verdict) {
            lines.extend(hanging(
                vec![when("clients")],
                &clients,
                Style::new(),
                WHEN,
                self.measure(),
            ));
        }
        if let Some(reading) = words::untold_reading(verdict) {
            lines.extend(hanging(vec![when("why")], reading, Style::new(), WHEN, self.measure()));
        }
        if verdict.uncertain {
            lines.extend(hanging(vec![when("?")], words::UNCERTAIN, WARNING, WHEN, self.measure()));
        }
        if let Some(pod) = words::whereabouts(verdict).filter(|_| verdict.is_bad()) {
            lines.extend(hanging(vec![when("pod")], &pod, MUTED, WHEN, self.measure()));
        }
        lines.extend(self.neighbours());
        lines
    }

    /// Its episode in brief, unless that is on the screen already.
    fn neighbours(&self) -> Vec<Line<'static>> {
        let Some((episode, _)) = self.app.episode().filter(|_| self.app.on_axis.is_none()) else {
            return Vec::new();
        };
        let text = format!("{}. {}", axis::extent(episode), axis::culprits(episode));
        hanging(vec![when("one of")], &text, Style::new(), WHEN, self.measure())
    }

    fn stacks(&self) -> Vec<Line<'static>> {
        let verdict = &self.stop.verdict;
        let Some(timed) = verdict.look() else { return Vec::new() };
        let title = format!("Whole stacks, at {}", Brief(timed.at - verdict.began));
        let line = |line| match line {
            StackLine::Heading(heading) => {
                let heading = hanging(vec!["   ".into()], &heading, STRONG, 5, self.width);
                [vec![Line::default()], heading].concat()
            }
            StackLine::Frame { function, source, is_own } => {
                let (text, style) =
                    (format!("{function}  {source}"), if is_own { ACCENT } else { MUTED });
                hanging(vec!["     ".into()], &text, style, 9, self.width)
            }
        };
        let stacks = words::whole_stacks(&timed.look).into_iter().flat_map(line);
        [Line::default(), rule(title, "", self.width)].into_iter().chain(stacks).collect()
    }

    fn fault(&self, fault: &Fault<'_>, in_full: bool) -> Vec<Line<'static>> {
        let mut lines = self.finding(fault.cause, in_full);
        for consequence in &fault.consequences {
            lines.extend(in_full.then(Line::default));
            lines.extend(self.finding(consequence, in_full));
        }
        lines
    }

    /// A consequence is indented under its cause, and keeps its fix for the full view.
    fn finding(&self, finding: &Finding, in_full: bool) -> Vec<Line<'static>> {
        let is_folded = finding.follows.is_some();
        let (margin, branch) = if is_folded { (7, "   └ ") } else { (3, " ") };
        let (glyph, style) = theme::severity(finding.severity);
        let paragraph =
            |lead, text: &str, style| hanging(lead, text, style, margin, self.measure());
        let indent = || Span::raw(" ".repeat(margin));

        let name = vec![
            Span::styled(branch, MUTED),
            Span::styled(format!("{glyph} {}  ", finding.kind), style),
        ];
        let mut lines = paragraph(name, &finding.message, Style::new());
        lines.extend(
            words::reasons(finding).iter().flat_map(|it| paragraph(vec![indent()], it, MUTED)),
        );
        if in_full && !is_folded {
            lines.push(Line::default());
            lines.extend(paragraph(vec![indent()], finding.kind.meaning, MUTED));
            lines.push(Line::default());
        }
        let Some(fix) =
            finding.fix.as_ref().filter(|_| in_full || (finding.is_bad() && !is_folded))
        else {
            return lines;
        };
        lines.extend(paragraph(
            vec![indent(), Span::styled(fix.label() + " ", KEY)],
            &fix.text,
            Style::new(),
        ));
        for line in fix.code.lines().filter(|_| in_full) {
            let depth = margin + 2 + line.len() - line.trim_start().len();
            lines.extend(hanging(
                vec![" ".repeat(depth).into()],
                line.trim_start(),
                ACCENT,
                margin + 10,
                self.width,
            ));
        }
        lines
    }
}
