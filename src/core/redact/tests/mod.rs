//! The tests of masking. In their texts, `«` and `»` enclose what must be masked.

mod entries;
mod properties;
mod statements;

use crate::redact::masks::MASK;

/// The text without the marks, and as it must look when it is masked.
fn plain_and_masked(marked: &str) -> (String, String) {
    let parts = || marked.split(['«', '»']).zip([false, true].into_iter().cycle());
    let masked = parts().map(|(part, is_secret)| if is_secret { MASK } else { part });
    (parts().map(|(part, _)| part).collect(), masked.collect())
}
