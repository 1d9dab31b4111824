//! The `[[service]]` tables.

use std::{fs, sync::Arc};

use anyhow::Result;
use jiff::civil::Date;
use strum::VariantNames as _;

use super::{
    CheckTable, Config, Service,
    document::{Document, Value, unknown},
};
use crate::{
    cli::options::stop_signal,
    judge::{Acceptance, Condition, Match, MatchKey, ServicePolicy, rules},
    model::{FindingKind, Name, time::parse_duration},
    observe::host::{self, Account},
};

pub const KEYS: [&str; 7] = ["name", "match", "grace", "signal", "react", "allow", "check"];

/// `distrust` says why the file's commands must not be run.
pub fn read(document: &Document<'_>, distrust: Option<&str>) -> Result<Config> {
    document.read(|top| {
        let mut config = Config::default();
        let top = top.table(&["service"], "[[service]]")?;
        for table in top.get("service").iter().flat_map(|it| it.items()) {
            let service = service(&table, distrust, &mut config.notices)?;
            let name = &service.policy.name;
            if config.services.iter().any(|earlier| earlier.policy.name == *name) {
                return Err(table.mistake(format_args!("there is already one named {name}")));
            }
            config.services.push(service);
        }
        Ok(config)
    })
}

fn service(
    value: &Value<'_>,
    distrust: Option<&str>,
    notices: &mut Vec<String>,
) -> Result<Service> {
    let table = value.table(&KEYS, "[[service]], with its keys on the lines below")?;
    let name = table.parse("name", words)?.ok_or_else(|| value.mistake("it needs a name"))?;
    if table.get("match").or(table.get("check")).is_none() {
        return Err(value.mistake("it needs a match, such as match = { name = \"server.js\" }"));
    }
    let accepted = table.get("allow").map(Value::items).unwrap_or_default();
    let policy = ServicePolicy {
        name,
        matching: table.get("match").map(|it| matching(it, notices)).transpose()?.flatten(),
        grace: table.parse("grace", parse_duration)?,
        react: table.parse("react", parse_duration)?,
        signal: table.parse("signal", stop_signal)?,
        accepted: accepted.iter().map(acceptance).collect::<Result<_>>()?,
    };
    let check = table.get("check").map(|it| CheckTable::read(it, distrust)).transpose()?;
    Ok(Service { policy: Arc::new(policy), check })
}

/// `None` if no process of this host can match. One file may serve hosts with different users.
fn matching(value: &Value<'_>, notices: &mut Vec<String>) -> Result<Option<Match>> {
    let table =
        value.table(MatchKey::VARIANTS, "{ name = \"server.js\", cwd = \"/srv/billing\" }")?;
    if table.values().is_empty() {
        return Err(value.mistake(format_args!("give one of {}", MatchKey::VARIANTS.join(", "))));
    }
    let (mut conditions, mut can_match) = (Vec::new(), true);
    for list in table.values() {
        let (key, before) = (list.key.parse()?, conditions.len());
        if list.items().is_empty() {
            return Err(list.mistake("the list is empty"));
        }
        for item in list.items() {
            let meanings = item.parse(|text| meanings(key, text))?;
            if meanings.is_empty() {
                notices.push(item.mistake("this host has no such user to match").to_string());
            }
            for text in meanings {
                conditions.push(Condition::new(key, &text).map_err(|why| item.mistake(why))?);
            }
        }
        can_match &= conditions.len() > before;
    }
    Ok(can_match.then(|| Match::new(conditions)))
}

/// What a condition comes to on this host, in terms that mean the same on any.
fn meanings(key: MatchKey, text: &str) -> Result<Vec<String>, String> {
    Ok(match key {
        MatchKey::User if text.parse::<u32>().is_err() => {
            Account::find(words(text)?.raw()).map(|it| it.uid.to_string()).into_iter().collect()
        }
        MatchKey::Cgroup => {
            let target = host::cgroup_target(text)?;
            let levels: Vec<_> = target.levels.iter().map(globset::Glob::glob).collect();
            vec![format!("{}{}", if target.rooted { "/" } else { "" }, levels.join("/"))]
        }
        // The kernel knows a folder by its real path.
        MatchKey::Cwd => {
            let real = fs::canonicalize(text).ok().filter(|real| real.as_path() != text);
            let real = real.map(|real| globset::escape(&real.to_string_lossy()));
            [text.into()].into_iter().chain(real).collect()
        }
        _ => vec![text.into()],
    })
}

fn acceptance(value: &Value<'_>) -> Result<Acceptance> {
    const EXAMPLE: &str = "[{ finding = \"no-drain\", reason = \"it holds no state\" }]";
    let table = value.table(&["finding", "reason", "until"], EXAMPLE)?;
    let lacks = |key| value.mistake(format_args!("it needs a {key}, as in {EXAMPLE}"));
    Ok(Acceptance {
        kind: table.parse("finding", finding)?.ok_or_else(|| lacks("finding"))?,
        reason: table.parse("reason", words)?.ok_or_else(|| lacks("reason"))?,
        until: table.parse("until", day)?,
    })
}

fn finding(text: &str) -> Result<&'static FindingKind, String> {
    rules::named(text).map(|rule| rule.kind).map_err(|_| {
        unknown("finding", text, &rules::ALL.iter().map(|it| it.kind.name).collect::<Vec<_>>())
    })
}

/// Text for one line of any output, however it was wrapped in the file.
fn words(text: &str) -> Result<Name, String> {
    let words: Vec<_> = text.split_whitespace().collect();
    if words.is_empty() {
        Err("it cannot be empty".into())
    } else {
        Ok(words.join(" ").as_str().into())
    }
}

fn day(text: &str) -> Result<Date, String> {
    let day = Date::strptime("%Y-%m-%d", text.trim().replace('/', "-")).ok();
    day.filter(|day| day.year() >= 1000).ok_or_else(|| "not a day; write it like 2027-06-01".into())
}
