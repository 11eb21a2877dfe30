//! Rotation, and the twin that it makes.

mod audit;
mod differential;
mod following;
mod guards;
mod load;
mod sessions;
mod standby;
mod steps;
mod twin;
