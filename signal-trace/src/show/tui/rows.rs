//! Chooses the rows of each tab from the history.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{
    history::{History, Stop, numbered},
    list::{Place, Row},
};

/// What the user has narrowed the lists to.
#[derive(Default)]
pub(super) struct Filter {
    pub text: String,
    pub findings_only: bool,
}

impl Filter {
    fn words(&self) -> Vec<String> {
        self.text.split_whitespace().map(str::to_lowercase).collect()
    }
}

/// Whether a row's text, in lower case, has every word. With no word, the text is never made.
fn matches<T: AsRef<str>>(words: &[String], text: impl FnOnce() -> T) -> bool {
    words.is_empty() || {
        let text = text();
        words.iter().all(|word| text.as_ref().contains(word))
    }
}

/// A worker is folded into its master's row, and the rest of a service into its main process's, when
/// that has a stop too.
pub(super) fn stops<'a>(
    history: &'a History,
    filter: &Filter,
    unfolded: &BTreeSet<u64>,
) -> Vec<Row> {
    let ids: HashMap<_, _> = history
        .stops
        .iter()
        .map(|(id, stop)| ((stop.verdict.process.id.pid, &stop.verdict.boot), *id))
        .collect();
    let master_of = |stop: &'a Stop| {
        let (process, boot) = (&stop.verdict.process, &stop.verdict.boot);
        let find = |pid| history.stops.get(ids.get(&(pid?, boot))?);
        // A pid may have been another process's.
        let master = find(process.master.map(|master| master.pid));
        master.filter(|it| Some(it.verdict.process.id) == process.master).or_else(|| {
            find(process.leader).filter(|it| it.verdict.process.service == process.service)
        })
    };
    let mut workers: HashMap<u64, Vec<&Stop>> = HashMap::default();
    let mut masters = Vec::new();
    for stop in history.stops.values().rev() {
        match std::iter::successors(master_of(stop), |master| master_of(master)).take(16).last() {
            Some(master) => workers.entry(master.verdict.id).or_default().push(stop),
            None => masters.push(stop),
        }
    }

    let words = filter.words();
    let mut rows = Vec::new();
    for stop in masters {
        let key = stop.verdict.id;
        let workers = workers.get(&key).map_or(&[][..], Vec::as_slice);
        let family = || [&stop].into_iter().chain(workers);
        let unfolded = unfolded.contains(&key);
        let row = Row {
            key,
            severity: family().filter_map(|stop| stop.verdict.severity()).max(),
            place: if workers.is_empty() {
                Place::Alone
            } else {
                Place::Master { workers: workers.len(), unfolded }
            },
        };
        if (filter.findings_only && !row.has_finding())
            || !family()
                .any(|stop| matches(&words, || stop.searchable.get_or_init(|| searchable(stop))))
        {
            continue;
        }
        rows.push(row);
        let shown = workers.iter().rev().enumerate().filter(|_| unfolded);
        rows.extend(shown.map(|(index, worker)| Row {
            key: worker.verdict.id,
            severity: worker.verdict.severity(),
            place: Place::Worker { master: key, last: index + 1 == workers.len() },
        }));
    }
    rows
}

fn searchable(stop: &Stop) -> String {
    let (verdict, ending) = (&stop.verdict, stop.standing());
    let findings: Vec<_> = verdict
        .findings
        .iter()
        .map(|finding| format!("{} {}", finding.severity, finding.kind))
        .collect();
    let names: Vec<_> = verdict.process.names().into_iter().map(ToString::to_string).collect();
    format!("{} {} {ending} {}", verdict.process, names.join(" "), findings.join(" "))
        .to_lowercase()
}

pub(super) fn signals(history: &History, filter: &Filter) -> Vec<Row> {
    let words = filter.words();
    numbered(&history.signals, history.signals_seen)
        .filter(|(_, line)| {
            let text = || format!("{} {} {} {}", line.signal, line.from, line.to, line.disposition);
            matches(&words, || text().to_lowercase())
        })
        .map(|(number, _)| Row::plain(number))
        .collect()
}

pub(super) fn output(history: &History, filter: &Filter) -> Vec<Row> {
    let words = filter.words();
    numbered(&history.output, history.lines_seen)
        .filter(|(_, line)| matches(&words, || line.to_string().to_lowercase()))
        .map(|(number, _)| Row::plain(number))
        .collect()
}
