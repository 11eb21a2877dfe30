pub mod document;
pub mod gate;
pub mod html;
