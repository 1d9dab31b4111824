//! Waiting for something to happen.

use std::{
    env,
    fmt::Display,
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

/// Only a failing test waits this long, so it can be generous to a stalled or emulated machine.
static PATIENCE: LazyLock<Duration> =
    LazyLock::new(|| parse(&env::var("SIGNAL_TRACE_PATIENCE").unwrap_or("1m".into())));
const BRISK_POLL: Duration = Duration::from_millis(10);
const IDLE_POLL: Duration = Duration::from_millis(200);

/// The first value that `probe` gives, or a panic that names `what` never came.
#[track_caller]
pub fn eventually<T>(what: impl Display, probe: impl FnMut() -> Option<T>) -> T {
    patiently(probe).unwrap_or_else(|| panic!("gave up waiting for {what}"))
}

/// Returns once `condition` holds.
#[track_caller]
pub fn until(what: impl Display, mut condition: impl FnMut() -> bool) {
    eventually(what, || condition().then_some(()));
}

/// Lets time pass, where the gap itself is under test.
pub fn pause(duration: &str) {
    thread::sleep(parse(duration));
}

pub(crate) fn patiently<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        let last_chance = began.elapsed() > *PATIENCE;
        let found = probe();
        if found.is_some() || last_chance {
            return found;
        }
        // Under emulation, many tests that poll briskly would starve what they wait for.
        thread::sleep((began.elapsed() / 20).clamp(BRISK_POLL, IDLE_POLL));
    }
}

fn parse(duration: &str) -> Duration {
    humantime::parse_duration(duration).expect("a duration")
}
