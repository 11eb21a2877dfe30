pub mod array;
pub mod call;
pub mod jsonb;
pub mod output;
pub mod set_of;
pub mod value;
