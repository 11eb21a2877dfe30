//! Reads the server's TLS settings as they are loaded, and as the next reload would leave them.
//!
//! What a client accepts of certificates, versions and ciphers is not known. So of those, only the fact
//! that one changes is noted.

use std::path::PathBuf;

use pgrx::pg_sys::GucSource;
use scram_core::Result;
use scram_core::base::{file, text};
use scram_core::logins::dry_run::conditions::Tls;

use crate::catalog::config::ServerConfig;
use crate::pg::{guc, reload};

const FILES: [&str; 6] = [
    "ssl_ca_file",
    "ssl_cert_file",
    "ssl_crl_dir",
    "ssl_crl_file",
    "ssl_dh_params_file",
    "ssl_key_file",
];
const OTHERS: [&str; 6] = [
    "ssl_ciphers",
    "ssl_ecdh_curve",
    "ssl_groups",
    "ssl_max_protocol_version",
    "ssl_min_protocol_version",
    "ssl_tls13_ciphers",
];

fn with_values(value: impl Fn(&str) -> Option<String>) -> Tls {
    Tls {
        is_on: value("ssl").is_some_and(|text| guc::is_true(&text)),
        has_authority: value("ssl_ca_file").is_some_and(|path| !path.is_empty()),
        is_changing: false,
    }
}

pub fn loaded() -> Tls {
    with_values(guc::text)
}

pub fn configured() -> Result<Tls> {
    let config = ServerConfig::read()?;
    let tls = with_values(|name| config.value(name).configured);
    let differs = |name: &&str| match (config.value(name).configured, guc::text(name)) {
        (Some(configured), Some(loaded)) => !configured.eq_ignore_ascii_case(&loaded),
        _ => guc::reset_source(name) == Some(GucSource::PGC_S_FILE),
    };
    let is_changing = tls.is_on
        && (!loaded().is_on
            || FILES.iter().chain(&OTHERS).any(differs)
            || !reload::has_loaded(&files()));
    Ok(Tls { is_changing, ..tls })
}

fn files() -> Vec<PathBuf> {
    let data_directory = std::env::current_dir().unwrap_or_default();
    let names = FILES.into_iter().filter_map(guc::text).filter(|name| !name.is_empty());
    names.map(|name| data_directory.join(file::path_of(&text::to_bytes(&name)))).collect()
}
