//! Rotation, and the twin that it makes.

mod audit;
mod guards;
mod load;
mod standby;
mod steps;
mod twin;
