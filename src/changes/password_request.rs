//! Carries out one request to set or rehash a role's password.
//!
//! 1. Read the role, check the caller's rights, and let the core make a plan. If nothing is to
//!    change, stop.
//! 2. Lock the role's row. If it has changed meanwhile, start again.
//! 3. Run `ALTER ROLE`, and make the role's twin follow.
//! 4. Arrange for the log and the login record to hear of it at the commit.

use scram_core::base::{DatabaseText, Name, check_for_interrupts};
use scram_core::cluster::{Attribute, CurrentSecret, Plan, Role, random_password, storable};
use scram_core::record::Change;
use scram_core::rotation::PasswordEdit;
use scram_core::scram::{Iterations, Password, Secret, Verifier, mint, same_text};
use scram_core::{Error, Result, SqlState};
use zeroize::Zeroizing;

use crate::catalog::account::Account;
use crate::catalog::settings::Settings;
use crate::catalog::twins;
use crate::changes::client_warnings;
use crate::gather::arguments;
use crate::hooks::{policy, twin_writes};
use crate::pg::hooks::password_check::{self, NewPassword};
use crate::pg::role::alter_role::{self, AlterRole};
use crate::pg::runtime::message;
use crate::pg::sql::{Text, Timestamp};
use crate::pg::{crypto, server};
use crate::state::{keys, role_changes};

/// Reads a role that the caller may alter. Only its administrators may do so `with_expiry`.
pub fn alterable_account(name: &Name, with_expiry: bool) -> Result<Account> {
    let account = arguments::existing_account(name.as_bytes())?;
    if account.role.is_built_in() {
        let hint = "Roles whose names start with pg_ cannot be altered.";
        return Err(Error::new(
            SqlState::ReservedName,
            format!("role name \"{name}\" is reserved"),
            hint,
        ));
    }
    if !account.oid.caller_may_alter(&account.role, with_expiry) {
        let clause = if with_expiry { "PASSWORD ... VALID UNTIL" } else { "PASSWORD" };
        let hint = format!("This function needs the same rights as ALTER ROLE ... {clause}.");
        return Err(Error::new(
            SqlState::InsufficientPrivilege,
            format!("permission denied for role \"{name}\""),
            hint,
        ));
    }
    Ok(account)
}

pub fn require_writable() -> Result<()> {
    if !server::is_read_only() {
        return Ok(());
    }
    Err(Error::new(
        SqlState::ReadOnlySqlTransaction,
        "cannot change a password in a read-only transaction",
        "Run this on the primary, in a read-write transaction.",
    ))
}

/// Stores a verifier of the password that the role has already. The role's row must be locked.
pub fn store_rehashed(account: &Account, verifier: &[u8], count: Iterations) -> Result<()> {
    let role = &account.role;
    let substitute = (!alter_role::server_can_hash(count)).then_some(verifier);
    AlterRole { role, valid_until: None }.set_password(verifier, count, substitute)?;
    let written = arguments::existing_account(role.name.as_bytes())?;
    announce(Plan::Rehash(count), "rehashed", role, &written.role, false);
    client_warnings::warn_for_role(&role.name, count.get(), None);
    Ok(())
}

pub fn current_secret(account: &Account, settings: Settings) -> CurrentSecret<'_> {
    settings.current_secret(account.oid, account.role.name.as_bytes(), account.role.secret.as_ref())
}

/// Arranges for the log and the login record to hear of a write, if the transaction commits.
fn announce(plan: Plan, status: &str, before: &Role, after: &Role, is_known_to_differ: bool) {
    let role = after.oid;
    let old = keys::own().tag_of(before);
    let new = keys::own().tag_of(after);
    let line = role_changes::log_line(after, status);
    let (change, line) = match plan {
        Plan::Rehash(_) => (Some(Change::Rehash { role, old, new }), line),
        Plan::Replace(_) => (Some(Change::Password { role, tag: new, is_known_to_differ }), line),
        Plan::Keep | Plan::Mismatch => (
            None,
            format!("expiry of role \"{}\" changed by \"{}\"", after.name, server::current_user()),
        ),
    };
    role_changes::track_at_commit(after);
    role_changes::at_commit(change, Some(line));
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Set,
    Rehash,
    /// The password is known to be new, so there is nothing to compare.
    Replace,
}

