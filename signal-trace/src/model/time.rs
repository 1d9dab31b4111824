//! Moments on the monotonic clock, and durations as people write and read them.

use std::{
    fmt,
    ops::{Add, Sub},
    time::Duration,
};

use jiff::{Span, SpanRelativeTo};
use serde::Serializer;

/// Nanoseconds on the traced kernel's monotonic clock. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub u64);

impl Moment {
    /// The time between two moments, whichever came first.
    #[must_use]
    pub fn distance(self, other: Self) -> Duration {
        Duration::from_nanos(self.0.abs_diff(other.0))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(
            self.0
                .saturating_add(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)),
        )
    }
}

impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// Reads `30`, `30s`, `500ms`, `1m30s` or `1min 30s`, in any letter case.
///
/// # Errors
///
/// The text is no duration, or one that is not between zero and a year.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const YEAR: f64 = 365.0 * 86_400.0;
    let text = text.trim().to_lowercase();
    let seconds = text.parse::<f64>().or_else(|_| {
        let span = text.parse::<Span>()?;
        span.to_duration(SpanRelativeTo::days_are_24_hours())
            .map(|span| span.as_secs_f64())
    });
    match seconds {
        Ok(seconds) if (1e-6..=YEAR).contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
        Ok(_) => Err("must be more than zero and at most a year".into()),
        Err(_) => Err("not a duration; write it like 30, 30s, 500ms or 1m30s".into()),
    }
}

/// Shows a duration briefly: `4ms`, `0.3s`, `30s`, `2m05s`, `1h12m`.
#[derive(Clone, Copy)]
pub struct Brief(pub Duration);

impl fmt::Display for Brief {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, millis) = (self.0.as_secs(), self.0.as_millis());
        let text = match seconds {
            0 if millis == 0 => "<1ms".into(),
            0 => format!("{millis}ms"),
            // Only a setting is a whole number of seconds.
            1..100 if self.0.subsec_nanos() == 0 => format!("{seconds}s"),
            1..100 => format!("{seconds}.{}s", self.0.subsec_millis() / 100),
            100..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
            _ => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        };
        f.pad(&text)
    }
}

/// Serializes a duration as seconds, to the microsecond.
pub(super) fn seconds<S: Serializer>(duration: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_f64((duration.as_secs_f64() * 1e6).round() / 1e6)
}

/// Serializes a time in UTC with six decimals, so that times sort as text.
pub(super) fn utc<S: Serializer>(time: &jiff::Timestamp, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&format_args!("{time:.6}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations_as_people_write_them() {
        for (text, millis) in [
            ("30", 30_000),
            ("0.25", 250),
            (" 30s ", 30_000),
            ("30 S", 30_000),
            ("1.5s", 1_500),
            ("500ms", 500),
            ("1m30s", 90_000),
            ("1min 30s", 90_000),
            ("2M", 120_000),
            ("30sec", 30_000),
            ("2 minutes", 120_000),
            ("1d", 86_400_000),
        ] {
            assert_eq!(
                parse_duration(text),
                Ok(Duration::from_millis(millis)),
                "{text}"
            );
        }
    }

    #[test]
    fn refuses_what_is_no_duration() {
        for text in [
            "", "soon", "0", "-1", "-5s", "nan", "inf", "1e30", "5x", "1 month",
        ] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn shows_durations_briefly() {
        for (millis, text) in [
            (0, "<1ms"),
            (42, "42ms"),
            (2_000, "2s"),
            (2_004, "2.0s"),
            (23_190, "23.1s"),
            (125_000, "2m05s"),
            (4_320_000, "1h12m"),
        ] {
            assert_eq!(Brief(Duration::from_millis(millis)).to_string(), text);
        }
    }
}
