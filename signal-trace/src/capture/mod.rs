//! Captures: the engine's input as JSON lines, so that a replay reaches the live verdicts.
//!
//! The format is a promise, set out in `docs/capture-format.md`. `header` and `line` define it.

mod deletions;
mod encoder;
mod flight;
mod header;
mod judging;
mod line;
mod output_file;
mod reader;
mod recent;
mod recorder;
mod segment;
mod shelf;
mod sorter;
mod survey;
mod text;
mod thinning;
mod unpack;
mod wrapping;
mod writer;

#[cfg(test)]
pub use self::segment::Segment;
#[cfg(test)]
pub use self::text::LINE_LIMIT;
pub use self::{
    flight::{Folder, SMALLEST_KEEP, is_capture_name},
    header::{Header, Setup, Stream},
    output_file::{OutputFile, Owner},
    reader::{Item, Reader},
    recent::Recent,
    recorder::{Destination, Recorder},
    shelf::segment_number,
    sorter::Sorter,
    survey::{ClockNews, Excerpt, ScratchFile, Survey},
    text::Text,
};
