//! The tool's own recipes, so that a case can name the one that it expects.

use crate::model::Runtime;

#[path = "../../../signal-trace/src/judge/advice/recipes"]
mod files {
    use super::{Snippet, snippet};

    pub mod budget;
    pub mod clean_exit;
    pub mod duplicate;
    pub mod finish_work;
    pub mod forward;
    pub mod handler;
    pub mod reload;
    pub mod repeat;
    pub mod stop_listening;
    pub mod unblock;
}

pub use self::files::{
    budget::*, clean_exit::*, duplicate::*, finish_work::*, forward::*, handler::*, reload::*,
    repeat::*, stop_listening::*, unblock::*,
};

pub struct Snippet {
    pub runtime: Runtime,
    pub text: &'static str,
    pub code: &'static str,
}

const fn snippet(runtime: Runtime, text: &'static str, code: &'static str) -> Snippet {
    Snippet { runtime, text, code }
}
