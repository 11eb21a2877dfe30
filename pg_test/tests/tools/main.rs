//! Tests with other people's programs: drivers, PgBouncer, Ansible and Kerberos.
//!
//! Most of those programs come from PyPI, npm or conda-forge, so `make test-full` runs these tests
//! and `make test` does not.

mod clients;
mod gss;
mod learning;
mod manual;
