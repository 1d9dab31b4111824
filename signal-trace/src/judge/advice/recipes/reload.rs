//! Surviving a reload.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust, Shell};

pub const RELOAD: &[Snippet] = &[
    snippet(
        Go,
        "Receive SIGHUP on a channel, and keep the old configuration on an error.",
        "\
hup := make(chan os.Signal, 1)
signal.Notify(hup, syscall.SIGHUP)
go func() {
    for range hup {
        if next, err := load(); err != nil {
            log.Print(\"reload failed: \", err)
        } else {
            config.Store(next)
        }
    }
}()",
    ),
    snippet(
        Rust,
        "Receive SIGHUP on a stream, and keep the old configuration on an error.",
        "\
let mut hup = signal(SignalKind::hangup())?;
tokio::spawn(async move {
    while hup.recv().await.is_some() {
        match load() {
            Ok(next) => *CONFIG.write().await = next,
            Err(error) => eprintln!(\"reload failed: {error}\"),
        }
    }
});",
    ),
    snippet(
        Python,
        "Handle SIGHUP, and let no exception out of the handler.",
        "\
def on_reload(signum, frame):
    global config
    try:
        config = load()
    except Exception:
        logging.exception(\"reload failed\")

signal.signal(signal.SIGHUP, on_reload)",
    ),
    snippet(
        Node,
        "Listen for SIGHUP, and catch what the reload throws.",
        "\
process.on('SIGHUP', () => {
  try { config = load(); } catch (error) { console.error(error); }
});",
    ),
    snippet(
        Jvm,
        "The JVM takes SIGHUP for a stop unless it is given a handler.",
        "\
sun.misc.Signal.handle(new sun.misc.Signal(\"HUP\"), signal -> {
    try { config = load(); } catch (Exception error) { error.printStackTrace(); }
});",
    ),
    snippet(
        Shell,
        "Trap SIGHUP, or exec the server so that it gets the signal itself. The signal makes a \
         wait fail, so under set -e add || true to each.",
        "trap 'load_config || echo \"reload failed\" >&2' HUP",
    ),
    snippet(
        C,
        "Call handle_reloads as main begins and reload_if_asked from the main loop, and keep the \
         old configuration on an error.",
        "\
static volatile sig_atomic_t reload_asked;

static void on_reload(int number) { reload_asked = 1; }

static void handle_reloads(void) {
    sigaction(SIGHUP, &(struct sigaction){ .sa_handler = on_reload }, NULL);
}

static void reload_if_asked(void) {
    if (!reload_asked) return;
    reload_asked = 0;
    struct config next;
    if (load(&next) == 0) config = next; else warnx(\"reload failed\");
}",
    ),
];
