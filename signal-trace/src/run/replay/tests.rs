//! What is written is read back, from any file that people can make of it.

use std::{fs, io::Cursor, path::Path};

use proptest::{collection::vec, prelude::*, sample::Index};

use crate::{
    capture::{Header, Item, LINE_LIMIT, OutputFile, Owner, Reader, Segment, Setup, Text},
    judge::{
        Overrides, Policy,
        tests::{
            arbitrary::{self, ended, seeded},
            script::judge,
        },
    },
    model::{Event, Observation, Update, json},
    run::replay::{Replay, Scope},
    show::report::{Format, Report},
};

/// The capture's bytes, and its length after each flush. It is flushed after every few events.
fn record(events: &[Event], policy: &Policy, name: &str) -> (Vec<u8>, Vec<(usize, u64)>) {
    let folder = tempfile::tempdir().unwrap();
    let Observation::Start(ready) = &events[0].what else { panic!("no start") };
    let header =
        Header::new(events[0].at, ready, &Setup { policy: policy.clone(), ..Setup::default() });
    let output =
        OutputFile { path: folder.path().join(name), force: false, owner: Owner::default() };
    let mut segment = Segment::create(&output, &header).unwrap();
    let mut flushed = vec![(0, segment.size)];
    for (count, event) in (1..).zip(&events[1..]) {
        segment.write(event).unwrap();
        if count % 7 == 0 {
            segment.flush().unwrap();
            flushed.push((count, segment.size));
        }
    }
    segment.finish().unwrap();
    (fs::read(output.path).unwrap(), flushed)
}

fn read(bytes: &[u8]) -> anyhow::Result<Vec<Item>> {
    let mut reader = Reader::new(Text::open(Cursor::new(bytes.to_vec()))?.1);
    std::iter::from_fn(|| reader.next().transpose()).collect()
}

fn events_of(items: Vec<Item>) -> Vec<Event> {
    items
        .into_iter()
        .filter_map(|item| if let Item::Event(event) = item { Some(event) } else { None })
        .collect()
}

fn replay(path: &Path) -> anyhow::Result<(Vec<Update>, Replay)> {
    let mut replay = Replay::open(&[path.into()], Overrides::default(), Scope::default())?;
    let batches: Vec<_> =
        std::iter::from_fn(|| replay.next().transpose()).collect::<anyhow::Result<_>>()?;
    Ok((batches.concat(), replay))
}

fn replay_bytes(bytes: &[u8]) -> anyhow::Result<(Vec<Update>, Replay)> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    replay(file.path())
}

fn names() -> impl Strategy<Value = &'static str> {
    prop_oneof![Just("capture.jsonl"), Just("capture.zst")]
}

/// Values at the edges of each type, and the characters that hold a line together.
fn splinter() -> impl Strategy<Value = Vec<u8>> {
    let tokens = [
        "18446744073709551615",
        "9223372036854775808",
        "0",
        "-1",
        "1e999",
        "null",
        "\"",
        "\n",
        "{",
        "[",
        "\\u0000",
    ];
    prop_oneof![
        proptest::sample::select(tokens.to_vec()).prop_map(Vec::from),
        vec(any::<u8>(), 0..4)
    ]
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn a_replay_says_what_the_live_run_said(events in arbitrary::events(), policy in arbitrary::policy(), name in names()) {
        let events = ended(events);
        let (bytes, _) = record(&events, &policy, name);
        prop_assert_eq!(&events_of(read(&bytes).unwrap()), &events[1..]);
        prop_assert_eq!(replay_bytes(&bytes).unwrap().0, judge(policy, events));
    }

    #[test]
    fn an_editor_changes_nothing(events in arbitrary::events(), ending in "\r?\n( ?\r?\n){0,2}", mark: bool, wide: bool) {
        let (bytes, _) = record(&events, &Policy::default(), "capture");
        // serde_json's `Value` sorts its keys.
        let sorted = |line| serde_json::from_str::<serde_json::Value>(line).unwrap().to_string();
        let lines: Vec<_> = str::from_utf8(&bytes).unwrap().lines().map(sorted).collect();
        let text = format!("{}{}", if mark || wide { "\u{feff}" } else { "" }, lines.join(&ending));
        let edited = if wide { text.encode_utf16().flat_map(u16::to_le_bytes).collect() } else { text.into_bytes() };
        prop_assert_eq!(format!("{:?}", read(&edited).unwrap()), format!("{:?}", read(&bytes).unwrap()));
    }
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn a_cut_at_any_byte_keeps_all_that_was_flushed_before_it(events in arbitrary::events(), name in names()) {
        let events = &events[..events.len().min(16)];
        let (bytes, flushed) = record(events, &Policy::default(), name);
        for cut in 0..bytes.len() {
            let Some((safe, _)) = flushed.iter().rfind(|(_, length)| *length <= cut as u64) else {
                // With not even the header whole, it may be refused.
                let _ = read(&bytes[..cut]);
                continue;
            };
            let items = read(&bytes[..cut]).unwrap();
            prop_assert!(!items.iter().any(|item| matches!(item, Item::Damaged(_))), "at byte {}", cut);
            let kept = events_of(items);
            prop_assert!(kept.len() >= *safe && events[1..].starts_with(&kept), "at byte {}", cut);
        }
    }
}

