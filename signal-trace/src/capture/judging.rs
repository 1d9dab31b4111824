//! The policy, as a capture's header remembers it. No command of the config file is in it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::{
    judge::{Acceptance, Condition, Match, Policy, Selector, ServicePolicy, rules},
    model::{Name, Signal, SignalSet, is_default, time::parse_duration},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Judging {
    grace_s: Option<f64>,
    react_s: f64,
    signals: SignalSet,
    allow: Vec<String>,
    deny: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    services: Vec<Service>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Service {
    name: Name,
    #[serde(rename = "match")]
    matching: BTreeMap<String, Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    grace_s: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    react_s: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    signal: Option<Signal>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    allow: Vec<Accepted>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Accepted {
    finding: String,
    reason: Name,
    until: Option<Date>,
}

impl Judging {
    pub fn of(policy: &Policy) -> Self {
        let names = |selectors: &[Selector]| selectors.iter().map(ToString::to_string).collect();
        Self {
            grace_s: policy.grace.as_ref().map(Duration::as_secs_f64),
            react_s: policy.react.as_secs_f64(),
            signals: policy.declared,
            allow: names(&policy.allow),
            deny: names(&policy.deny),
            services: policy.services.iter().filter_map(|it| Service::of(it)).collect(),
        }
    }

    pub fn policy(&self) -> Result<Policy, String> {
        let selectors =
            |names: &[String]| names.iter().map(|name| name.parse()).collect::<Result<_, String>>();
        let services = self.services.iter().map(|it| it.policy().map(Arc::new));
        Ok(Policy {
            grace: self.grace_s.map(duration).transpose()?,
            react: duration(self.react_s)?,
            declared: self.signals,
            allow: selectors(&self.allow)?,
            deny: selectors(&self.deny)?,
            services: services.collect::<Result<_, _>>()?,
            service: None,
        })
    }
}

impl Service {
    /// `None` for one that can match nothing.
    fn of(service: &ServicePolicy) -> Option<Self> {
        let mut matching: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for Condition { key, text, .. } in service.matching.as_ref()?.conditions() {
            matching.entry(key.to_string()).or_default().push(text.clone());
        }
        let accepted = |Acceptance { kind, reason, until }: &Acceptance| Accepted {
            finding: kind.name.into(),
            reason: reason.clone(),
            until: *until,
        };
        Some(Self {
            name: service.name.clone(),
            matching,
            grace_s: service.grace.as_ref().map(Duration::as_secs_f64),
            react_s: service.react.as_ref().map(Duration::as_secs_f64),
            signal: service.signal,
            allow: service.accepted.iter().map(accepted).collect(),
        })
    }

    fn policy(&self) -> Result<ServicePolicy, String> {
        // To leave out a later release's key would widen the match, so such a one matches nothing.
        let keys: Option<Vec<_>> =
            self.matching.iter().map(|(key, texts)| Some((key.parse().ok()?, texts))).collect();
        let matching = keys.map(|keys| {
            let conditions = keys
                .into_iter()
                .flat_map(|(key, texts)| texts.iter().map(move |text| Condition::new(key, text)));
            conditions.collect::<Result<_, _>>().map(Match::new)
        });
        let accepted = self.allow.iter().filter_map(|Accepted { finding, reason, until }| {
            let kind = rules::named(finding).ok()?.kind;
            Some(Acceptance { kind, reason: reason.clone(), until: *until })
        });
        Ok(ServicePolicy {
            name: self.name.clone(),
            matching: matching.transpose()?,
            grace: self.grace_s.map(duration).transpose()?,
            react: self.react_s.map(duration).transpose()?,
            signal: self.signal,
            accepted: accepted.collect(),
        })
    }
}

fn duration(seconds: f64) -> Result<Duration, String> {
    parse_duration(&seconds.to_string())
}
