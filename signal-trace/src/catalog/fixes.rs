//! Fixes in each runtime's own terms. Several findings share a set.

use super::Fix;
use crate::model::Runtime::{self, C, Go, Jvm, Node, Python, Rust, Shell};

const fn fix(runtime: Runtime, text: &'static str, code: &'static str) -> Fix {
    Fix { runtime, text, code }
}

pub(super) const REPEAT: &[Fix] = &[
    fix(
        Go,
        "Call stop() as soon as the drain begins; deferring it is too late.",
        "ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)\n<-ctx.Done()\nstop()\ndrain()",
    ),
    fix(
        Rust,
        "The handler stays installed, so race the drain against the next signal.",
        "let mut term = signal(SignalKind::terminate())?;\nterm.recv().await;\ntokio::select! {\n    () = drain() => {}\n    _ = term.recv() => std::process::exit(3),\n}",
    ),
    fix(
        Python,
        "Restore the default action in the handler.",
        "def on_stop(signum, frame):\n    signal.signal(signal.SIGTERM, signal.SIG_DFL)\n    signal.signal(signal.SIGINT, signal.SIG_DFL)\n    stopping.set()",
    ),
    fix(
        Node,
        "Listen with once(), so that the next signal finds no listener and kills.",
        "process.once('SIGTERM', () => server.close());",
    ),
    fix(
        Jvm,
        "Signals do nothing while shutdown hooks run, so drain from a handler that halts on the next one.",
        "var stopping = new AtomicBoolean();\nsun.misc.Signal.handle(new sun.misc.Signal(\"TERM\"), signal -> {\n    if (stopping.getAndSet(true)) Runtime.getRuntime().halt(3);\n    drain();\n    System.exit(0);\n});",
    ),
    fix(
        Shell,
        "Reset the trap as its first command.",
        "trap 'trap - TERM INT; drain; exit 0' TERM INT",
    ),
    fix(
        C,
        "Install the handler with SA_RESETHAND. As PID 1, call _exit on the second signal instead.",
        "struct sigaction action = { .sa_handler = on_stop, .sa_flags = SA_RESETHAND };\nsigaction(SIGTERM, &action, NULL);",
    ),
];

pub(super) const HANDLER: &[Fix] = &[
    fix(
        Go,
        "Wait on signal.NotifyContext, then shut the server down.",
        "ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)\n<-ctx.Done()\nstop()\nserver.Shutdown(context.Background())",
    ),
    fix(
        Rust,
        "Wait for SIGTERM too; ctrl_c() is SIGINT alone.",
        "let mut term = signal(SignalKind::terminate())?;\ntokio::select! {\n    _ = term.recv() => {}\n    _ = tokio::signal::ctrl_c() => {}\n}",
    ),
    fix(
        Python,
        "Register a handler; SIGTERM raises no exception and runs no finally block.",
        "signal.signal(signal.SIGTERM, lambda signum, frame: stopping.set())",
    ),
    fix(
        Node,
        "Add a listener that closes the server.",
        "process.once('SIGTERM', () => server.close());",
    ),
    fix(
        Jvm,
        "Drain in a shutdown hook, and do not start the JVM with -Xrs.",
        "Runtime.getRuntime().addShutdownHook(new Thread(() -> drain()));",
    ),
    fix(
        Shell,
        "End the script with exec, so that the server gets the signal itself.",
        "exec ./server \"$@\"",
    ),
    fix(
        C,
        "Install a handler that sets a flag for the main loop.",
        "static volatile sig_atomic_t stopping;\nstatic void on_stop(int number) { stopping = 1; }\n\nstruct sigaction action = { .sa_handler = on_stop, .sa_flags = SA_RESETHAND };\nsigaction(SIGTERM, &action, NULL);",
    ),
];

pub(super) const UNBLOCK: &[Fix] = &[
    fix(
        Rust,
        "If it is not stopped or frozen, clear the inherited mask before any thread starts.",
        "nix::sys::signal::SigSet::empty().thread_set_mask()?;",
    ),
    fix(
        Python,
        "If it is not stopped or frozen, clear the inherited mask before any thread starts.",
        "signal.pthread_sigmask(signal.SIG_SETMASK, [])",
    ),
    fix(
        C,
        "If it is not stopped or frozen, clear the inherited mask, or keep a thread in sigwait.",
        "sigset_t none;\nsigemptyset(&none);\nsigprocmask(SIG_SETMASK, &none, NULL);",
    ),
];

