//! Turns a symbol into a plain path: no hash, no parameters and no generic arguments.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

use crate::model::Name;

/// A short symbol can refer back to itself until it spells gigabytes.
const LONGEST_SPELLING: usize = 16 << 10;
const LONGEST_NAME: usize = 256;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.0.push_str(more);
        if self.0.len() > LONGEST_SPELLING { Err(fmt::Error) } else { Ok(()) }
    }
}

pub fn demangle(symbol: &[u8]) -> Name {
    let symbol = String::from_utf8_lossy(&symbol[..symbol.len().min(LONGEST_SPELLING)]);
    // What was spelt before an error is still the start of the name.
    let mut spelt = Bounded(String::new());
    // A version, or the mark of a copy that the compiler made: `@GLIBC_2.2.5`, `.cold`, `.isra.0`.
    let bare = symbol.split(['@', '.']).next().unwrap_or_default();
    if let Some(rust) = rust(&symbol) {
        _ = write!(spelt, "{rust:#}");
    } else if bare.starts_with("_Z")
        && let Ok(cpp) = cpp_demangle::Symbol::new(bare)
    {
        _ = cpp
            .structured_demangle(&mut spelt, &DemangleOptions::new().no_params().no_return_type());
    }
    let is_mangled = !spelt.0.is_empty();
    let name = if is_mangled { unqualified(&spelt.0) } else { without_brackets(bare) };
    name[..name.floor_char_boundary(LONGEST_NAME)].into()
}

fn rust(symbol: &str) -> Option<rustc_demangle::Demangle<'_>> {
    // The older scheme is C++'s, with a hash at the end.
    let is_rust = symbol.starts_with("_R") || symbol.starts_with("_ZN") && symbol.contains("17h");
    let mut whole = symbol.split(".llvm.").next()?;
    whole = whole.strip_suffix(".cold").unwrap_or(whole);
    rustc_demangle::try_demangle(whole).ok().filter(|_| is_rust)
}

/// `<Type as Trait>::method` is `Type::method`, or the trait's if the type has no path.
fn unqualified(name: &str) -> String {
    let mut name = name.to_owned();
    while name.starts_with('<')
        && let Some(end) = closing(&name)
    {
        let inside = &name[1..end];
        let (owner, implemented) = split_outside(inside, " as ");
        let owner =
            owner.trim_start_matches('&').trim_start_matches("mut ").trim_start_matches("dyn ");
        let (owner, _) = split_outside(owner, " + ");
        let has_path = owner.starts_with('<')
            || owner.starts_with(char::is_alphabetic) && without_brackets(owner).contains("::");
        let owner = implemented.filter(|_| !has_path).unwrap_or(owner);
        name = format!("{owner}{}", &name[end + 1..]);
    }
    without_brackets(&name)
}

/// Each character's place, and how many brackets it is in. A bracket is in itself.
fn depths(name: &str) -> impl Iterator<Item = (usize, char, usize)> {
    let mut depth = 0_usize;
    name.char_indices().map(move |(index, letter)| {
        let (before, rest) = name.split_at(index);
        let follows = |words: &[&str]| words.iter().any(|it| before.ends_with(it));
        let (opens, closes) = match letter {
            '<' => (!follows(&["operator", "operator<"]), false),
            '>' => (false, !follows(&["operator", "operator>", "operator<=", "-"])),
            '(' => (!follows(&["operator"]) && !rest.starts_with("(anonymous "), false),
            ')' => (false, !follows(&["operator(", "(anonymous namespace"])),
            _ => (false, false),
        };
        let within = depth + usize::from(opens);
        depth = within.saturating_sub(closes.into());
        (index, letter, within)
    })
}

/// The place of the bracket that closes the one at the start.
fn closing(name: &str) -> Option<usize> {
    let after = depths(name).find(|&(.., depth)| depth == 0)?;
    after.0.checked_sub(1)
}

/// Splits at the first `separator` that is in no brackets.
fn split_outside<'a>(name: &'a str, separator: &str) -> (&'a str, Option<&'a str>) {
    depths(name)
        .filter(|&(.., depth)| depth == 0)
        .find_map(|(index, ..)| {
            Some((&name[..index], Some(name[index..].strip_prefix(separator)?)))
        })
        .unwrap_or((name, None))
}

fn without_brackets(name: &str) -> String {
    let kept: String = depths(name).filter(|&(.., depth)| depth == 0).map(|it| it.1).collect();
    let path = kept.replace("::::", "::").replace(" const::", "::");
    path.trim_end_matches(" const").trim_end_matches([':', ' ']).into()
}
