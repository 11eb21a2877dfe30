//! Tests with other people's programs: drivers, poolers, Ansible, Kerberos and objdump.
//!
//! Most of those programs come from PyPI, npm or conda-forge, so `make test-full` runs these tests
//! and `make test` does not.

mod clients;
mod gss;
mod machine_code;
mod manual;
mod pgbouncer_pam;
mod pgpool;
mod redaction;
mod rehash;
