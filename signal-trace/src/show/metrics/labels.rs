//! Which services get a label of their own.
//!
//! Any user can stop any number of processes, under any names, and Prometheus keeps every series
//! that it has ever seen. So places are few and change hands slowly, and junk must not be able to
//! hold them against a service that matters.

use std::{collections::BTreeMap, time::Duration};

use crate::model::{Moment, Name, Severity};

/// The label of all the services that found no place.
const OVERFLOW: &str = "(other)";
const LONGEST_LABEL: usize = 128;
/// How long a stop secures a place against services that did no worse.
const TENURE: Duration = Duration::from_hours(1);

/// Each has its own places, so that no number of loose processes costs a unit or a container one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Supervised,
    Loose,
}

impl Kind {
    fn places(self) -> usize {
        match self {
            Self::Supervised => 200,
            Self::Loose => 100,
        }
    }
}

/// What a service's stops entitle it to.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub kind: Kind,
    pub worst: Severity,
    pub at: Moment,
}

#[derive(Debug)]
struct Place<T> {
    claim: Claim,
    has_recurred: bool,
    value: T,
}

impl<T> Place<T> {
    /// The severity that a newcomer must exceed to take it. Once the tenure is over, any will do.
    fn defence(&self, now: Moment) -> Option<Severity> {
        (now < self.claim.at + TENURE).then_some(self.claim.worst)
    }
}

/// A `T` for each of a bounded number of labels.
#[derive(Debug, Default)]
pub struct Labelled<T> {
    places: BTreeMap<String, Place<T>>,
    overflow: Option<T>,
}

impl<T: Default> Labelled<T> {
    /// The service's own value if it has a place or wins one, and otherwise the overflow's.
    pub fn entry(&mut self, service: &Name, claim: Claim) -> &mut T {
        let mut label = service.to_string();
        label.truncate(label.floor_char_boundary(LONGEST_LABEL));
        let has_recurred = self.places.contains_key(&label);
        if label == OVERFLOW || !(has_recurred || self.make_room(claim)) {
            return self.overflow.get_or_insert_default();
        }
        let place = self.places.entry(label).or_insert_with(|| Place {
            claim,
            has_recurred,
            value: T::default(),
        });
        place.claim.worst = place.defence(claim.at).unwrap_or(claim.worst).max(claim.worst);
        place.claim.at = claim.at;
        place.has_recurred = has_recurred;
        &mut place.value
    }

    fn make_room(&mut self, claim: Claim) -> bool {
        let rivals = || self.places.iter().filter(|(_, place)| place.claim.kind == claim.kind);
        if rivals().count() < claim.kind.places() {
            return true;
        }
        let weakest = rivals()
            .min_by_key(|(_, place)| (place.defence(claim.at), place.has_recurred, place.claim.at))
            .filter(|(_, place)| place.defence(claim.at) < Some(claim.worst))
            .map(|(label, _)| label.clone());
        weakest.and_then(|label| self.places.remove(&label)).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        let named = self.places.iter().map(|(label, place)| (label.as_str(), &place.value));
        named.chain(self.overflow.iter().map(|value| (OVERFLOW, value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts stops.
    #[derive(Default)]
    struct Host {
        labels: Labelled<usize>,
        now: Moment,
    }

    impl Host {
        fn stop(&mut self, service: &str, kind: Kind, worst: Severity) {
            self.now = self.now + Duration::from_millis(1);
            *self.labels.entry(&service.into(), Claim { kind, worst, at: self.now }) += 1;
        }

        fn junk(&mut self, names: usize, kind: Kind, worst: Severity) {
            (0..names).for_each(|n| self.stop(&format!("{kind:?}-{worst}-{n}"), kind, worst));
        }

        fn stops(&self, service: &str) -> usize {
            self.labels.iter().filter(|(label, _)| *label == service).map(|(_, stops)| stops).sum()
        }
    }

    #[test]
    fn loose_junk_cannot_crowd_out_a_supervised_service() {
        let mut host = Host::default();
        host.stop("early.service", Kind::Supervised, Severity::Note);
        host.junk(1000, Kind::Loose, Severity::Error);
        host.stop("late.service", Kind::Supervised, Severity::Note);
        assert_eq!(
            ["early.service", "late.service", OVERFLOW].map(|it| host.stops(it)),
            [1, 1, 900]
        );
    }

    #[test]
    fn a_worse_stop_takes_the_place_of_a_name_that_was_seen_once() {
        let mut host = Host::default();
        host.stop("regular", Kind::Supervised, Severity::Note);
        host.stop("regular", Kind::Supervised, Severity::Note);
        host.junk(1000, Kind::Supervised, Severity::Note);
        host.stop("overran", Kind::Supervised, Severity::Error);
        assert_eq!(["regular", "overran"].map(|it| host.stops(it)), [2, 1]);
        assert_eq!(host.labels.iter().count(), 201);
    }

    #[test]
    fn a_clean_stop_does_not_weaken_the_claim_of_a_bad_one() {
        let mut host = Host::default();
        host.stop("overran", Kind::Loose, Severity::Error);
        host.stop("overran", Kind::Loose, Severity::Note);
        host.junk(1000, Kind::Loose, Severity::Error);
        assert_eq!(host.stops("overran"), 2);
    }

    #[test]
    fn junk_holds_its_places_only_for_the_tenure() {
        let mut host = Host::default();
        host.junk(100, Kind::Loose, Severity::Error);
        host.stop("api", Kind::Loose, Severity::Note);
        assert_eq!(host.stops("api"), 0);
        host.now = host.now + TENURE;
        host.stop("api", Kind::Loose, Severity::Note);
        assert_eq!(host.stops("api"), 1);
    }

    #[test]
    fn labels_are_short_and_distinct() {
        let mut host = Host::default();
        for service in ["€".repeat(500), "€".repeat(501), OVERFLOW.into()] {
            host.stop(&service, Kind::Supervised, Severity::Note);
        }
        host.junk(101, Kind::Loose, Severity::Note);
        assert_eq!([host.stops(&"€".repeat(42)), host.stops(OVERFLOW)], [2, 2]);
        assert_eq!(host.labels.iter().count(), 102);
    }
}
