//! `[service.check]`: the options of `check`, by the names that they have on its command line.

use std::ffi::OsString;

use anyhow::{Result, bail};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, error::ErrorKind, parser::ValueSource};

use super::document::{Place, Value};
use crate::cli::check::Check;

/// These belong to the service, or to the whole run.
const SET_ELSEWHERE: [&str; 9] =
    ["config", "grace", "signal", "react", "allow", "json", "junit", "record", "force"];
/// The key of what follows `--`.
const COMMAND: &str = "command";

pub struct CheckTable {
    place: Place,
    /// Each key, with its words on a command line.
    entries: Vec<(String, Vec<OsString>)>,
    /// Why its commands must not be run.
    distrust: Option<String>,
}

impl CheckTable {
    pub(super) fn read(value: &Value<'_>, distrust: Option<&str>) -> Result<Self> {
        let mut definition = definition();
        let options: Vec<_> = definition.get_arguments().cloned().collect();
        let keys: Vec<_> =
            options.iter().filter_map(key).filter(|key| !SET_ELSEWHERE.contains(key)).collect();
        // A key that is added at the end of a service lands here.
        if let Some(misplaced) = value.any_of(&super::services::KEYS) {
            return Err(
                misplaced.mistake("it belongs to the service; move it above [service.check]")
            );
        }
        let table = value.table(&keys, "[service.check], with its keys on the lines below")?;
        let mut entries = Vec::new();
        for option in &options {
            if let Some(value) = key(option).and_then(|key| table.get(key)) {
                entries.push((value.key.into(), read_option(value, option, &mut definition)?));
            }
        }
        Ok(Self { place: value.place(), entries, distrust: distrust.map(Into::into) })
    }

    /// The options of a check of this service: those `given` on the command line, and for the rest
    /// the table's.
    pub fn options(&self, given: &ArgMatches) -> Result<Check> {
        if let Some(why) = &self.distrust {
            bail!(
                self.place.mistake(format_args!("the file's commands are not run, because {why}"))
            );
        }
        let definition = definition();
        let mut options: Vec<_> = definition.get_arguments().collect();
        options.sort_by_key(|option| option.is_last_set());
        let line = options.into_iter().flat_map(|option| {
            let (id, key) = (option.get_id().as_str(), key(option));
            let is_given = given.value_source(id) == Some(ValueSource::CommandLine);
            if let Some(values) = given.get_raw(id).filter(|_| is_given && key.is_some()) {
                return words(option, values.map(Into::into).collect());
            }
            let own = self.entries.iter().find(|(name, _)| Some(name.as_str()) == key);
            own.map(|(_, words)| words.clone()).unwrap_or_default()
        });
        let matches = definition.clone().try_get_matches_from(line);
        let check = matches.and_then(|it| clap::FromArgMatches::from_arg_matches(&it));
        check.map_err(|error| self.place.mistake(format_args!("check: {}", reason(&error))))
    }
}

fn definition() -> Command {
    Check::augment_args(Command::new("check").no_binary_name(true).disable_help_flag(true))
}

fn key(option: &Arg) -> Option<&str> {
    if option.is_last_set() { Some(COMMAND) } else { option.get_long() }
}

fn is_flag(option: &Arg) -> bool {
    !option.get_action().takes_values()
}

fn read_option(value: &Value<'_>, option: &Arg, definition: &mut Command) -> Result<Vec<OsString>> {
    let repeats = matches!(option.get_action(), ArgAction::Append);
    let items = if repeats { value.items() } else { vec![value.clone()] };
    let mut texts = items.iter().map(Value::text).collect::<Result<Vec<_>>>()?;
    if option.is_last_set() {
        if !value.is_list() {
            return Err(value.mistake("give a list of its words, like [\"node\", \"server.js\"]"));
        }
        if texts.is_empty() {
            return Err(value.mistake("the list is empty"));
        }
    } else if is_flag(option) {
        texts[0].make_ascii_lowercase();
        texts[0].parse::<bool>().map_err(|_| value.mistake("give true or false"))?;
    } else {
        for (item, text) in items.iter().zip(&texts) {
            let error = definition.try_get_matches_from_mut(words(option, vec![text.into()])).err();
            let is_about_the_value = |error: &clap::Error| {
                matches!(error.kind(), ErrorKind::InvalidValue | ErrorKind::ValueValidation)
            };
            if let Some(error) = error.filter(is_about_the_value) {
                return Err(item.mistake(reason(&error)));
            }
        }
    }
    Ok(words(option, texts.into_iter().map(Into::into).collect()))
}

/// How an option is given these values on a command line.
fn words(option: &Arg, values: Vec<OsString>) -> Vec<OsString> {
    let Some(long) = option.get_long() else {
        return [vec!["--".into()], values].concat();
    };
    let word = |value: OsString| match value {
        _ if is_flag(option) => (value == "true").then(|| format!("--{long}").into()),
        value => Some([format!("--{long}=").into(), value].into_iter().collect()),
    };
    values.into_iter().filter_map(word).collect()
}

/// Clap's complaint on one line, without its advice on usage.
fn reason(error: &clap::Error) -> String {
    let text =
        std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string);
    let complaint = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    complaint.split_whitespace().collect::<Vec<_>>().join(" ")
}
