//! Why a drain hung: the stacks and waits of real programs.

mod go;
mod jvm;
mod native;
mod python;
mod support;
