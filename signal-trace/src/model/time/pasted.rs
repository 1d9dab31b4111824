//! Times as `systemctl`, the journal and `date` print them.

use std::collections::BTreeSet;

use jiff::{
    Timestamp, ZonedDateTime,
    civil::{Date, DateTime, Time},
    fmt::strtime,
    tz::{self, Offset, TimeZone},
};

const DATES: [&str; 5] = ["%Y-%m-%d", "%b %d %Y", "%d %b %Y", "%B %d %Y", "%d %B %Y"];
/// The longest wait for a 29 February.
const YEARS_BACK: i16 = 8;

/// Those programs print the same words, each in an order of its own.
pub(super) struct Pasted {
    civil: DateTime,
    offset: Option<Offset>,
    abbreviation: Option<String>,
}

impl Pasted {
    pub fn parse(text: &str, today: Date) -> Option<Self> {
        // `systemctl status` goes on with "; 2h ago".
        let words = text.split(';').next()?.split([' ', '\t']).map(|it| it.trim_end_matches(','));
        let (mut date, mut time, mut offset, mut abbreviation) = (vec![], vec![], None, None);
        for word in words.filter(|word| !word.is_empty()) {
            let is_any =
                |formats: [&str; 2]| formats.iter().any(|it| strtime::parse(it, word).is_ok());
            let is_repeated = if word == "since" || is_any(["%a", "%A"]) {
                false
            } else if word.starts_with(['+', '-']) {
                offset.replace(parse_offset(word)?).is_some()
            } else if word.contains(':') || matches!(word, "am" | "pm") {
                time.push(word);
                false
            } else if word.chars().all(|it| it.is_ascii_alphabetic()) && !is_any(["%b", "%B"]) {
                abbreviation.replace(word.to_uppercase()).is_some()
            } else {
                date.push(word);
                false
            };
            if is_repeated {
                return None;
            }
        }
        let civil = parse_date(&date.join(" "), today)?.to_datetime(parse_clock(&time.join(" "))?);
        Some(Self { civil, offset, abbreviation })
    }

    pub fn resolve(&self, local: &TimeZone) -> Result<Timestamp, String> {
        let zone = match (self.offset, &self.abbreviation) {
            (Some(offset), _) => TimeZone::fixed(offset),
            (None, Some(name)) => TimeZone::fixed(self.offset_named(name, local)?),
            (None, None) => local.clone(),
        };
        zone.to_timestamp(self.civil).map_err(|error| error.to_string())
    }

    /// The local zone has the first claim to an abbreviation; otherwise all that use it must agree.
    fn offset_named(&self, name: &str, local: &TimeZone) -> Result<Offset, String> {
        if matches!(name, "UTC" | "GMT" | "Z") {
            return Ok(Offset::UTC);
        }
        let mut offsets: BTreeSet<_> = self.offsets_in(local, name).collect();
        if offsets.is_empty() {
            for zone in tz::db().available().filter_map(|it| tz::db().get(it.as_str()).ok()) {
                offsets.extend(self.offsets_in(&zone, name));
            }
        }
        match Vec::from_iter(offsets)[..] {
            [offset] => Ok(offset),
            [] => Err(format!(
                "no time zone that this host knows is called {name} on that date; write an offset in its place, such as +01:00"
            )),
            ref several => Err(format!(
                "{name} is ambiguous; write the offset in its place: {}",
                several.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ")
            )),
        }
    }

    /// An hour comes twice when summer time ends, and the abbreviation tells which is meant.
    fn offsets_in(&self, zone: &TimeZone, name: &str) -> impl Iterator<Item = Offset> {
        let both = || zone.to_ambiguous_zoned_datetime(self.civil);
        [both().earlier(), both().later()]
            .into_iter()
            .flatten()
            .filter(move |it| it.strftime("%Z").to_string().eq_ignore_ascii_case(name))
            .map(|it: ZonedDateTime| it.offset())
    }
}

fn parse_offset(word: &str) -> Option<Offset> {
    ["%z", "%:z", "%:::z"].iter().find_map(|format| strtime::parse(format, word).ok()?.offset())
}

fn parse_clock(text: &str) -> Option<Time> {
    if text.is_empty() {
        return Some(Time::midnight());
    }
    ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"]
        .iter()
        .find_map(|format| Time::strptime(format, text).ok())
}

