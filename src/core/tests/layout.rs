//! Holds the source tree to the layout that docs/architecture.md describes.
//!
//! Inside a folder, every import names the file that defines the item, so the graph of imports can be read
//! from the text. From outside, a folder's files are private, which the compiler checks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each folder may import only from itself and from those before it.
const CORE_FOLDERS: &[&str] = &[
    "base", "redact", "scram", "cluster", "hba", "record", "clients", "dry_run", "rehash",
    "rotation", "sharing", "audit",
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

/// For each module of a crate's folders, the paths that it imports. Tests are left out.
fn imports(root: &Path, folders: &[&str]) -> BTreeMap<String, Vec<String>> {
    let mut imports = BTreeMap::new();
    for path in folders.iter().flat_map(|folder| rust_files(&root.join(folder))) {
        let module = path.strip_prefix(root).unwrap().with_extension("");
        if !module.iter().any(|part| part == "tests") && !module.ends_with("mod") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("mod tests {").next().unwrap();
            // A macro's paths belong to where it is used.
            let code = &code.replace("$crate::", "");
            assert!(!code.contains("super::"), "{path:?} must write its imports from `crate::`");
            imports.insert(module.to_str().unwrap().replace('/', "::"), paths_in(code));
        }
    }
    assert!(imports.values().map(Vec::len).sum::<usize>() > 100);
    imports
}

fn is_below(path: &str, module: &str) -> bool {
    format!("{path}::").starts_with(&format!("{module}::"))
}

fn folder_of(path: &str) -> &str {
    path.split("::").next().unwrap()
}

#[test]
fn folders_import_only_from_those_before_them() {
    for (root, folders) in [(core(), CORE_FOLDERS), (extension(), EXTENSION_FOLDERS)] {
        let rank = |path: &str| folders.iter().position(|folder| *folder == folder_of(path));
        for (module, paths) in imports(root, folders) {
            for path in paths {
                assert!(rank(&path) <= rank(&module), "{module} must not import {path}");
            }
        }
    }
}

#[test]
fn no_two_files_import_each_other() {
    for (root, folders) in [(core(), CORE_FOLDERS), (extension(), EXTENSION_FOLDERS)] {
        let imports = imports(root, folders);
        // A path that ends at a folder, or at what a folder exports, stands for all of its files.
        let files_of = |path: &str| {
            let file = imports.keys().find(|file| is_below(path, file));
            let folder = path.rsplit_once("::").map_or(path, |(folder, _)| folder);
            let all = || imports.keys().filter(|file| is_below(file, folder)).collect();
            file.map_or_else(all, |file| vec![file])
        };
        let mut graph: BTreeMap<&String, BTreeSet<&String>> = BTreeMap::new();
        for (module, paths) in &imports {
            let files = paths.iter().flat_map(|path| files_of(path));
            graph.insert(module, files.filter(|file| *file != module).collect());
        }
        // A module is in no cycle if it imports none of the rest, or if none of the rest imports
        // it.
        while let Some(&module) = graph.keys().find(|module| {
            graph[*module].iter().all(|other| !graph.contains_key(other))
                || graph.values().all(|imported| !imported.contains(*module))
        }) {
            graph.remove(module);
        }
        assert!(graph.is_empty(), "some of these import each other: {:?}", graph.keys());
    }
}

#[test]
fn no_two_shared_types_have_one_name() {
    let mut files_by_name = BTreeMap::new();
    for path in rust_files(extension()) {
        for line in fs::read_to_string(&path).unwrap().lines() {
            let words: Vec<&str> = line.split_whitespace().collect();
            if let [visibility, "struct" | "enum" | "trait" | "type", rest, ..] = words[..]
                && visibility.starts_with("pub")
                && let Some(name) = rest.split(['<', '(', ':', ';']).next()
                && !name.starts_with('$')
            {
                let other = files_by_name.insert(name.to_string(), path.clone());
                assert_eq!(other, None, "{path:?} also has a type {name}");
            }
        }
    }
    assert!(files_by_name.len() > 100);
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
