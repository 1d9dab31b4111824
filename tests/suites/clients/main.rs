//! What stops cost the clients of real servers, and what only looks as if it did.

mod false_alarms;
mod outputs;
mod proxies;
mod rollouts;
mod stacks;
mod support;
