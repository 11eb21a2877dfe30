//! Installs the hooks that see a login, and looks up what can be read that early.
//!
//! The server calls its authentication hook only after pg_hba has let the client try a method. A
//! refusal by pg_hba shows only as an error, so the log hook is installed too. Whichever comes
//! first tells the observer.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use pgrx::{PgSqlErrorCode as State, pg_sys};
use scram_core::record::FixedName;
use scram_core::scram::Secret;
use scram_core::{Error, Result};

use crate::pg::hooks::client::{self, ConnectingClient};
use crate::pg::runtime::guard::{raising, wiping_shallow_stack, wiping_stack};
use crate::pg::runtime::{memory, message};
use crate::pg::scan::{self, Source};
use crate::pg::sql::value::{FromDatum, Text};
use crate::pg::{shim, subtransaction, version};

/// The result of authentication. The server may still refuse a client that has passed, for example
/// for NOLOGIN.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Authentication {
    Passed,
    Failed,
    /// pg_hba or a lack of a certificate has refused it before any method was tried.
    NotTried,
    HungUp,
}

/// It catches its own errors. One that it lets through ends the login.
pub type LoginObserver = fn(ConnectingClient, Authentication);
/// Runs last, for a client that has passed and that no other extension has refused.
pub type Questioner = fn() -> Result<Next>;

/// What becomes of the login after the [`Questioner`].
pub enum Next {
    GoOn,
    /// The client has gone.
    Exit,
    Refuse(Error),
}

type AuthenticationHook = Option<unsafe extern "C-unwind" fn(*mut c_void, c_int)>;

unsafe extern "C" {
    static mut ClientAuthentication_hook: AuthenticationHook;
}

thread_local! {
    /// This is taken out when it is called, so that each connection counts once.
    static OBSERVER: Cell<Option<LoginObserver>> = const { Cell::new(None) };
    static QUESTIONER: Cell<Option<Questioner>> = const { Cell::new(None) };
    /// Whether the server has logged anything since it matched this client against pg_hba.
    static HAS_LOGGED: Cell<bool> = const { Cell::new(false) };
    static WAS_DENIED_CONNECTING: Cell<bool> = const { Cell::new(false) };
    static NEXT_AUTHENTICATION: Cell<AuthenticationHook> = const { Cell::new(None) };
    static NEXT_LOG: Cell<pg_sys::emit_log_hook_type> = const { Cell::new(None) };
}

pub fn install(observer: LoginObserver) {
    if OBSERVER.replace(Some(observer)).is_none() {
        // SAFETY: plain globals, and each hook is set once.
        unsafe {
            NEXT_AUTHENTICATION
                .set((&raw mut ClientAuthentication_hook).replace(Some(on_authentication)));
            NEXT_LOG.set((&raw mut pg_sys::emit_log_hook).replace(Some(on_log)));
        }
    }
}

/// # Safety
/// As for [`raising`].
unsafe fn observe(authentication: Authentication) {
    let Some(observer) = OBSERVER.take() else { return };
    let tell = || client::with_client(|client| observer(client, authentication));
    // SAFETY: passed on from the caller.
    unsafe { raising(|| wiping_shallow_stack(tell)) };
}

/// Has `questioner` run at the end of this backend's authentication. The observer may call this.
pub fn finish_with(questioner: Questioner) {
    QUESTIONER.set(Some(questioner));
}

/// # Safety
/// It may end the process, so no frame above may have anything to drop.
unsafe fn question(questioner: Questioner) {
    let ask =
        || subtransaction::contained("learn a password at login", || wiping_stack(questioner));
    // SAFETY: passed on from the caller. The server also exits like this when a client hangs up.
    unsafe {
        raising(|| match ask() {
            Some(Next::GoOn) | None => {}
            Some(Next::Exit) => pg_sys::proc_exit(0),
            Some(Next::Refuse(error)) => message::end_connection(&error),
        });
    }
}

/// We record the login before we call the next hook, which may sleep or end the connection.
unsafe extern "C-unwind" fn on_authentication(port: *mut c_void, status: c_int) {
    const STATUS_EOF: c_int = -2;
    // SAFETY: this frame has nothing to drop.
    unsafe {
        match status {
            0 => observe(Authentication::Passed),
            _ if may_be_oauth_discovery() => skip_oauth_discovery(),
            STATUS_EOF => observe(Authentication::HungUp),
            _ => observe(Authentication::Failed),
        }
        NEXT_AUTHENTICATION.get().inspect(|next| next(port, status));
        if let Some(questioner) = QUESTIONER.take() {
            question(questioner);
        }
    }
}

/// An OAuth client first connects without a token, to ask for the issuer. That fails as a bad token does.
/// But 18 has logged the cause of a bad token by now, and 19 logs the final error only for a bad token.
fn may_be_oauth_discovery() -> bool {
    // SAFETY: the authentication hook is the caller, so a line has matched. The name is static.
    let method = unsafe { memory::c_bytes(shim::shim_client_method()) };
    method == Some(b"oauth") && !HAS_LOGGED.get()
}

/// If the server tells the two apart in its log, the log hook is left to see a bad token.
fn skip_oauth_discovery() {
    if !version::HIDES_OAUTH_DISCOVERY {
        OBSERVER.take();
    }
}

