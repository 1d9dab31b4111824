//! Well-known programs: what each is for, and the settings that it has in place of code to edit.

use crate::model::Name;

pub struct Stock {
    names: &'static [&'static str],
    job: Job,
    settings: &'static [(Topic, &'static str)],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Job {
    Server,
    /// Runs services, and kills each after a timeout of its own.
    Manager,
    /// Runs one program, and passes signals on to it.
    Wrapper,
    /// Runs a script from package.json.
    PackageManager,
    /// Reads another program's output, and ends when that does.
    Filter,
    /// Waits, and holds no work.
    Idler,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    /// How to hurry its drain.
    Repeat,
    /// How to bound its drain.
    Deadline,
    /// How to make it wait for its work.
    Patience,
    /// What a process manager's timeout is called.
    Timeout,
}

const fn stock(
    job: Job,
    names: &'static [&'static str],
    settings: &'static [(Topic, &'static str)],
) -> Stock {
    Stock { names, job, settings }
}

const STOCK: &[Stock] = &[
    stock(
        Job::Server,
        &["gunicorn"],
        &[
            (
                Topic::Repeat,
                "gunicorn has no setting that makes a second SIGTERM end its drain; --graceful-timeout bounds it.",
            ),
            (
                Topic::Deadline,
                "Set gunicorn's --graceful-timeout above the slowest request and below the grace.",
            ),
        ],
    ),
    stock(
        Job::Server,
        &["uvicorn"],
        &[
            (
                Topic::Repeat,
                "uvicorn is hurried only by a SIGINT, and has no setting for a second SIGTERM; --timeout-graceful-shutdown bounds its drain.",
            ),
            (Topic::Deadline, "Set uvicorn's --timeout-graceful-shutdown below the grace."),
        ],
    ),
    stock(
        Job::Server,
        &["celery", "celeryd"],
        &[
            (
                Topic::Repeat,
                "Celery ignores further SIGTERMs in a warm shutdown, by design; SIGQUIT makes it a cold one.",
            ),
            (
                Topic::Deadline,
                "Celery waits for its tasks: set --time-limit below the grace, or raise the grace.",
            ),
        ],
    ),
    stock(
        Job::Server,
        &["nginx"],
        &[
            (Topic::Deadline, "Set nginx's worker_shutdown_timeout below the grace."),
            (Topic::Patience, "Stop nginx with SIGQUIT; SIGTERM is its fast shutdown."),
        ],
    ),
    stock(
        Job::Server,
        &["postgres", "postmaster"],
        &[(
            Topic::Deadline,
            "On SIGTERM PostgreSQL waits for every client to leave: stop it with SIGINT, and give it time for its last checkpoint.",
        )],
    ),
    stock(
        Job::Server,
        &["php-fpm"],
        &[(
            Topic::Patience,
            "Stop php-fpm with SIGQUIT, and set process_control_timeout above the slowest request; it is 0 by default.",
        )],
    ),
    stock(
        Job::Server,
        &[
            "redis-server",
            "valkey-server",
            "haproxy",
            "httpd",
            "apache",
            "mysqld",
            "mariadbd",
            "mongod",
            "memcached",
            "sshd",
            "envoy",
            "caddy",
            "traefik",
            "etcd",
            "uwsgi",
            "hypercorn",
            "daphne",
            "puma",
            "sidekiq",
            "busybox",
        ],
        &[],
    ),
    stock(
        Job::Manager,
        &["supervisord", "supervisor.supervisord"],
        &[(Topic::Timeout, "stopwaitsecs")],
    ),
    stock(Job::Manager, &["runsv"], &[(Topic::Timeout, "sv -w")]),
    stock(Job::Manager, &["s6-supervise"], &[(Topic::Timeout, "timeout-kill")]),
    stock(
        Job::Manager,
        &["PM2", "pm2", "pm2-runtime", "nomad"],
        &[(Topic::Timeout, "kill_timeout")],
    ),
    stock(Job::Manager, &["circusd"], &[(Topic::Timeout, "graceful_timeout")]),
    stock(Job::Manager, &["supervise", "supervise-daemo", "supervise-daemon"], &[]),
    stock(
        Job::Wrapper,
        &[
            "tini",
            "tini-static",
            "docker-init",
            "dumb-init",
            "catatonit",
            "sudo",
            "su",
            "runuser",
            "timeout",
            "go",
        ],
        &[],
    ),
    stock(Job::PackageManager, &["npm", "npm-cli", "npx", "yarn", "pnpm"], &[]),
    stock(
        Job::Filter,
        &[
            "tee",
            "cat",
            "logger",
            "systemd-cat",
            "grep",
            "sed",
            "awk",
            "gawk",
            "mawk",
            "ts",
            "jq",
            "gzip",
            "zstd",
            "rotatelogs",
            "cronolog",
            "svlogd",
            "multilog",
            "s6-log",
        ],
        &[],
    ),
    stock(Job::Idler, &["sleep", "tail", "pause"], &[]),
];

