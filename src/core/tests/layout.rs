//! Holds the source tree to the layout that docs/architecture.md describes.
//!
//! Every import names the file that defines the item, so the graph of imports can be read from the
//! text.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each folder may import only from itself and from those before it.
const CORE_FOLDERS: &[&str] = &[
    "base", "scram", "cluster", "hba", "record", "clients", "dry_run", "rehash", "rotation",
    "audit",
];
const EXTENSION_FOLDERS: &[&str] =
    &["pg", "catalog", "state", "gather", "hooks", "changes", "functions"];

fn core() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn extension() -> &'static Path {
    core().parent().unwrap()
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|ending| ending == "rs")).collect()
}

/// The paths after each `crate::`. An import of the form `a::{b, c}` gives `a::b` and `a::c`.
fn paths_in(code: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let is_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
        let (start, after) = rest.split_at(rest.find(|c| !is_path(c)).unwrap());
        match after.strip_prefix('{').and_then(|list| list.split_once('}')) {
            Some((list, _)) => {
                paths.extend(list.split(',').map(|item| format!("{start}{}", item.trim())))
            }
            None => paths.push(start.into()),
        }
    }
    paths
}

/// For each module of a crate's folders, the modules that it imports from. Tests are left out.
fn imports(root: &Path, folders: &[&str]) -> BTreeMap<String, BTreeSet<String>> {
    let mut texts = BTreeMap::new();
    for path in folders.iter().flat_map(|folder| rust_files(&root.join(folder))) {
        let module = path.strip_prefix(root).unwrap().with_extension("");
        if !module.iter().any(|part| part == "tests") && !module.ends_with("mod") {
            texts.insert(
                module.to_str().unwrap().replace('/', "::"),
                fs::read_to_string(path).unwrap(),
            );
        }
    }
    let module_of = |path: String| {
        texts.keys().find(|module| format!("{path}::").starts_with(&format!("{module}::"))).cloned()
    };
    let imports_of = |(module, text): (&String, &String)| {
        let code = text.split("mod tests {").next().unwrap();
        assert!(!code.contains("super::"), "{module} must write its imports from `crate::`");
        let imported = paths_in(code).into_iter().filter_map(module_of);
        (module.clone(), imported.filter(|other| other != module).collect())
    };
    texts.iter().map(imports_of).collect()
}

#[test]
fn imports_point_one_way() {
    for (root, folders) in [(core(), CORE_FOLDERS), (extension(), EXTENSION_FOLDERS)] {
        let mut graph = imports(root, folders);
        assert!(graph.values().map(BTreeSet::len).sum::<usize>() > 100);
        let rank = |module: &str| {
            folders.iter().position(|folder| module.split("::").next() == Some(folder))
        };
        for (module, imported) in &graph {
            for other in imported {
                assert!(rank(other) <= rank(module), "{module} must not import {other}");
            }
        }
        // A module is in no cycle if it imports none of the rest, or if none of the rest imports
        // it.
        while let Some(module) = graph.keys().find(|module| {
            graph[*module].iter().all(|other| !graph.contains_key(other))
                || graph.values().all(|imported| !imported.contains(*module))
        }) {
            graph.remove(&module.clone());
        }
        assert!(graph.is_empty(), "some of these import each other: {:?}", graph.keys());
    }
}

#[test]
fn every_file_is_in_a_known_folder_and_says_what_it_is_for() {
    let folders = CORE_FOLDERS.iter().chain(&["tests"]).map(|folder| core().join(folder));
    let folders: Vec<PathBuf> =
        folders.chain(EXTENSION_FOLDERS.iter().map(|folder| extension().join(folder))).collect();
    for path in rust_files(extension()) {
        assert!(
            path.ends_with("lib.rs") || folders.iter().any(|folder| path.starts_with(folder)),
            "{path:?}"
        );
    }
    for path in [extension(), &extension().join("../pg_test")].into_iter().flat_map(rust_files) {
        assert!(
            fs::read_to_string(&path).unwrap().starts_with("//! "),
            "{path:?} has no comment at its top"
        );
    }
}

/// The lint `unsafe_code` is denied for the whole workspace, so this finds every way around it.
#[test]
fn only_pg_and_the_kernels_may_use_unsafe_code() {
    let allowed = [
        extension().join("pg"),
        extension().join("lib.rs"),
        core().join("scram/pbkdf2"),
        core().join("tests"),
    ];
    for path in rust_files(extension()) {
        let lifts_lint = fs::read_to_string(&path).unwrap().contains("allow(unsafe_code)");
        assert!(!lifts_lint || allowed.iter().any(|folder| path.starts_with(folder)), "{path:?}");
    }
}
