//! Places a stop's moments from left to right.

use std::{collections::BTreeMap, ops::RangeInclusive};

use crate::model::Moment;

/// An arrowhead's width, and a little air.
const APART: i32 = 9;

/// To scale, except that signals too close to tell apart are moved just far enough.
pub struct Scale(BTreeMap<Moment, i32>);

impl Scale {
    /// Each of `signals` is kept clear of its neighbours. The `others` may coincide.
    pub fn of(
        signals: &[Moment],
        others: impl Iterator<Item = Moment>,
        across: RangeInclusive<i32>,
    ) -> Self {
        let mut moments: Vec<_> = others.chain(signals.iter().copied()).collect();
        moments.sort_unstable();
        moments.dedup();
        let (first, last) = (moments[0], moments[moments.len() - 1]);
        let (left, right) = across.into_inner();
        let to_scale = |moment: &Moment| {
            let along = (*moment - first).as_micros() * u128::from(right.abs_diff(left));
            left + i32::try_from(along / (last - first).as_micros().max(1)).unwrap_or_default()
        };
        let mut places: Vec<_> = moments.iter().map(to_scale).collect();

        let has_signal = |pair: &[Moment]| pair.iter().any(|moment| signals.contains(moment));
        let gaps: Vec<_> = moments.windows(2).map(has_signal).map(i32::from).collect();
        let apart = APART.min((right - left) / gaps.iter().sum::<i32>().max(1));
        for (index, gap) in gaps.iter().enumerate() {
            places[index + 1] = places[index + 1].max(places[index] + gap * apart);
        }
        places[gaps.len()] = places[gaps.len()].min(right);
        for (index, gap) in gaps.iter().enumerate().rev() {
            places[index] = places[index].min(places[index + 1] - gap * apart);
        }
        Self(moments.into_iter().zip(places).collect())
    }

    /// The place of one of its moments.
    pub fn x(&self, moment: Moment) -> i32 {
        self.0[&moment]
    }

    pub fn places(&self) -> impl Iterator<Item = (Moment, i32)> {
        self.0.iter().map(|(moment, x)| (*moment, *x))
    }
}
