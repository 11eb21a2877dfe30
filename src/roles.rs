//! Setting, rehashing and comparing the passwords of roles, with the caller's own rights.

use scram_core::change::{self, Plan, Standing};
use scram_core::password::{self, Password};
use scram_core::secret::{self, Secret, Verifier};
use scram_core::text::{self, Name};
use scram_core::{Class, Error, Iterations, Result};
use zeroize::Zeroizing;

use crate::inputs;
use crate::pg::account::Account;
use crate::pg::alter_role::{self, AlterRole};
use crate::pg::{self, Call, Cell, Reply, crypto, message, server};
use crate::settings::Settings;

pub fn set_password(call: &Call) -> Result<Reply> {
    set_or_rehash(call, Goal::Set, call.timestamp(3))
}

pub fn rehash(call: &Call) -> Result<Reply> {
    set_or_rehash(call, Goal::Rehash, None)
}

fn set_or_rehash(call: &Call, goal: Goal, valid_until: Option<i64>) -> Result<Reply> {
    let supplied = inputs::required(call.bytes(1), "password")?;
    password::check_length(supplied)?;
    let request = Request::new(call, goal, call.int(2), valid_until)?;
    let supplied = match inputs::secret(supplied) {
        Secret::Scram(_) if request.count.is_some() => {
            let hint = "A verifier has its own count. Leave iterations out, or pass the password.";
            return Err(Error::invalid("iterations cannot be given with a verifier", hint));
        }
        Secret::Scram(verifier) => Supplied::Verifier(supplied, verifier),
        _ => Supplied::Password(inputs::new_password(supplied)?),
    };
    let (status, verifier) = request.carry_out(&supplied)?;
    call.row(&[Cell::Text(status), Cell::maybe(verifier.as_ref(), |text| Cell::Text(text))])
}

pub fn set_random_password(call: &Call) -> Result<Reply> {
    let request = Request::new(call, Goal::Replace, call.int(1), call.timestamp(2))?;
    // passwordcheck refuses a password that contains the name, as a short one often would be.
    let avoided = pg::hooks::has_password_checks().then(|| request.name.as_bytes());
    let password = change::random_password(avoided, crypto::fill_random)?;
    let (_, verifier) = request.carry_out(&Supplied::Password(inputs::password(&password)?))?;
    let password = str::from_utf8(&password).expect("it is letters and digits");
    call.row(&[Cell::Text(password), Cell::maybe(verifier.as_ref(), |text| Cell::Text(text))])
}

pub fn password_matches(call: &Call) -> Result<Reply> {
    let password = call.bytes(1).map(inputs::password).transpose()?;
    let Some(name) = call.bytes(0) else { return Ok(Cell::Bool(false).into()) };
    let (account, settings) = (open(&inputs::role_name(name)?, false)?, Settings::get());
    let matches = match password {
        Some(password) => standing(&account, settings).matches(&password, settings.engine()?)?,
        None => false,
    };
    Ok(Cell::Bool(matches).into())
}

/// Reads a role that the caller may alter.
fn open(name: &Name, with_expiry: bool) -> Result<Account> {
    let account = Account::read(name.as_bytes()).ok_or_else(inputs::no_such_role)?;
    if account.role.is_built_in() {
        let hint = "Roles whose names start with pg_ cannot be altered.";
        return Err(Error::new(
            Class::ReservedName,
            format!("role name \"{name}\" is reserved"),
            hint,
        ));
    }
    if !account.oid.caller_may_alter(&account.role, with_expiry) {
        let clause = if with_expiry { "PASSWORD ... VALID UNTIL" } else { "PASSWORD" };
        let hint = format!("This takes the same rights as ALTER ROLE ... {clause}.");
        return Err(Error::new(
            Class::NotPermitted,
            format!("permission denied for role \"{name}\""),
            hint,
        ));
    }
    Ok(account)
}

fn standing(account: &Account, settings: Settings) -> Standing<'_> {
    let role = account.role.name.as_bytes();
    let entry = settings.role_iterations().lookup(role, |group| account.oid.is_member_of(group));
    Standing {
        role,
        secret: account.role.secret.as_ref(),
        minimum: entry.unwrap_or(settings.min),
        default_count: entry.unwrap_or_else(|| settings.default_count()),
        max: settings.max,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    Set,
    Rehash,
    /// The password is known to be new, so there is nothing to compare.
    Replace,
}

