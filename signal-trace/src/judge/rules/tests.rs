//! What holds for every rule.
