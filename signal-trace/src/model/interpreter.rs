//! Which programs run scripts, and where the script stands in their command lines.
//!
//! A script is an interpreter's first operand. No list of long options stays complete, so they are
//! told by their shape: `--name=value` is whole, and a word after a bare `--name` is either its value
//! or the script. Matching keeps nothing, and tries both. Recording takes neither.

use std::{
    collections::BTreeSet,
    sync::{LazyLock, OnceLock},
};

use regex::bytes::RegexSet;

use crate::model::{Name, Program, Runtime};

/// Each regex is for one whole argument, in which `.*` and `.+` stand for any bytes.
struct Interpreter {
    /// The interpreter's file name.
    name: &'static str,
    /// The short options that are whole in one argument. Any other could bring inline code.
    whole: &'static str,
    /// The options whose value is the next argument.
    valued: &'static str,
    /// The long options that are known to take no value.
    switches: &'static str,
    /// The long options that say what to run, so that every operand is an argument.
    scriptless: &'static str,
    /// How the names of its scripts end, if it has long options with values beyond `valued`.
    extensions: &'static [&'static str],
    runtime: Option<Runtime>,
}

/// A regex that matches nothing.
const NONE: &str = "[a&&b]";

const INTERPRETERS: [Interpreter; 7] = [
    Interpreter {
        name: r"(?:python|pypy)[0-9.]*",
        whole: "-[BEIOPRSbdiqstuvx]*(?:[BEIOPRSbdimqstuvx]|[WX].+)",
        valued: "-[BEIOPRSbdiqstuvx]*[WX]|--check-hash-based-pycs|--jit",
        switches: "--",
        scriptless: NONE,
        extensions: &[],
        runtime: Some(Runtime::Python),
    },
    Interpreter {
        name: "node(?:js)?",
        whole: NONE,
        valued: "-[Cr]|--(?:require|import|env-file|(?:experimental-)?loader)",
        switches: "--(?:|no-.*|inspect(?:-brk|-wait)?|enable-(?:source-maps|fips)|expose[-_](?:gc|internals)\
            |use-(?:openssl|bundled|system)-ca|use[-_]strict|watch|preserve-symlinks\
            |trace-(?:warnings|deprecation|uncaught|exit|sigint|sync-io|tls|gc)\
            |experimental-(?:(?:vm-|json-|wasm-)?modules|(?:strip|transform)-types|fetch|permission\
            |require-module|sqlite|websocket|worker|import-meta-resolve))",
        scriptless: "--(?:eval|print|run)(?:=.*)?",
        extensions: &[".js", ".cjs", ".mjs", ".ts"],
        runtime: Some(Runtime::Node),
    },
    Interpreter {
        name: "java",
        whole: "-(?:jar|m|server|client|[de]s?a|(?:en|dis)able[a-z]*assertions|noverify|showversion|verbose\
            |[DX].*|[a-z]+:.*)",
        valued: "-(?:cp|classpath|p|-class-path|-module-path|-add-(?:modules|opens|exports|reads))",
        switches: "--enable-preview",
        scriptless: "--module(?:=.*)?|@.*",
        extensions: &[".jar", ".war", ".java"],
        runtime: Some(Runtime::Jvm),
    },
    Interpreter {
        name: "(?:a|ba|da|k|z)?sh",
        whole: "[-+][BCEHPTabefhilmpuvx]+",
        valued: "[-+][BCEHPTabefhilmpuvx]*o|--rcfile|--init-file",
        switches: "--(?:|login|noprofile|norc|posix|verbose)",
        // zsh has a long name for `-s`.
        scriptless: "--(?:shin|stdin).*",
        extensions: &[],
        runtime: Some(Runtime::Shell),
    },
    Interpreter {
        name: r"perl[0-9.]*",
        whole: "-[STWXtw]+|-[IMm].+",
        valued: "-I",
        switches: "--",
        scriptless: NONE,
        extensions: &[],
        runtime: None,
    },
    Interpreter {
        name: r"php[0-9.]*",
        whole: "-[fnq]|-[cd].+",
        valued: "-[cd]|--define|--php-ini",
        switches: NONE,
        scriptless: "--(?:|(?:run|file|process-.*|server)(?:=.*)?)",
        extensions: &[],
        runtime: None,
    },
    Interpreter {
        name: r"ruby[0-9.]*",
        whole: "-[STdvw]+|-W.*|-[CEIr].+",
        valued: "-[CEIr]",
        switches: "--(?:|[my]?jit)",
        scriptless: NONE,
        extensions: &[],
        runtime: None,
    },
];

