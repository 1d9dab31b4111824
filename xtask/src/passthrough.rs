//! Arguments that are meant for another program.

use std::{env, ffi::OsString};

#[derive(clap::Args)]
pub struct Passthrough {
    /// Passed on as typed
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

impl Passthrough {
    /// The arguments, with the leading `--` that clap takes for itself.
    pub fn as_typed(&self) -> Vec<OsString> {
        let mut typed: Vec<_> = env::args_os().collect();
        let start = typed.len() - self.args.len();
        let separated = typed[start - 1] == "--";
        typed.split_off(start - usize::from(separated))
    }
}
