//! What to watch, and the patterns that decide it alike in the kernel and in procfs.

use std::{ffi::OsStr, fmt, path::Path};

use globset::Glob;

pub use crate::model::{CgroupTarget, ContainerTarget, Containers};
use crate::model::{
    WHOLE_HOST,
    interpreter::{self, DIRECTORY},
};

/// A union. With none, the whole host.
#[derive(Clone, Debug, Default)]
pub struct Targets {
    pub pids: Vec<u32>,
    pub names: Vec<Glob>,
    /// Units too.
    pub cgroups: Vec<CgroupTarget>,
    pub containers: Containers,
    /// The file name of the command that the tool starts.
    pub command: Option<String>,
}

impl Targets {
    /// A command alone.
    pub fn command(program: &OsStr) -> Self {
        let shown = Self::safe_to_show(program);
        let name =
            Path::new(&shown).file_name().map_or(shown.as_str().into(), OsStr::to_string_lossy);
        Self { command: Some(name.into_owned()), ..Self::default() }
    }

    /// A command's first word. Where that is no file, it may be `KEY=value` or a whole line that
    /// was meant for a shell, and all from its first `=` or space on is left out.
    pub fn safe_to_show(program: &OsStr) -> String {
        let text = program.to_string_lossy();
        match text
            .find(|c: char| c == '=' || c.is_whitespace())
            .filter(|_| !Path::new(program).exists())
        {
            Some(end) => format!("{}…", &text[..end]),
            None => text.into_owned(),
        }
    }

    pub fn is_whole_host(&self) -> bool {
        self.pids.is_empty()
            && self.names.is_empty()
            && self.cgroups.is_empty()
            && self.containers.is_empty()
            && self.command.is_none()
    }

    /// For each name, a regex that matches a prefix of a process's name, of its executable's path,
    /// or of its command line. Each string in those ends in a NUL.
    pub fn name_patterns(&self) -> Vec<String> {
        self.names.iter().map(|name| name_pattern(&component(name))).collect()
    }

    /// The same as one regex, or as none. An automaton is far quicker to build from that.
    pub fn any_name_pattern(&self) -> Option<String> {
        let names: Vec<_> = self.names.iter().map(component).collect();
        (!names.is_empty()).then(|| name_pattern(&names.join("|")))
    }

    /// For each cgroup, a regex that matches what [`leaf_first`] makes of a path at or below it.
    pub fn cgroup_patterns(&self) -> Vec<String> {
        const ANY_LEVELS: &str = r"(?:[^\x00]+\x00)*";
        let pattern = |target: &CgroupTarget| {
            let levels: Vec<_> =
                target.levels.iter().rev().map(|level| component(level) + r"\x00").collect();
            let above = if target.rooted { "" } else { ANY_LEVELS };
            format!(r"(?-u)^{ANY_LEVELS}{}{above}\x00", levels.concat())
        };
        self.cgroups.iter().map(pattern).collect()
    }
}

impl fmt::Display for Targets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_whole_host() {
            return f.write_str(WHOLE_HOST);
        }
        let parts: Vec<_> = (self.pids.iter().map(|pid| format!("pid {pid}")))
            .chain(self.names.iter().map(|name| format!("name {name}")))
            .chain(self.cgroups.iter().map(|cgroup| cgroup.label.clone()))
            .chain(self.containers.0.iter().map(ToString::to_string))
            .chain(self.command.iter().map(|command| format!("command {command}")))
            .collect();
        f.write_str(&parts.join(", "))
    }
}

/// A cgroup path as the kernel walks it: from the leaf up to the root's empty name.
pub fn leaf_first(path: &str) -> Vec<u8> {
    let levels = path.rsplit('/').filter(|level| !level.is_empty()).chain([""]);
    levels.flat_map(|level| level.bytes().chain([0])).collect()
}

fn name_pattern(name: &str) -> String {
    format!(r"(?-u)^(?:{})?{DIRECTORY}(?:{name})\x00", interpreter::before_script())
}

