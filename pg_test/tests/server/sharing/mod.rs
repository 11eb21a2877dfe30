//! Servers that share their login records by themselves. Nothing is carried by hand here.

mod cluster;
mod connecting;
mod rights;
mod verifiers;
