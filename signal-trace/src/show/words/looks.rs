//! The telling of a look into a drain: a few lines that answer, and then the whole stacks.

use unicode_width::UnicodeWidthStr as _;

use super::count;
use crate::model::{Duty, Look, Origin, Stack, TimedLook, Verdict, Wait, time::Brief};

/// The stacks, and the groups of connections, that the answer has room for.
const STACKS: usize = 5;
const CONNECTIONS: usize = 3;
/// A longer name does not widen its column.
const COLUMN: usize = 40;

/// The looks that a stop's story tells, in order of time.
pub fn looks(verdict: &Verdict) -> impl Iterator<Item = &TimedLook> {
    let last = verdict.look();
    let at_repeat = verdict.sample.as_ref().and_then(|it| it.look_at_repeat.as_deref());
    let has_changed_since = |earlier: &&TimedLook| {
        last.is_some_and(|last| last.at - earlier.at > last.unchanged_for.unwrap_or_default())
    };
    at_repeat.filter(has_changed_since).into_iter().chain(last)
}

/// "where it was, unchanged since 1s:".
pub fn look_heading(verdict: &Verdict, timed: &TimedLook) -> String {
    let change = match timed.unchanged_for {
        None => String::new(),
        Some(_) if timed.progressing => ", with less work left than at the look before".into(),
        Some(lasted) if lasted.is_zero() => ", which had changed since the look before".into(),
        Some(lasted) => {
            format!(
                ", unchanged since {}",
                Brief((timed.at - verdict.began).saturating_sub(lasted))
            )
        }
    };
    format!("where it was{change}:")
}

/// The reading of the last look, unless a finding has given it.
pub fn untold_reading(verdict: &Verdict) -> Option<&str> {
    let reading = verdict.look()?.reading.as_deref()?;
    (!verdict.findings.iter().any(|it| it.message.contains(reading))).then_some(reading)
}

/// The answer: a line for each stack that tells something, in columns, and then what else is open.
pub fn look_lines(look: &Look) -> Vec<String> {
    let told: Vec<_> = look.telling().take(STACKS).collect();
    let rows: Vec<_> = told.iter().map(|stack| row(stack)).collect();
    let width = |column: usize| {
        rows.iter().map(|row| row[column].width()).filter(|it| *it <= COLUMN).max().unwrap_or(0)
    };
    let pad = |cell: &str, width: usize| {
        let gap = if cell.is_empty() && width == 0 { 0 } else { 2 };
        cell.to_owned() + &" ".repeat(width.saturating_sub(cell.width()) + gap)
    };
    let stacks =
        rows.iter().map(|[who, source, wait]| pad(who, width(0)) + &pad(source, width(1)) + wait);

    let untold: u64 = look.telling().skip(STACKS).map(|stack| u64::from(stack.count)).sum();
    let more = (untold > 0).then(|| format!("and {} elsewhere", count(untold, "thread")));
    let awaited: Vec<_> = told.iter().flat_map(|stack| stack.wait.connections()).collect();
    let others = look.connections.iter().filter(|it| !awaited.contains(it)).take(CONNECTIONS);
    let unread = look.unread.as_ref().map(|why| format!("No stacks: {why}."));
    stacks.chain(more).chain(others.map(ToString::to_string)).chain(unread).collect()
}

/// The same, on one line.
pub fn look_line(look: &Look) -> String {
    let squeezed = |line: &String| line.split_whitespace().collect::<Vec<_>>().join(" ");
    look_lines(look).iter().map(squeezed).collect::<Vec<_>>().join("; ")
}

fn row(stack: &Stack) -> [String; 3] {
    let who = match stack.place() {
        Some(place) if stack.count > 1 => format!("{} ×{}", place.short_function(), stack.count),
        Some(place) => place.short_function().to_string(),
        None => stack.who(),
    };
    // The call says more than a wait that a library has made on the program's behalf.
    let is_vague =
        matches!(stack.wait, Wait::Unknown | Wait::Futex | Wait::Select | Wait::Condition);
    let callee = stack.callee().filter(|it| {
        it.origin == Origin::Library || (is_vague && !it.function.raw().starts_with("runtime."))
    });
    let role = match stack.duty {
        Duty::NonDaemon => Some(format!("non-daemon {}", stack.who())),
        Duty::Request => Some("answering a client".into()),
        Duty::Handler | Duty::Main | Duty::Other | Duty::Idle => None,
    };
    let notes = [
        callee.map(|it| format!("in {}", it.short_function())),
        role,
        stack.process.as_ref().map(|it| format!("child {}, pid {}", it.name, it.pid)),
    ];
    let notes = notes.into_iter().flatten().collect::<Vec<_>>().join("; ");
    let notes = if notes.is_empty() { notes } else { format!(" ({notes})") };
    let source = stack.place().and_then(crate::model::Frame::source).unwrap_or_default();
    [who, source, stack.wait.present() + &notes]
}

/// A line of [`whole_stacks`].
pub enum StackLine {
    Heading(String),
    Frame { function: String, source: String, is_own: bool },
}

/// Every stack with all its frames, the idle ones last.
pub fn whole_stacks(look: &Look) -> Vec<StackLine> {
    let one = |stack: &Stack| {
        let duty = match stack.duty {
            Duty::Handler => ", handling the stop,",
            Duty::NonDaemon => ", no daemon,",
            Duty::Request => ", answering a client,",
            Duty::Idle => ", idle,",
            Duty::Main | Duty::Other => "",
        };
        let of = stack.process.as_ref().map(|it| format!(" of {it}")).unwrap_or_default();
        let heading = format!("{}{of}{duty} {}", stack.who(), stack.wait.ongoing());
        let frames = stack.frames.iter().map(|frame| StackLine::Frame {
            function: frame.function.to_string(),
            source: frame.whole_source(),
            is_own: frame.origin == Origin::Own,
        });
        [StackLine::Heading(heading)].into_iter().chain(frames).collect::<Vec<_>>()
    };
    let omitted = (look.threads_omitted > 0).then(|| {
        StackLine::Heading(format!("and {} not kept", count(look.threads_omitted, "thread")))
    });
    look.stacks.iter().flat_map(one).chain(omitted).collect()
}
