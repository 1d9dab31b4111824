//! What frames mean: whose code they are in, and what the standard library's wait for.

use std::path::Path;

use crate::model::{Frame, Origin, Wait};

const LOCK: Wait = Wait::Lock { holder: None };

/// A file of the standard library, those of its functions that block, and what for.
const WAITS: &[(&str, &[&str], Wait)] = &[
    ("/threading.py", &["_shutdown"], Wait::NonDaemonThreads),
    ("/threading.py", &["join", "_wait_for_tstate_lock"], Wait::Thread),
    ("/threading.py", &["wait", "wait_for"], Wait::Condition),
    ("/threading.py", &["acquire", "__enter__", "_acquire_restore"], LOCK),
    ("/queue.py", &["get", "put", "join"], Wait::Queue),
    ("/subprocess.py", &["wait", "_wait"], Wait::Child { children: Vec::new() }),
    ("/logging/__init__.py", &["acquire"], LOCK),
    ("/concurrent/futures/thread.py", &["_python_exit"], Wait::NonDaemonThreads),
    ("/concurrent/futures/process.py", &["_python_exit"], Wait::NonDaemonThreads),
    (
        "/concurrent/futures/_base.py",
        &["result", "exception", "wait", "as_completed"],
        Wait::Future,
    ),
    ("/asyncio/locks.py", &["acquire"], LOCK),
    ("/asyncio/locks.py", &["wait"], Wait::Condition),
    ("/asyncio/queues.py", &["get", "put", "join"], Wait::Queue),
    ("/asyncio/tasks.py", &["sleep"], Wait::Time),
];

pub fn frame(function: &str, file: &str, line: Option<u32>, minor: u8) -> Frame {
    let origin = origin(file, minor);
    Frame {
        function: function.into(),
        file: Some(file.into()),
        line: line.filter(|&it| it > 0),
        origin,
    }
}

fn origin(file: &str, minor: u8) -> Origin {
    let is_standard = |(parent, name): (&str, &str)| {
        let version = name.strip_prefix("python3").filter(|_| matches!(parent, "lib" | "lib64"));
        let version = version.map(|it| it.trim_start_matches('.').trim_end_matches(".zip"));
        version.is_some_and(|it| it.parse() == Ok(minor))
    };
    let names = file.split('/');
    if names.clone().any(|name| matches!(name, "site-packages" | "dist-packages")) {
        Origin::Library
    } else if file.starts_with("<frozen ") || names.clone().zip(names.skip(1)).any(is_standard) {
        Origin::Runtime
    } else {
        Origin::Own
    }
}

/// A console script, such as `bin/gunicorn`, only calls into a package. A script of the user's own
/// may be in `bin` as well, and keeps the line at which it waits.
pub fn mark_launcher(frames: &mut [Frame]) {
    let [.., callee, outermost] = frames else { return };
    let path = Path::new(file(outermost));
    let is_in_bin = path.parent().is_some_and(|it| it.ends_with("bin"));
    if is_in_bin
        && path.extension().is_none_or(|it| it != "py")
        && outermost.function.raw() == "<module>"
        && callee.origin != Origin::Runtime
        && callee.file != outermost.file
    {
        outermost.origin = Origin::Library;
    }
}

/// One wait is built from another, as a queue's is from a condition's, so the outermost counts.
pub fn wait(frames: &[Frame]) -> Option<Wait> {
    let of = |frame| {
        let mut rows = WAITS.iter();
        rows.find(|(file, functions, _)| is(frame, file, functions)).map(|(.., wait)| wait)
    };
    frames.iter().map_while(of).last().cloned()
}

/// The loop of a `ThreadPoolExecutor`'s thread.
pub fn is_pool_worker(frame: &Frame) -> bool {
    is(frame, "/concurrent/futures/thread.py", &["_worker"])
}

pub fn is_shutdown(frame: &Frame) -> bool {
    is(frame, "/threading.py", &["_shutdown"])
}

/// Classes are left out of it, because frames name them only from 3.11.
fn is(frame: &Frame, ending: &str, functions: &[&str]) -> bool {
    let function = frame.function.raw().rsplit('.').next().unwrap_or_default();
    frame.origin == Origin::Runtime
        && file(frame).ends_with(ending)
        && functions.contains(&function)
}

fn file(frame: &Frame) -> &str {
    frame.file.as_ref().map_or("", |name| name.raw())
}
