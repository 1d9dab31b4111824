//! Fixes in each runtime's own terms. Several findings share a recipe.

mod budget;
mod clean_exit;
mod duplicate;
mod finish_work;
mod forward;
mod handler;
mod reload;
mod repeat;
mod stop_listening;
mod unblock;

pub use self::{
    budget::{BUDGET, DEFERRED_TRAP, FORKED_CHILD, FREE_MAIN_THREAD},
    clean_exit::{CLEAN_EXIT, OUTLIVE_THE_SERVER},
    duplicate::DUPLICATE,
    finish_work::FINISH_WORK,
    forward::{FORWARD, PACKAGE_SCRIPT, PIPELINE, WAIT_AGAIN},
    handler::HANDLER,
    reload::RELOAD,
    repeat::REPEAT,
    stop_listening::STOP_LISTENING,
    unblock::UNBLOCK,
};
use crate::model::{Fix, Runtime};

/// The same cure, for each runtime that has a way of its own.
pub type Recipe = &'static [Snippet];

/// One runtime's way to follow a recipe.
pub struct Snippet {
    pub runtime: Runtime,
    pub text: &'static str,
    /// Empty where the text says it all.
    pub code: &'static str,
}

const fn snippet(runtime: Runtime, text: &'static str, code: &'static str) -> Snippet {
    Snippet { runtime, text, code }
}

/// A recipe's fix for one runtime.
pub fn fix(recipe: Recipe, runtime: Runtime) -> Option<Fix> {
    let snippet = recipe.iter().find(|snippet| snippet.runtime == runtime)?;
    Some(Fix { runtime: Some(runtime), text: snippet.text.into(), code: snippet.code.into() })
}
