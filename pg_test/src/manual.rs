//! The manual's examples, for the tests that run them as written.

use crate::{checkout, command, output};

/// The commit of 0.3.0.
const LAST_RELEASE: &str = "8f8bbfc";

pub fn blocks(page: &str, language: &str) -> Vec<String> {
    blocks_in(&std::fs::read_to_string(checkout().join("docs").join(page)).unwrap(), language)
}

/// A page as the last release had it, by its path in the checkout.
pub fn released_page(path: &str) -> String {
    output(command("git").current_dir(checkout()).args(["show", &format!("{LAST_RELEASE}:{path}")]))
}

pub fn released_pages() -> Vec<String> {
    let files = output(command("git").current_dir(checkout()).args([
        "ls-tree",
        "-r",
        "--name-only",
        LAST_RELEASE,
        "README.md",
        "docs",
    ]));
    files.lines().filter(|path| path.ends_with(".md")).map(String::from).collect()
}

pub fn blocks_in(text: &str, language: &str) -> Vec<String> {
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(&format!("{language}\n")))
        .map(String::from)
        .collect()
}

#[track_caller]
pub fn block(page: &str, language: &str, needle: &str) -> String {
    let found = blocks(page, language).into_iter().find(|block| block.contains(needle));
    found.unwrap_or_else(|| panic!("{page} has no {language} block with {needle}"))
}

/// The text of a file in `examples/`.
pub fn example(path: &str) -> String {
    std::fs::read_to_string(checkout().join("examples").join(path)).unwrap()
}
