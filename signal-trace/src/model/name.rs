//! Text that someone else chose.

use std::fmt::{self, Write as _};

use compact_str::CompactString;
use globset::{Glob, GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

/// A name that any user can set. It displays with escapes for whatever a terminal would obey.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name(CompactString);

impl Name {
    /// Bytes that are not UTF-8 become U+FFFD.
    #[must_use]
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(CompactString::from_utf8_lossy(bytes))
    }

    /// Whether it is what the kernel would keep of `whole` as a process's name.
    #[must_use]
    pub fn may_be_cut_from(&self, whole: &str) -> bool {
        const KEPT_BYTES: usize = 15;
        self.0.len() == KEPT_BYTES && whole.starts_with(self.raw())
    }

    /// The name as it is, for matching and never for showing.
    #[must_use]
    pub fn raw(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.chars().all(is_printable) {
            return f.write_str(&self.0);
        }
        self.0.chars().try_for_each(|c| {
            if is_printable(c) { f.write_char(c) } else { write!(f, "{}", c.escape_default()) }
        })
    }
}

/// False for characters that move the cursor, start a control sequence, or reorder or hide text.
#[must_use]
pub fn is_printable(c: char) -> bool {
    !c.is_control()
        && !matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Reads a glob for one name.
pub fn glob(text: &str) -> Result<Glob, String> {
    if text.is_empty() {
        return Err("a name cannot be empty".into());
    }
    GlobBuilder::new(text).literal_separator(true).build().map_err(|error| error.kind().to_string())
}

/// Whether a glob fits a name that has been recorded, which the kernel may have cut short.
pub fn is_named(glob: &GlobMatcher, name: &Name) -> bool {
    glob.is_match(name.raw()) || name.may_be_cut_from(glob.glob().glob())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_names_display_as_text() {
        let name = Name::from_bytes(b"a\x1b[2J\n\xc2\x9b\xe2\x80\xae\xff \xc3\xa9");
        assert_eq!(name.to_string(), "a\\u{1b}[2J\\n\\u{9b}\\u{202e}\u{fffd} é");
    }
}
