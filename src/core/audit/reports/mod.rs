//! The forms in which the audit's results are shown, other than as rows.
//!
//! There is a JSON `document` for programs, an `html` page for people, and the `gate` for CI jobs.

pub(super) mod document;
pub(super) mod gate;
pub(super) mod html;
