//! What a guest's console says of its run.

use anyhow::{Context as _, Result, ensure};

/// The number of tests that passed, if the guest ended well.
pub fn judge(console: &[impl AsRef<str>]) -> Result<usize> {
    let words_after = |prefix| {
        let rests = console.iter().filter_map(move |line| line.as_ref().split_once(prefix));
        rests.filter_map(|(_, rest)| rest.split(' ').next())
    };
    let status = words_after("guest: exit status ").next_back().context("the guest crashed")?;
    ensure!(status == "0", "exit status {status}");
    Ok(words_after("test result: ok. ").flat_map(str::parse::<usize>).sum())
}

#[cfg(test)]
mod tests {
    fn judge(console: &[&str]) -> Result<usize, String> {
        super::judge(console).map_err(|error| error.to_string())
    }

    const PASSED: &str = "test result: ok. 10 passed; 0 failed";

    #[test]
    fn a_clean_exit_gives_the_number_of_tests() {
        assert_eq!(judge(&[PASSED, PASSED, "guest: exit status 0"]), Ok(20));
        assert_eq!(judge(&["guest: exit status 0"]), Ok(0));
    }

    #[test]
    fn anything_less_fails() {
        assert_eq!(judge(&[PASSED, "Kernel panic"]), Err("the guest crashed".into()));
        assert_eq!(judge(&[PASSED, "guest: exit status 139"]), Err("exit status 139".into()));
    }
}
