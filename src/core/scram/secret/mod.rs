pub mod mint;
pub mod near_miss;
pub mod parse;
pub mod types;
