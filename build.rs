//! Compiles `src/pg/shim.c` against the headers of the server that pgrx builds its bindings for, and
//! has the linker keep the code of a login together.

use std::error::Error;
use std::fs;
use std::path::PathBuf;

use pgrx_pg_config::{PgConfig, Pgrx};

const SHIM: &str = "src/pg/shim.c";
const LOGIN_PATH: &str = "src/pg/login_path.ld";

/// The server's headers include these. The shim declares the few types that it needs from them, so
/// empty files stand in, and the build needs neither OpenSSL's headers nor Kerberos's.
const STAND_INS: [&str; 6] = [
    "openssl/ssl.h",
    "openssl/err.h",
    "gssapi.h",
    "gssapi_ext.h",
    "gssapi/gssapi.h",
    "gssapi/gssapi_ext.h",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SHIM}");
    println!("cargo::rerun-if-env-changed=PGRX_PG_CONFIG_PATH");
    cc::Build::new()
        .file(SHIM)
        .define("_GNU_SOURCE", None)
        .include(write_stand_ins()?)
        .flag("-isystem")
        .flag(pg_config()?.includedir_server()?)
        .try_compile("pg_scram_shim")?;
    if uses_default_linker() {
        println!("cargo::rerun-if-changed={LOGIN_PATH}");
        let script = std::path::absolute(LOGIN_PATH)?;
        println!("cargo::rustc-cdylib-link-arg=-T{}", script.display());
    }
    Ok(())
}

/// GNU ld and lld read the script. gold and mold cannot, and the library works without it.
fn uses_default_linker() -> bool {
    let flags = std::env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux")
        && !["gold", "mold"].iter().any(|linker| flags.contains(linker))
}

/// Returns the folder that holds them.
fn write_stand_ins() -> Result<PathBuf, Box<dyn Error>> {
    let folder = PathBuf::from(std::env::var("OUT_DIR")?).join("stand_ins");
    for name in ["openssl", "gssapi"] {
        fs::create_dir_all(folder.join(name))?;
    }
    for name in STAND_INS {
        fs::write(folder.join(name), "")?;
    }
    Ok(folder)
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