proptest! {
    // `PROPTEST_CASES` and `PROPTEST_RNG_SEED` turn this into a longer fuzzing run.
    #![proptest_config(seeded(300))]

    #[test]
    fn no_damage_makes_a_report_panic(
        events in arbitrary::events(),
        name in names(),
        edits in vec((any::<Index>(), 0..24_usize, splinter(), any::<bool>()), 1..6),
    ) {
        let (mut bytes, _) = record(&ended(events), &Policy::default(), name);
        for (place, length, splinter, whole_value) in edits {
            let mut start = place.index(bytes.len());
            let mut end = (start + length).min(bytes.len() - 1).max(start);
            if whole_value && let Some(colon) = memchr::memchr(b':', &bytes[start..]) {
                start += colon + 1;
                end = start + memchr::memchr2(b',', b'}', &bytes[start..]).unwrap_or(0);
            }
            bytes.splice(start..end, splinter);
        }
        if let Ok((updates, replay)) = replay_bytes(&bytes) {
            let Some(&Update::Summary(summary)) = updates.last() else { panic!("no summary") };
            let stops = crate::judge::tests::script::verdicts(&updates);
            let report = Report::new(stops, summary, replay.coverage, &Scope::default().narrowing(), jiff::tz::TimeZone::UTC);
            for format in [Format::Text, Format::Json, Format::Markdown, Format::Html, Format::Junit] {
                prop_assert!(report.write(format, &mut Vec::new()).is_ok());
            }
        }
    }
}

#[test]
fn a_line_of_the_limit_is_skipped_and_a_longer_one_refused() {
    let (header, _) = record(
        &arbitrary::ended(crate::judge::tests::script::Script::new().0),
        &Policy::default(),
        "capture",
    );
    let with_line = |length| read(&[&header, &vec![b'x'; length - 1][..], b"\n"].concat());
    assert!(matches!(with_line(LINE_LIMIT).unwrap()[..], [Item::Event(_), Item::Damaged(3)]));
    assert!(
        with_line(LINE_LIMIT + 1)
            .unwrap_err()
            .to_string()
            .contains("line 3 is longer than the limit")
    );
}

/// A sample's JSON lines. None is ever rewritten: each is what users of a release have on their disks.
fn lines_of_sample(name: &str, has_clients: bool) -> String {
    let samples = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/capture/samples"));
    let (updates, replay) = replay(&samples.join(name)).unwrap();
    let notices = &replay.coverage.notices;
    assert_eq!(notices.len(), usize::from(!has_clients), "{notices:?}");
    assert!(notices.iter().all(|it| it.contains("clients were not observed")), "{notices:?}");
    let mut lines = Vec::new();
    for update in
        updates.iter().filter(|update| !matches!(update, Update::Progress(_) | Update::Finding(_)))
    {
        json::write_line(update, &mut lines).unwrap();
    }
    String::from_utf8(lines).unwrap()
}

#[test]
fn version_1_opens_whole() {
    insta::assert_snapshot!(lines_of_sample("version-1.jsonl", false));
}

#[test]
fn version_1_with_services_opens_whole() {
    insta::assert_snapshot!(lines_of_sample("version-1-supervised.jsonl", false));
}

#[test]
fn version_1_with_a_config_file_opens_whole() {
    insta::assert_snapshot!(lines_of_sample("version-1-configured.jsonl", true));
}
