//! Which processes belong to a service of the config file.

use globset::{Glob, GlobMatcher};
use serde::{Deserialize, Serialize};

use crate::model::{CgroupTarget, ContainerTarget, glob};

/// For each key that it has, one of that key's conditions must hold.
#[derive(Clone, Debug, Default)]
pub struct Match(pub Vec<Condition>);

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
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

impl Condition {
    pub fn new(key: MatchKey, text: &str) -> Result<Self, String> {
        let number = || text.trim().parse::<u32>().ok();
        let test = match key {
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
        Ok(Self { key, text: text.into(), test })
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
}

fn levels(path: &str) -> impl Iterator<Item = &str> + Clone {
    path.split('/').filter(|level| !matches!(*level, "" | "."))
}
