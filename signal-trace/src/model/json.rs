//! JSON lines.

use std::io::{self, Write};

use serde::Serialize;

use crate::model::is_printable;

pub fn write_line(value: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, TerminalSafe))?;
    out.write_all(b"\n")
}

/// JSON needs only the C0 controls escaped, but it is read on terminals too.
struct TerminalSafe;

impl serde_json::ser::Formatter for TerminalSafe {
    #[inline]
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|c| {
            if is_printable(c) {
                write!(out, "{c}")
            } else {
                write!(out, "\\u{:04x}", u32::from(c))
            }
        })
    }
}
