//! Bounding the whole drain, and letting it begin.

use super::{Snippet, snippet};
use crate::model::Runtime::{C, Go, Jvm, Node, Python, Rust, Shell};

pub const BUDGET: &[Snippet] = &[
    snippet(
        Go,
        "Start a timer as the drain begins, with a budget below the grace. A deadline on Shutdown \
         alone does not bound what comes after it.",
        "time.AfterFunc(budget, func() { os.Exit(4) })",
    ),
    snippet(
        Rust,
        "Start a timer thread as the drain begins, with a budget below the grace. Unlike a tokio \
         timeout, it also bounds blocking code.",
        "\
std::thread::spawn(move || {
    std::thread::sleep(budget);
    std::process::exit(4);
});",
    ),
    snippet(
        Python,
        "Start faulthandler's timer as the drain begins, with a budget in seconds below the grace. \
         It prints every thread's stack, and exits 1.",
        "faulthandler.dump_traceback_later(budget, exit=True)",
    ),
    snippet(
        Node,
        "Start a timer as the drain begins, with a budget in seconds below the grace. It cannot \
         fire while synchronous code holds the event loop.",
        "setTimeout(() => process.exit(4), budget * 1000).unref();",
    ),
    snippet(
        Jvm,
        "Start a timer as the drain begins, with a budget in seconds below the grace. It halts, \
         because System.exit would wait for the shutdown hooks.",
        "\
CompletableFuture.delayedExecutor(budget, TimeUnit.SECONDS, Runnable::run)
    .execute(() -> Runtime.getRuntime().halt(4));",
    ),
    snippet(
        Shell,
        "Put the whole drain in a script, and run that under timeout, with a budget in seconds \
         below the grace. Leave a second more for the SIGKILL that follows.",
        "\
on_stop() {
  trap 'exit 3' TERM INT
  timeout -k 1 \"$budget\" ./drain &
  wait \"$!\" || exit 4
  exit 0
}
trap on_stop TERM INT",
    ),
    snippet(
        C,
        "As the drain begins, set an alarm whose handler exits, with a budget below the grace.",
        "\
static void on_alarm(int number) { _exit(4); }

static void limit_drain(unsigned budget_seconds) {
    signal(SIGALRM, on_alarm);
    alarm(budget_seconds);
}",
    ),
];

/// For a script whose trap waits for a foreground command.
pub const DEFERRED_TRAP: &[Snippet] = &[snippet(
    Shell,
    "Have the trap kill a command that must not outlive the script, before it waits for that. Run \
     each long command in the background and wait for it: no trap runs during a foreground \
     command, but a signal ends a wait.",
    "\
sleep 60 &
wait \"$!\" || true",
)];

/// For a Python program whose handler may not have run.
pub const FREE_MAIN_THREAD: &[Snippet] = &[snippet(
    Python,
    "Python runs handlers on the main thread, and not during a C call that blocks. Move the work \
     to another thread, and give the drain a budget in seconds below the grace; faulthandler's \
     timer prints every thread's stack, and exits 1.",
    "\
threading.Thread(target=work, daemon=True).start()
stopping.wait()  # The signal handler sets this event.
faulthandler.dump_traceback_later(budget, exit=True)
drain()",
)];

/// For a forked child that kept its parent's handler. A child is never PID 1, so the default action ends it.
pub const FORKED_CHILD: &[Snippet] = &[
    snippet(
        Python,
        "Before starting any child, have each one drop its parent's handlers. A child with work \
         to finish then installs its own.",
        "\
def drop_handlers():
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_DFL)

os.register_at_fork(after_in_child=drop_handlers)",
    ),
    snippet(
        C,
        "Have the child drop its parent's handlers just after fork. A child with work to finish \
         then installs its own.",
        "\
signal(SIGTERM, SIG_DFL);
signal(SIGINT, SIG_DFL);",
    ),
];
