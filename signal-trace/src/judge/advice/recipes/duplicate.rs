//! Sitting out a request that comes twice.
//!
//! The snippets wait 200 ms. That outlasts a duplicate, and is over before `check` sends its third signal.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust, Shell};

pub const DUPLICATE: &[Snippet] = &[
    snippet(
        Go,
        "Exit only on a signal that comes 200 ms or more after the first.",
        "\
signals := make(chan os.Signal, 2)
signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
<-signals
go func() {
    for asked := time.Now(); time.Since(asked) < 200*time.Millisecond; {
        <-signals
    }
    os.Exit(3)
}()
drain()",
    ),
    snippet(
        Rust,
        "Exit only on a signal that comes 200 ms or more after the first.",
        "\
let asked = Instant::now();
let repeat = async {
    while asked.elapsed() < Duration::from_millis(200) {
        tokio::select! { _ = term.recv() => {}, _ = int.recv() => {} }
    }
};
tokio::select! {
    result = drain(listener, connections) => result?,
    () = repeat => std::process::exit(3),
}",
    ),
    snippet(
        Python,
        "Keep the handler, and exit only on a signal that comes 200 ms or more after the first.",
        "\
stopping = threading.Event()
asked = None

def on_stop(signum, frame):
    global asked
    if asked is None:
        asked = time.monotonic()
        stopping.set()
    elif time.monotonic() - asked >= 0.2:
        os._exit(3)

signal.signal(signal.SIGTERM, on_stop)
signal.signal(signal.SIGINT, on_stop)",
    ),
    snippet(
        Node,
        "Keep the listener, and exit only on a signal that comes 200 ms or more after the first.",
        "\
let asked;
function onStop() {
  if (asked === undefined) {
    asked = performance.now();
    drain();
  } else if (performance.now() - asked >= 200) {
    process.exit(3);
  }
}
process.on('SIGTERM', onStop).on('SIGINT', onStop);",
    ),
    snippet(
        Jvm,
        "Halt only on a signal that comes 200 ms or more after the first, and drain at the end of \
         main.",
        "\
var asked = new CompletableFuture<Long>();
for (var name : List.of(\"TERM\", \"INT\")) {
    sun.misc.Signal.handle(new sun.misc.Signal(name), signal -> {
        asked.complete(System.nanoTime());
        if (System.nanoTime() - asked.join() >= 200_000_000) Runtime.getRuntime().halt(3);
    });
}
asked.join();
drain();
System.exit(0);",
    ),
    snippet(
        Shell,
        "Ignore further signals for the first 200 ms, and exit on any after that.",
        "\
on_stop() {
  trap '' TERM INT
  sleep 0.2
  trap 'exit 3' TERM INT
  drain & wait \"$!\"
  exit 0
}
trap on_stop TERM INT",
    ),
    snippet(
        C,
        "Drop SA_RESETHAND, and exit only on a signal that comes 200 ms or more after the first.",
        "\
static volatile sig_atomic_t stopping;

static void on_stop(int number) {
    static double asked;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    double now = clock.tv_sec + clock.tv_nsec / 1e9;
    if (!stopping) asked = now;
    if (now - asked >= 0.2) _exit(3);
    stopping = 1;
}",
    ),
];
