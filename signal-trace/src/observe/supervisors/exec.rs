//! A unit's commands, such as `ExecReload`. They can hold secrets, so only what they do is kept.

use tokio_dbus::{Alignment, Body, Signature, ty};

use crate::model::Signal;

/// The command lines of an `Exec` property, whose type is `a(sasbttttuii)`.
pub(super) fn commands(value: &mut Body<'_>) -> tokio_dbus::Result<Vec<String>> {
    value.read::<Signature>()?;
    let mut array = value.load_raw_array(Alignment::U64)?;
    let mut commands = Vec::new();
    while !array.is_empty() {
        let (_, mut words, ..) = array.load_struct::<(
            ty::Str,
            ty::Array<ty::Str>,
            u32,
            u64,
            u64,
            u64,
            u64,
            u32,
            i32,
            i32,
        )>()?;
        let words = std::iter::from_fn(|| words.read().transpose());
        commands.push(words.collect::<Result<Vec<_>, _>>()?.join(" "));
    }
    Ok(commands)
}

/// Whether a command line, a shell's included, has a `kill` that sends SIGHUP to `$MAINPID`.
pub(super) fn hangs_up(line: &str) -> bool {
    line.split([';', '&', '|']).any(|command| {
        let words = command.split([' ', '=', '"', '\'']);
        let mut after_kill = words.skip_while(|word| word.rsplit('/').next() != Some("kill"));
        after_kill.any(|word| word.trim_start_matches('-').parse() == Ok(Signal::HUP))
            && after_kill.any(|word| matches!(word, "$MAINPID" | "${MAINPID}"))
    })
}

#[cfg(test)]
mod tests {
    use super::hangs_up;

    #[test]
    fn a_reload_by_sighup_is_found_however_it_is_spelled() {
        for line in [
            "/bin/kill -HUP $MAINPID",
            "kill -s SIGHUP ${MAINPID}",
            "kill -1 $MAINPID",
            "kill --signal=hup $MAINPID",
            r#"/bin/sh -c check-config && kill -HUP "$MAINPID""#,
        ] {
            assert!(hangs_up(line), "{line}");
        }
        for line in
            ["kill -USR2 $MAINPID", "nginx -s reload", "kill -HUP 1", "sleep 1; kill $MAINPID"]
        {
            assert!(!hangs_up(line), "{line}");
        }
    }
}
