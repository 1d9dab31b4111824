use anyhow::Result;

use super::{Dump, Target};

pub fn dump(_: &Target) -> Result<Option<Dump>> {
    Ok(None)
}
