//! Names what a capture has been wrapped in, and how to get it out.

use memchr::memmem;

/// How a header begins, and how an event does.
const BEGINNINGS: [&str; 2] = [r#"{"format":"signal-trace-capture""#, r#"{"type":""#];
const QUOTED_HEADER: &str = r#"{\"format\":\"signal-trace-capture\""#;

/// `start` is the beginning of a file whose first line is no header.
pub(super) fn explain(start: &[u8]) -> Option<String> {
    archive(start).or_else(|| log(start).map(String::from))
}

fn archive(start: &[u8]) -> Option<String> {
    let (what, command) = match infer::get(start)?.extension() {
        "tar" => ("a tar archive", "tar -xf"),
        "zip" => ("a zip archive", "unzip"),
        "7z" => ("a 7z archive", "7z x"),
        "xz" => ("an xz file", "xz -d"),
        "bz2" => ("a bzip2 file", "bzip2 -d"),
        "lz4" => ("an lz4 file", "lz4 -d"),
        "gz" => ("a gzip file inside another compression", "zstd -d"),
        "zst" => ("a zstd file inside another compression", "zstd -d"),
        _ => return None,
    };
    Some(format!("this is {what}; unpack it first, with `{command}`"))
}

/// A recorder that writes to stdout leaves its capture in a log.
fn log(start: &[u8]) -> Option<&'static str> {
    let has = |line: &[u8], text: &str| memmem::find(line, text.as_bytes()).is_some();
    if start.starts_with(b"{") {
        return has(start, QUOTED_HEADER).then_some(
            "its lines are quoted inside a log's JSON; take them out, with `jq -j .log` for \
             Docker's or `jq -r .MESSAGE` for the journal's",
        );
    }
    start.split(|byte| *byte == b'\n').find_map(|line| {
        let (prefix, json) = line.split_at(memchr::memchr(b'{', line)?);
        let [is_header, is_event] = BEGINNINGS.map(|text| json.starts_with(text.as_bytes()));
        let is_ours = is_header || (is_event && has(json, r#"","at":"#));
        if is_ours && !prefix.trim_ascii().is_empty() {
            Some(
                "its lines have a prefix, as from `kubectl logs --prefix`, `--timestamps` or the \
                 journal; fetch them without it, or strip it with `sed -n 's/^[^{]*{/{/p'`",
            )
        } else {
            is_header.then_some(
                "other output comes before its header, as when stderr is mixed in; \
                 `grep '^{'` mends it",
            )
        }
    })
}
