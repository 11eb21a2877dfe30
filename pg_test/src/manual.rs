//! The manual's examples, for the tests that run them as written.

use crate::checkout;

pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(checkout().join("docs").join(page)).unwrap();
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
