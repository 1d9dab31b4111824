//! Runs the user's lines with the shell or, in an image that has none, without.

use std::{ffi::OsString, path::Path};

use anyhow::{Context as _, Result};

const SHELL: &str = "/bin/sh";

/// The program and the arguments that run `line`.
pub fn command(line: &str) -> Result<Vec<OsString>> {
    if Path::new(SHELL).exists() {
        return Ok([SHELL, "-c", line].map(OsString::from).into());
    }
    let words = plain_words(line).with_context(|| {
        format!("it needs a shell, and there is no {SHELL}; give one program and its arguments")
    })?;
    Ok(words.into_iter().map(OsString::from).collect())
}

/// The words of a line in which a shell would do nothing but remove quotes.
fn plain_words(line: &str) -> Option<Vec<String>> {
    let (mut quote, mut letters) = (None, line.trim().chars());
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (Some(open), _) if open == letter => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = letters.next(),
            (None, '\'' | '"') => quote = Some(letter),
            (_, '$' | '`') | (None, '|' | '&' | ';' | '<' | '>' | '(' | ')' | '*' | '~' | '\n') => {
                return None;
            }
            _ => {}
        }
    }
    shlex::split(line).filter(|words| words.first().is_some_and(|program| !program.contains('=')))
}

#[cfg(test)]
mod tests {
    use super::plain_words;

    #[test]
    fn only_quotes_need_no_shell() {
        let words = plain_words(r#"get -d '$a;' "/b?c&d" e\;"#);
        assert_eq!(words.unwrap(), ["get", "-d", "$a;", "/b?c&d", "e;"]);
        for line in ["a | b", "a && b", "a >b", r#"a "$B""#, "A=b c", "a *", "a\nb", "a 'b", ""] {
            assert_eq!(plain_words(line), None, "{line}");
        }
    }
}
