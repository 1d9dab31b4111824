//! Makes one figure of many bursts, on a machine whose speed drifts.
//!
//! A busy neighbour slows a virtual CPU by a third for seconds at a time, which rules out the mean.
//! There are also rare fast moments, which rule out the minimum. Low quantiles ignore both.

/// The nanoseconds of an operation in each burst of one row, from one start of a tracer.
pub type Turn = Vec<f64>;

#[derive(Clone, Copy)]
pub struct Estimate {
    pub ns: f64,
    /// The standard error, from the scatter between turns.
    pub error: f64,
}

impl Estimate {
    /// A turn counts by its lower quartile, and the turn that a third of them beat is the figure.
    pub fn of(turns: &[Turn]) -> Option<Self> {
        let quartiles = turns.iter().map(|turn| sorted(turn.clone())[turn.len() / 4]);
        let figures = sorted(quartiles.collect());
        let rank = figures.len() / 3;
        // The rank of a quantile varies as a binomial does.
        let spread = (figures.len() * 2 / 9).isqrt().max(1);
        let high = figures.get(rank + spread).or(figures.last())?;
        Some(Self { ns: figures[rank], error: (high - figures[rank.saturating_sub(spread)]) / 2.0 })
    }

    pub fn minus(self, other: Self) -> Self {
        Self { ns: self.ns - other.ns, error: self.error.hypot(other.error) }
    }
}

pub fn sorted(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_slow_phases_nor_a_fast_one_move_the_figure() {
        let turns = [4500, 3010, 4400, 2700, 3000, 4600, 3020, 4300, 3030];
        let turns = turns.map(|ns| vec![9000.0, f64::from(ns), 2000.0, 5000.0]);
        let estimate = Estimate::of(&turns).unwrap();
        assert_eq!((estimate.ns, estimate.error), (3020.0, 10.0));
    }
}
