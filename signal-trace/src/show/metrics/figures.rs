//! What is counted, and under which names.

use std::{collections::BTreeMap, fmt};

use prometheus_client::{
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{TypedMetric, counter::ConstCounter, gauge::ConstGauge, histogram::Histogram},
};

use super::labels::{Claim, Kind, Labelled};
use crate::model::{Ending, FindingKind, Severity, Summary, Update, Verdict};

/// From 10 to 90, these are the graces that people set.
const DRAIN_SECONDS: [f64; 14] =
    [0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0, 20.0, 25.0, 30.0, 45.0, 60.0, 90.0, 300.0];
const SHARES_OF_GRACE: [f64; 6] = [0.1, 0.25, 0.5, 0.8, 0.9, 1.0];

#[derive(Debug, Default)]
pub struct Figures {
    services: Labelled<ServiceFigures>,
    totals: Summary,
    /// By stop, the findings that were counted while it was still open.
    early: BTreeMap<u64, Vec<(&'static FindingKind, Severity)>>,
}

#[derive(Debug, Default)]
struct ServiceFigures {
    stops: BTreeMap<Ending, u64>,
    findings: BTreeMap<(&'static FindingKind, Severity), Occurrences>,
    /// The requests cut and the connections refused, once a stop has closed a port or a connection.
    clients: Option<[u64; 2]>,
    drain: Option<Histogram>,
    grace_used: Option<Histogram>,
}

#[derive(Debug, Default)]
struct Occurrences {
    count: u64,
    /// In Unix time. Alerts go by this, because a counter is born at 1, where `increase()` sees
    /// nothing, and for most services the first overrun is the only one.
    last: i64,
}

/// Those of a series, besides its service.
type Labels = Vec<(&'static str, String)>;

impl Figures {
    pub fn count(&mut self, update: &Update) {
        self.totals.add(update);
        match update {
            Update::Stop(verdict) => {
                self.count_findings(verdict);
                self.early.remove(&verdict.id);
                self.service(verdict).count_stop(verdict);
            }
            // A process that is never killed stays open for a day, and an alert cannot wait for that.
            Update::Progress(verdict) if verdict.grace.is_long_overdue() => {
                self.count_findings(verdict);
            }
            Update::Withdrawn(id) => drop(self.early.remove(id)),
            _ => {}
        }
    }

    fn count_findings(&mut self, verdict: &Verdict) {
        let mut counted = self.early.remove(&verdict.id).unwrap_or_default();
        for key in verdict.findings.iter().map(|finding| (finding.kind, finding.severity)) {
            if !counted.contains(&key) {
                counted.push(key);
                let seen = self.service(verdict).findings.entry(key).or_default();
                seen.count += 1;
                seen.last = jiff::Timestamp::now().as_second();
            }
        }
        self.early.insert(verdict.id, counted);
    }

    fn service(&mut self, verdict: &Verdict) -> &mut ServiceFigures {
        let process = &verdict.process;
        let claim = Claim {
            kind: if process.service.is_some() { Kind::Supervised } else { Kind::Loose },
            worst: verdict.severity().unwrap_or(Severity::Note),
            at: verdict.began + verdict.drain,
        };
        self.services.entry(&process.workload(), claim)
    }

    pub fn encode(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        self.by_service(encoder, "signal_trace_stops", "Stops, by how they ended.", |service| {
            let stops = service.stops.iter();
            stops.map(|(ending, count)| {
                (vec![("ending", ending.to_string())], ConstCounter::new(*count))
            })
        })?;
        self.by_service(encoder, "signal_trace_findings", "Final findings.", |service| {
            service.findings().map(|(labels, seen)| (labels, ConstCounter::new(seen.count)))
        })?;
        self.by_service(
            encoder,
            "signal_trace_last_finding_timestamp_seconds",
            "When this finding was last counted.",
            |service| service.findings().map(|(labels, seen)| (labels, ConstGauge::new(seen.last))),
        )?;
        self.by_service(
            encoder,
            "signal_trace_drain_seconds",
            "The time from the request to stop until the exit.",
            |service| service.drain.clone().map(|drain| (Labels::new(), drain)),
        )?;
        self.by_service(
            encoder,
            "signal_trace_grace_used_ratio",
            "The drain as a share of the grace period, where that is known.",
            |service| service.grace_used.clone().map(|used| (Labels::new(), used)),
        )?;
        for (index, name, help) in [
            (0, "signal_trace_requests_cut", "Requests that a stop left unanswered."),
            (1, "signal_trace_connections_refused", "Connections that a stop refused."),
        ] {
            self.by_service(encoder, name, help, |service| {
                service.clients.map(|counts| (Labels::new(), ConstCounter::new(counts[index])))
            })?;
        }
        let Summary { lost, lost_critical, .. } = self.totals;
        for (name, help, count) in [
            ("signal_trace_lost_events", "Events that were dropped.", lost),
            (
                "signal_trace_lost_stop_events",
                "Dropped events that a verdict may depend on.",
                lost_critical,
            ),
        ] {
            let counter = ConstCounter::new(count);
            counter.encode(encoder.encode_descriptor(
                name,
                help,
                None,
                counter.metric_type(),
            )?)?;
        }
        Ok(())
    }

    /// Writes one metric, with the `series` of each service.
    fn by_service<'a, M: EncodeMetric + TypedMetric, S: IntoIterator<Item = (Labels, M)>>(
        &'a self,
        encoder: &mut DescriptorEncoder<'_>,
        name: &str,
        help: &str,
        series: impl Fn(&'a ServiceFigures) -> S,
    ) -> fmt::Result {
        let mut family = encoder.encode_descriptor(name, help, None, M::TYPE)?;
        for (label, service) in self.services.iter() {
            for (mut labels, metric) in series(service) {
                labels.insert(0, ("service", label.into()));
                metric.encode(family.encode_family(&labels)?)?;
            }
        }
        Ok(())
    }
}

impl ServiceFigures {
    fn count_stop(&mut self, verdict: &Verdict) {
        *self.stops.entry(verdict.ending).or_default() += 1;
        if let Some(clients) = &verdict.clients {
            let [cut, refused] = self.clients.get_or_insert_default();
            *cut += clients.requests_cut;
            *refused += clients.connections_refused;
        }
        // Workers come and go all day, and their drains would bury their master's.
        if !verdict.was_asked() || verdict.exit.is_none() || verdict.process.is_subordinate() {
            return;
        }
        let drain = self.drain.get_or_insert_with(|| Histogram::new(DRAIN_SECONDS));
        drain.observe(verdict.drain.as_secs_f64());
        if let Some(share) = verdict.grace.share_used() {
            self.grace_used.get_or_insert_with(|| Histogram::new(SHARES_OF_GRACE)).observe(share);
        }
    }

    fn findings(&self) -> impl Iterator<Item = (Labels, &Occurrences)> {
        self.findings.iter().map(|((kind, severity), seen)| {
            (vec![("finding", kind.to_string()), ("severity", severity.to_string())], seen)
        })
    }
}