/// What the error that ends a login says of it, for the endings that the authentication hook misses.
fn ending_of(sqlstate: c_int) -> Option<Authentication> {
    const REFUSED_BY_PG_HBA: c_int = State::ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION as c_int;
    const EMPTY_PASSWORD: c_int = State::ERRCODE_INVALID_PASSWORD as c_int;
    const LEFT_POLITELY: c_int = State::ERRCODE_PROTOCOL_VIOLATION as c_int;
    const TIMED_OUT: c_int = State::ERRCODE_QUERY_CANCELED as c_int;
    match sqlstate {
        REFUSED_BY_PG_HBA => Some(Authentication::NotTried),
        EMPTY_PASSWORD => Some(Authentication::Failed),
        LEFT_POLITELY => Some(Authentication::HungUp),
        // A timeout can also strike while the server reads a catalog, where we could not.
        // SAFETY: it reads a plain global.
        TIMED_OUT if unsafe { shim::shim_is_reading_from_client() } => Some(Authentication::HungUp),
        _ => None,
    }
}

/// For any other message than the FATAL that ends a login, this calls nothing that can raise an error. While
/// a FATAL is reported, the server makes every further error FATAL too, so none can unwind through it.
unsafe extern "C-unwind" fn on_log(error: *mut pg_sys::ErrorData) {
    // SAFETY: the server is the caller. Those errors are raised where the catalogs can be read, and
    // this frame has nothing to drop.
    unsafe {
        if (*error).elevel == pg_sys::FATAL as c_int
            && pg_sys::ClientAuthInProgress
            && pg_sys::IsTransactionState()
            && let Some(authentication) = ending_of((*error).sqlerrcode)
        {
            memory::within(pg_sys::CurTransactionContext, || observe(authentication));
        }
        if (*error).elevel == pg_sys::FATAL as c_int && is_about_connecting(&*error) {
            WAS_DENIED_CONNECTING.set(true);
        }
        let is_complaint = (pg_sys::LOG..=pg_sys::WARNING).contains(&((*error).elevel as u32));
        if is_complaint && shim::shim_is_authenticating() {
            HAS_LOGGED.set(true);
        }
        NEXT_LOG.get().inspect(|next| next(error));
    }
}

/// Whether this is one of the errors with which the server refuses an authenticated client for its role's or its
/// database's sake. Others have the same SQLSTATEs, but come from other functions.
fn is_about_connecting(error: &pg_sys::ErrorData) -> bool {
    const NO_PRIVILEGE: c_int = State::ERRCODE_INSUFFICIENT_PRIVILEGE as c_int;
    const OVER_LIMIT: c_int = State::ERRCODE_TOO_MANY_CONNECTIONS as c_int;
    // SAFETY: the name is null or terminated.
    let function = unsafe { memory::c_bytes(error.funcname) }.unwrap_or_default();
    matches!(
        (function, error.sqlerrcode),
        (b"CheckMyDatabase", _)
            | (b"InitPostgres", NO_PRIVILEGE)
            | (b"InitializeSessionUserId", OVER_LIMIT)
    )
}

/// Whether this backend's client has been refused for want of CONNECT or REPLICATION, or by a connection limit.
pub fn was_denied_connecting() -> bool {
    WAS_DENIED_CONNECTING.get()
}

pub struct LoginRole {
    pub oid: u32,
    pub can_login: bool,
    pub may_replicate: bool,
    pub valid_until: Option<i64>,
    pub secret: Option<Secret>,
}

/// Reads a role from the cache that the login itself fills.
pub fn role(name: &[u8]) -> Option<LoginRole> {
    let cache = pg_sys::SysCacheIdentifier::AUTHNAME as c_int;
    // SAFETY: the columns are of these types, and are read before the entry is released.
    unsafe {
        let tuple = pg_sys::SearchSysCache1(cache, memory::c_string(name).into());
        let column = |number: u32| {
            let mut is_null = true;
            Some(pg_sys::SysCacheGetAttr(cache, tuple, number as i16, &raw mut is_null))
                .filter(|_| !is_null)
        };
        if tuple.is_null() {
            return None;
        }
        let oid = column(pg_sys::Anum_pg_authid_oid).map(|oid| oid.value() as u32);
        let secret = column(pg_sys::Anum_pg_authid_rolpassword)
            .map(|text| Text::from_datum(Text::expand(text)));
        let secret = secret.map(|text| Secret::parse(&text, version::DIALECT));
        let has = |number| column(number).is_some_and(|flag| flag.value() != 0);
        let can_login = has(pg_sys::Anum_pg_authid_rolcanlogin);
        let may_replicate =
            has(pg_sys::Anum_pg_authid_rolreplication) | has(pg_sys::Anum_pg_authid_rolsuper);
        let valid_until =
            column(pg_sys::Anum_pg_authid_rolvaliduntil).map(|end| end.value() as i64);
        pg_sys::ReleaseSysCache(tuple);
        Some(LoginRole { oid: oid?, can_login, may_replicate, valid_until, secret })
    }
}

pub fn database_exists(name: &[u8]) -> Result<bool> {
    let mut exists = false;
    scan::tuples(Source::DatabaseNamed(name), &mut |_, _| {
        exists = true;
        Ok(())
    })?;
    Ok(exists)
}

/// Whether the server has got as far as finding this connection's database.
pub fn has_found_database() -> bool {
    // SAFETY: a plain global.
    unsafe { pg_sys::MyDatabaseId != pg_sys::Oid::INVALID }
}

pub fn application_name() -> FixedName {
    // SAFETY: the setting is null or terminated, and is copied at once.
    FixedName::new(unsafe { memory::c_bytes(pg_sys::application_name) }.unwrap_or_default())
}
