//! Floods, crowds and stalls, which must cost no verdict and leave nothing uncounted.

mod crowds;
mod soak;
mod stalls;
mod support;
