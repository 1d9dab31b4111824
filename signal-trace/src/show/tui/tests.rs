//! The TUI whole: the engine's updates and keys in, screens out.

use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use insta::assert_snapshot;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use ratatui::{Terminal, backend::TestBackend, style::Color};

use super::{app::App, history, keys::Request, theme::Theme, view};
use crate::{
    judge::{
        Policy,
        episodes::tests::{crowd, stack},
        tests::{
            arbitrary,
            script::{Script, child, died_of, from, judge, ms, process, relayed, systemd},
        },
    },
    model::{
        Disposition, Exit, Observation, Process, Program, Runtime, Sample, Signal, SignalSet,
        ThreadState, Threads, Update, interpreter, is_printable,
    },
};

const NOW: u64 = 154_100;
const PLAIN: Theme = Theme { color: true, ascii: false };

fn evening() -> Script {
    let (nginx, gunicorn, api, cron) = (
        process(911, "nginx"),
        process(2214, "gunicorn"),
        process(3980, "api"),
        process(4100, "sleep"),
    );
    let queued = Process { ns_pid: Some(7), ..process(4211, "queued") };
    let stuck = Sample {
        caught: SignalSet::ALL,
        program: Some(Program {
            runtime: Some(Runtime::Go),
            ..interpreter::program(b"queued", b"", false)
        }),
        threads: vec![Threads {
            state: ThreadState::Sleeping,
            wait: Some("futex_wait".into()),
            count: 6,
        }],
        listening: vec!["0.0.0.0:8080".into()],
        connections: Some(2),
        ..Sample::default()
    };
    let script = Script::new()
        .term(1_000, systemd(), &nginx)
        .exit(1_200, &nginx, Exit::Code(0))
        .term(20_000, systemd(), &gunicorn)
        .exit(46_200, &gunicorn, Exit::Code(0))
        .term(90_000, systemd(), &api)
        .kill(120_001, systemd(), &api)
        .send(125_000, Signal::TERM, from(&process(4099, "timeout")), &cron, Disposition::Default)
        .exit(125_001, &cron, died_of(Signal::TERM))
        .term(131_000, systemd(), &queued)
        .term(140_412, from(&Process { uid: 1000, ..process(5102, "kill") }), &queued)
        .sample(152_000, &queued, stuck);
    (2215..2219).fold(script, |script, pid| {
        let worker = Process { forked: true, ..child(&gunicorn, pid, "gunicorn") };
        script.term(20_001, relayed(&gunicorn, 20_000), &worker).exit(
            u64::from(pid) * 10,
            &worker,
            Exit::Code(0),
        )
    })
}

fn app(theme: Theme, updates: Vec<Update>) -> App {
    let mut app = App::new(theme, TimeZone::UTC);
    app.users = [(0, "root".into()), (1000, "deploy".into())].into_iter().collect();
    app.apply(updates);
    app.set_state(super::source::State::Live(ms(NOW)));
    app
}

fn showing(script: Script) -> App {
    let policy = Policy { grace: Some(Duration::from_secs(30)), ..Policy::default() };
    app(PLAIN, script.run(policy, NOW, Observation::Tick))
}

fn draw(app: &mut App, width: u16, height: u16) -> TestBackend {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| view::draw(frame, app)).unwrap();
    terminal.backend().clone()
}

/// Types with a frame after each key, as the real loop does. `>` is Right and `~` is Escape.
fn press(app: &mut App, keys: &str) {
    for key in keys.chars() {
        draw(app, 80, 24);
        let code = match key {
            '\n' => KeyCode::Enter,
            '>' => KeyCode::Right,
            '~' => KeyCode::Esc,
            key => KeyCode::Char(key),
        };
        assert_eq!(app.press(code.into()), None);
    }
    draw(app, 80, 24);
}

fn after(keys: &str, width: u16, height: u16) -> TestBackend {
    let mut app = showing(evening());
    press(&mut app, keys);
    draw(&mut app, width, height)
}

fn selected(app: &App) -> String {
    app.selected_stop().unwrap().verdict.process.to_string()
}

#[test]
fn screens() {
    assert_snapshot!("stops_80x24", after("", 80, 24));
    assert_snapshot!("stops_120x32", after("", 120, 32));
    assert_snapshot!("stops_250x70", after("", 250, 70));
    assert_snapshot!("workers", after("jjj>", 80, 24));
    assert_snapshot!("detail", after("\n", 80, 24));
    assert_snapshot!("detail_scrolled", after("\nG", 80, 24));
    assert_snapshot!("signals", after("2", 80, 24));
    assert_snapshot!("help", after("?", 80, 24));
    assert_snapshot!("filter", after("f/OVERRUN", 80, 24));
    assert_snapshot!("empty", draw(&mut showing(Script::new()), 80, 24));
}

#[test]
fn a_shows_a_stop_among_its_neighbours() {
    let mut app = showing(stack("worker"));
    assert_snapshot!("one_of", draw(&mut app, 80, 24));
    press(&mut app, "a");
    assert_snapshot!("axis", draw(&mut app, 80, 24));
    let visited = ["g", "j", "n", "j\n~"].map(|keys| {
        press(&mut app, keys);
        selected(&app)
    });
    assert_eq!(visited, ["supervisord (100)", "web (101)", "worker (103)", "db (104)"]);
    press(&mut app, "~");
    assert!(draw(&mut app, 80, 24).to_string().contains("DRAIN / GRACE"));

    let mut app = showing(evening());
    press(&mut app, "a");
    assert!(draw(&mut app, 80, 24).to_string().contains("Nothing shows that this stop was part"));
}