pub enum Supplied<'a> {
    Password(Password<'a>),
    Verifier(&'a [u8], Verifier),
}

impl Supplied<'_> {
    fn text(&self) -> &[u8] {
        match self {
            Self::Password(password) => password.raw(),
            Self::Verifier(text, _) => text,
        }
    }
}

pub struct Request {
    pub name: Name,
    goal: Goal,
    pub count: Option<Iterations>,
    valid_until: Option<i64>,
    pub settings: Settings,
}

pub struct RequestResult {
    pub status: &'static str,
    /// The secret that has the password now. That may be the twin's.
    pub verifier: Option<DatabaseText<'static>>,
}

impl Request {
    pub fn new(
        name: Option<Text>,
        goal: Goal,
        count: Option<i32>,
        valid_until: Option<Timestamp>,
    ) -> Result<Self> {
        require_writable()?;
        let name = arguments::required_role_name(name)?;
        let settings = Settings::get()?;
        let valid_until = valid_until.map(|end| end.0);
        let count = count.map(|count| settings.count(count)).transpose()?;
        Ok(Self { name, goal, count, valid_until, settings })
    }

    pub fn carry_out(&self, supplied: &Supplied) -> Result<RequestResult> {
        let mut earlier: Option<(Account, Plan)> = None;
        // The row is locked only for a write, so a call that changes nothing writes nothing.
        let (status, plan, account) = loop {
            check_for_interrupts();
            let account = alterable_account(&self.name, self.valid_until.is_some())?;
            // A comparison can take seconds. Repeating it could let a writer of other columns win
            // forever.
            let planned = match earlier.filter(|(earlier, _)| earlier.has_secret_of(&account)) {
                Some((_, plan)) => plan,
                None => self.plan(&account, supplied)?,
            };
            let twin = self.twin_with_password(&account, planned, supplied)?;
            let plan = if twin.is_some() { Plan::Keep } else { planned };
            let valid_until = self.valid_until.filter(|&end| Some(end) != account.role.valid_until);
            let status = match plan {
                Plan::Mismatch => return Ok(RequestResult { status: "mismatch", verifier: None }),
                Plan::Keep if valid_until.is_none() => {
                    break ("unchanged", plan, twin.unwrap_or(account));
                }
                Plan::Keep | Plan::Replace(_) => "changed",
                Plan::Rehash(_) => "rehashed",
            };
            // A twin is changed only under the lock on its role.
            twins::role_of_twin(&account.role)?.map(Account::into_locked).transpose()?;
            if account.lock()? {
                let written = self.write_both(&account, supplied, plan, valid_until)?;
                let was_compared = self.could_compare(&account.role, supplied);
                announce(plan, status, &account.role, &written.role, was_compared);
                let twin = twin.map(|twin| Account::with_oid(twin.role.oid)).transpose()?.flatten();
                break (status, plan, twin.unwrap_or(written));
            }
            earlier = Some((account, planned));
        };
        if let (Plan::Keep, Some(Secret::Scram(verifier))) = (plan, &account.role.secret) {
            let kept = NewPassword { role: self.name.as_bytes(), supplied: supplied.text() };
            policy::review(kept, verifier.count)?;
        }
        if status != "unchanged" && twins::is_idle(&account.role)? {
            message::warning(
                &format!(
                    "role \"{}\" is the idle login of a rotated role, and should have no password",
                    self.name
                ),
                "Its clients use the other login. Remove this password, and call scram.start_rotation().",
            );
        }
        if account.role.is_expired {
            message::warning(
                &format!("role \"{}\" has expired, so its password will not log in", self.name),
                "Pass a later valid_until to scram.set_password(), or 'infinity'.",
            );
        }
        let verifier = account.stored.map(|stored| DatabaseText::new(stored.to_vec()));
        Ok(RequestResult { status, verifier })
    }

    /// A password for this role that other extensions' checkers will accept.
    pub fn random_password(&self) -> Result<Zeroizing<Vec<u8>>> {
        // passwordcheck refuses a password that contains the role's name, and a short name often turns
        // up.
        let avoided = password_check::has_any().then(|| self.name.as_bytes());
        random_password(self.settings.min_length(), avoided, crypto::fill_random)
    }