/// The regex of a glob, unanchored, and unable to run on into the next string.
fn component(glob: &Glob) -> String {
    let regex = glob.regex().trim_start_matches("(?-u)^");
    let regex = regex.strip_suffix('$').unwrap_or(regex);
    format!("(?:{})", regex.replace("[^", r"[^\x00").replace(".*", r"[^\x00]*"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::glob, observe::kernel::Automata};

    /// Checks that the kernel's automaton and the regex that reads procfs agree.
    fn matches(patterns: &[String], text: &[u8]) -> bool {
        let mut automata = Automata::default();
        let start = automata.add(patterns).unwrap();
        let matched = regex::bytes::RegexSet::new(patterns).unwrap().is_match(text);
        assert_eq!(automata.accepts(start, text), matched, "{}", text.escape_ascii());
        matched
    }

    fn name_matches(name: &str, line: &str) -> bool {
        let targets = Targets { names: vec![glob(name).unwrap()], ..Targets::default() };
        matches(&targets.name_patterns(), format!("{}\0", line.replace(' ', "\0")).as_bytes())
    }

    #[test]
    fn a_name_matches_a_program_or_its_script() {
        assert!(name_matches("nginx", "/usr/sbin/nginx -g x"));
        assert!(name_matches("api-*", "./api-v2"));
        assert!(name_matches("app.py", "python3 -u /srv/app.py"));
        assert!(name_matches("app.*", "python3 app.py"));
        assert!(name_matches("a-name-of-more-than-15-bytes", "/bin/a-name-of-more-than-15-bytes"));
        assert!(name_matches("{api,web}", "web"));
    }

    #[test]
    fn a_script_matches_behind_any_options() {
        for (name, line) in [
            ("run.sh", "bash -euo pipefail run.sh"),
            ("app.js", "node --stack-size=2000 app.js"),
            ("app.js", "node --trace-event-categories node.perf --new-switch app.js"),
            ("app.js", "node --new-option requests -r ./setup.js /srv/app.js"),
            ("a.jar", "java --enable-native-access=X -jar a.jar"),
            ("a.jar", "java @options --new-option X -jar /a.jar"),
            ("shop.Main", "java -cp x shop.Main"),
            ("gunicorn", "python3 /usr/bin/gunicorn"),
            ("http.server", "python -m http.server"),
        ] {
            assert!(name_matches(name, line), "{line}");
        }
    }

    /// Every run with `--name` builds these states, and gives each 512 bytes of kernel memory.
    #[test]
    fn one_name_makes_a_small_table() {
        let targets = Targets { names: vec![glob("service").unwrap()], ..Targets::default() };
        let mut automata = Automata::default();
        automata.add(targets.any_name_pattern().as_slice()).unwrap();
        assert!(automata.states.len() < 800, "{}", automata.states.len());
    }

    #[test]
    fn a_hundred_names_fit_the_kernels_table() {
        let names = (0..100).map(|number| glob(&format!("{number}-service")).unwrap()).collect();
        let patterns = [Targets { names, ..Targets::default() }.any_name_pattern().unwrap()];
        assert!(matches(&patterns, b"node\0/srv/39-service\0"));
    }

    #[test]
    fn a_name_matches_nothing_else() {
        assert!(!name_matches("app.py", "python3 -u lint.py app.py"));
        assert!(!name_matches("app.js", "node --new-switch lint.js app.js"));
        assert!(!name_matches("app.jar", "java -jar lint.jar app.jar"));
        assert!(!name_matches("app.jar", "java -Dplugin=/opt/app.jar Main"));
        assert!(!name_matches("nginx", "nginx-debug"));
        assert!(!name_matches("nginx", "/opt/nginx/bin/tool"));
        assert!(!name_matches("app.py", "vim app.py"));
        assert!(!name_matches("app.py", "python3 lint.py app.py"));
        assert!(!name_matches("a*z", "ab z"));
        assert!(!name_matches("a[!x]z", "a z"));
        assert!(!name_matches("app.*", "apple"));
    }

    #[test]
    fn a_cgroup_matches_itself_and_all_below() {
        let levels = vec![glob("system.slice").unwrap(), glob("api*").unwrap()];
        let patterns = |rooted| {
            let cgroups =
                vec![CgroupTarget { label: String::new(), levels: levels.clone(), rooted }];
            Targets { cgroups, ..Targets::default() }.cgroup_patterns()
        };
        assert!(matches(&patterns(true), &leaf_first("/system.slice/api.service")));
        assert!(matches(&patterns(true), &leaf_first("/system.slice/api.service/a/b")));
        assert!(!matches(&patterns(true), &leaf_first("/system.slice")));
        assert!(!matches(&patterns(true), &leaf_first("/pod/system.slice/api.service")));
        assert!(matches(&patterns(false), &leaf_first("/pod/system.slice/api.service")));
    }

    #[test]
    fn a_unit_is_named_as_for_systemctl() {
        let selects = |name, path| {
            let cgroups = vec![CgroupTarget::unit(name).unwrap()];
            matches(&Targets { cgroups, ..Targets::default() }.cgroup_patterns(), &leaf_first(path))
        };
        for name in ["api", "api.service", "a*", "api.*", "{api,web}", "system.slice"] {
            assert!(selects(name, "/system.slice/api.service/workers"), "{name}");
        }
        assert!(selects(r"a\x2db@1", r"/system.slice/system-a.slice/a\x2db@1.service"));
        assert!(selects("php8.2-fpm", "/system.slice/php8.2-fpm.service"));
        assert!(!selects("api", "/system.slice/api-v2.service"));
        assert!(!selects("docker", "/docker/3f4e"));
        assert!(CgroupTarget::unit("api.socket").is_err());
    }
}
