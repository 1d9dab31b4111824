//! Looks into a process whose drain lasts.

mod memory;
mod registers;
mod runtimes;
mod target;

use self::target::Target;
use crate::model::{Look, Stack};

pub fn at(pid: u32) -> anyhow::Result<Look> {
    let target = Target::open(pid)?;
    Ok(match runtimes::dump(&target) {
        Ok(dump) => Look {
            handler_is_due: dump.handler_is_due,
            stacks: dump
                .threads
                .into_iter()
                .map(|it| Stack {
                    count: it.count,
                    threads: it.name.into_iter().collect(),
                    duty: it.duty,
                    wait: it.wait.unwrap_or_default(),
                    frames: it.frames,
                })
                .collect(),
            unread: None,
        },
        Err(error) => {
            Look { unread: Some(format!("{error:#}").as_str().into()), ..Look::default() }
        }
    })
}
