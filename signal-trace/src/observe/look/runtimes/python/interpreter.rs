//! Has py-spy walk the interpreter's threads.
//!
//! py-spy stops its target unless it is told not to, and takes any build for one that it knows.
//! So every call of it is here, between checks.

use std::{
    fs,
    ops::{Range, RangeInclusive},
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use py_spy::{
    Config, PythonSpy, StackTrace,
    config::{LineNo, LockingStrategy},
};

use super::{Handlers, Objects, Target, image};

const MINORS: RangeInclusive<u8> = 6..=15;
const LARGEST_SECTION: u64 = 256 << 20;
/// One frame that returns while it is read can fail the walk of all threads.
const ATTEMPTS: usize = 4;
/// py-spy gives up on more, and only after a long search.
const MOST_THREADS: usize = 4096;
/// From 3.13, `_PyRuntime` begins with this, the version, and whether the build has no GIL.
const COOKIE: u64 = u64::from_ne_bytes(*b"xdebugpy");
const DAMAGED: &str = "Python's binary is damaged";

pub struct Interpreter {
    /// The 11 of 3.11.
    pub minor: u8,
    /// The file that holds its code.
    pub image: PathBuf,
    /// Where its static variables are.
    pub statics: Vec<Range<u64>>,
    /// The address of `_PyRuntime`, from 3.13.
    pub runtime: Option<u64>,
    /// The address of its `PyInterpreterState`.
    pub state: u64,
    /// The address of `sys.modules`.
    pub modules: u64,
    /// The newest thread first.
    pub traces: Vec<StackTrace>,
}

impl Interpreter {
    pub fn read(target: &Target) -> Result<Option<Self>> {
        let Some(image) = image::find(target) else { return Ok(None) };
        let read = Self::read_from(target, image);
        // An exit makes any step fail, each for a reason that would mislead.
        let is_gone = || fs::read_link(format!("/proc/{}/exe", target.pid)).is_err();
        ensure!(read.is_ok() || !is_gone(), "it has exited");
        read
    }

    fn read_from(target: &Target, image: &Path) -> Result<Option<Self>> {
        let runtime = vet(target, image)?;
        let statics = target.statics(image);
        let Some((spy, traces)) = (0..ATTEMPTS).find_map(|_| walk(target.pid)) else {
            // A program may link to Python and never start it. Any version's layout finds the table.
            let objects = Objects::new(&*target.memory, *MINORS.end());
            let is_started =
                image::is_python(&target.exe) || Handlers::find(&objects, &statics).exist;
            ensure!(!is_started, "Python's threads could not be followed");
            return Ok(None);
        };
        let version = spy.version;
        let minor =
            known(version.major, version.minor, !version.release_flags.starts_with(['a', 'b']))?;
        ensure!(minor < 13 || runtime.is_some(), DAMAGED);
        let modules = target.memory.get(spy.addresses.imports_modules_address as u64).unwrap_or(0);
        let state = spy.addresses.interpreter_address as u64;
        Ok(Some(Self { minor, image: image.into(), statics, runtime, state, modules, traces }))
    }
}

/// Refuses what py-spy would misread or choke on. Gives the address of `_PyRuntime`, from 3.13.
fn vet(target: &Target, image: &Path) -> Result<Option<u64>> {
    ensure!(target.tasks.len() <= MOST_THREADS, "it has more than {MOST_THREADS} threads");
    let program = image::sections(target, &target.exe, target.file(&target.exe)?);
    // py-spy copies whole sections, of whatever size their headers claim.
    ensure!(program.as_ref().is_none_or(|it| it.largest < LARGEST_SECTION), DAMAGED);
    let sections = if image == target.exe {
        program
    } else {
        // It also opens a library by its name, whatever kind of file has that now.
        let file = target.file(image).ok().context("its libpython has been deleted or replaced")?;
        image::sections(target, image, file)
    };
    let sections = sections.filter(|it| it.largest < LARGEST_SECTION).context(DAMAGED)?;
    let Some(runtime) = sections.runtime else { return Ok(None) };
    let [COOKIE, version, free_threaded] = target.memory.get::<[u64; 3]>(runtime)? else {
        return Ok(None);
    };
    known(version >> 24, version >> 16 & 0xff, version & 0xf0 >= 0xc0)?;
    ensure!(free_threaded == 0, "free-threaded Python is not known");
    Ok(Some(runtime))
}

/// Gives the minor version. Layouts still change between the alphas and betas of one.
fn known(major: u64, minor: u64, is_past_beta: bool) -> Result<u8> {
    let known = u8::try_from(minor).ok().filter(|it| major == 3 && MINORS.contains(it));
    let known = known.with_context(|| format!("Python {major}.{minor} is not known"))?;
    ensure!(is_past_beta, "this preview of Python {major}.{minor} is not known");
    Ok(known)
}

fn walk(pid: u32) -> Option<(PythonSpy, Vec<StackTrace>)> {
    let config = Config {
        blocking: LockingStrategy::NonBlocking,
        dump_locals: 0,
        lineno: LineNo::LastInstruction,
        full_filenames: true,
        collect_thread_names: false,
        ..Config::default()
    };
    let walk = || {
        let mut spy = PythonSpy::new(pid.cast_signed(), &config).ok()?;
        let traces = spy.get_stack_traces().ok()?;
        Some((spy, traces))
    };
    // py-spy's arithmetic on what it reads is unchecked.
    panic::catch_unwind(AssertUnwindSafe(walk)).ok()?
}
