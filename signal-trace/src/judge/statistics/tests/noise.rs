//! How often the rule on drains cries wolf, and how often it misses a doubling.
//!
//! `cargo test --lib statistics::tests::noise -- --nocapture` prints the rates.

use std::{f64::consts::TAU, time::Duration};

use proptest::{
    prelude::*,
    test_runner::{RngAlgorithm, TestRng},
};

use crate::{
    judge::{
        statistics::drains::{Drain, difference},
        tests::arbitrary::seeded,
    },
    model::Trend,
};

const TRIALS: usize = 2_000;

/// How a service's drains vary about their usual time.
#[derive(Clone, Copy, Debug)]
enum Noise {
    /// By a twentieth, and by a busy scheduler's delay.
    Steady,
    /// By a quarter.
    Loose,
    /// It waits out a request or a sleep, of which any part may be left.
    Remainder,
    /// Four stops in five find nothing to do.
    MostlyIdle,
    /// Steady, but one stop in twenty takes ten times as long.
    Stalls,
}

impl Noise {
    fn drain(self, usual: f64, random: &mut TestRng) -> Drain {
        let mut even = || (f64::from(random.next_u32()) + 0.5) / 2_f64.powi(32);
        let normal = (-2.0 * even().ln()).sqrt() * (TAU * even()).cos();
        let steady = (0.05 * normal).exp();
        let factor = match self {
            Self::Loose => (0.25 * normal).exp(),
            Self::Remainder => 2.0 * even(),
            Self::MostlyIdle if even() < 0.8 => 0.0,
            Self::Stalls if even() < 0.05 => 10.0,
            _ => steady,
        };
        let delay = -0.015 * even().ln();
        Drain { took: Duration::from_secs_f64(usual * factor + delay), is_finished: true }
    }

    /// In how many of the trials a drain of `usual` seconds, times `growth`, is called slower.
    fn alarms(self, usual: f64, growth: f64, [before, now]: [usize; 2]) -> usize {
        let mut random = TestRng::deterministic_rng(RngAlgorithm::XorShift);
        let mut sample =
            |stops, usual| (0..stops).map(|_| self.drain(usual, &mut random)).collect::<Vec<_>>();
        let trials =
            (0..TRIALS).map(|_| trend(&sample(before, usual), &sample(now, usual * growth)));
        let alarms = trials.filter(|trend| *trend == Some(Trend::Slower)).count();
        println!("{self:?} {usual}s x{growth}, {before} and {now} stops: {alarms} of {TRIALS}");
        alarms
    }
}

fn trend(before: &[Drain], now: &[Drain]) -> Option<Trend> {
    difference(before, now).map(|difference| difference.trend)
}

fn finished(millis: &[u64]) -> Vec<Drain> {
    millis.iter().map(|it| Drain { took: Duration::from_millis(*it), is_finished: true }).collect()
}

#[test]
fn a_steady_service_passes_and_fails_when_twice_as_slow_with_one_stop_or_many() {
    for stops in [[1, 1], [2, 1], [1, 3], [3, 3], [5, 5], [10, 10], [30, 1], [1, 30], [30, 30]] {
        for usual in [0.002, 0.05, 0.5, 2.0] {
            assert_eq!(Noise::Steady.alarms(usual, 1.0, stops), 0);
        }
        for usual in [0.5, 2.0] {
            assert!(Noise::Steady.alarms(usual, 2.0, stops) >= TRIALS * 98 / 100);
        }
        assert_eq!(Noise::Steady.alarms(0.002, 2.0, stops), 0);
    }
}

#[test]
fn a_noisy_service_passes_once_it_has_a_few_stops() {
    for noise in [Noise::Loose, Noise::Remainder, Noise::MostlyIdle, Noise::Stalls] {
        // One stop says nothing of how its service varies, and there no rule could do well. Nor can
        // one foresee a stall that the baseline happens to lack, which is 4 in 1000 of [50, 1].
        for (stops, in_1000) in
            [([1, 1], 350), ([3, 3], 15), ([5, 5], 2), ([10, 10], 0), ([50, 1], 6), ([50, 50], 0)]
        {
            assert!(
                noise.alarms(2.0, 1.0, stops) <= in_1000 * TRIALS / 1000,
                "{noise:?} {stops:?}"
            );
        }
    }
}

#[test]
fn a_noisy_service_fails_when_twice_as_slow_once_it_has_enough_stops() {
    for (noise, stops) in
        [(Noise::Loose, 20), (Noise::Stalls, 20), (Noise::Remainder, 100), (Noise::MostlyIdle, 200)]
    {
        assert!(noise.alarms(2.0, 2.0, [stops; 2]) >= TRIALS * 95 / 100, "{noise:?}");
    }
}

#[test]
fn an_unfinished_drain_proves_only_that_it_needed_longer() {
    let killed = |millis| [Drain { is_finished: false, ..finished(&[millis])[0] }];
    assert_eq!(trend(&finished(&[1_000]), &killed(10_000)), Some(Trend::Slower));
    assert_eq!(trend(&killed(10_000), &finished(&[1_000])), Some(Trend::Faster));
    assert_eq!(trend(&killed(1_000), &finished(&[10_000])), None);
    assert_eq!(trend(&finished(&[10_000]), &killed(1_000)), None);
    assert_eq!(trend(&killed(1_000), &killed(10_000)), None);
}

#[test]
fn what_chance_could_explain_is_only_mentioned() {
    let before = finished(&[200, 900, 1_900]);
    assert_eq!(trend(&before, &finished(&[1_000, 2_000, 3_000])), Some(Trend::MaybeSlower));
    assert_eq!(trend(&finished(&[2; 500]), &finished(&[90; 500])), None);
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn nothing_is_slower_than_itself_or_than_its_own_double(
        drains in prop::collection::vec((prop_oneof![0..3_000_u64, any::<u64>()], any::<bool>()), 0..60),
    ) {
        let scaled = |by: u32| {
            let drain = |(millis, is_finished): &(u64, bool)| {
                Drain { took: Duration::from_millis(*millis) * by, is_finished: *is_finished }
            };
            drains.iter().map(drain).collect::<Vec<_>>()
        };
        prop_assert_eq!(trend(&scaled(1), &scaled(1)), None);
        prop_assert!(matches!(trend(&scaled(2), &scaled(1)), None | Some(Trend::Faster)));
    }
}
