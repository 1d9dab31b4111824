//! The programs of `fixtures/faults`, and how code is put into one.

use std::{
    fs,
    os::unix::fs::{MetadataExt as _, chown},
    path::Path,
};

use signal_trace_tests::{Lab, programs};

use crate::{
    model::Runtime::{self, C, Go, Jvm, Node, Python, Rust, Shell},
    service::{built, private_port},
};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/faults");
const CC: &str = "cc -Wall -Werror -pthread -o";

#[derive(Clone, Copy)]
pub struct Program {
    pub runtime: Runtime,
    source: &'static str,
    /// Whether `client.rs` can put work in flight.
    pub listens: bool,
}

const fn program(runtime: Runtime, source: &'static str) -> Program {
    Program { runtime, source, listens: true }
}

const fn worker(runtime: Runtime, source: &'static str) -> Program {
    Program { runtime, source, listens: false }
}

pub const GO: Program = program(Go, "go/service/service.go");
pub const GO_LAUNCHER: Program = program(Go, "go/launcher/launcher.go");
pub const TOKIO: Program = program(Rust, "tokio.rs");
pub const PYTHON: Program = program(Python, "service.py");
pub const ASYNCIO: Program = program(Python, "cancelled.py");
pub const PYTHON_LAUNCHER: Program = program(Python, "launcher.py");
pub const PYTHON_FORKER: Program = worker(Python, "forker.py");
pub const NODE: Program = program(Node, "server.js");
pub const NODE_LAUNCHER: Program = program(Node, "launcher.js");
pub const NPM: Program = program(Node, "package.template");
pub const JAVA: Program = program(Jvm, "Service.java");
pub const JAVA_LAUNCHER: Program = program(Jvm, "Launcher.java");
pub const SCRIPT: Program = worker(Shell, "worker.sh");
pub const ENTRY_POINT: Program = program(Shell, "launcher.sh");
pub const C_SERVER: Program = program(C, "server.c");
pub const C_LAUNCHER: Program = program(C, "launcher.c");
pub const C_FORKER: Program = worker(C, "forker.c");

/// Opens a lab with all that the programs expect to find in it.
pub fn open_lab() -> Lab {
    let lab = Lab::open();
    lab.write("port", &private_port().to_string());
    lab.write("package.json", r#"{"type": "module"}"#);
    lab.link(built("slow-client"), "client");
    for name in ["drain", "pool.py", "relay.py"] {
        lab.link(Path::new(SOURCES).join(name), name);
    }
    fs::remove_file(lab.directory().join("server")).expect("the link to the fixture");
    lab.run(&format!("{CC} server '{SOURCES}/server.c'"));
    lab
}

fn read(source: &str) -> String {
    fs::read_to_string(Path::new(SOURCES).join(source)).expect("a program's source")
}

impl Program {
    /// Builds it with the faulty `code` in `part`, and returns the command that starts it.
    pub fn break_with(self, lab: &Lab, part: &str, code: &str) -> String {
        match self.runtime {
            Rust => prebuilt(part, "faulty"),
            _ => self.build(lab, &splice(&read(self.source), part, code)),
        }
    }

    /// Builds it with the printed `code` in `part`, and returns each command that must then pass.
    pub fn mend_with(self, lab: &Lab, part: &str, code: &str) -> Vec<String> {
        let source = read(self.source);
        let mended = splice(&source, part, code);
        if self.runtime == Rust {
            assert_eq!(unmarked(&mended), unmarked(&source), "other code was built");
            return vec![prebuilt(part, "mended")];
        }
        let command = self.build(lab, &mended);
        match command.strip_prefix("bash ") {
            Some(script) => {
                ["bash", "dash", "busybox sh"].map(|shell| format!("{shell} {script}")).into()
            }
            None => vec![command],
        }
    }

    fn build(self, lab: &Lab, text: &str) -> String {
        let file = self.source.rsplit('/').next().expect("a file name");
        lab.write(file, text);
        match self.runtime {
            Go => {
                build_go(lab, file);
                "./program".into()
            }
            C => {
                lab.run(&format!("{CC} program {file}"));
                "./program".into()
            }
            Jvm => {
                let quick = "-J-XX:TieredStopAtLevel=1 -J-XX:-UsePerfData";
                lab.run(&format!("javac {quick} -XDignore.symbol.file {file}"));
                format!("java -XX:-UsePerfData {}", file.trim_end_matches(".java"))
            }
            Node if self.source == NPM.source => {
                lab.write("package.json", &unmarked(text));
                lab.write(".npmrc", "update-notifier=false");
                lab.write(NODE.source, &read(NODE.source));
                "npm start".into()
            }
            Node => format!("node {file}"),
            Python => format!("python3 {file}"),
            Shell => format!("bash {file}"),
            Rust => unreachable!("Cargo has built it"),
        }
    }
}

fn prebuilt(part: &str, state: &str) -> String {
    format!("'{}' {part} {state}", built("tokio-faults").display())
}

/// As the owner of the build directory, which holds Go's cache, or `cargo clean` would need root.
fn build_go(lab: &Lab, file: &str) {
    let owner = fs::metadata(programs::fixture()).expect("the fixture's owner").uid();
    chown(lab.directory(), Some(owner), None).expect("the lab's directory");
    let go = lab.command(&format!("go build -o program {file}")).user(owner);
    go.with(|go| go.env("GOCACHE", built("go/cache")).env("CGO_ENABLED", "0")).finish().success();
}

/// Replaces the lines between the marks `<part>` and `</part>`, at the indentation of the marks.
fn splice(source: &str, part: &str, code: &str) -> String {
    let mut lines: Vec<_> = source.lines().map(String::from).collect();
    let find = |mark: String| {
        let line = lines.iter().position(|line| line.contains(&mark));
        line.unwrap_or_else(|| panic!("no {mark} in {source}"))
    };
    let (open, close) = (find(format!("<{part}>")), find(format!("</{part}>")));
    let indent: String = lines[open].chars().take_while(char::is_ascii_whitespace).collect();
    lines.splice(open + 1..close, code.lines().map(|line| format!("{indent}{line}")));
    lines.join("\n") + "\n"
}

/// The source without the lines that mark its parts.
fn unmarked(source: &str) -> String {
    source.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("// <")).collect()
}
