//! Proof that the fixes fix: each is applied to a program with that fault, and `check` must then pass.

mod by_hand;
mod case;
mod cases;
#[path = "../check/checked.rs"]
#[expect(dead_code, reason = "the suite `check` uses the rest")]
mod checked;
mod coverage;
mod faults;
mod program;
mod recipes;
#[path = "../check/service.rs"]
#[expect(dead_code, reason = "the suite `check` uses the rest")]
mod service;

/// What `recipes` needs of the tool's module of this name.
mod model {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Runtime {
        Go,
        Rust,
        Python,
        Node,
        Jvm,
        Shell,
        C,
    }
}
