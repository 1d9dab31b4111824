//! Compiles the targets' patterns into the tables that the BPF programs walk.

use anyhow::{Result, anyhow, ensure};
use foldhash::HashMap;
use regex_automata::{
    Anchored, MatchKind,
    dfa::{Automaton as _, StartKind, dense},
    util::{start, syntax},
};
use signal_trace_ebpf::config::{ACCEPT, REJECT, State};

/// At most 16 MiB of kernel memory, and room for a hundred or so names.
const MOST_STATES: usize = 1 << 15;
const TOO_COMPLEX: &str =
    "the names and cgroups are too many or too intricate to match; use fewer, or fewer wildcards";

/// Any number of automata in one table.
pub struct Automata {
    pub states: Vec<State>,
}

impl Default for Automata {
    fn default() -> Self {
        Self { states: vec![[REJECT; 256], [ACCEPT; 256]] }
    }
}

impl Automata {
    /// Adds an automaton that accepts as soon as any pattern has matched. Returns its start state.
    pub fn add(&mut self, patterns: &[String]) -> Result<u16> {
        if patterns.is_empty() {
            return Ok(REJECT);
        }
        let config = dense::Config::new()
            .start_kind(StartKind::Anchored)
            .match_kind(MatchKind::All)
            .accelerate(false)
            .determinize_size_limit(Some(64 << 20));
        let dfa = dense::Builder::new()
            .configure(config)
            .syntax(syntax::Config::new().utf8(false))
            .build_many(patterns)
            .map_err(|_| anyhow!(TOO_COMPLEX))?;
        let start = dfa.start_state(&start::Config::new().anchored(Anchored::Yes))?;

        let base = self.states.len();
        let mut found = vec![start];
        let mut numbers = HashMap::from_iter([(start, u16::try_from(base)?)]);
        while let Some(&state) = found.get(self.states.len() - base) {
            ensure!(base + found.len() <= MOST_STATES, TOO_COMPLEX);
            let mut row = [REJECT; 256];
            for (byte, slot) in (0..=u8::MAX).zip(&mut row) {
                let next = dfa.next_state(state, byte);
                // The library reports a match one step late.
                if dfa.is_match_state(dfa.next_eoi_state(next)) {
                    *slot = ACCEPT;
                } else if !dfa.is_dead_state(next) {
                    let number = u16::try_from(base + found.len())?;
                    *slot = *numbers.entry(next).or_insert_with(|| {
                        found.push(next);
                        number
                    });
                }
            }
            self.states.push(row);
        }
        Ok(u16::try_from(base)?)
    }

    #[cfg(test)]
    pub fn accepts(&self, start: u16, text: &[u8]) -> bool {
        text.iter().fold(start, |state, byte| self.states[usize::from(state)][usize::from(*byte)])
            == ACCEPT
    }
}
