//! What to do about a finding. A rule chooses by its evidence first, and by the runtime second.

pub mod hangs;
pub mod recipes;
pub mod stock;

use self::{
    recipes::Recipe,
    stock::{Stock, Topic},
};
use crate::model::{FindingKind, Fix, Name, Process, Program, Runtime};

/// The program that a finding is on, and whether its user can change its code.
#[derive(Default)]
pub struct Software {
    pub name: Name,
    pub runtime: Option<Runtime>,
    stock: Option<&'static Stock>,
    is_packaged: bool,
}

impl Software {
    pub fn of(process: &Process, program: Option<&Program>) -> Self {
        let title = process.title(program);
        let mut names = [title, &process.name].into_iter().chain(program.map(|it| &it.name));
        let known = names.find_map(|name| Some((name, stock::find(name)?)));
        Self {
            name: known.map_or(title, |(name, _)| name).clone(),
            runtime: process.runtime(program),
            stock: known.map(|(_, stock)| stock),
            is_packaged: program.is_some_and(|program| program.packaged),
        }
    }

    /// Whether someone other than its user wrote it.
    pub fn is_stock(&self) -> bool {
        self.stock.is_some() || self.is_packaged
    }

    /// A change to its code: from the `recipe` where that knows its runtime, and else in `general`
    /// terms. `None` for a program that its user did not write.
    pub fn edit(&self, general: &'static str, recipe: Recipe) -> Option<Fix> {
        let fix = self.runtime.and_then(|runtime| recipes::fix(recipe, runtime));
        (!self.is_stock()).then(|| fix.unwrap_or(Fix::saying(general)))
    }

    /// What a stock program offers about a `topic`.
    pub fn setting(&self, topic: Topic) -> Option<Fix> {
        self.stock?.setting(topic).map(Fix::saying)
    }

    /// The option that accepts a finding on this program, after a sentence on `why` to.
    pub fn accept(&self, kind: &FindingKind, why: &str) -> Fix {
        // A server that rewrites its title has more in its name than the program's.
        let stem = stock::stem(&self.name);
        let pattern = if stem == self.name.raw() {
            globset::escape(stem)
        } else {
            format!("*{}*", globset::escape(stem))
        };
        let selector = format!("{kind}:{}", Name::from(pattern.as_str()));
        let option = format!("--allow {}", shlex::try_quote(&selector).unwrap_or_default());
        let text = format!("{why} To accept that, pass {option}.");
        Fix { runtime: None, text: text.into(), code: option.into() }
    }

    /// A change to its code or else, where that is not the user's, the option that accepts the finding.
    pub fn edit_or_accept(&self, kind: &FindingKind, general: &'static str, recipe: Recipe) -> Fix {
        self.edit(general, recipe).unwrap_or_else(|| {
            self.accept(
                kind,
                &format!("This is how {} behaves, unless it has a setting for it.", self.name),
            )
        })
    }
}
