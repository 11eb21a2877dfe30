//! An object through which the secrets can be read, and who may use it.
//!
//! The extension makes these from the catalogs. Each carries the words that a finding and its fix
//! need.

use serde::{Deserialize, Serialize};

/// The OIDs of the roles that have a privilege.
pub type Grantees = Vec<u32>;
/// It stands for all roles.
pub const PUBLIC: u32 = 0;

/// A catalog, view, function, language or setting through which the secrets can be had.
#[derive(Serialize, Deserialize)]
pub struct Exposure {
    pub name: String,
    /// As REVOKE takes it: `SELECT ON pg_catalog.pg_authid`.
    pub privilege: String,
    /// What follows the name in a sentence.
    pub remark: String,
    pub grantees: Grantees,
    /// The grantees of each further privilege that is needed, such as USAGE on its schema.
    pub also_needs: Vec<Grantees>,
    /// It reads with this role's rights, so it gives nothing unless that role may.
    pub runs_as: Option<u32>,
}

impl Exposure {
    pub fn new(
        name: impl Into<String>,
        privilege: impl Into<String>,
        remark: impl Into<String>,
        grantees: Grantees,
    ) -> Self {
        let name = name.into();
        let privilege = privilege.into();
        let remark = remark.into();
        Self { name, privilege, remark, grantees, also_needs: Vec::new(), runs_as: None }
    }

    /// Describes this object as a way to use `inner` without USAGE on the schema of `inner`.
    /// Returns `None` if PUBLIC has that anyway.
    pub fn wrapping(mut self, inner: Self) -> Option<Self> {
        inner.also_needs.iter().find(|users| !users.contains(&PUBLIC))?;
        self.also_needs.push(inner.grantees);
        Some(Self {
            remark: format!(", which uses {}", inner.name),
            runs_as: inner.runs_as,
            ..self
        })
    }
}
