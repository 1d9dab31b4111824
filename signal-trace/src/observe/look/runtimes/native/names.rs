//! Gives a place its function, file and line, and those of the functions inlined there.

use std::path::PathBuf;

use addr2line::Context;
use foldhash::HashMap;
use gimli::{AbbreviationsCacheStrategy, Dwarf, LittleEndian, SectionId};

use super::{
    Target,
    cfi::Bytes,
    demangle::demangle,
    elf::Elf,
    files::{self, Binary, Files},
    origin::Origins,
    unwind::Place,
};
use crate::{
    model::{Frame, Name},
    observe::look::runtimes::DEEPEST,
};

/// With more DWARF than this, listing its units could take all the time that a look has.
const LARGEST_DWARF: usize = 1 << 30;
const LONGEST_PATH: usize = 512;

pub struct Names<'a> {
    target: &'a Target,
    files: &'a Files<'a>,
    sources: HashMap<PathBuf, Source>,
    known: HashMap<Place, Vec<Frame>>,
}

/// What a binary's names come from, besides its own symbols.
struct Source {
    debug_file: Option<Elf>,
    dwarf: Option<Context<Bytes>>,
    origins: Origins,
}

impl<'a> Names<'a> {
    pub fn new(target: &'a Target, files: &'a Files<'a>) -> Self {
        Self { target, files, sources: HashMap::default(), known: HashMap::default() }
    }

    pub fn frames(&mut self, places: &[Place]) -> Vec<Frame> {
        let mut frames: Vec<Frame> = Vec::new();
        for &place in places {
            if !self.known.contains_key(&place) {
                let found = self.look_up(place).unwrap_or_default();
                self.known.insert(place, found);
            }
            let found = &self.known[&place];
            // The thread is still in that function: in its cold part, or in one that has no CFI.
            let is_repeat = !matches!(place, Place::Instruction(_))
                && found.last().map(|it| &it.function) == frames.last().map(|it| &it.function);
            if !is_repeat {
                frames.extend(found.iter().take(DEEPEST - frames.len()).cloned());
            }
        }
        frames
    }

    fn look_up(&mut self, place: Place) -> Option<Vec<Frame>> {
        let (Place::Instruction(pc) | Place::TailCall(pc) | Place::Entry(pc)) = place;
        let (binary, address) = self.files.locate(pc)?;
        let source = self.sources.entry(binary.path.clone());
        let source = source.or_insert_with(|| Source::of(self.target, &binary));
        let symbol = source.debug_file.as_ref().and_then(|it| it.symbol(address));
        let symbol = symbol.or_else(|| binary.elf.symbol(address));
        let mut frames =
            source.dwarf.as_ref().and_then(|it| inlined(it, address)).unwrap_or_default();
        let mut outermost = frames.pop().unwrap_or_default();
        if let Place::Entry(_) = place {
            symbol.as_ref().filter(|it| it.address == address)?;
            outermost.line = None;
            frames.clear();
        }
        // A symbol has the whole path, which DWARF may lack.
        if let Some(symbol) = symbol {
            outermost.function = demangle(symbol.name);
        }
        frames.push(outermost);
        for frame in &mut frames {
            frame.origin = source.origins.of(frame, &binary.elf);
            if frame.function.raw().is_empty() {
                frame.function =
                    format!("{}+{address:#x}", files::name(&binary.path)).as_str().into();
            }
        }
        Some(frames)
    }
}

impl Source {
    fn of(target: &Target, binary: &Binary) -> Self {
        let origins = Origins::new(&binary.path, binary.path == target.exe);
        if origins.is_of_the_system() {
            return Self { debug_file: None, dwarf: None, origins };
        }
        let is_stripped = !binary.elf.has(".debug_info");
        let debug_file = is_stripped.then(|| files::debug_file(target, binary)).flatten();
        let dwarf = context(target, debug_file.as_ref().unwrap_or(&binary.elf));
        Self { debug_file, dwarf, origins }
    }
}

fn context(target: &Target, elf: &Elf) -> Option<Context<Bytes>> {
    let mut dwarf = sections(elf)?;
    if let Some(common) = files::common_file(target, elf) {
        dwarf.set_sup(sections(&common)?);
    }
    dwarf.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
    Context::from_dwarf(dwarf).ok()
}

fn sections(elf: &Elf) -> Option<Dwarf<Bytes>> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    let load = |id: SectionId| {
        // These are not needed, and may have to be inflated.
        let is_needed =
            ![DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes]
                .contains(&id);
        let section = is_needed.then(|| elf.section(id.name())).flatten();
        let bytes = section.map(|it| it.bytes).unwrap_or_default();
        if bytes.len() > LARGEST_DWARF { Err(()) } else { Ok(Bytes::new(bytes, LittleEndian)) }
    };
    Dwarf::load(load).ok()
}

/// The innermost first. A function that DWARF does not name has an empty name.
fn inlined(dwarf: &Context<Bytes>, address: u64) -> Option<Vec<Frame>> {
    let mut found = dwarf.find_frames(address).skip_all_loads().ok()?;
    let mut frames = Vec::new();
    while let Some(frame) = found.next().ok()? {
        let location = frame.location.as_ref();
        frames.push(Frame {
            function: frame.function.map(|it| demangle(it.name.slice())).unwrap_or_default(),
            file: location
                .and_then(|it| it.file)
                .filter(|it| it.len() <= LONGEST_PATH)
                .map(Name::from),
            line: location.and_then(|it| it.line).filter(|line| *line > 0),
            ..Frame::default()
        });
        if frames.len() > DEEPEST {
            return None;
        }
    }
    Some(frames)
}