/// Any directory before a file name, in an argument that is no option.
pub const DIRECTORY: &str = r"(?:/|[^-@\x00][^\x00]*/)?";

/// Keeps a regex of [`Interpreter`] within one argument.
fn argument(regex: &str) -> String {
    format!("(?:{})", regex.replace(".*", r"[^\x00]*").replace(".+", r"[^\x00]+"))
}

/// A regex for a NUL-separated command line, up to where a script's path may begin.
pub fn before_script() -> String {
    let each = INTERPRETERS.map(|Interpreter { name, whole, valued, extensions, .. }| {
        let (whole, valued) = (argument(whole), argument(valued));
        // A value that could also be an option would multiply the automaton's states.
        let value = r"\x00[^-@\x00]";
        let mut option = format!(r"{whole}|{valued}{value}[^\x00]*|(?:--|@)[^\x00]*");
        if !extensions.is_empty() {
            // What is named like a script is the script, and what follows it is its own.
            option = format!(r"{option}|--[^=\x00]+{value}{}", not_ending_in(extensions));
        }
        format!(r"{name}\x00(?:(?:{option})\x00)*")
    });
    format!("{DIRECTORY}(?:{})", each.join("|"))
}

/// A regex for an argument that has none of these endings. An automaton cannot look behind.
fn not_ending_in(endings: &[&str]) -> String {
    let last_letters: BTreeSet<_> = endings.iter().filter_map(|it| it.chars().last()).collect();
    let mut choices = vec![format!(r"(?:[^\x00]*[^\x00{}])?", String::from_iter(&last_letters))];
    for letter in last_letters {
        let stems: Vec<_> = endings.iter().filter_map(|it| it.strip_suffix(letter)).collect();
        if !stems.contains(&"") {
            choices.push(format!("{}[{letter}]", not_ending_in(&stems)));
        }
    }
    format!("(?:{})", choices.join("|"))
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
    let found = script(command_line);
    let path = found.ok();
    Program {
        script_unknown: match found {
            Err(NoScript::Ended) => !command_line.ends_with(b"\0") && is_interpreter(name.raw()),
            other => other == Err(NoScript::Ambiguous),
        },
        runtime: runtime_of(name.raw()),
        name,
        script: path.and_then(file_name).map(text),
        folder: path.and_then(|path| Some(text(&path[..=memchr::memrchr(b'/', path)?]))),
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

/// What an argument before the script is.
#[derive(Clone, Copy)]
enum Shape {
    /// An option that leaves the next argument alone.
    Whole,
    /// An option whose value is the next argument.
    Valued,
    /// An option that may take the next argument.
    Unknown,
    /// An argument after which no operand is known to be a script.
    Scriptless,
    Operand,
}

/// The regexes that tell one interpreter's shapes. The first that matches decides.
fn shapes(interpreter: &Interpreter) -> [(&'static str, Shape); 8] {
    [
        (interpreter.scriptless, Shape::Scriptless),
        (interpreter.valued, Shape::Valued),
        (interpreter.whole, Shape::Whole),
        (interpreter.switches, Shape::Whole),
        ("--.+=.*", Shape::Whole),
        ("--.+", Shape::Unknown),
        ("|[-+].*", Shape::Scriptless),
        (".+", Shape::Operand),
    ]
}

fn shape(interpreter: usize, word: &[u8]) -> Shape {
    static SETS: [OnceLock<RegexSet>; INTERPRETERS.len()] = [const { OnceLock::new() }; _];
    let shapes = shapes(&INTERPRETERS[interpreter]);
    let set = SETS[interpreter].get_or_init(|| {
        RegexSet::new(shapes.map(|(regex, _)| format!("(?-u)^{}$", argument(regex))))
            .expect("fixed regexes")
    });
    set.matches(word).iter().next().map_or(Shape::Scriptless, |index| shapes[index].1)
}

/// Why a command line gave no script.
#[derive(Clone, Copy, PartialEq)]
enum NoScript {
    /// It runs no script.
    Absent,
    /// An operand could be the script, or an option's value.
    Ambiguous,
    /// Its whole arguments ran out first.
    Ended,
}

/// The path of the script in a command line, unless it could be anything else.
fn script(command_line: &[u8]) -> Result<&[u8], NoScript> {
    // An argument that was cut short has no NUL, and is left out.
    let words = command_line.split_inclusive(|byte| *byte == 0);
    let mut words = words.filter_map(|word| word.strip_suffix(b"\0"));
    let called = words.next().ok_or(NoScript::Ended)?;
    let interpreter = file_name(called).and_then(find).ok_or(NoScript::Absent)?;
    let mut may_be_a_value = false;
    loop {
        let word = words.next().ok_or(NoScript::Ended)?;
        match shape(interpreter, word) {
            Shape::Whole => may_be_a_value = false,
            Shape::Unknown => may_be_a_value = true,
            Shape::Valued if !may_be_a_value => _ = words.next(),
            Shape::Operand if !may_be_a_value => return Ok(word),
            Shape::Valued | Shape::Operand => return Err(NoScript::Ambiguous),
            Shape::Scriptless => return Err(NoScript::Absent),
        }
        // After `--` or `-m`, the next argument is the script even if it looks like an option.
        let ends_options = word == b"--" || word == b"-m";
        if ends_options && words.clone().next().is_some_and(|next| next.starts_with(b"-")) {
            return Err(NoScript::Ambiguous);
        }
    }
}

fn file_name(path: &[u8]) -> Option<&[u8]> {
    path.rsplit(|byte| *byte == b'/').find(|part| !part.is_empty())
}

/// The index of the interpreter with this name.
fn find(file_name: &[u8]) -> Option<usize> {
    static NAMES: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(INTERPRETERS.map(|interpreter| format!("(?-u)^{}$", interpreter.name)))
            .expect("fixed regexes")
    });
    NAMES.matches(file_name).iter().next()
}

pub fn is_interpreter(file_name: &str) -> bool {
    find(file_name.as_bytes()).is_some()
}

/// The runtime that a program's file name makes plain.
pub fn runtime_of(file_name: &str) -> Option<Runtime> {
    INTERPRETERS[find(file_name.as_bytes())?].runtime
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    fn script_of(line: &str) -> Option<String> {
        let line = format!("{}\0", line.replace(' ', "\0"));
        script(line.as_bytes())
            .ok()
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
            ("bash -euo pipefail run.sh", "run.sh"),
            ("bash +x -- run", "run"),
            ("node --stack-size=2000 app.js", "app.js"),
            ("node --new-switch --enable-source-maps app.js", "app.js"),
            ("java --enable-native-access=X -jar a.jar", "a.jar"),
            ("java --new-option -jar a.jar", "a.jar"),
            ("php -d memory_limit=1G artisan queue:work", "artisan"),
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
            "node --trace-event-categories secret app.js",
            "node --unhandled-rejections secret app.js",
            "python3 -mdbm secret",
            "java @options secret",
            "perl -e secret",
            "vim app.py",
            "ssh secret",
            "python3",
        ] {
            assert_eq!(script_of(line), None, "{line}");
        }
    }

    #[test]
    fn a_script_is_unknown_only_if_there_may_be_one() {
        let is_unknown = |exe: &str, line: &str| {
            program(exe.as_bytes(), line.replace(' ', "\0").as_bytes(), false).script_unknown
        };
        for line in ["node --new-option app.js ", "node --inspect app.j", "/opt/no", ""] {
            assert!(is_unknown("node", line), "{line}");
        }
        for line in ["node app.js --cut-sh", "node -e cut-sh", "node --inspect ", "npm start "] {
            assert!(!is_unknown("node", line), "{line}");
        }
        assert!(!is_unknown("api", "/opt/ap"));
    }

    /// An interpreter, its options, and its ways of being told what to run. `?` is a secret.
    const GRAMMARS: [(&str, &str, &str); 7] = [
        (
            "python3",
            "-u,-OO,-W ?,-W?,-uX ?,--check-hash-based-pycs ?",
            "app,-m app,-um app,-- app,-c ?,-uc ?,-c?,-mdbm,-",
        ),
        (
            "node",
            "--inspect,--inspect-port ?,--no-warnings,--trace-event-categories ?,-r ?,--env-file=?,\
             --unhandled-rejections ?,--max-http-header-size ?,--experimental-policy ?,--use-largepages ?",
            "app,-- app,-e ?,-p ?,-pe ?,--eval ?,--eval=?,--print=?,--run ?,--run=?,-",
        ),
        (
            "java",
            "-Dkey=?,-Xmx1g,-cp ?,-javaagent:?,--add-opens ?,--enable-native-access ?,--source ?,-ea",
            "app,-jar app,-m app,--module=app,--module app,@?",
        ),
        (
            "bash",
            "-e,-euo ?,-o ?,+o ?,-O ?,+O ?,-oo ? ?,--rcfile ?,--login",
            "app,-- app,-c ?,-ec ?,-c -e ?,+c ?,-s,-es,-s --",
        ),
        ("perl", "-w,-I ?,-I?,-M?,-i?", "app,-e ?,-we ?,-E ?,-e?,-"),
        (
            "php",
            "-n,-d ?,-d?,-c ?,-t ?,--define ?",
            "app,-f app,-fapp,-r ?,--run ?,--run=?,-S ?,--",
        ),
        ("ruby", "-w,-I ?,-r ?,-r?,-C ?,--encoding ?,--yjit", "app,-e ?,-we ?,-e?,-"),
    ];

    fn command_lines() -> impl Strategy<Value = String> {
        let lines = select(&GRAMMARS[..]).prop_flat_map(|(name, options, programs)| {
            let unheard_of = ["--new", "--new ?", "--new=?", "--trace-new ?"];
            let options: Vec<_> = options.split(',').chain(unheard_of).collect();
            let options = prop::collection::vec(select(options), 0..4);
            let program = select(programs.split(',').collect::<Vec<_>>());
            let arguments =
                prop::collection::vec(select(&["?", "-- ?", "-jar ?", "-m ?"][..]), 0..3);
            (options, program, arguments).prop_map(move |(options, program, arguments)| {
                [vec![name], options, vec![program], arguments]
                    .concat()
                    .join("\0")
                    .replace(' ', "\0")
            })
        });
        let secrets =
            ["SECRET", "/run/SECRET", "SECRET.js", "./SECRET.py", "SECRET.jar", "a=SECRET"];
        (lines, select(secrets.to_vec()))
            .prop_map(|(line, secret)| line.replace('?', secret) + "\0")
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 10_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_secret_reaches_a_program(line in command_lines(), cut in 0..200_usize) {
            let exe = line.split('\0').next().unwrap();
            for line in [&line, &line[..cut.min(line.len())]] {
                let kept = format!("{:?}", program(exe.as_bytes(), line.as_bytes(), false));
                prop_assert!(!kept.contains("SECRET"), "{kept}");
            }
        }
    }
}