pub(super) const BUDGET: &[Fix] = &[
    fix(
        Go,
        "Give Shutdown a context that expires before the grace does.",
        "ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)\ndefer cancel()\nif server.Shutdown(ctx) != nil {\n    os.Exit(4)\n}",
    ),
    fix(
        Rust,
        "Put the drain under a timeout shorter than the grace.",
        "if tokio::time::timeout(Duration::from_secs(20), drain()).await.is_err() {\n    std::process::exit(4);\n}",
    ),
    fix(
        Python,
        "Start a timer, shorter than the grace, as the drain begins.",
        "timer = threading.Timer(20, os._exit, [4])\ntimer.daemon = True\ntimer.start()",
    ),
    fix(
        Node,
        "Close idle connections, and set a timer shorter than the grace.",
        "server.close();\nserver.closeIdleConnections();\nsetTimeout(() => process.exit(4), 20_000).unref();",
    ),
    fix(
        Jvm,
        "Wait for the workers for less than the grace, then halt.",
        "executor.shutdown();\nif (!executor.awaitTermination(20, TimeUnit.SECONDS)) Runtime.getRuntime().halt(4);",
    ),
    fix(
        Shell,
        "Run long commands in the background and wait: a trap runs only between foreground commands.",
        "trap 'kill \"$child\"; timeout 20 ./clean-up || exit 4; exit 0' TERM\n./job & child=$!\nwait \"$child\"",
    ),
    fix(
        C,
        "Set an alarm, shorter than the grace, as the drain begins.",
        "static void on_alarm(int number) { _exit(4); }\n\nsignal(SIGALRM, on_alarm);\nalarm(20);",
    ),
];

pub(super) const FORWARD: &[Fix] = &[
    fix(
        Go,
        "Signal the child and wait for it. Deploy the built binary, not `go run`.",
        "<-ctx.Done()\ncmd.Process.Signal(syscall.SIGTERM)\ncmd.Wait()",
    ),
    fix(
        Rust,
        "Exec the child, or send it SIGTERM and wait; Child::kill sends SIGKILL.",
        "use std::os::unix::process::CommandExt;\nlet error = Command::new(\"./server\").exec();",
    ),
    fix(
        Python,
        "Exec the child, or pass the signal on and wait for it.",
        "child = subprocess.Popen([\"./server\"])\nsignal.signal(signal.SIGTERM, lambda signum, frame: child.terminate())\nsys.exit(child.wait())",
    ),
    fix(
        Node,
        "Start node itself, not `npm start`. A launcher must pass the signal on and wait.",
        "process.on('SIGTERM', () => child.kill('SIGTERM'));\nchild.on('exit', (code) => process.exit(code ?? 1));",
    ),
    fix(
        Jvm,
        "Stop the child from a shutdown hook, and wait for it.",
        "Runtime.getRuntime().addShutdownHook(new Thread(() -> {\n    child.destroy();\n    child.onExit().join();\n}));",
    ),
    fix(
        Shell,
        "End the script with exec. In a Dockerfile, write CMD as a JSON array.",
        "exec ./server \"$@\"",
    ),
    fix(
        C,
        "Exec the child, or pass the signal on and wait for it.",
        "kill(child, SIGTERM);\nwhile (waitpid(child, &status, 0) < 0 && errno == EINTR) {}",
    ),
];

pub(super) const DUPLICATE: &[Fix] = &[
    fix(
        Go,
        "Call stop() half a second into the drain, once any duplicate has passed.",
        "<-ctx.Done()\ntime.AfterFunc(500*time.Millisecond, stop)",
    ),
    fix(
        Rust,
        "Abort only on a signal that comes more than half a second after the first.",
        "let asked = Instant::now();\nwhile term.recv().await.is_some() && asked.elapsed() < Duration::from_millis(500) {}\nstd::process::exit(3);",
    ),
    fix(
        Python,
        "Keep the handler, and abort only on a signal more than half a second after the first.",
        "def on_stop(signum, frame):\n    global asked\n    asked = asked or time.monotonic()\n    if time.monotonic() - asked > 0.5:\n        os._exit(3)\n    stopping.set()",
    ),
    fix(
        Node,
        "Keep a listener for the first half second of the drain.",
        "process.once('SIGTERM', () => server.close());\nprocess.on('SIGTERM', function hold() {\n  setTimeout(() => process.off('SIGTERM', hold), 500).unref();\n});",
    ),
    fix(
        Jvm,
        "Halt only on a signal that comes more than half a second after the first.",
        "if (System.nanoTime() - asked > 500_000_000) Runtime.getRuntime().halt(3);",
    ),
    fix(
        Shell,
        "Ignore the signal for the first half second of the drain.",
        "trap 'trap \"\" TERM; sleep 0.5; trap - TERM; drain; exit 0' TERM",
    ),
    fix(
        C,
        "Drop SA_RESETHAND, and restore the default half a second into the drain.",
        "if (seconds_since(asked) > 0.5) signal(SIGTERM, SIG_DFL);",
    ),
];

