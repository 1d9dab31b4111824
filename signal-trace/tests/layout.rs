//! Imports run one way, so that the folders can be read as the diagram.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// Each may use only those before it.
const LAYERS: [&str; 7] = ["model", "judge", "observe", "capture", "show", "run", "cli"];

fn sources(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

#[test]
fn no_folder_uses_one_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for (place, layer) in LAYERS.iter().enumerate() {
        for file in sources(&root.join(layer)) {
            let text = fs::read_to_string(&file).unwrap();
            for above in &LAYERS[place + 1..] {
                let path = regex::Regex::new(&format!(
                    r"crate::{above}\b|use crate::\{{([^;]*[\s,])?{above}::"
                ))
                .unwrap();
                assert!(!path.is_match(&text), "{} uses {above}", file.display());
            }
        }
    }
}