/// The journal prints no year, so the latest such day is meant. It may be tomorrow in another zone.
fn parse_date(text: &str, today: Date) -> Option<Date> {
    // `%Y` would take the `27` of a short year for the first century.
    let dated = |text: &str| {
        let mut dates = DATES.iter().filter_map(|format| Date::strptime(format, text).ok());
        dates.find(|date| date.year() >= 1000)
    };
    let latest = today.tomorrow().ok()?;
    dated(text).or_else(|| {
        (0..=YEARS_BACK)
            .filter_map(|back| dated(&format!("{text} {}", latest.year() - back)))
            .find(|date| *date <= latest)
    })
}

#[cfg(test)]
mod tests {
    use crate::model::time::parse_time;

    fn read(text: &str, zone: &str) -> Result<String, String> {
        let now = "2027-01-02T18:00Z".parse::<jiff::Timestamp>().unwrap();
        let now = now.to_zoned_datetime(jiff::tz::TimeZone::get(zone).unwrap());
        parse_time(text, &now).map(|time| time.to_string())
    }

    #[test]
    fn reads_what_other_programs_print() {
        for text in [
            "Sat 2027-01-02 14:00:05 UTC",
            "since Sat 2027-01-02 14:00:05 UTC; 4h ago",
            "Sat 2027-01-02 15:00:05 CET",
            "Sat 2027-01-02 09:00:05 EST",
            "Sat 2027-01-02 11:00:05 -03",
            "Sat 2027-01-02 19:45:05 +0545",
            "Jan 02 23:00:05",
            "Jan  2 23:00:05.000000",
            "2027-01-02T15:00:05+0100",
            "2027-01-02T15:00:05.000000+01:00",
            "2027-01-02 15:00:05 +0100 CET",
            "Sat Jan  2 14:00:05 UTC 2027",
            "Sat Jan  2 02:00:05 PM UTC 2027",
            "Sat 02 Jan 2027 11:00:05 PM JST",
            "Sun Jan  3 12:00:05 AM +10 2027",
            "Sat  2 Jan 14:00:05 GMT 2027",
            "Sat, 02 Jan 2027 09:00:05 -0500",
            "Saturday, January 2, 2027 11:00:05 PM",
            "@1798898405.000000",
        ] {
            assert_eq!(read(text, "Asia/Tokyo").as_deref(), Ok("2027-01-02T14:00:05Z"), "{text}");
        }
    }

    #[test]
    fn a_day_with_no_year_is_the_latest() {
        assert_eq!(read("Dec 31 23:00:00", "UTC").unwrap(), "2026-12-31T23:00:00Z");
        assert_eq!(read("Jan 03 01:00:00", "UTC").unwrap(), "2027-01-03T01:00:00Z");
        assert_eq!(read("Feb 29 12:00:00", "UTC").unwrap(), "2024-02-29T12:00:00Z");
    }

    #[test]
    fn an_abbreviation_is_never_guessed() {
        let text = "Sat 2027-01-02 08:00:00 CST";
        assert_eq!(read(text, "America/Chicago").unwrap(), "2027-01-02T14:00:00Z");
        assert_eq!(read(text, "Asia/Shanghai").unwrap(), "2027-01-02T00:00:00Z");
        let error = read(text, "UTC").unwrap_err();
        assert!(error.contains("CST is ambiguous") && error.contains("-06"), "{error}");
        assert!(read("2027-01-02 08:00 XYZ", "UTC").unwrap_err().contains("called XYZ"));
    }

    #[test]
    fn an_abbreviation_tells_a_repeated_hour_apart() {
        for (name, utc) in [("CEST", "2026-10-25T00:30:00Z"), ("CET", "2026-10-25T01:30:00Z")] {
            let text = format!("Sun 2026-10-25 02:30:00 {name}");
            assert_eq!(read(&text, "Europe/Berlin").unwrap(), utc);
        }
    }

    #[test]
    fn refuses_what_it_would_have_to_guess() {
        for text in ["Sat", "Sat 14:00", "Jan", "Jan 2027", "2 Jan 27", "Jan 2 14:00 CET EST"] {
            assert!(read(text, "UTC").is_err(), "{text}");
        }
    }
}
