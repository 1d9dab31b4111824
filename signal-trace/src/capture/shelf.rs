//! A flight recorder's closed segments, and what goes when room is needed: other signals, then
//! healthy stops, and last of all the oldest bad stops.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, ErrorKind, Write as _},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Error, Result};

use super::{
    Folder, Header, Item, OutputFile, Reader, Stream, Text, segment::Packer, thinning::Thinner,
};
use crate::model::{Event, Observation};

const SUFFIX: &str = ".jsonl.zst";
const TIME: &str = "%Y%m%dT%H%M%SZ";
/// Where a thinned file is written before it takes its place.
const DRAFT: &str = ".thinning";

/// What a segment holds, as its name says.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
enum Content {
    /// Bad stops, with their families.
    Thinned,
    Stops,
    Signals,
}

impl Content {
    fn of(stream: Stream) -> Self {
        match stream {
            Stream::Stops => Self::Stops,
            Stream::Signals => Self::Signals,
        }
    }
}

/// `00000042-20270102T140000Z.stops.jsonl.zst`.
pub(super) fn file_name(number: u64, header: &Header) -> String {
    format!("{number:08}-{}.{}{SUFFIX}", header.time.strftime(TIME), Content::of(header.stream))
}

/// The number and the content of a file with such a name. No other file is touched.
fn parse_name(path: &Path) -> Option<(u64, Content)> {
    parse_stem(path.file_name()?.to_str()?.strip_suffix(SUFFIX)?)
}

/// The number of a segment, which someone may have unpacked or packed again.
pub fn segment_number(path: &Path) -> Option<u64> {
    let (stem, _) = path.file_name()?.to_str()?.split_once(".jsonl")?;
    parse_stem(stem).map(|(number, _)| number)
}

fn parse_stem(stem: &str) -> Option<(u64, Content)> {
    let (stem, content) = stem.split_once('.')?;
    let (number, time) = stem.split_once('-')?;
    jiff::civil::DateTime::strptime(TIME, time).ok()?;
    Some((number.parse().ok()?, content.parse().ok()?))
}

struct Closed {
    path: PathBuf,
    size: u64,
}

pub(super) struct Shelf {
    folder: Folder,
    /// By [`Content`], the oldest first.
    files: [VecDeque<Closed>; 3],
    /// It has followed the thinned files before the newest, if it is set.
    thinner: Option<Thinner>,
    pub last_number: u64,
}

impl Shelf {
    /// Takes over what earlier runs have left in a folder.
    pub fn read(folder: Folder) -> io::Result<Self> {
        let _ = fs::remove_file(folder.path.join(DRAFT));
        let paths = fs::read_dir(&folder.path)?.flatten().map(|entry| entry.path());
        let mut found: Vec<_> = paths.filter_map(|path| Some((parse_name(&path)?, path))).collect();
        found.sort();
        let last_number = found.last().map_or(0, |((number, _), _)| *number);
        let mut shelf = Self { folder, files: Default::default(), thinner: None, last_number };
        for (_, path) in found {
            shelf.add(path);
        }
        Ok(shelf)
    }

    /// An empty file is no segment, and is removed.
    pub fn add(&mut self, path: PathBuf) {
        match (parse_name(&path), fs::metadata(&path).map(|it| it.len())) {
            (Some(_), Ok(0)) => _ = fs::remove_file(path),
            (Some((_, content)), Ok(size)) => {
                self.files[content as usize].push_back(Closed { path, size });
            }
            _ => {}
        }
    }

    fn bytes_of(&self, content: Content) -> u64 {
        self.files[content as usize].iter().map(|file| file.size).sum()
    }

    pub fn bytes(&self) -> u64 {
        [Content::Thinned, Content::Stops, Content::Signals]
            .into_iter()
            .map(|it| self.bytes_of(it))
            .sum()
    }

    /// Comes down to `budget`, or as near as it can without giving up the newest bad stops: whatever
    /// else is filling a disk would only take their room too.
    pub fn shrink_to(&mut self, budget: u64) {
        for files in &mut self.files {
            files.retain(|file| file.path.exists());
        }
        // Other signals may use what stops leave free, and keep this much against healthy ones.
        let share_of_signals = 2 * self.folder.segment_bytes();
        while self.bytes() > budget {
            let [thinned, stops, signals] = &self.files;
            if self.bytes_of(Content::Signals) > share_of_signals
                || (stops.is_empty() && !signals.is_empty())
            {
                self.remove_oldest(Content::Signals);
            } else if !stops.is_empty() {
                self.thin_oldest();
            } else if thinned.len() > 1
                || self.bytes() > budget.max(4 * self.folder.segment_bytes())
            {
                // A last one that is so large is from a run with a larger size.
                self.remove_oldest(Content::Thinned);
            } else {
                return;
            }
        }
    }

    fn remove_oldest(&mut self, content: Content) {
        if let Some(file) = self.files[content as usize].pop_front() {
            let _ = fs::remove_file(file.path);
        }
    }