pub(super) const RELOAD: &[Fix] = &[
    fix(
        Go,
        "Receive SIGHUP on a channel, and keep the old configuration on an error.",
        "hup := make(chan os.Signal, 1)\nsignal.Notify(hup, syscall.SIGHUP)\nfor range hup {\n    if next, err := load(); err != nil {\n        log.Print(err)\n    } else {\n        config.Store(next)\n    }\n}",
    ),
    fix(
        Rust,
        "Receive SIGHUP on a stream, and keep the old configuration on an error.",
        "let mut hup = signal(SignalKind::hangup())?;\nwhile hup.recv().await.is_some() {\n    match load() {\n        Ok(next) => *config.write().await = next,\n        Err(error) => eprintln!(\"reload failed: {error}\"),\n    }\n}",
    ),
    fix(
        Python,
        "Handle SIGHUP, and let no exception out of the handler.",
        "def on_reload(signum, frame):\n    global config\n    try:\n        config = load()\n    except Exception:\n        logging.exception(\"reload failed\")\n\nsignal.signal(signal.SIGHUP, on_reload)",
    ),
    fix(
        Node,
        "Listen for SIGHUP, and catch what the reload throws.",
        "process.on('SIGHUP', () => {\n  try { config = load(); } catch (error) { console.error(error); }\n});",
    ),
    fix(
        Jvm,
        "The JVM takes SIGHUP for a stop unless it is given a handler.",
        "sun.misc.Signal.handle(new sun.misc.Signal(\"HUP\"), signal -> {\n    try { config = load(); } catch (Exception error) { error.printStackTrace(); }\n});",
    ),
    fix(
        Shell,
        "Trap SIGHUP, or exec the server so that it gets the signal itself.",
        "trap 'load_config || echo \"reload failed\" >&2' HUP",
    ),
    fix(
        C,
        "Set a flag in a SIGHUP handler, and reload from the main loop.",
        "static volatile sig_atomic_t reload;\nstatic void on_reload(int number) { reload = 1; }\n\nstruct sigaction action = { .sa_handler = on_reload };\nsigaction(SIGHUP, &action, NULL);",
    ),
];

pub(super) const CLEAN_EXIT: &[Fix] = &[
    fix(
        Go,
        "If the drain finished, exit 0: http.ErrServerClosed and context.Canceled are no failures.",
        "if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {\n    log.Fatal(err)\n}",
    ),
    fix(
        Rust,
        "If the drain finished, return Ok from main: a closed channel or a cancelled task is no failure.",
        "",
    ),
    fix(
        Python,
        "If the drain finished, exit 0: catch the CancelledError or KeyboardInterrupt that stopping raises.",
        "with contextlib.suppress(asyncio.CancelledError):\n    asyncio.run(main())",
    ),
    fix(
        Node,
        "If the drain finished, exit 0: look for a promise that is rejected as connections close.",
        "",
    ),
    fix(Jvm, "If the drain finished, exit 0 or let the JVM exit 143 after its hooks.", ""),
    fix(
        Shell,
        "End the trap with exit 0; under set -e, any failing command in it sets the status.",
        "trap 'clean_up || true; exit 0' TERM",
    ),
    fix(
        C,
        "If the drain finished, exit 0: EINTR from accept or poll is how the signal arrives, and no failure.",
        "",
    ),
];

pub(super) const STOP_LISTENING: &[Fix] = &[
    fix(Go, "Call server.Shutdown first: it closes the listeners, then waits.", ""),
    fix(Rust, "Drop the listener before waiting for the connections.", ""),
    fix(Python, "Close the listening socket before waiting; shutdown() alone leaves it open.", ""),
    fix(Node, "Call server.close() first, then wait for its callback.", ""),
    fix(Jvm, "Close the ServerSocket before waiting for the workers.", ""),
    fix(C, "Close the listening descriptor first, in every process that inherited it.", ""),
];

pub(super) const FINISH_WORK: &[Fix] = &[
    fix(
        Go,
        "Wait for Shutdown to return: ListenAndServe returns as soon as it is called.",
        "go server.ListenAndServe()\n<-ctx.Done()\nserver.Shutdown(context.Background())",
    ),
    fix(
        Rust,
        "Keep the connections' tasks in a JoinSet and wait for them: returning from main cancels them.",
        "drop(listener);\nwhile connections.join_next().await.is_some() {}",
    ),
    fix(
        Python,
        "Join the request threads: daemon threads die with the interpreter.",
        "server.daemon_threads = False\nserver.shutdown()\nserver.server_close()",
    ),
    fix(
        Node,
        "Let server.close() finish, and do not call process.exit() before it has.",
        "server.close();",
    ),
    fix(
        Jvm,
        "Wait for the workers in the handler or hook: the JVM halts when that returns.",
        "executor.shutdown();\nexecutor.awaitTermination(20, TimeUnit.SECONDS);",
    ),
    fix(
        Shell,
        "Wait for the server after passing the signal on, or exec it.",
        "exec ./server \"$@\"",
    ),
    fix(C, "Close the listener, then join the workers before returning from main.", ""),
];