enum Supplied<'a> {
    Password(Password<'a>),
    Verifier(&'a [u8], Verifier),
}

struct Request {
    name: Name,
    goal: Goal,
    count: Option<Iterations>,
    valid_until: Option<i64>,
    settings: Settings,
}

impl Request {
    fn new(call: &Call, goal: Goal, count: Option<i32>, valid_until: Option<i64>) -> Result<Self> {
        if server::is_read_only() {
            return Err(Error::new(
                Class::ReadOnly,
                "cannot change a password in a read-only transaction",
                "Run this on the primary, in a read-write transaction.",
            ));
        }
        let name = inputs::role_name(inputs::required(call.bytes(0), "role_name")?)?;
        let settings = Settings::get();
        let count = count.map(|count| settings.count(count)).transpose()?;
        Ok(Self { name, goal, count, valid_until, settings })
    }

    /// The status, and the verifier that the role ends up with.
    fn carry_out(&self, supplied: &Supplied) -> Result<(&'static str, Option<Zeroizing<String>>)> {
        // Compare first and lock only to write, so that a call that changes nothing writes nothing.
        let (status, account) = loop {
            pg::poll();
            let account = open(&self.name, self.valid_until.is_some())?;
            let plan = self.plan(&account, supplied)?;
            let valid_until = self.valid_until.filter(|&end| Some(end) != account.role.valid_until);
            let (status, count) = match plan {
                Plan::Mismatch => return Ok(("mismatch", None)),
                Plan::Keep if valid_until.is_none() => break ("unchanged", account),
                Plan::Keep => ("changed", None),
                Plan::Rehash(count) => ("rehashed", Some(count)),
                Plan::Replace(count) => ("changed", Some(count)),
            };
            if account.lock() {
                self.write(&AlterRole { account: &account, valid_until }, supplied, count, status)?;
                break (
                    status,
                    Account::read(self.name.as_bytes()).ok_or_else(inputs::no_such_role)?,
                );
            }
        };
        if account.role.is_expired {
            message::warning(
                &format!("role \"{}\" has expired, so its password will not log in", self.name),
                "Pass a later valid_until to scram.set_password(), or 'infinity'.",
            );
        }
        Ok((status, account.stored.map(|stored| text::from_bytes(&stored).into())))
    }

    fn plan(&self, account: &Account, supplied: &Supplied) -> Result<Plan> {
        let (standing, engine) = (standing(account, self.settings), self.settings.engine()?);
        match (supplied, self.goal) {
            (Supplied::Password(password), Goal::Set) => {
                standing.plan_set(password, self.count, engine)
            }
            (Supplied::Password(password), Goal::Rehash) => {
                standing.plan_rehash(password, self.count, engine)
            }
            (Supplied::Password(_), Goal::Replace) => {
                standing.new_count(self.count).map(Plan::Replace)
            }
            (Supplied::Verifier(text, verifier), goal) => {
                let count = change::storable(verifier, self.settings.max, engine)?;
                Ok(match &account.stored {
                    Some(stored) if secret::same_text(stored, text) => Plan::Keep,
                    _ if goal == Goal::Rehash => Plan::Mismatch,
                    _ => Plan::Replace(count),
                })
            }
        }
    }

    /// With no `count`, only the expiry is written.
    fn write(
        &self,
        alter: &AlterRole,
        supplied: &Supplied,
        count: Option<Iterations>,
        status: &str,
    ) -> Result<()> {
        let (role, caller) = (&self.name, server::current_user());
        let Some(count) = count else {
            alter.expiry_only();
            message::log(&format!("pg_scram: expiry of role \"{role}\" changed by \"{caller}\""));
            return Ok(());
        };
        let mut preparation = None;
        match supplied {
            Supplied::Verifier(text, _) => alter.store(text, count.get(), None),
            Supplied::Password(password) => {
                preparation = Some(password.preparation());
                if alter_role::server_can_hash(count) {
                    alter.hash_in_server(password.raw(), count);
                } else {
                    let salt = inputs::random_salt()?;
                    let verifier =
                        secret::mint(password, count, (&salt).into(), self.settings.engine()?);
                    alter.store(verifier.as_bytes(), count.get(), Some(password.raw()));
                }
            }
        }
        let count = count.get();
        message::log(&format!(
            "pg_scram: password of role \"{role}\" {status} by \"{caller}\", at {count} iterations"
        ));
        inputs::warn_of_clients(count, preparation.as_slice());
        Ok(())
    }
}
