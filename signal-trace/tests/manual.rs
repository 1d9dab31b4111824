//! Keeps the manual honest: its command lines parse, and its links lead somewhere.

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::error::{ContextKind, ContextValue, ErrorKind};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
struct Page {
    /// The lines of its code blocks, and its spans of code.
    code: Vec<String>,
    links: Vec<String>,
    anchors: Vec<String>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let text = fs::read_to_string(path).expect("a page").replace("\\\n", "");
        let (mut page, mut words) = (Self::default(), String::new());
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. } | Tag::CodeBlock(_)) => words.clear(),
                Event::Text(text) => words += &text,
                Event::Code(code) => {
                    words += &code;
                    page.code.push(code.into_string());
                }
                Event::End(TagEnd::CodeBlock) => page.code.extend(lines(&words)),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&words)),
                _ => {}
            }
        }
        page
    }
}

/// An indented line that starts with an option goes on from the one before, as in YAML.
fn lines(block: &str) -> Vec<String> {
    let trimmed: Vec<_> = block.lines().map(str::trim_start).collect();
    trimmed.join("\n").replace("\n--", " --").lines().map(String::from).collect()
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let kept = heading.replace(|c: char| !c.is_alphanumeric() && !"-_ ".contains(c), "");
    kept.to_lowercase().replace(' ', "-")
}

fn pages() -> impl Iterator<Item = (PathBuf, Page)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let docs = fs::read_dir(root.join("docs")).expect("docs").map(|it| it.expect("a file").path());
    let paths = docs.chain([root.join("README.md")]).filter(|path| is_page(path));
    paths.map(|path| (path.clone(), Page::read(&path)))
}

fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

/// The runs of the tool in a line of shell.
fn invocations(line: &str) -> Vec<Vec<String>> {
    let words = shlex::split(line).unwrap_or_default();
    let commands = words.split(|word| matches!(word.as_str(), "|" | "&&" | "&" | ">"));
    let invocation = |words: &[String]| {
        let start = words.iter().position(|word| word == "signal-trace")?;
        let is_run = words[..start].last().is_none_or(|before| {
            matches!(before.as_str(), "sudo" | "--" | "-" | "$" | "run:")
                || before.starts_with("PATH=")
        });
        is_run.then(|| words[start..].to_vec())
    };
    commands.filter_map(invocation).collect()
}

/// A subcommand's bare name is no fault, and nor is a placeholder such as `FINDING`.
fn is_excused(error: &clap::Error, words: &[String]) -> bool {
    match (error.kind(), error.get(ContextKind::InvalidValue)) {
        (ErrorKind::MissingRequiredArgument, _) => words.len() == 2,
        (_, Some(ContextValue::String(value))) => {
            !value.is_empty() && value.chars().all(|c| c.is_uppercase() || c == '…')
        }
        _ => !error.use_stderr(),
    }
}

#[test]
fn every_command_line_parses() {
    let (mut seen, mut faults) = (0, Vec::new());
    for (path, page) in pages() {
        for words in page.code.iter().flat_map(|line| invocations(line)) {
            let error = signal_trace::cli::definition().try_get_matches_from(&words).err();
            if let Some(error) = error.filter(|error| !is_excused(error, &words)) {
                faults.push(format!("{}: {}\n{error}", path.display(), words.join(" ")));
            }
            seen += 1;
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(seen >= 20, "only {seen} command lines were found");
}

#[test]
fn every_relative_link_resolves() {
    let mut faults = Vec::new();
    for (path, page) in pages() {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || Page::read(&target).anchors.iter().any(|it| it == anchor);
            if !target.exists() || !(anchor.is_empty() || has_anchor()) {
                faults.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
