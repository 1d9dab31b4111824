//! The first line of a capture.

use anyhow::{Context as _, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::judging::Judging;
use crate::{
    judge::Policy,
    model::{
        Event, Moment, Name, Observation, Ready, Supervisor, Unobserved, is_default, time::utc,
    },
};

const FORMAT: &str = "signal-trace-capture";
const VERSION: u64 = 1;

/// How a run is set up, which its capture remembers.
#[derive(Clone, Default)]
pub struct Setup {
    pub policy: Policy,
    pub all_signals: bool,
    pub keep_arguments: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    format: String,
    version: u64,
    /// The release that wrote it.
    tool: Name,
    pub host: Name,
    pub boot: Name,
    kernel: Name,
    /// The same in every file of one run.
    pub run: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stream: Stream,
    /// Counts the files of its stream from 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub segment: u64,
    /// The last of the segments that it holds, where several have been thinned into one file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub through: u64,
    /// The recording had been interrupted just before this file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resumed: Option<Resumed>,
    /// Stops that began before this file were still open.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mid_stop: bool,
    /// When the run began. Older captures lack it.
    #[serde(default, skip_serializing_if = "is_default")]
    began: Option<Moment>,
    /// How long the host had been suspended by then.
    #[serde(default, skip_serializing_if = "is_default")]
    suspended_us: u64,
    /// One moment, by both clocks.
    pub at: Moment,
    #[serde(serialize_with = "utc")]
    pub time: Timestamp,
    /// The supervisors that had services on the host and were not answering.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unreached: Vec<Supervisor>,
    /// Always written, since a release that observed no clients wrote nothing.
    #[serde(default = "clients_unobserved")]
    pub unobserved: Option<Unobserved>,
    pub filter: Filter,
    judging: Judging,
}

#[expect(clippy::unnecessary_wraps, reason = "it is the default of an optional field")]
fn clients_unobserved() -> Option<Unobserved> {
    Some(Unobserved::Clients)
}

/// A flight recorder keeps two streams, so that a flood in one cannot push out the other.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stream {
    /// Everything that a verdict needs. In a capture of one file, the rest too.
    #[default]
    Stops,
    Signals,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resumed {
    /// What had interrupted it.
    pub after: Name,
    /// When the run began, since every earlier file may be gone.
    #[serde(serialize_with = "utc")]
    pub began: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Filter {
    pub watching: Name,
    pub all_signals: bool,
    args: bool,
}

impl Header {
    pub fn new(at: Moment, ready: &Ready, setup: &Setup) -> Self {
        Self {
            format: FORMAT.into(),
            version: VERSION,
            tool: env!("CARGO_PKG_VERSION").into(),
            host: ready.host.clone(),
            boot: ready.boot.clone(),
            kernel: ready.kernel.clone(),
            run: format!("{:x}-{:x}", ready.time.as_microsecond(), std::process::id())
                .as_str()
                .into(),
            stream: Stream::Stops,
            segment: 0,
            through: 0,
            resumed: None,
            mid_stop: false,
            began: Some(at),
            suspended_us: ready.suspended_us,
            at,
            time: ready.time,
            unreached: ready.unreached.clone(),
            unobserved: ready.unobserved,
            filter: Filter {
                watching: ready.watching.clone(),
                all_signals: setup.all_signals,
                args: setup.keep_arguments,
            },
            judging: Judging::of(&setup.policy),
        }
    }

    /// Where in a line a header begins, good or not. One that was appended to a file which had been
    /// cut short begins in the middle.
    pub(super) fn find(line: &[u8]) -> Option<usize> {
        let claims = |start: &usize| {
            serde_json::from_slice::<Value>(&line[*start..])
                .is_ok_and(|value| value["format"] == FORMAT)
        };
        [0].into_iter().chain(memchr::memmem::rfind(line, b"{\"format\"")).find(claims)
    }

    /// Reads a file's first line. The error says what the file is instead.
    pub(super) fn parse(line: &[u8]) -> Result<Self> {
        let value: Value = match serde_json::from_slice(line) {
            Ok(value) => value,
            Err(_) if line == b"{" || line == b"[" => bail!(
                "this JSON is spread over several lines, and a capture has an object on each; \
                 if it is one, `jq -c .` mends it, or `jq -c '.[]'` for an array"
            ),
            Err(_) if line.starts_with(b"\x1f\x8b") => {
                bail!("this is a gzip file; unpack it first")
            }
            Err(error) if error.is_eof() && line.starts_with(b"{") => {
                bail!("it is cut short in its first line, so it holds no event")
            }
            Err(_) => bail!("this is not a signal-trace capture: its first line is not JSON"),
        };
        if value["format"] != FORMAT {
            ensure!(
                value.get("coverage").is_none(),
                "this is a JSON report, not a capture: give the capture that it was made from"
            );
            let is_output = value.get("schema").is_some()
                || matches!(value["type"].as_str(), Some("stop" | "finding" | "summary"));
            ensure!(
                !is_output,
                "this is --json output, not a capture: it has verdicts and not the events behind them; make a capture with `signal-trace record`"
            );
            ensure!(value.get("at").is_none(), "its header line is missing");
            bail!("this is not a signal-trace capture: its first line is no capture's header");
        }
        if let Some(version) = value["version"].as_u64().filter(|version| *version > VERSION) {
            bail!(
                "it has capture format version {version}, which is newer than this release's {VERSION}; upgrade signal-trace"
            );
        }
        let header: Self = serde_json::from_value(value).map_err(|error| {
            anyhow::anyhow!("its header is damaged: {}", Name::from(error.to_string().as_str()))
        })?;
        header.policy().context("its header is damaged")?;
        Ok(header)
    }

    /// Keeps it true for a file that begins after `what`.
    pub fn follow(&mut self, what: &Observation) {
        if let Observation::Contact { supervisor, problem } = what {
            self.unreached.retain(|other| other != supervisor);
            self.unreached.extend(problem.as_ref().map(|_| *supervisor));
        }
    }

    /// Whether `next` heads the very next segment of the same stream.
    pub fn is_followed_by(&self, next: &Self) -> bool {
        (&self.run, self.stream, self.segment.max(self.through).checked_add(1))
            == (&next.run, next.stream, Some(next.segment))
    }

    /// The header of a file that holds its segments and those up to `last`.
    pub(super) fn up_to(&self, last: &Self) -> Self {
        Self { through: last.segment, ..self.clone() }
    }

    /// The judging options that it was recorded with.
    pub fn policy(&self) -> Result<Policy> {
        self.judging.policy().map_err(|error| anyhow::anyhow!("{}", Name::from(error.as_str())))
    }

    /// The event that it stands for.
    pub fn start(&self) -> Event {
        // A later file that does not say when its run began is taken to have missed nothing.
        let is_first = self.segment == 0 && !self.mid_stop;
        let began = self.began.unwrap_or(if is_first { self.at } else { Moment::default() });
        let ready = Ready {
            time: self.time,
            host: self.host.clone(),
            boot: self.boot.clone(),
            kernel: self.kernel.clone(),
            watching: self.filter.watching.clone(),
            unreached: self.unreached.clone(),
            began: (began < self.at).then_some(began),
            suspended_us: self.suspended_us,
            unobserved: self.unobserved,
        };
        Event { at: self.at, what: Observation::Start(ready) }
    }
}
