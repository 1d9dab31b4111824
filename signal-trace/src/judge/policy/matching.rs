//! Which processes belong to a service of the config file.

use globset::{Glob, GlobMatcher};

use crate::model::{
    Ancestor, CgroupTarget, ContainerTarget, Name, Process, Program, glob, interpreter, is_named,
};

/// For each key that it has, one of that key's conditions must hold.
#[derive(Clone, Debug, Default)]
pub struct Match(Vec<Condition>);

/// Whether a process meets a condition, as far as is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    No,
    /// Only its program could make it fit, and its name is no interpreter's.
    Unlikely,
    Maybe,
    Yes,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum MatchKey {
    Pid,
    Name,
    Unit,
    Container,
    Compose,
    Pod,
    Cgroup,
    Cwd,
    User,
}

#[derive(Clone, Debug)]
pub struct Condition {
    pub key: MatchKey,
    /// It means the same on any host: a user is a uid, and a cgroup is a path within its hierarchy,
    /// which lacks its first slash if it may begin anywhere.
    pub text: String,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    Pid(u32),
    Name(GlobMatcher),
    Cgroup(Tree),
    Container(ContainerTarget),
    Cwd(Tree),
    User(u32),
}

/// A folder or a cgroup, and all below it.
#[derive(Clone, Debug)]
struct Tree {
    levels: Vec<GlobMatcher>,
    rooted: bool,
}

impl Match {
    #[must_use]
    pub fn new(mut conditions: Vec<Condition>) -> Self {
        conditions.sort_by_key(|it| it.key);
        Self(conditions)
    }

    #[must_use]
    pub fn conditions(&self) -> &[Condition] {
        &self.0
    }

    #[must_use]
    pub fn fit(&self, process: &Process, program: Option<&Program>) -> Fit {
        self.all(|test| test.fit(process, program))
    }

    /// Whether it would hold for a process that had the name and the pid of its `ancestor`.
    pub(super) fn fits_below(&self, ancestor: &Ancestor, process: &Process) -> bool {
        let fit = |test: &Test| match test {
            Test::Pid(pid) => Fit::of(*pid == ancestor.pid, false),
            Test::Name(glob) => Fit::of(is_named(glob, &ancestor.name), false),
            other => other.fit(process, None),
        };
        self.names_a_process() && self.all(fit) == Fit::Yes
    }

    /// The pid of whoever answers for a process that it holds for, if that is another.
    pub(super) fn leader_of(&self, process: &Process) -> Option<u32> {
        if self.names_a_process() {
            process.ancestors().iter().rfind(|it| self.fits_below(it, process)).map(|it| it.pid)
        } else if self.0.is_empty() {
            Some(process.parent.pid)
        } else {
            process.terms()?.main
        }
    }

    fn names_a_process(&self) -> bool {
        self.0.iter().any(|it| matches!(it.key, MatchKey::Pid | MatchKey::Name))
    }

    fn all(&self, fit: impl Fn(&Test) -> Fit) -> Fit {
        let keys = self.0.chunk_by(|one, other| one.key == other.key);
        let mut fits = keys.filter_map(|any| any.iter().map(|it| fit(&it.test)).max());
        let worst = fits.try_fold(Fit::Yes, |worst, fit| (fit > Fit::No).then(|| worst.min(fit)));
        worst.unwrap_or(Fit::No)
    }
}

impl Fit {
    fn of(holds: bool, is_unknown: bool) -> Self {
        match (holds, is_unknown) {
            (true, _) => Self::Yes,
            (false, true) => Self::Maybe,
            (false, false) => Self::No,
        }
    }
}

impl Test {
    fn fit(&self, process: &Process, program: Option<&Program>) -> Fit {
        let (lineage, service) = (process.lineage.as_deref(), process.service.as_deref());
        match self {
            Self::Pid(pid) => Fit::of(*pid == process.id.pid, false),
            Self::User(uid) => Fit::of(*uid == process.uid, false),
            Self::Name(glob) if is_named(glob, &process.name) => Fit::Yes,
            Self::Name(glob) => match program {
                Some(Program { name, script, script_unknown, .. }) => Fit::of(
                    script.iter().chain([name]).any(|it| is_named(glob, it)),
                    *script_unknown,
                ),
                None if interpreter::is_interpreter(process.name.raw()) => Fit::Maybe,
                None => Fit::Unlikely,
            },
            Self::Cwd(tree) => {
                let cwd = lineage.and_then(|it| it.cwd.as_ref());
                Fit::of(cwd.is_some_and(|it| tree.holds(it)), cwd.is_none())
            }
            Self::Cgroup(tree) => {
                let unit = service.and_then(|it| it.names.unit.as_ref()).filter(|_| !tree.rooted);
                let mut paths = lineage.iter().flat_map(|it| &it.cgroups).chain(unit);
                let is_unknown = unit.is_none() && lineage.is_none_or(|it| it.more_cgroups);
                Fit::of(tree.levels.is_empty() || paths.any(|it| tree.holds(it)), is_unknown)
            }
            // A pod's sandbox has no name, and is no part of a service.
            Self::Container(target) => Fit::of(
                service.is_some_and(|it| it.names.container.is_some() && target.selects(&it.names)),
                service.is_some_and(|it| it.supervisor.runs_containers() && it.terms.is_none()),
            ),
        }
    }
}

impl Condition {
    pub fn new(key: MatchKey, text: &str) -> Result<Self, String> {
        let number = || text.trim().parse::<u32>().ok();
        let compiled = match key {
            MatchKey::Pid => {
                Test::Pid(number().filter(|pid| *pid > 0).ok_or("a pid is a number above zero")?)
            }
            MatchKey::Name if text.contains('/') => {
                return Err("a name has no folder; give that as cwd".into());
            }
            MatchKey::Name => Test::Name(glob(text)?.compile_matcher()),
            MatchKey::Unit => Test::Cgroup(Tree::of(&CgroupTarget::unit(text)?.levels, false)),
            MatchKey::Container => Test::Container(ContainerTarget::container(text)?),
            MatchKey::Compose => Test::Container(ContainerTarget::compose(text)?),
            MatchKey::Pod => Test::Container(ContainerTarget::pod(text)?),
            MatchKey::Cgroup => Test::Cgroup(Tree::parse(text)?),
            MatchKey::Cwd if text.starts_with('/') => Test::Cwd(Tree::parse(text)?),
            MatchKey::Cwd => return Err("give the whole path, from its first /".into()),
            MatchKey::User => Test::User(number().ok_or("not a uid")?),
        };
        Ok(Self { key, text: text.into(), test: compiled })
    }
}

impl Tree {
    fn of(levels: &[Glob], rooted: bool) -> Self {
        Self { levels: levels.iter().map(Glob::compile_matcher).collect(), rooted }
    }

    fn parse(path: &str) -> Result<Self, String> {
        let levels: Vec<_> = levels(path).map(glob).collect::<Result<_, _>>()?;
        Ok(Self::of(&levels, path.starts_with('/')))
    }

    fn holds(&self, path: &Name) -> bool {
        let path: Vec<_> = levels(path.raw()).collect();
        let begins = |rest: &[&str]| {
            rest.len() >= self.levels.len()
                && self.levels.iter().zip(rest).all(|(glob, level)| glob.is_match(level))
        };
        if self.rooted { begins(&path) } else { (0..path.len()).any(|from| begins(&path[from..])) }
    }
}

fn levels(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|level| !matches!(*level, "" | "."))
}
