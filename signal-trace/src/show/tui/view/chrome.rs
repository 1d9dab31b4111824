//! The header, the tabs and the footer.

use ratatui::{
    Frame,
    layout::Rect,
    style::Style,
    text::{Line, Span},
};

use super::text::clip;
use crate::show::{
    tui::{
        app::{App, Mode, Tab},
        list::Place,
        source::State,
        theme::{ERROR, FINE, KEY, MUTED, SELECTED, STRONG, WARNING},
    },
    words::count,
};

pub(super) fn header(frame: &mut Frame<'_>, area: Rect, app: &App) {
    let tally = app.live.tally();
    let total = |number, text: String, style| {
        Span::styled(format!("  {text}"), if number == 0 { MUTED } else { style })
    };
    let unreached: Vec<_> = app.live.unreached.iter().map(ToString::to_string).collect();
    let unreached = match unreached.join(", ") {
        none if none.is_empty() => none,
        names => format!("  {names} not reached"),
    };
    let totals = Line::from(vec![
        Span::styled(unreached, WARNING),
        total(tally.errors, count(tally.errors, "error"), ERROR),
        total(tally.warnings, count(tally.warnings, "warning"), WARNING),
        total(tally.lost, format!("{} lost", tally.lost), WARNING),
        " ".into(),
    ]);
    let name = Span::styled(" signal-trace  ", STRONG);
    let state = match app.state {
        _ if app.frozen.is_some() => Span::styled("paused", WARNING),
        State::Live(_) => Span::styled("live", FINE),
        State::Reading(percent) => Span::styled(format!("reading {percent}%"), KEY),
        State::Read => Span::styled("replay", KEY),
    };
    let room =
        usize::from(area.width).saturating_sub(totals.width() + name.width() + state.width() + 3);
    let scope = app.live.ready.as_ref().map_or(String::new(), |ready| {
        let hosts = if app.live.hosts.len() > 1 {
            count(app.live.hosts.len(), "host")
        } else {
            ready.host.to_string()
        };
        clip(format!("{hosts} · {}", ready.watching), room)
    });
    frame.render_widget(
        Line::from(vec![name, scope.into(), Span::styled(" · ", MUTED), state]),
        area,
    );
    frame.render_widget(totals.right_aligned(), area);
}

pub(super) fn tabs(frame: &mut Frame<'_>, area: Rect, app: &App) {
    let history = app.history();
    let mut spans = vec![Span::raw(" ")];
    for (key, &tab) in (1..).zip(app.tabs()) {
        let number = match tab {
            Tab::Stops => history.summary.stops + history.open.len() as u64,
            Tab::Signals => history.signals_seen,
            Tab::Output => history.lines_seen,
        };
        let style = if tab == app.tab { SELECTED } else { Style::new() };
        spans.extend([
            Span::styled(format!(" {key} {tab} "), style),
            Span::styled(format!(" ({number})  "), MUTED),
        ]);
    }
    let tabs = Line::from(spans);

    let list = app.list();
    let (kept, seen) = match app.tab {
        Tab::Stops => (history.stops.len() - history.open.len(), history.summary.stops),
        Tab::Signals => (history.signals.len(), history.signals_seen),
        Tab::Output => (history.output.len(), history.lines_seen),
    };
    let position = match app.on_axis.and_then(|_| app.episode()) {
        Some((episode, place)) => Some((place, episode.members.len())),
        None => {
            list.selected().zip(Some(list.rows.len()).filter(|it| *it > list.page().unsigned_abs()))
        }
    };
    let notes = [
        (!app.filter.text.is_empty()).then(|| format!("/{}", app.filter.text)),
        (app.filter.findings_only && app.tab == Tab::Stops).then(|| "findings only".into()),
        position.map(|(index, rows)| format!("{} of {rows}", index + 1)),
        (seen > kept as u64).then(|| format!("{} forgotten", seen - kept as u64)),
    ];
    let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(" · ");
    let room = usize::from(area.width).saturating_sub(tabs.width() + 1);
    frame.render_widget(tabs, area);
    frame.render_widget(
        Line::from(Span::styled(clip(notes, room) + " ", KEY)).right_aligned(),
        area,
    );
}

pub(super) fn footer(frame: &mut Frame<'_>, area: Rect, app: &App) {
    if let Some(message) = &app.message {
        let (text, style) =
            message.as_ref().map_or_else(|error| (error, ERROR), |done| (done, FINE));
        return frame
            .render_widget(Span::styled(clip(format!(" {text}"), area.width.into()), style), area);
    }
    let pause = ("space", if app.frozen.is_some() { "resume" } else { "pause" });
    let mut spans = Vec::new();
    // In order of importance: those that do not fit are left out.
    let keys = match app.mode {
        Mode::Help => vec![("any key", "back")],
        Mode::Detail(_) => {
            vec![("q", "quit"), ("esc", "back"), ("↑↓", "scroll"), ("n", "next finding"), pause]
        }
        Mode::TypeFilter => {
            let typed = Line::from(vec![Span::styled(" /", KEY), app.filter.text.clone().into()]);
            frame.set_cursor_position((
                area.x
                    + u16::try_from(typed.width())
                        .unwrap_or(area.width)
                        .min(area.width.saturating_sub(1)),
                area.y,
            ));
            spans.extend(typed.spans);
            spans.push("   ".into());
            vec![("enter", "keep"), ("esc", "clear")]
        }
        Mode::Browse if app.on_axis.is_some() => {
            let keys = [("?", "help"), ("q", "quit"), ("esc", "back"), ("enter", "detail")];
            [&keys[..], &[("↑↓", "move"), ("n", "next finding")]].concat()
        }
        Mode::Browse => {
            let stops = app.tab == Tab::Stops;
            let fold = app.list().selected_row().and_then(|row| match row.place {
                Place::Master { unfolded: false, .. } => Some(("→", "workers")),
                Place::Master { .. } | Place::Worker { .. } => Some(("←", "fold")),
                Place::Alone => None,
            });
            let keys = [
                Some(("?", "help")),
                Some(("q", "quit")),
                app.selected_stop().map(|_| ("enter", "detail")),
                app.episode().map(|_| ("a", "time axis")),
                fold,
                app.has_command.then_some(("^C", "interrupt")),
                Some(("/", "filter")),
                stops.then_some((
                    "f",
                    if app.filter.findings_only { "all stops" } else { "findings only" },
                )),
                app.is_live().then_some(("s", "save")),
                app.is_live().then_some(pause),
                stops.then_some(("n", "next finding")),
            ];
            keys.into_iter().flatten().collect()
        }
    };
    let mut line = Line::from(spans);
    for (key, does) in keys {
        let hint = [Span::styled(format!(" {key}"), KEY), Span::styled(format!(" {does} "), MUTED)];
        if line.width() + hint.iter().map(Span::width).sum::<usize>() <= area.width.into() {
            line.extend(hint);
        }
    }
    frame.render_widget(line, area);
}
