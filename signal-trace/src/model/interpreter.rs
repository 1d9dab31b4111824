//! Which programs run scripts, and where the script stands in their command lines.
//!
//! Only options that are known to be options are skipped, so that inline code, or the value of an
//! unknown option, is never taken for a script's name.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexSet};

use crate::model::{Name, Program, Runtime};

struct Interpreter {
    /// Its file name.
    name: &'static str,
    /// One option, with its value if that is a separate argument.
    option: &'static str,
    runtime: Option<Runtime>,
}

const INTERPRETERS: [Interpreter; 5] = [
    Interpreter {
        name: r"(?:python|pypy)[0-9.]*",
        option: r"-[BEIOPSbdmqsuv]+|-[WX]\x00?[^\x00]+",
        runtime: Some(Runtime::Python),
    },
    Interpreter {
        name: "node(?:js)?",
        option: r"--(?:enable|experimental|expose|inspect|max|no|trace|unhandled|use)[^\x00]*|(?:-r|--require|--import|--env-file)[=\x00][^\x00]*",
        runtime: Some(Runtime::Node),
    },
    Interpreter {
        name: "java",
        option: r"-(?:jar|server|ea|m|-enable-preview)|-(?:[DX]|[a-z]+:)[^\x00]*|-(?:cp|classpath|p|-class-path|-module-path|-add-[a-z]+)[=\x00][^\x00]*",
        runtime: Some(Runtime::Jvm),
    },
    Interpreter { name: "(?:a|ba|da|k|z)?sh", option: "-[eflux]+", runtime: Some(Runtime::Shell) },
    Interpreter { name: "(?:perl|php|ruby)[0-9.]*", option: "-[Tw]+", runtime: None },
];

/// Any directory before a file name.
pub const DIRECTORY: &str = r"(?:[^\x00]*/)?";

/// A regex for a NUL-separated command line, up to where a script's path begins.
pub fn before_script() -> String {
    let each = INTERPRETERS
        .map(|Interpreter { name, option, .. }| format!(r"{name}\x00(?:(?:{option})\x00)*"));
    format!("{DIRECTORY}(?:{})", each.join("|"))
}

/// What an executable's file name and a NUL-separated command line tell. No name but a shell's
/// comes from the command line, which a process can fill with anything.
pub fn program(exe: &[u8], command_line: &[u8], keep_arguments: bool) -> Program {
    const KEPT_BYTES: usize = 1024;
    let text = |bytes: &[u8]| Name::from_bytes(&bytes[..bytes.len().min(KEPT_BYTES)]);
    // Alpine's shell is BusyBox, under the name that it was called by or given first.
    let whole_line = command_line;
    let command_line = match command_line.iter().position(|byte| *byte == 0) {
        Some(end) if exe == b"busybox" && file_name(&command_line[..end]) == Some(exe) => {
            &command_line[end + 1..]
        }
        _ => command_line,
    };
    let called = command_line.split(|byte| *byte == 0).next().and_then(file_name).map(text);
    let name =
        called.filter(|it| exe == b"busybox" && is_interpreter(it.raw())).unwrap_or(text(exe));
    let line = (keep_arguments && !whole_line.is_empty()).then(|| {
        let arguments: Vec<_> = whole_line.split(|byte| *byte == 0).collect();
        text(arguments.join(&b' ').trim_ascii_end())
    });
    let path = script(command_line);
    Program {
        runtime: runtime_of(name.raw()),
        name,
        script: path.and_then(file_name).map(text),
        line,
        packaged: path.is_some_and(is_packaged),
    }
}

/// Whether a program's path is one that a distribution's packages use.
pub fn is_packaged(path: &[u8]) -> bool {
    ["/bin/", "/sbin/", "/lib/", "/usr/bin/", "/usr/sbin/", "/usr/lib"]
        .iter()
        .any(|directory| path.starts_with(directory.as_bytes()))
}

/// The path of the script in a command line.
fn script(command_line: &[u8]) -> Option<&[u8]> {
    static SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r"(?-u)^{}([^-\x00][^\x00]*)\x00", before_script()))
            .expect("a fixed regex")
    });
    Some(SCRIPT.captures(command_line)?.get(1)?.as_bytes())
}

fn file_name(path: &[u8]) -> Option<&[u8]> {
    path.rsplit(|byte| *byte == b'/').find(|part| !part.is_empty())
}

fn find(file_name: &str) -> Option<&'static Interpreter> {
    static NAMES: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(INTERPRETERS.map(|interpreter| format!("(?-u)^{}$", interpreter.name)))
            .expect("fixed regexes")
    });
    NAMES.matches(file_name.as_bytes()).iter().next().map(|index| &INTERPRETERS[index])
}

pub fn is_interpreter(file_name: &str) -> bool {
    find(file_name).is_some()
}

/// The runtime that a program's file name makes plain.
pub fn runtime_of(file_name: &str) -> Option<Runtime> {
    find(file_name)?.runtime
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script_of(line: &str) -> Option<String> {
        let line = format!("{}\0", line.replace(' ', "\0"));
        script(line.as_bytes())
            .and_then(file_name)
            .map(|name| String::from_utf8_lossy(name).into_owned())
    }

    #[test]
    fn busybox_is_a_shell_only_when_called_as_one() {
        let runtime = |line: &str| program(b"busybox", line.as_bytes(), false).runtime;
        assert_eq!(runtime("/bin/sh\0-c\0server\0"), Some(Runtime::Shell));
        assert_eq!(runtime("busybox\0sh\0entry\0"), Some(Runtime::Shell));
        assert_eq!(runtime("httpd\0-f\0"), None);
    }

    #[test]
    fn finds_the_script() {
        for (line, script) in [
            ("/usr/bin/python3 /usr/bin/gunicorn app:app", "gunicorn"),
            ("python3.11 -u -W ignore srv/app.py --token x", "app.py"),
            ("python -m http.server 80", "http.server"),
            ("node --max-old-space-size=512 -r dotenv/config server.js", "server.js"),
            ("java -Xmx1g -Dkey=/a/b -jar /opt/shop.jar", "shop.jar"),
            ("java -cp lib/a.jar shop.Main", "shop.Main"),
            ("/bin/sh -e ./entrypoint.sh", "entrypoint.sh"),
        ] {
            assert_eq!(script_of(line).as_deref(), Some(script), "{line}");
        }
    }

    #[test]
    fn takes_no_other_argument_for_a_script() {
        for line in [
            "python3 -c secret",
            "python3 -uc secret",
            "sh -c secret",
            "bash -ec secret",
            "node -e secret",
            "node --token secret app.js",
            "perl -e secret",
            "vim app.py",
            "ssh secret",
            "python3",
        ] {
            assert_eq!(script_of(line), None, "{line}");
        }
    }
}