impl Stock {
    pub fn setting(&self, topic: Topic) -> Option<&'static str> {
        self.settings.iter().find(|(about, _)| *about == topic).map(|(_, text)| *text)
    }
}

/// The program in a name such as `npm start`, `[celeryd: w1@h]`, `php-fpm8.2` or `yarn.js`.
pub fn stem(name: &Name) -> &str {
    let word = name.raw().trim_start_matches('[').split([' ', ':']).next().unwrap_or_default();
    let is_known = |stem: &&str| STOCK.iter().any(|stock| stock.names.contains(stem));
    let unversioned = word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let script = [".js", ".cjs"].iter().find_map(|ending| word.strip_suffix(ending));
    let launcher = script.filter(|stem| job_of(stem) == Some(Job::PackageManager));
    [word, unversioned].into_iter().chain(launcher).find(is_known).unwrap_or(name.raw())
}

pub fn find(name: &Name) -> Option<&'static Stock> {
    let stem = stem(name);
    STOCK.iter().find(|stock| stock.names.contains(&stem))
}

fn job_of(stem: &str) -> Option<Job> {
    STOCK.iter().find(|stock| stock.names.contains(&stem)).map(|stock| stock.job)
}

pub fn is_server(name: &Name) -> bool {
    job_of(stem(name)) == Some(Job::Server)
}

/// Whether it answers at once unless a client has asked it to wait, as with `BLPOP`.
pub fn holds_clients(name: &Name) -> bool {
    matches!(stem(name), "redis-server" | "valkey-server")
}

pub fn is_manager(name: &Name) -> bool {
    job_of(stem(name)) == Some(Job::Manager)
}

/// Whether it only stands in front of another program.
pub fn is_wrapper(name: &Name) -> bool {
    matches!(job_of(stem(name)), Some(Job::Wrapper | Job::PackageManager))
}

pub fn runs_package_scripts(name: &Name) -> bool {
    job_of(stem(name)) == Some(Job::PackageManager)
}

pub fn is_filter(name: &Name) -> bool {
    job_of(stem(name)) == Some(Job::Filter)
}

/// Whether it holds no work of its own, so that nobody need ask it to stop.
pub fn is_utility(name: &Name) -> bool {
    matches!(job_of(stem(name)), Some(Job::Filter | Job::Idler))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_is_known_under_the_titles_that_it_takes() {
        for (name, program) in [
            ("npm start", "npm"),
            ("gunicorn: maste", "gunicorn"),
            ("[celeryd: celer", "celeryd"),
            ("php-fpm8.2", "php-fpm"),
            ("PM2 v5.4.2: God", "PM2"),
            ("yarn.js", "yarn"),
            ("nginx", "nginx"),
        ] {
            assert_eq!(stem(&name.into()), program);
        }
    }

    #[test]
    fn a_users_own_program_is_not_taken_for_one() {
        for name in ["api", "tail.js", "nginx.sh", "celery_app.py", "go-server", "", "2"] {
            assert!(find(&name.into()).is_none(), "{name}");
        }
    }
}
