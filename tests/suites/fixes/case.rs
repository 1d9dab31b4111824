//! One fault in one program: it is found, the printed code is applied, and `check` passes.

use serde_json::Value;
use signal_trace_tests::Lab;

use crate::{
    checked::{ALL_PASS, Checked, check},
    faults::Fault,
    program::{Program, open_lab},
    recipes::Snippet,
};

/// The options of every run. A drain takes 1.2 s, and a program's budget is 3 s.
pub const OPTIONS: &str = "--grace 5s --ready-log ready";

pub struct Case {
    pub program: Program,
    pub fault: Fault,
    /// The marked part of the program that the faulty code, and then the printed code, replaces.
    pub part: &'static str,
    pub faulty_code: &'static str,
}

impl Case {
    /// The snippet that the tool must print.
    pub fn snippet(&self) -> &'static Snippet {
        let mut snippets = self.fault.recipe.iter();
        snippets.find(|snippet| snippet.runtime == self.program.runtime).expect("a snippet")
    }

    pub fn test(&self) {
        let lab = open_lab();
        let faulty = self.program.break_with(&lab, self.part, self.faulty_code);
        let code = self.printed_code(&lab, &faulty);
        self.assert_mends(&lab, &code);
    }

    /// Checks the faulty program, and returns the code that is printed for its fault.
    fn printed_code(&self, lab: &Lab, command: &str) -> String {
        let checked = self.check(lab, if self.fault.needs_pid1 { "--pid1" } else { "" }, command);
        let finding = foremost(&checked, self.fault.finding);
        assert_eq!(finding["fix_code"], self.snippet().code, "{finding:#}");
        finding["fix_code"].as_str().expect("code").into()
    }

    /// Asserts that `code` makes every round pass with no warning, as PID 1 too.
    fn assert_mends(&self, lab: &Lab, code: &str) {
        let mut rounds = ALL_PASS.to_vec();
        rounds.extend(self.fault.options.contains("--stuck-work").then_some("budget pass"));
        rounds.extend(self.fault.options.contains("--break-config").then_some("reload pass"));
        for command in self.program.mend_with(lab, self.part, code) {
            for place in ["", "--pid1"] {
                println!("mended: {place} {command}");
                assert_plain_statuses(self.check(lab, place, &command).expect(&rounds));
            }
        }
    }

    fn check(&self, lab: &Lab, place: &str, command: &str) -> Checked {
        let Fault { options, prefix, .. } = self.fault;
        let work = if self.program.listens { "--work client" } else { "" };
        lab.write("config", "1");
        check(lab, &format!("{OPTIONS} {work} {options} {place} -- {prefix} {command}"))
    }
}

/// The first finding of that name that follows from no other, or else the first of that name.
#[track_caller]
pub fn foremost<'a>(checked: &'a Checked, name: &str) -> &'a Value {
    let named = checked.all("finding").filter(|finding| finding["name"] == name);
    named
        .min_by_key(|finding| finding["follows"].is_object())
        .unwrap_or_else(|| panic!("no {name}"))
}

/// `check` accepts more: a traceback and death by SIGINT after a drain, or an abort that exits 241.
#[track_caller]
fn assert_plain_statuses(checked: &Checked) {
    let exit = |round| &checked.stop(round)["exit"];
    assert_eq!([&exit("stop")["code"], &exit("interrupt")["code"]], [0, 0]);
    let abort = exit("repeat");
    assert!(abort["code"] == 3 || abort["code"] == 143 || abort["signal"] == "SIGTERM", "{abort}");
}
