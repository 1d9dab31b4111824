//! Why a drain hung: the stacks and waits of real programs.

mod go;
mod jvm;
mod native;
mod outputs;
mod postmortem;
mod python;
mod readings;
mod reports;
mod safety;
mod servers;
mod support;
mod waits;
