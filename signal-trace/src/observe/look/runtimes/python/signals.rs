//! The interpreter's table of signal handlers.
//!
//! Its C handler only sets `tripped` in the signal's row. The main thread clears that between two
//! bytecodes, just before it calls the row's function. The table has no symbol, and its place moves
//! with the version and the architecture, but its shape has never changed, so it is found by that.

use std::ops::Range;

use super::{Objects, code::Code, objects::FIRST_FIELD};

/// There is a row for signal 0, which is never filled.
const ROWS: usize = 65;
const FUNCTION_CODE: u64 = 48;

#[derive(Default)]
pub struct Handlers {
    pub exist: bool,
    pub is_any_due: bool,
    /// Those that are written in Python, from 3.11.
    functions: Vec<Code>,
}

impl Handlers {
    pub fn find(objects: &Objects, statics: &[Range<u64>]) -> Self {
        let words = statics.iter().filter_map(|range| {
            objects.array::<u64>(range.start, 0, usize::try_from(range.end - range.start).ok()? / 8)
        });
        let segments: Vec<_> = words.collect();
        let windows = segments.iter().flat_map(|words| words.windows(2 * ROWS));
        let mut tables = windows
            .filter(|words| words[1] == 0 && words[3] != 0)
            .map(|words| words.as_chunks().0)
            .filter(|rows| is_table(objects, rows));
        let (Some(rows), None) = (tables.next(), tables.next()) else { return Self::default() };
        Self {
            exist: true,
            is_any_due: rows.iter().any(|&[tripped, _]| tripped == 1),
            functions: rows.iter().filter_map(|&[_, handler]| code_of(objects, handler)).collect(),
        }
    }

    /// Whether one of them is among the main thread's frames.
    pub fn is_running(&self, frames: &[py_spy::Frame]) -> bool {
        // The interpreter calls a handler from C. That tells it from the program's own call of the
        // same code, such as of a decorator's wrapper.
        let mut from_c = frames.iter().filter(|it| it.is_entry || it.is_shim_entry);
        from_c.any(|frame| {
            self.functions.iter().any(|code| {
                code.function == frame.name && code.file == frame.filename && code.has(frame.line)
            })
        })
    }
}

fn is_table(objects: &Objects, rows: &[[u64; 2]]) -> bool {
    let (kill, stop) = (rows[libc::SIGKILL as usize], rows[libc::SIGSTOP as usize]);
    rows[0] == [0, 0]
        && kill == stop
        && rows[1..].iter().all(|&[tripped, handler]| tripped <= 1 && handler != 0)
        // These two can only have `SIG_DFL`, which is the integer 0.
        && objects.number(kill[1]) == Some(0)
}

fn code_of(objects: &Objects, handler: u64) -> Option<Code> {
    let mut callable = handler;
    // A `partial` may hold a bound method, which holds a function.
    for _ in 0..3 {
        match objects.type_name(callable)?.as_str() {
            "function" => return Code::read(objects, objects.pointer(callable, FUNCTION_CODE)?),
            "method" | "functools.partial" => callable = objects.pointer(callable, FIRST_FIELD)?,
            _ => break,
        }
    }
    None
}
