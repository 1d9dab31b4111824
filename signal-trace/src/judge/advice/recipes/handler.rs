//! Handling the stop signal.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust, Shell};

pub const HANDLER: &[Snippet] = &[
    snippet(
        Go,
        "Wait in main for either signal, then drain, and exit on a second one.",
        "\
signals := make(chan os.Signal, 2)
signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
go server.Serve(listener)
<-signals
go func() { <-signals; os.Exit(3) }()
server.Shutdown(context.Background())",
    ),
    snippet(
        Rust,
        "Wait for SIGTERM too, since ctrl_c() is SIGINT alone. Then drain, and exit on a second \
         signal.",
        "\
let mut term = signal(SignalKind::terminate())?;
let mut int = signal(SignalKind::interrupt())?;
tokio::select! {
    result = accept(&listener, &mut connections) => result?,
    _ = term.recv() => {}
    _ = int.recv() => {}
}
tokio::select! {
    result = drain(listener, connections) => result?,
    _ = term.recv() => std::process::exit(3),
    _ = int.recv() => std::process::exit(3),
}",
    ),
    snippet(
        Python,
        "Register a handler: SIGTERM raises no exception and runs no finally block.",
        "\
stopping = threading.Event()

def on_stop(signum, frame):
    if stopping.is_set():
        os._exit(3)
    stopping.set()

signal.signal(signal.SIGTERM, on_stop)
signal.signal(signal.SIGINT, on_stop)
threading.Thread(target=server.serve_forever, daemon=True).start()
stopping.wait()
drain()",
    ),
    snippet(
        Node,
        "Add a listener that closes the server, and exits on a second signal.",
        "\
let stopping = false;
function onStop() {
  if (stopping) process.exit(3);
  stopping = true;
  server.close(() => process.exit(0));
}
process.on('SIGTERM', onStop).on('SIGINT', onStop);",
    ),
    snippet(
        Jvm,
        "Run without -Xrs, and end main by waiting for the signal and draining. A shutdown hook \
         drains too, but swallows a second signal.",
        "\
var stopping = new CountDownLatch(1);
for (var name : List.of(\"TERM\", \"INT\")) {
    sun.misc.Signal.handle(new sun.misc.Signal(name), signal -> {
        if (stopping.getCount() == 0) Runtime.getRuntime().halt(3);
        stopping.countDown();
    });
}
stopping.await();
drain();
System.exit(0);",
    ),
    snippet(
        Shell,
        "If the script only starts a server, exec that. Otherwise set a trap, and run long \
         commands in the background and wait for them.",
        "\
on_stop() {
  trap 'exit 3' TERM INT
  drain & wait \"$!\"
  exit 0
}
trap on_stop TERM INT",
    ),
    snippet(
        C,
        "As main begins, install a handler that sets a flag, and drain once the main loop sees \
         that. The signal makes accept and poll fail with EINTR.",
        "\
static volatile sig_atomic_t stopping;

static void on_stop(int number) {
    if (stopping) _exit(3);
    stopping = 1;
}

static void handle_stops(void) {
    struct sigaction action = { .sa_handler = on_stop };
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
}",
    ),
];