#[test]
fn the_axis_scrolls_and_grows_with_the_clock() {
    let mut script = crowd(499);
    script.0.retain(|event| event.at < ms(40_000));
    let mut app = app(PLAIN, script.run(Policy::default(), 40_000, Observation::Tick));
    app.set_state(super::source::State::Live(ms(45_000)));
    press(&mut app, "aG");
    assert_snapshot!("axis_live", draw(&mut app, 80, 24));
    app.set_state(super::source::State::Live(ms(50_000)));
    assert!(draw(&mut app, 80, 24).to_string().contains("251 stops in 50s so far"));
}

#[test]
fn a_command_has_its_output_shown() {
    let mut app = showing(Script::new());
    app.has_command = true;
    app.add_output(vec!["listening on :8080".into(), "GET /slow".into()]);
    assert_snapshot!("command", draw(&mut app, 80, 24));
    press(&mut app, "3/slow\n");
    let screen = draw(&mut app, 80, 24).to_string();
    assert!(screen.contains("GET /slow") && !screen.contains("listening"), "{screen}");
}

#[test]
fn ascii_and_no_colour_lose_no_cue() {
    let mut app = showing(evening());
    app.theme = Theme { color: false, ascii: true };
    assert_snapshot!("ascii", draw(&mut app, 80, 24));
    for keys in ["", "jjj>", "\n", "~2", "?"] {
        press(&mut app, keys);
        let screen = draw(&mut app, 80, 24);
        assert!(
            screen
                .buffer()
                .content
                .iter()
                .all(|cell| cell.symbol().is_ascii() && cell.fg == Color::Reset)
        );
        assert_eq!(screen.to_string().replace("? help", "").find('?'), None, "{screen}");
    }
}

#[test]
fn the_selection_stays_put_while_rows_arrive() {
    let mut app = showing(evening());
    press(&mut app, "jj");
    let flood = (5000..5100)
        .fold(evening(), |script, pid| script.kill(150_000, systemd(), &process(pid, "helper")));
    app.apply(flood.run(Policy::default(), NOW, Observation::Tick));
    assert!(draw(&mut app, 80, 24).to_string().contains("▌✖ 14:01:30 api"));
}

#[test]
fn n_walks_the_findings_and_wraps() {
    let mut app = showing(evening());
    let visited = ["n", "n", "n", "N"].map(|key| {
        press(&mut app, key);
        selected(&app)
    });
    assert_eq!(visited, ["api (3980)", "gunicorn (2214)", "queued (4211)", "gunicorn (2214)"]);
}

#[test]
fn a_pause_holds_the_screen_and_misses_nothing() {
    let mut app = showing(Script::new());
    press(&mut app, " ");
    app.apply(evening().run(Policy::default(), NOW, Observation::Tick));
    assert!(draw(&mut app, 80, 24).to_string().contains("No stops yet"));
    press(&mut app, " ");
    assert_eq!(selected(&app), "queued (4211)");
}

#[test]
fn a_full_history_forgets_healthy_stops_first() {
    let flood = (10_000..)
        .take(history::STOPS + 50)
        .fold(evening(), |script, pid| script.kill(150_000, systemd(), &process(pid, "helper")));
    let mut app = showing(flood);
    assert_eq!(
        (app.live.stops.len(), app.live.signals.len()),
        (history::STOPS + 1, history::SIGNALS)
    );
    press(&mut app, "fG");
    assert_eq!(selected(&app), "gunicorn (2214)");
}

#[test]
fn a_history_full_of_bad_stops_still_shows_a_new_healthy_one() {
    let stop = |script: Script, at, process: Process, code| {
        script.term(at, systemd(), &process).exit(at + 100, &process, Exit::Code(code))
    };
    let storm = (10_000..)
        .take(history::STOPS)
        .fold(Script::new(), |script, pid| stop(script, 1_000, process(pid, "broken"), 1));
    let mut app = showing(stop(storm, 60_000, process(7, "fixed"), 0));
    assert_eq!(app.live.stops.len(), history::STOPS);
    press(&mut app, "g");
    assert_eq!(selected(&app), "fixed (7)");
}

#[test]
fn q_is_a_letter_in_a_filter_and_ctrl_c_is_not() {
    let mut app = showing(evening());
    press(&mut app, "/q");
    assert_eq!(
        app.press(KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL)),
        Some(Request::Interrupt)
    );
    press(&mut app, "\n");
    assert_eq!(app.press(KeyCode::Char('q').into()), Some(Request::Quit));
}

proptest! {
    #![proptest_config(arbitrary::seeded(100))]

    #[test]
    fn the_axis_draws_only_text(
        name in "\\PC{0,40}\x1b?",
        keys in "a[jkgGnNf1 ?a\n~]{0,4}",
        width in 0..260_u16,
        height in 0..40_u16,
    ) {
        let mut app = showing(stack(&name));
        press(&mut app, &keys);
        let screen = draw(&mut app, width, height);
        prop_assert!(screen.buffer().content.iter().flat_map(|cell| cell.symbol().chars()).all(is_printable));
    }

    #[test]
    fn any_keys_at_any_size_draw_only_text(
        events in arbitrary::events(),
        keys in "[jkgGnNfhl12 /?a\n>~]{0,12}",
        width in 0..260_u16,
        height in 0..40_u16,
    ) {
        let mut app = app(PLAIN, judge(Policy::default(), events));
        press(&mut app, &keys);
        let screen = draw(&mut app, width, height);
        prop_assert!(screen.buffer().content.iter().flat_map(|cell| cell.symbol().chars()).all(is_printable));
    }
}
