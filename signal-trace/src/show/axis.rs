//! An episode on one time axis: the rows, bars and sentences that every output shares.

use std::{cmp::Reverse, collections::BTreeSet, ops::Range, time::Duration};

use super::words::{self, count};
use crate::model::{Ending, Episode, Finding, Member, Occasion, Source, time::Brief};

/// The most stops that the sentence about the chain names.
const LINKS: usize = 6;
/// Deeper rows are indented no further.
const DEPTH: usize = 3;

/// "The shutdown: 41 stops in 93.2s".
pub fn heading(episode: &Episode) -> String {
    let first = Row { episode, place: 0 };
    let what = match &episode.occasion {
        Occasion::Shutdown => "The shutdown".into(),
        Occasion::Compose(project) => format!("Compose project {project}"),
        Occasion::Pod(pod) => format!("Pod {pod}"),
        Occasion::Family => {
            format!("{} and those under it", words::process(&first.member().verdict))
        }
        Occasion::Sender => format!("Asked by {}", first.asked_by()),
    };
    format!("{what}: {}", extent(episode))
}

/// "5 stops in 6.2s".
pub fn extent(episode: &Episode) -> String {
    // The last sweep ends the recorder too, so it may not see the last exits.
    let is_over = episode.occasion == Occasion::Shutdown
        || episode.members.iter().all(|it| it.verdict.ending != Ending::Running);
    let (stops, length) = (count(episode.size(), "stop"), Brief(episode.length));
    format!("{stops} in {length}{}", if is_over { "" } else { " so far" })
}

/// "worker (815) held it up for 4.0s."
pub fn culprits(episode: &Episode) -> String {
    let members: Vec<_> = episode.culprits.iter().map(|place| &episode.members[*place]).collect();
    let names: Vec<_> = members.iter().map(|member| words::process(&member.verdict)).collect();
    let Some((last, others)) = names.split_last() else {
        return "No one stop held it up.".into();
    };
    let time = Brief(members[0].time_held());
    match others {
        [] => format!("{last} held it up for {time}."),
        _ => format!("{} and {last} held it up, for about {time} each.", others.join(", ")),
    }
}

/// "The chain: web 0.3s, worker 4.0s, db 0.5s.", if there is more to it than one stop.
pub fn chain(episode: &Episode) -> Option<String> {
    let held = |place: &usize| episode.members[*place].time_held();
    let mut links: Vec<_> = episode.chain.iter().map(held).enumerate().collect();
    links.retain(|(_, held)| *held >= episode.length / 100);
    links.sort_by_key(|(_, held)| Reverse(*held));
    links.truncate(LINKS);
    links.sort_unstable();
    let named = links.iter().map(|(link, held)| {
        format!("{} {}", Row { episode, place: episode.chain[*link] }.name(), Brief(*held))
    });
    let all: Duration = episode.chain.iter().map(held).sum();
    let others = all.saturating_sub(links.iter().map(|(_, held)| *held).sum());
    let rest = [
        (count(episode.chain.len() - links.len(), "shorter stop"), others),
        ("between stops".into(), episode.length.saturating_sub(all)),
    ];
    let rest = rest.into_iter().filter(|(_, time)| *time >= episode.length / 20);
    let parts: Vec<_> =
        named.chain(rest.map(|(what, time)| format!("{what} {}", Brief(time)))).collect();
    (parts.len() > 1).then(|| format!("The chain: {}.", parts.join(", ")))
}

/// The rows of up to about `most` members, in order: the culprits, the worst, the chain and the
/// longest, with those that they are under. Where not all fit, few of the brief ones are kept.
pub fn rows(episode: &Episode, most: usize) -> Vec<Row<'_>> {
    let mut places: Vec<_> = (0..episode.members.len()).collect();
    let rank = |place: &usize| {
        let member = &episode.members[*place];
        let (held, verdict) = (member.time_held(), &member.verdict);
        let is_large = held >= episode.length / 20;
        let severity = verdict.severity().filter(|_| verdict.is_bad());
        Reverse((episode.culprits.contains(place), is_large, severity, held, member.took()))
    };
    places.sort_by_cached_key(rank);
    let mut chosen = BTreeSet::new();
    for place in places {
        if chosen.len() >= most {
            break;
        }
        let member = &episode.members[place];
        let is_telling = member.verdict.is_bad() || member.took() >= episode.length / 50;
        if is_telling || episode.members.len() <= most || chosen.len() < most / 3 {
            chosen.extend(episode.above(place).chain([place]));
        }
    }
    chosen.into_iter().map(|place| Row { episode, place }).collect()
}

