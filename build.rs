//! Compiles `src/pg/shim.c` against the headers of the server that pgrx builds its bindings for.

use std::error::Error;

use pgrx_pg_config::{PgConfig, Pgrx};

const SHIM: &str = "src/pg/shim.c";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SHIM}");
    println!("cargo::rerun-if-env-changed=PGRX_PG_CONFIG_PATH");
    cc::Build::new()
        .file(SHIM)
        .define("_GNU_SOURCE", None)
        .flag("-isystem")
        .flag(pg_config()?.includedir_server()?)
        .try_compile("pg_scram_shim")?;
    Ok(())
}

/// The server of the `pgNN` feature, found as pgrx itself finds it.
fn pg_config() -> Result<PgConfig, Box<dyn Error>> {
    if PgConfig::is_in_environment() {
        return Ok(PgConfig::from_env()?);
    }
    let features = std::env::var("CARGO_CFG_FEATURE")?;
    let feature = features.split(',').find(|feature| feature.starts_with("pg"));
    Ok(Pgrx::from_config()?
        .get(feature.ok_or("enable one of the features pg14, pg15 and so on")?)?)
}
