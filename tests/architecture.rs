//! The modules lie in rows, and a module imports only from the rows below its own.

use std::{collections::BTreeSet, fs, path::Path};

use regex::Regex;

/// From the top down.
const ROWS: [&[&str]; 11] = [
    &["cli"],
    &["app"],
    &["http"],
    &["cluster"],
    &["governance"],
    &["routing", "subscriptions", "lineage", "auth"],
    &["publish", "delivery", "rooms"],
    &["broker"],
    &["catalog"],
    &["store", "condition"],
    &["event", "config"],
];

fn row_of(module: &str) -> Option<usize> {
    ROWS.iter().position(|row| row.contains(&module))
}

/// The names that a file takes from the crate's root. `depth` is how many `super`s lead there.
fn imports(source: &str, depth: usize) -> BTreeSet<String> {
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let root = Regex::new(&format!(r"\b(?:crate::|(?:super::){{{depth}}})")).unwrap();
    let first_name =
        |path: &str| path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().map(String::from);
    let mut names = BTreeSet::new();
    for path in root.find_iter(&code).map(|found| &code[found.end()..]) {
        let mut nesting = 0;
        for (at, character) in path.char_indices() {
            nesting += i32::from(character == '{') - i32::from(character == '}');
            match (nesting, character) {
                (0, _) => break,
                (1, '{' | ',') => names.extend(first_name(&path[at + 1..])),
                _ => {}
            }
        }
        names.extend(first_name(path));
    }
    names.remove("");
    names
}

#[test]
fn every_form_of_import_is_seen() {
    let source = "use crate::{http::{Api, cli}, app};\n// crate::rooms\nfn f() { crate::store::x(); super::super::auth::y(); super::z() }";
    assert_eq!(Vec::from_iter(imports(source, 2)), ["app", "auth", "http", "store"]);
}

#[test]
fn a_module_imports_only_from_the_rows_below_its_own() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut modules, mut breaches) = (BTreeSet::new(), Vec::new());
    for entry in walkdir::WalkDir::new(&source).into_iter().map(Result::unwrap) {
        let file = entry.path().strip_prefix(&source).unwrap();
        if file.extension().is_none_or(|extension| extension != "rs")
            || ["lib.rs", "main.rs"].map(Path::new).contains(&file)
        {
            continue;
        }
        let module = file.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let row = row_of(module).unwrap_or_else(|| panic!("the module `{module}` has no row"));
        let depth = entry.depth() - usize::from(file.ends_with("mod.rs"));
        for other in imports(&fs::read_to_string(entry.path()).unwrap(), depth) {
            if other != module && row_of(&other).is_some_and(|other| other <= row) {
                breaches.push(format!("{} imports `{other}`", file.display()));
            }
        }
        modules.insert(module.to_owned());
    }
    assert_eq!(breaches, [""; 0]);
    assert_eq!(modules.len(), ROWS.concat().len(), "a row names a module that is gone");
}