    /// A segment that cannot be read, or rewritten, has to go all the same.
    fn thin_oldest(&mut self) {
        if let Some(segment) = self.files[Content::Stops as usize].pop_front() {
            // The reader would otherwise keep a thread for each of the host's cores.
            let alone = rayon::ThreadPoolBuilder::new().num_threads(1).build().map_err(Error::from);
            if let Err(error) = alone.and_then(|pool| pool.install(|| self.thin(&segment.path))) {
                let path = segment.path.display();
                (self.folder.say)(format_args!(
                    "{path} cannot be thinned, and is deleted whole: {error:#}"
                ));
            }
            let _ = fs::remove_file(segment.path);
        }
    }

    /// Thins a segment together with the newest thinned file, or else into a new one.
    fn thin(&mut self, segment: &Path) -> Result<()> {
        let header = header_of(segment)?;
        let newest = self.files[Content::Thinned as usize].back();
        let joined =
            newest.filter(|file| file.size < 2 * self.folder.segment_bytes()).and_then(|file| {
                let first = header_of(&file.path).ok().filter(|it| it.is_followed_by(&header))?;
                Some((file.path.clone(), first))
            });
        let is_joined = joined.is_some();
        let (path, first) = joined.unwrap_or_else(|| {
            let name = segment.file_name().unwrap_or_default().to_string_lossy();
            let name = name.replace(&Content::Stops.to_string(), &Content::Thinned.to_string());
            (segment.with_file_name(name), header.clone())
        });
        let thinner = self.thinner.take().filter(|_| is_joined);
        let thinner = thinner.unwrap_or_else(|| self.catch_up(&header, &path));
        let next = self.files[Content::Stops as usize].front();
        let ends_a_run =
            next.is_some_and(|it| header_of(&it.path).is_ok_and(|it| it.run != header.run));
        let events = || {
            let earlier = is_joined.then(|| events_of(&path, false)).transpose()?;
            Ok(earlier.into_iter().flatten().chain(events_of(segment, ends_a_run)?))
        };
        let mut packer = Packer::new(&first.up_to(&header), true)?;
        thinner.thin(&first, events, |event| Ok(packer.push(&event)?))?;
        packer.finish()?;

        self.replace(&path, packer.ready(), segment)?;
        self.files[Content::Thinned as usize].retain(|file| file.path != path);
        self.add(path);
        self.thinner = Some(thinner);
        Ok(())
    }

    /// A thinner that has followed a run's thinned files, up to the `newest`.
    fn catch_up(&self, header: &Header, newest: &Path) -> Thinner {
        let mut thinner = Thinner::default();
        self.files[Content::Thinned as usize]
            .iter()
            .map(|file| &file.path)
            .filter(|path| *path != newest && header_of(path).is_ok_and(|it| it.run == header.run))
            .filter_map(|path| events_of(path, false).ok())
            .flatten()
            .for_each(|event| thinner.follow(&event));
        thinner
    }

    /// Puts a file in place whole. On a full disk, its `source` has to go first, and then its old self.
    fn replace(&self, path: &Path, bytes: &[u8], source: &Path) -> Result<()> {
        let draft = OutputFile {
            path: self.folder.path.join(DRAFT),
            force: true,
            owner: self.folder.owner,
        };
        let write = || {
            let mut file = draft.create()?;
            file.write_all(bytes)?;
            file.sync_data()?;
            anyhow::Ok(fs::rename(&draft.path, path)?)
        };
        let mut written = write();
        for file in [source, path] {
            if written.as_ref().is_err_and(is_full) && fs::remove_file(file).is_ok() {
                written = write();
            }
        }
        written.inspect_err(|_| _ = fs::remove_file(&draft.path))
    }
}

fn header_of(path: &Path) -> Result<Header> {
    Ok(Text::open(File::open(path).context("a segment has gone")?)?.0)
}

/// Damage becomes a loss, as it would in a replay. The file that `ends_a_run` may be cut short.
fn events_of(path: &Path, ends_a_run: bool) -> Result<impl Iterator<Item = Event> + use<>> {
    let (header, text) = Text::open(File::open(path)?)?;
    let (mut reader, mut at) = (Some(Reader::new(text)), header.at);
    Ok(std::iter::from_fn(move || {
        match reader.as_mut()?.next().transpose()? {
            Ok(Item::Event(event)) => {
                at = event.at;
                return Some(event);
            }
            Ok(Item::Cut { .. }) if ends_a_run => return None,
            Ok(Item::Damaged(_)) => {}
            Ok(Item::Cut { .. }) | Err(_) => reader = None,
        }
        Some(Event { at, what: Observation::Lost { events: 1, critical: 1, until: at } })
    }))
}

pub(super) fn is_full(error: &Error) -> bool {
    let error = error.root_cause().downcast_ref::<io::Error>();
    error.is_some_and(|error| {
        matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
    })
}
