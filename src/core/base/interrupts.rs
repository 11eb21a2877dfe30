/// Called every few milliseconds of long work. It cancels that work by unwinding.
pub type Poll = fn();
