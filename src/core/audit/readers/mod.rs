pub mod exposure;
pub mod graph;
pub mod known;
mod source;
