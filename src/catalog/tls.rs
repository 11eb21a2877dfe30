//! Reads the server's TLS settings as they are loaded, and as the next reload would leave them.
//!
//! What a client accepts of certificates, versions and ciphers is not known. So of those, only the fact
//! that one changes is noted.

use std::path::PathBuf;

use pgrx::pg_sys::GucSource;
use scram_core::Result;
use scram_core::base::{CollectOrFail, file};
use scram_core::dry_run::Tls;
use scram_core::hba::tokens::Tokenizer;

use crate::catalog::config::ServerConfig;
use crate::catalog::hba::Disk;
use crate::pg::{guc, reload};

const FILES: [&str; 6] = [
    "ssl_ca_file",
    "ssl_cert_file",
    "ssl_crl_dir",
    "ssl_crl_file",
    "ssl_dh_params_file",
    "ssl_key_file",
];
const OTHERS: [&str; 7] = [
    "ssl_ciphers",
    "ssl_ecdh_curve",
    "ssl_groups",
    "ssl_max_protocol_version",
    "ssl_min_protocol_version",
    "ssl_sni",
    "ssl_tls13_ciphers",
];

fn with_values(value: impl Fn(&str) -> Option<String>) -> Tls {
    let is_on = |name| value(name).is_some_and(|text| guc::is_true(&text));
    Tls {
        is_on: is_on("ssl"),
        // With SNI each host name may have its own, and the record does not keep a client's host name.
        has_authority: is_on("ssl_sni")
            || value("ssl_ca_file").is_some_and(|path| !path.is_empty()),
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
    let paths = FILES.into_iter().filter_map(guc::path).chain(sni_files());
    paths.map(|path| data_directory.join(path)).collect_or_fail()
}

/// From PostgreSQL 19 on: `pg_hosts.conf`, what it includes, and the certificates and keys that it names.
fn sni_files() -> Vec<PathBuf> {
    let is_on = guc::text("ssl_sni").is_some_and(|text| guc::is_true(&text));
    let Some(hosts_file) = guc::path("hosts_file").filter(|_| is_on) else { return Vec::new() };
    let mut disk = Disk::default();
    let lines = Tokenizer { files: &mut disk, has_includes: true }.run(&hosts_file);
    let fields = lines.iter().flatten().flat_map(|line| line.fields.iter().skip(1).take(3));
    let tokens = fields.flat_map(|field| &field.tokens).filter(|token| !token.text.is_empty());
    tokens.map(|token| file::path_of(&token.text)).chain(disk.0).collect_or_fail()
}
