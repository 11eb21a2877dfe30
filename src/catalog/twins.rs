//! Reads what the catalogs say of twins, for code that looks at one role.
//!
//! It all goes by index, so it takes no longer in a cluster of many roles.

use pgrx::pg_sys::Oid;
use scram_core::Result;
use scram_core::base::{MAX_NAME_BYTES, ReserveOrFail};
use scram_core::cluster::{
    Login, Role, TWIN_SETTING, TWIN_SUFFIX, TwinMark, is_left_over, is_renamed_twin, twin_name,
};
use scram_core::rotation::twin_settings::ALL;

use crate::catalog::account::Account;
use crate::catalog::{config, roles};
use crate::pg::role::rights::{RoleOid, caller_is_superuser};
use crate::pg::scan::{Source, scan};
use crate::pg::server;

pub struct Twin {
    pub account: Account,
    pub mark: TwinMark,
    /// One that is not sound is still locked with its role, but is given nothing.
    pub is_sound: bool,
}

/// The role that has the name of this one's twin, whatever else it is.
pub fn named_like_twin(role: &[u8]) -> Option<u32> {
    let name = twin_name(role);
    (name.len() <= MAX_NAME_BYTES).then(|| RoleOid::named(&name)).flatten().map(RoleOid::number)
}

fn mark_of(login: u32) -> Result<Option<TwinMark>> {
    let settings =
        config::scoped(Source::Settings { database: ALL, role: login }, &[TWIN_SETTING])?;
    Ok(settings.first().and_then(|setting| TwinMark::parse(&setting.value)))
}

/// It also finds a twin that has lost its name or its membership, because clients may still use that one.
pub fn twin_of(role: &Role) -> Result<Option<Twin>> {
    let mut candidates = Vec::from_iter(named_like_twin(role.name.as_bytes()));
    // A group can have very many members.
    if role.can_login {
        scan!(Source::MembersOf(role.oid), |member: Oid| candidates.push_or_fail(member.to_u32()))?;
    }
    candidates.into_iter().find_map(|candidate| as_twin_of(role, candidate).transpose()).transpose()
}

fn as_twin_of(role: &Role, candidate: u32) -> Result<Option<Twin>> {
    let Some(mark) = mark_of(candidate)? else { return Ok(None) };
    let roles = roles::read_around(&[role.oid, candidate])?;
    let (Some(role_id), Some(id), Some(account)) =
        (roles.with_oid(role.oid), roles.with_oid(candidate), Account::with_oid(candidate)?)
    else {
        return Ok(None);
    };
    let is_paired = roles.role_of_twin(id) == Some(role_id);
    // Anybody who creates a role could otherwise lock the twin of a dropped one that had this name.
    let has_lost_membership =
        mark.role == role.name.as_bytes() && account.oid.caller_may_touch(&account.role);
    let is_twin = is_paired
        || !is_left_over(&roles, id)
            && (has_lost_membership || is_renamed_twin(&roles, id, role_id));
    let is_sound = is_paired && (!account.role.is_superuser || caller_is_superuser());
    Ok(is_twin.then_some(Twin { account, mark, is_sound }))
}

/// If this is a twin, its role's name. The mark cannot be read during a login, so there the name and
/// the membership decide.
pub fn role_of(name: &[u8]) -> Option<&[u8]> {
    let role = name.strip_suffix(TWIN_SUFFIX)?;
    let twin = RoleOid::named(name).filter(|twin| twin.is_member_of(role))?;
    let is_marked =
        || mark_of(twin.number()).is_ok_and(|mark| mark.is_some_and(|mark| mark.role == role));
    (server::database() == Oid::INVALID || is_marked()).then_some(role)
}

/// If this is a sound twin, its role.
pub fn role_of_twin(login: &Role) -> Result<Option<Account>> {
    let role = role_of(login.name.as_bytes()).map(Account::read).transpose()?.flatten();
    let Some(role) = role else { return Ok(None) };
    Ok(as_twin_of(&role.role, login.oid)?.is_some_and(|twin| twin.is_sound).then_some(role))
}

/// Whether this is what DROP ROLE has left of a twin.
pub fn is_left_over_twin(login: u32) -> Result<bool> {
    if mark_of(login)?.is_none() {
        return Ok(false);
    }
    let roles = roles::read_around(&[login])?;
    Ok(roles.with_oid(login).is_some_and(|id| is_left_over(&roles, id)))
}

/// Whether this login is out of use, because its partner is the current one and no rotation is open.
pub fn is_idle(login: &Role) -> Result<bool> {
    let name = login.name.as_bytes();
    let (twin, which) = match role_of(name) {
        Some(_) => (Some(login.oid), Login::Twin),
        None => {
            (named_like_twin(name).filter(|_| role_of(&twin_name(name)).is_some()), Login::Role)
        }
    };
    Ok(twin.map(mark_of).transpose()?.flatten().is_some_and(|mark| mark.is_idle(which)))
}
