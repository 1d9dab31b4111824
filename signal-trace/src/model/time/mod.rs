//! Moments on the monotonic clock, and durations as people write and read them.

mod pasted;

use std::{
    fmt,
    ops::{Add, Sub},
    time::Duration,
};

use jiff::{
    Span, SpanRelativeTo, Timestamp, ZonedDateTime,
    civil::{DateTime, Time},
};
use serde::{Deserialize, Serialize, Serializer};

use self::pasted::Pasted;

/// Microseconds on the traced kernel's monotonic clock. Arithmetic saturates.
///
/// Nanoseconds would outgrow the doubles that `jq` and JavaScript read a capture into.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(pub u64);

impl Moment {
    #[must_use]
    pub fn from_nanos(nanos: u64) -> Self {
        Self(nanos / 1000)
    }

    /// When a process with this `start` was forked, on a host that has been suspended so long.
    #[must_use]
    pub fn of_start(start: u64, suspended_us: u64) -> Option<Self> {
        start.checked_sub(suspended_us).filter(|it| *it > 0).map(Self)
    }

    /// The moment that long before it.
    #[must_use]
    pub fn before(self, duration: Duration) -> Self {
        Self::default() + (self - (Self::default() + duration))
    }

    /// The time between two moments, whichever came first.
    #[must_use]
    pub fn distance(self, other: Self) -> Duration {
        Duration::from_micros(self.0.abs_diff(other.0))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)))
    }
}

impl Sub for Moment {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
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
        span.to_duration(SpanRelativeTo::days_are_24_hours()).map(|span| span.as_secs_f64())
    });
    match seconds {
        Ok(seconds) if (1e-6..=YEAR).contains(&seconds) => {
            Ok(Moment::default() + Duration::from_secs_f64(seconds + 5e-7) - Moment::default())
        }
        Ok(_) => Err("must be more than zero and at most a year".into()),
        Err(_) => Err("not a duration; write it like 30, 30s, 500ms or 1m30s".into()),
    }
}

/// Reads a time as people write one, in `now`'s time zone unless it has an offset of its own:
/// `2027-01-02 14:00`, `2027-01-02T14:00:00Z`, `14:00`, `yesterday 23:30`, `2h ago`, `@1798898400`,
/// or as `systemctl`, the journal or `date` prints one.
///
/// # Errors
///
/// The text is none of those, or its zone's abbreviation stands for no one offset.
pub fn parse_time(text: &str, now: &ZonedDateTime) -> Result<Timestamp, String> {
    let text = text.trim().to_lowercase();
    let on = |day: Option<ZonedDateTime>, time: &str| {
        let time = time.trim();
        // A time of day needs its colon: `14` and `2027` are more likely slips.
        let time = if time.is_empty() {
            Time::midnight()
        } else {
            format!("{time:0>5}").parse().ok().filter(|_| time.contains(':'))?
        };
        day?.with().time(time).build().ok()
    };
    let parsed = if text == "now" {
        Some(now.timestamp())
    } else if let Some(seconds) = text.strip_prefix('@') {
        Timestamp::strptime("%s%.f", seconds).ok()
    } else if let Some(time) = text.strip_prefix("yesterday") {
        on(now.yesterday().ok(), time).map(Timestamp::from)
    } else if let Some(time) = text.strip_prefix("today") {
        on(Some(now.clone()), time).map(Timestamp::from)
    } else {
        let dated = text.replace('/', "-").replace(" utc", "z").replace(" +", "+");
        let local =
            || dated.parse::<DateTime>().ok()?.to_zoned_datetime(now.time_zone().clone()).ok();
        let ago = || {
            let span = text.strip_suffix("ago").or(text.strip_prefix('-')).unwrap_or(&text);
            let has_unit = span.contains(char::is_alphabetic);
            now.checked_sub(parse_duration(span).ok().filter(|_| has_unit)?).ok()
        };
        let today = || on(Some(now.clone()), &text).filter(|_| !text.is_empty());
        dated.parse().ok().or_else(|| local().or_else(ago).or_else(today).map(Timestamp::from))
    };
    if let (None, Some(pasted)) = (parsed, Pasted::parse(&text, now.date())) {
        return pasted.resolve(now.time_zone());
    }
    parsed.ok_or_else(|| "not a time; write it like '2027-01-02 14:00', 2027-01-02T14:00Z, 14:00, yesterday or '2h ago'".into())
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
pub fn seconds<S: Serializer>(duration: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_f64((duration.as_secs_f64() * 1e6).round() / 1e6)
}

#[expect(clippy::ref_option, reason = "serde passes fields by reference")]
pub fn optional_seconds<S: Serializer>(
    duration: &Option<Duration>,
    to: S,
) -> Result<S::Ok, S::Error> {
    match duration {
        Some(duration) => seconds(duration, to),
        None => to.serialize_none(),
    }
}

/// A duration as whole microseconds, which read back exactly.
pub mod optional_micros {
    use super::{Deserialize, Duration, Moment, Serialize, Serializer};

    #[expect(clippy::ref_option, reason = "serde passes fields by reference")]
    pub fn serialize<S: Serializer>(duration: &Option<Duration>, to: S) -> Result<S::Ok, S::Error> {
        duration.map(|duration| Moment::default() + duration).serialize(to)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Duration>, D::Error> {
        Ok(Option::deserialize(from)?.map(Duration::from_micros))
    }
}

/// Serializes a time in UTC with six decimals, so that times sort as text.
pub fn utc<S: Serializer>(time: &Timestamp, to: S) -> Result<S::Ok, S::Error> {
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
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_no_duration() {
        for text in ["", "soon", "0", "-1", "-5s", "nan", "inf", "1e30", "5x", "1 month"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn reads_times_as_people_write_them() {
        let now: ZonedDateTime = "2027-01-02T10:00:00+01:00[+01:00]".parse().unwrap();
        for (text, utc) in [
            ("2027-01-02 09:30", "2027-01-02T08:30:00Z"),
            ("2027/01/02", "2027-01-01T23:00:00Z"),
            ("2027-01-02T09:30Z", "2027-01-02T09:30:00Z"),
            ("2027-01-02 09:30:05.5 UTC", "2027-01-02T09:30:05.5Z"),
            ("2027-01-02 09:30:00 +02:00", "2027-01-02T07:30:00Z"),
            ("2027-01-02T09:30:00-05:00", "2027-01-02T14:30:00Z"),
            ("9:30", "2027-01-02T08:30:00Z"),
            ("09:30:10", "2027-01-02T08:30:10Z"),
            ("Yesterday", "2026-12-31T23:00:00Z"),
            ("yesterday 23:30", "2027-01-01T22:30:00Z"),
            ("2h ago", "2027-01-02T07:00:00Z"),
            ("-90min", "2027-01-02T07:30:00Z"),
            ("1 day ago", "2027-01-01T09:00:00Z"),
            ("@1798880400", "2027-01-02T09:00:00Z"),
        ] {
            assert_eq!(parse_time(text, &now), Ok(utc.parse().unwrap()), "{text}");
        }
        for text in ["", "soon", "14", "01/02/2027", "2027-13-01", "25:00"] {
            assert!(parse_time(text, &now).is_err(), "{text}");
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
