mod ascii;
mod charts;
pub mod page;
