//! Takes apart a `docker run` or `podman run`, so that the container can be made before it is started.

use std::{
    ffi::{OsStr, OsString},
    path::Path,
};

pub(super) const CLIENTS: [&str; 3] = ["docker", "podman", "podman-remote"];
/// These may stand before the client, to run it as root.
const ELEVATORS: [&str; 2] = ["sudo", "doas"];

/// The long options that take no value, before `run` and after it, in either engine.
const SWITCHES: &[&str] = &[
    "debug",
    "detach",
    "disable-content-trust",
    "env-host",
    "help",
    "http-proxy",
    "init",
    "interactive",
    "no-healthcheck",
    "no-hostname",
    "no-hosts",
    "noout",
    "oom-kill-disable",
    "passwd",
    "privileged",
    "publish-all",
    "quiet",
    "read-only",
    "read-only-tmpfs",
    "remote",
    "replace",
    "rm",
    "rmi",
    "rootfs",
    "sig-proxy",
    "syslog",
    "tls",
    "tls-verify",
    "tlsverify",
    "transient-store",
    "tty",
    "unsetenv-all",
    "use-api-socket",
];
const SHORT_SWITCHES: &str = "DPdiqrt";

/// These say how the client waits and what becomes of the container afterwards, which is for `check` to say.
const LEFT_OUT: [&str; 7] =
    ["cidfile", "detach", "detach-keys", "restart", "rm", "rmi", "sig-proxy"];

pub struct RunLine {
    /// All that comes before `run`, or before `container run`.
    pub client: Vec<OsString>,
    /// The client's own name.
    pub engine: String,
    /// The options, the image and its command, as `create` takes them.
    pub arguments: Vec<OsString>,
    pub image: Option<OsString>,
}

/// An option, with its value if that is the next word.
struct Flag<'a> {
    words: &'a [OsString],
    /// Its long name, or else its letters up to any value.
    name: &'a str,
    is_long: bool,
}

impl RunLine {
    /// `None` for any other command.
    pub fn read(command: &[OsString]) -> Option<Self> {
        let first = file_name(command.first()?);
        let reach = if first == "env" || ELEVATORS.contains(&first) { command.len() } else { 1 };
        (0..reach).find_map(|client| Self::read_from(command, client))
    }

    fn read_from(command: &[OsString], client: usize) -> Option<Self> {
        let engine = Some(file_name(&command[client])).filter(|name| CLIENTS.contains(name))?;
        let (_, verbs) = flags(&command[client + 1..]);
        let client = command[..command.len() - verbs.len()].to_vec();
        let (options, rest) = match verbs {
            [verb, rest @ ..] if verb == "run" => flags(rest),
            [noun, verb, rest @ ..] if noun == "container" && verb == "run" => flags(rest),
            _ => return None,
        };
        Some(Self {
            client,
            engine: engine.into(),
            arguments: options.iter().flat_map(Flag::for_create).chain(rest.to_vec()).collect(),
            image: rest.iter().find(|word| *word != "--").cloned(),
        })
    }

    /// Whether the line itself says whom the client runs as.
    pub fn is_elevated(&self) -> bool {
        ELEVATORS.contains(&file_name(&self.client[0]))
    }
}

fn file_name(word: &OsStr) -> &str {
    Path::new(word).file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// The options that `words` begin with, and the rest.
fn flags(mut words: &[OsString]) -> (Vec<Flag<'_>>, &[OsString]) {
    let mut flags = Vec::new();
    while let Some(flag) = Flag::first_of(words) {
        words = &words[flag.words.len()..];
        flags.push(flag);
    }
    (flags, words)
}

impl<'a> Flag<'a> {
    fn first_of(words: &'a [OsString]) -> Option<Self> {
        // Only a value can be other than text.
        let word = words.first()?.as_encoded_bytes();
        let text = word.utf8_chunks().next()?.valid();
        let (name, is_long, wants_a_value) = if let Some(long) = text.strip_prefix("--") {
            let name = long.split('=').next()?;
            (name, true, name == long && !SWITCHES.contains(&name))
        } else {
            let letters = text.strip_prefix('-')?;
            let valued = letters.trim_start_matches(|it| SHORT_SWITCHES.contains(it));
            let has_no_value = valued.len() == 1 && text.len() == word.len();
            (&letters[..letters.len() - valued.len()], false, has_no_value)
        };
        // A switch of a later release is at least not taken to swallow the next option.
        let has_a_value = wants_a_value
            && words.get(1).is_some_and(|next| !next.as_encoded_bytes().starts_with(b"--"));
        let words = &words[..=usize::from(has_a_value)];
        (!matches!(text, "-" | "--")).then_some(Self { words, name, is_long })
    }

    fn for_create(&self) -> Vec<OsString> {
        let mut words = self.words.to_vec();
        if self.is_long && LEFT_OUT.contains(&self.name) {
            words.clear();
        } else if !self.is_long && self.name.contains('d') {
            let word = self.words[0].to_string_lossy();
            let rest = &word[1 + self.name.len()..];
            // In `-d=true`, the value goes with the letter.
            let rest = if self.name.ends_with('d') && rest.starts_with('=') { "" } else { rest };
            words[0] = format!("-{}{rest}", self.name.replace('d', "")).into();
            words.retain(|word| word != "-");
        }
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The client, what `create` gets, and the image.
    fn read(line: &str) -> Option<String> {
        let words: Vec<_> = line.split(' ').map(OsString::from).collect();
        let line = RunLine::read(&words)?;
        let parts = [line.client, line.arguments, Vec::from_iter(line.image)];
        Some(parts.map(|words| words.join(OsStr::new(" ")).display().to_string()).join(" | "))
    }

    #[test]
    fn it_is_read_as_people_type_it() {
        for (line, parts) in [
            ("docker run web", "docker | web | web"),
            ("/usr/bin/podman container run --rm -d web", "/usr/bin/podman | web | web"),
            ("docker run -dit --init -p 80:80 web", "docker | -it --init -p 80:80 web | web"),
            ("docker run -dp 80:80 -edb=1 web", "docker | -p 80:80 -edb=1 web | web"),
            ("docker run -d=true --rm=true --detach web", "docker | web | web"),
            ("docker run --restart always --name run web", "docker | --name run web | web"),
            ("docker run --stop-timeout -1 -- web", "docker | --stop-timeout -1 -- web | web"),
            ("docker run --new-switch --rm web", "docker | --new-switch web | web"),
            ("docker -D --context run run web", "docker -D --context run | web | web"),
            ("docker -H=unix:///a --tls run web", "docker -H=unix:///a --tls | web | web"),
            ("sudo -E -u docker docker run web", "sudo -E -u docker docker | web | web"),
            ("env A=b podman --remote run web", "env A=b podman --remote | web | web"),
            ("docker run --rm", "docker |  | "),
        ] {
            assert_eq!(read(line).as_deref(), Some(parts), "{line}");
        }
    }

    #[test]
    fn what_follows_the_image_is_the_containers_own() {
        let parts = read("docker run -e A=b web serve -d --rm");
        assert_eq!(parts.as_deref(), Some("docker | -e A=b web serve -d --rm | web"));
    }

    #[test]
    fn no_other_command_is_taken_for_one() {
        for line in [
            "docker",
            "docker -D compose run web",
            "docker exec run",
            "go run .",
            "echo docker run a",
        ] {
            assert_eq!(read(line), None, "{line}");
        }
    }
}
