//! Turns each table of `scenarios/SUITE/FILE.toml` into the test `scenarios::FILE::TABLE` of that suite.

use std::{env, error::Error, fmt::Write as _, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=scenarios");
    for suite in fs::read_dir("scenarios")? {
        let suite = suite?;
        let mut code = String::new();
        for file in fs::read_dir(suite.path())? {
            write_module(&mut code, &file?.path().canonicalize()?)?;
        }
        let name = Path::new(&suite.file_name()).with_extension("rs");
        fs::write(Path::new(&env::var("OUT_DIR")?).join(name), code)?;
    }
    Ok(())
}

fn write_module(code: &mut String, file: &Path) -> Result<(), Box<dyn Error>> {
    let module = file.file_stem().ok_or("a file has no name")?.display();
    writeln!(code, "mod {module} {{")?;
    writeln!(code, "const FILE: &str = include_str!({:?});", file.to_string_lossy())?;
    let mut in_string = false;
    for line in fs::read_to_string(file)?.lines() {
        // A file that a scenario writes can have sections of its own.
        in_string ^= line.matches(r#"""""#).count() % 2 == 1;
        if in_string {
            continue;
        }
        let table = line.strip_prefix('[').and_then(|line| line.strip_suffix(']'));
        if let Some(name) = table.filter(|name| *name != "defaults" && !name.contains('.')) {
            let test = format!("signal_trace_tests::Scenario::parse(FILE, {name:?}).test()");
            writeln!(code, "#[test] fn {name}() {{ {test}; }}")?;
        }
    }
    Ok(writeln!(code, "}}")?)
}