/// What to say of the members that are not among `rows`.
pub fn left_out(episode: &Episode, rows: &[Row<'_>]) -> Option<String> {
    let is_left_out = |place: &usize| rows.binary_search_by_key(place, |row| row.place).is_err();
    let members = || (0..episode.members.len()).filter(is_left_out).map(|it| &episode.members[it]);
    let longest = Brief(members().map(Member::took).max()?);
    let stops: usize = members().map(|member| 1 + member.workers.len()).sum();
    let bad = match members().filter(|member| member.verdict.is_bad()).count() {
        0 => String::new(),
        bad => format!(", {bad} with an error or a warning"),
    };
    Some(format!("Not drawn: {}{bad}. The longest took {longest}.", count(stops, "more stop")))
}

/// What a row shows at one place along the axis.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    Empty,
    Stopping,
    /// The episode's length is this stop's doing here.
    Holding,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub episode: &'a Episode,
    pub place: usize,
}

impl<'a> Row<'a> {
    pub fn member(self) -> &'a Member {
        &self.episode.members[self.place]
    }

    pub fn is_culprit(self) -> bool {
        self.episode.culprits.contains(&self.place)
    }

    pub fn depth(self) -> usize {
        self.episode.above(self.place).take(DEPTH).count()
    }

    /// As short as will tell it from its neighbours, whose service or pod goes without saying.
    pub fn name(self) -> String {
        let process = &self.member().verdict.process;
        let above = self.member().under.map(|place| &self.episode.members[place].verdict.process);
        match (&self.episode.occasion, &process.within.container) {
            _ if above.is_some_and(|it| it.service == process.service) => process.title.to_string(),
            (Occasion::Pod(_), Some(container)) if !process.is_configured => container.to_string(),
            _ => process.heading(),
        }
    }

    /// Its name, and how many workers are folded into it.
    pub fn label(self) -> String {
        match self.member().workers.len() {
            0 => self.name(),
            workers => format!("{} +{workers}", self.name()),
        }
    }

    pub fn indented_label(self) -> String {
        "  ".repeat(self.depth()) + &self.label()
    }

    pub fn took(self) -> Brief {
        Brief(self.member().took())
    }

    /// Its leading finding, unless that is only a note.
    pub fn finding(self) -> Option<&'a Finding> {
        let verdict = &self.member().verdict;
        verdict.chief_finding().filter(|_| verdict.is_bad())
    }

    /// Who asked it, or ran the command that did.
    pub fn asked_by(self) -> String {
        let member = self.member();
        match (member.under.filter(|_| member.is_asked_from_above), member.asked_by()) {
            (Some(place), _) => Self { place, ..self }.name(),
            (None, Some(Source::Process(sender))) if sender.id.pid != 0 => {
                let run_by = sender.run_by.as_ref().filter(|_| sender.is_short_lived());
                run_by.unwrap_or(&sender.name).to_string()
            }
            (None, source) => source.map(ToString::to_string).unwrap_or_default(),
        }
    }

    /// "after web", "waited for db", both or neither.
    pub fn waits(self) -> Vec<String> {
        let member = self.member();
        let name = |place| Self { place, ..self }.name();
        let is_waiting =
            |place: usize| self.episode.members[place].verdict.ending == Ending::Running;
        let waited = member.waited_for.map(|place| {
            format!("{} for {}", if is_waiting(place) { "waits" } else { "waited" }, name(place))
        });
        member
            .after
            .map(|place| format!("after {}", name(place)))
            .into_iter()
            .chain(waited)
            .collect()
    }

    /// Its waits, and who asked it where neither the indentation nor the first row tells that.
    pub fn notes(self) -> Vec<String> {
        let (member, asker) = (self.member(), self.asked_by());
        let is_like_the_first = self.place > 0
            && member.under.is_none()
            && asker == Self { place: 0, ..self }.asked_by();
        let is_told = member.is_asked_from_above || is_like_the_first;
        let mut notes = self.waits();
        notes.extend((!is_told).then(|| format!("asked by {asker}")));
        notes
    }

    /// Its bar, in `width` cells. The briefest stop has one.
    pub fn bar(self, width: usize) -> Vec<Cell> {
        let length = self.episode.length.as_micros().max(1);
        let edge = |at: Duration| {
            usize::try_from((at.as_micros() * width as u128 + length / 2) / length).unwrap_or(width)
        };
        let cells = |span: &Range<Duration>| edge(span.start).min(width)..edge(span.end).min(width);
        let (member, mut bar) = (self.member(), vec![Cell::Empty; width]);
        let is_its_own = member.held == [member.span.clone()];
        let whole = if is_its_own { Cell::Holding } else { Cell::Stopping };
        let span = cells(&member.span);
        let first = span.start.min(width.saturating_sub(1));
        bar[first..span.end.max(first + 1).min(width)].fill(whole);
        for part in &member.held {
            bar[cells(part)].fill(Cell::Holding);
        }
        bar
    }
}

/// "0" and the episode's length, at the ends of `width` cells.
pub fn scale(episode: &Episode, width: usize) -> String {
    format!("0{:>1$}", Brief(episode.length), width.saturating_sub(1))
}
