//! The targets that are paths of cgroups.

use globset::Glob;

use super::glob;

/// A cgroup, by its path within a hierarchy.
#[derive(Clone, Debug)]
pub struct CgroupTarget {
    /// In words.
    pub label: String,
    pub levels: Vec<Glob>,
    /// False inside a cgroup namespace, which hides how the path begins.
    pub rooted: bool,
}

impl CgroupTarget {
    /// A unit, of the system or of any user. Its cgroup has its name.
    pub fn unit(text: &str) -> Result<Self, String> {
        let name = text.trim();
        // A backslash is part of a unit's name, as in `\x2d`.
        let escaped = glob(&name.replace('\\', r"\\"))?;
        let stem = escaped.glob().strip_suffix(".*").unwrap_or(escaped.glob());
        let level = match name.rsplit_once('.').map(|(_, kind)| kind) {
            Some("service" | "scope" | "slice") => stem.into(),
            Some(kind @ ("socket" | "timer" | "target" | "path")) => {
                return Err(format!("a {kind} has no processes; name the service that it starts"));
            }
            _ => format!("{stem}.{{service,scope}}"),
        };
        Ok(Self { label: format!("unit {name}"), levels: vec![glob(&level)?], rooted: false })
    }
}
