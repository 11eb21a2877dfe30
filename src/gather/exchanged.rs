//! Takes in what an exchange has brought, on either side.
//!
//! Both servers are of one cluster, so a role is known by its OID. A delayed standby may have it under another name.

use scram_core::Result;
use scram_core::record::ServerRecord;
use scram_core::record::imports_file::Depth;
use scram_core::rehash::Carried;
use scram_core::sharing::Known;

use crate::catalog::account::Account;
use crate::catalog::roles::RolesByOid;
use crate::gather::rehash::identity_of;
use crate::pg::server;
use crate::state::{imports, login_record, questions};

/// If the imports are damaged, nothing is known, and the exchange then mends them.
pub fn known() -> Known {
    imports::read(Depth::RolesOnly).map(|imports| Known::of(&imports)).unwrap_or_default()
}

pub fn take_records(mut records: Vec<ServerRecord>, roles: &RolesByOid) -> Result<()> {
    imports::follow_promotion();
    // The other servers still have what a reset has erased here.
    if login_record::tracking().was_reset() {
        records.retain(|record| record.server.name != server::name());
    }
    for record in &mut records {
        record.retain_roles(|known| roles.contains_key(&known.role));
    }
    imports::merge(records)?.0.commit()
}

/// A verifier is kept only if it is for its role's present name and secret.
pub fn take_verifier(carried: &Carried) -> Result<()> {
    let last_question = questions::with(|all| all.last_question())?;
    let identity =
        Account::with_oid(carried.role)?.and_then(|account| identity_of(&account.role, 0));
    let Some(identity) = identity.filter(|identity| carried.verifier.is_for(identity)) else {
        return Ok(());
    };
    let obsolete = questions::with(|all| {
        let obsolete =
            all.outdate(identity.role, last_question, |secret| *secret == identity.secret);
        all.carry(&identity, carried);
        obsolete
    })?;
    questions::discard(obsolete);
    Ok(())
}
