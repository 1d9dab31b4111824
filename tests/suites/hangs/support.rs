//! Hangs a program, and looks into it.

use std::{
    env,
    path::{Path, PathBuf},
};

use serde_json::Value;
use signal_trace_tests::{Lab, Process, Signal, eventually};

/// Every fixture holds this in a variable and passes it as an argument.
pub const SECRET: &str = "hunter2-do-not-keep";

/// A file in `fixtures/hangs`.
pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/hangs").join(name)
}

/// The number of the line of a fixture that ends in a comment with `<mark>`.
pub fn line_of(name: &str, mark: &str) -> usize {
    let text = std::fs::read_to_string(source(name)).expect("a fixture's source");
    1 + text.lines().position(|line| line.contains(&format!("<{mark}>"))).expect("the mark")
}

/// Where a runtime comes from.
#[derive(Clone, Copy, Debug)]
pub enum Build {
    Debian,
    CondaForge,
}

/// Set by `cargo xtask test --conda-forge`, to the prefix that has those builds.
const RUNTIMES: &str = "SIGNAL_TRACE_RUNTIMES";

impl Build {
    /// Those that this run was asked to cover, the newest last.
    pub fn all() -> Vec<Self> {
        [Self::Debian].into_iter().chain(env::var_os(RUNTIMES).map(|_| Self::CondaForge)).collect()
    }

    pub fn newest() -> Self {
        *Self::all().last().expect("Debian's")
    }

    pub fn program(self, name: &str) -> PathBuf {
        match self {
            Self::Debian => Path::new("/usr/bin").join(name),
            Self::CondaForge => {
                Path::new(&env::var_os(RUNTIMES).expect("--conda-forge")).join("bin").join(name)
            }
        }
    }
}

/// On a machine without compilers, the folder with what a compiler's `command` made elsewhere.
pub fn prebuilt(command: &str) -> Option<PathBuf> {
    let folder = Path::new(&env::var_os("SIGNAL_TRACE_PREBUILT")?).join(command.replace(' ', "_"));
    assert!(folder.exists(), "nothing was built with `{command}`");
    Some(folder)
}

/// Starts a command line, and asks it to stop.
pub fn hang(lab: &Lab, line: &str) -> Process {
    let process = lab.start(line);
    process.signal(Signal::SIGTERM);
    process
}

/// One look into a process.
pub fn look(lab: &Lab, pid: i32) -> Value {
    let output = lab.run(&format!("signal-trace look {pid}"));
    assert!(!output.contains(SECRET), "{output}");
    serde_json::from_str(output.lines().last().expect("a line")).expect("JSON")
}

/// The stack that has `function` among its frames, once there is one.
pub fn stack_in(lab: &Lab, pid: i32, function: &str) -> Value {
    eventually(format_args!("a stack in {function}"), || {
        let has_it = |stack: &&Value| frames(stack).iter().any(|it| it["function"] == function);
        look(lab, pid)["stacks"].as_array()?.iter().find(has_it).cloned()
    })
}

pub fn frames(stack: &Value) -> &[Value] {
    stack["frames"].as_array().map_or(&[], Vec::as_slice)
}