    fn could_compare(&self, role: &Role, supplied: &Supplied) -> bool {
        let stored = role.secret.as_ref().and_then(Secret::verifier);
        matches!(supplied, Supplied::Password(_))
            && stored.is_none_or(|verifier| verifier.count <= self.settings.max)
    }

    fn plan(&self, account: &Account, supplied: &Supplied) -> Result<Plan> {
        let current = current_secret(account, self.settings);
        let kernel = self.settings.kernel()?;
        match (supplied, self.goal) {
            (Supplied::Password(password), Goal::Set) => {
                current.plan_set(password, self.count, kernel)
            }
            (Supplied::Password(password), Goal::Rehash) => {
                current.plan_rehash(password, self.count, kernel)
            }
            (Supplied::Password(_), Goal::Replace) => {
                current.new_count(self.count).map(Plan::Replace)
            }
            (Supplied::Verifier(text, verifier), goal) => {
                let count = storable(verifier, self.settings.max, kernel)?;
                Ok(match &account.stored {
                    Some(stored) if same_text(stored, text) => Plan::Keep,
                    _ if goal == Goal::Rehash => Plan::Mismatch,
                    _ => Plan::Replace(count),
                })
            }
        }
    }

    /// The role's twin, if the role is to be given a password which that one has. Clients use it there, so it stays.
    fn twin_with_password(
        &self,
        account: &Account,
        plan: Plan,
        supplied: &Supplied,
    ) -> Result<Option<Account>> {
        if self.goal != Goal::Set || !matches!(plan, Plan::Replace(_)) {
            return Ok(None);
        }
        let Some(twin) = twins::twin_of(&account.role)?.filter(|twin| twin.is_sound) else {
            return Ok(None);
        };
        let has_it = matches!(self.plan(&twin.account, supplied)?, Plan::Keep | Plan::Rehash(_));
        Ok(has_it.then_some(twin.account))
    }

    /// Changes the role, whose row is locked, and then its twin. Returns the role as it is afterwards.
    fn write_both(
        &self,
        before: &Account,
        supplied: &Supplied,
        plan: Plan,
        valid_until: Option<i64>,
    ) -> Result<Account> {
        let twin = twin_writes::lock_twin(&before.role)?;
        let alter = AlterRole { role: &before.role, valid_until };
        twin_writes::unfollowed(before.role.oid, || self.write(&alter, supplied, plan))?;
        let after = arguments::existing_account(self.name.as_bytes())?;
        if let Some(twin) = twin {
            let edit = match plan {
                Plan::Replace(_) => PasswordEdit::Replaced { is_deliberate: true },
                _ => PasswordEdit::Kept,
            };
            twin_writes::follow_password(edit, &after.role, &twin)?;
            let named = valid_until.map(|_| Attribute::ValidUntil);
            twin_writes::follow_attributes(&before.role, &after.role, &twin, named.as_slice());
        }
        Ok(after)
    }

    /// If the plan keeps the secret, only the expiry is written.
    fn write(&self, alter: &AlterRole, supplied: &Supplied, plan: Plan) -> Result<()> {
        let (Plan::Rehash(count) | Plan::Replace(count)) = plan else {
            alter.set_expiry();
            return Ok(());
        };
        let minted;
        let verifier = match supplied {
            _ if alter_role::server_can_hash(count) => None,
            Supplied::Verifier(text, _) => Some(*text),
            Supplied::Password(password) => {
                let salt = arguments::random_salt()?;
                minted = mint::verifier(password, count, (&salt).into(), self.settings.kernel()?);
                Some(minted.as_bytes())
            }
        };
        let store = || alter.set_password(supplied.text(), count, verifier);
        if let Plan::Rehash(_) = plan { policy::rehashing(store) } else { store() }?;
        let preparation = match supplied {
            Supplied::Password(password) => Some(password.preparation()),
            Supplied::Verifier(..) => None,
        };
        client_warnings::warn_for_role(&self.name, count.get(), preparation);
        Ok(())
    }
}
