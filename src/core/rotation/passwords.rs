//! Decides what becomes of a twin's password when its role's is set.
//!
//! No old password may outlive a new one. But an operator that writes the old password back must not cut off the
//! clients that have moved to the twin, so that is refused.

use crate::cluster::{Login, Role, TwinMark};
use crate::{Error, Result, SqlState};

/// What a command has done to a role's password.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PasswordEdit {
    /// It has the same password as before, if perhaps under a new verifier.
    Kept,
    Removed {
        had_one: bool,
    },
    /// It is `is_deliberate` if it comes from one of our functions, or from a session of the role or its twin.
    Replaced {
        is_deliberate: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TwinEffect {
    None,
    /// The twin keeps its password, although the role's was removed. That one was a stray.
    Spared,
    /// The twin loses any password, a rotation ends, and the role is the login in use.
    Retired,
}

pub fn effect_on_twin(
    edit: PasswordEdit,
    role: &Role,
    twin: &Role,
    mark: &TwinMark,
) -> Result<TwinEffect> {
    let has_password = twin.secret.is_some();
    match edit {
        PasswordEdit::Kept => Ok(TwinEffect::None),
        PasswordEdit::Removed { had_one: true } if has_password && mark.is_idle(Login::Role) => {
            Ok(TwinEffect::Spared)
        }
        PasswordEdit::Replaced { is_deliberate: false } if has_password => Err(Error::new(
            SqlState::ObjectNotInPrerequisiteState,
            format!(
                "cannot give role \"{}\" another password, because its twin \"{}\" has one",
                role.name, twin.name
            ),
            "To replace both, call scram.set_password() or scram.set_random_password(). The twin's clients \
             must then log in as the role. If a tool manages this password, turn that off.",
        )),
        PasswordEdit::Removed { .. } | PasswordEdit::Replaced { .. } => Ok(TwinEffect::Retired),
    }
}
