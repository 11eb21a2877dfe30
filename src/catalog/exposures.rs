//! Finds who may use each catalog, view, function, language and setting that leads to the secrets.
//!
//! `object_graph` says which objects give out the secrets. This file reads their owners and their
//! grants, and describes each as an `Exposure` for the rule `reads_secrets`.

use pgrx::pg_sys::{self, AclItem, AclMode, Oid};
use scram_core::Result;
use scram_core::audit::known::{LANGUAGES, SETTINGS};
use scram_core::audit::{Exposure, Grantees, Graph, Leak, Object};
use scram_core::base::{CollectOrFail, Name, ReserveOrFail};
use scram_core::cluster::Roles;

use crate::catalog::databases::Databases;
use crate::catalog::object_graph::{self, is_built_in};
use crate::pg::scan::{Catalog, Source, scan};
use crate::pg::sql::{Array, Char, NameData, Text};
use crate::pg::{encoding, server, version};

type Acl<'a> = Option<Array<'a, AclItem>>;
const SELECT: AclMode = pg_sys::ACL_SELECT as AclMode;
const EXECUTE: AclMode = pg_sys::ACL_EXECUTE as AclMode;
const USAGE: AclMode = pg_sys::ACL_USAGE as AclMode;
const ALTER_SYSTEM: AclMode = 1 << 13;

pub fn read(roles: &Roles, databases: &Databases) -> Result<Vec<Exposure>> {
    let reader = GrantReader { roles, graph: object_graph::read()? };
    let mut found = Vec::new();
    for (object, leak) in reader.graph.leaks() {
        let exposure = match leak {
            Leak::Open => reader.describe(object)?,
            Leak::Through(inner) => reader
                .describe(object)?
                .zip(reader.describe(inner)?)
                .and_then(|(e, inner)| e.wrapping(inner)),
            Leak::ToEntitled => None,
        };
        let Some(exposure) = exposure else { continue };
        let elsewhere = reader.in_other_databases(object, &exposure, databases)?;
        [exposure].into_iter().chain(elsewhere).collect_into_or_fail(&mut found);
    }
    reader.languages(&mut found)?;
    reader.settings(&mut found)?;
    Ok(found)
}

struct GrantReader<'a> {
    roles: &'a Roles,
    graph: Graph,
}

impl GrantReader<'_> {
    fn grantees(&self, acl: Acl, right: AclMode) -> Grantees {
        let items =
            acl.iter().flat_map(Array::iter).flatten().filter(|item| item.ai_privs & right != 0);
        items.filter_map(|item| self.roles.one_or_all(item.ai_grantee)).collect_or_fail()
    }

    /// For a privilege that PUBLIC has until it is revoked.
    fn grantees_or_public(&self, acl: Acl, right: AclMode) -> Grantees {
        if acl.is_some() { self.grantees(acl, right) } else { vec![None] }
    }

    /// The schema's name, and who may use it.
    fn schema(&self, oid: Oid) -> Result<(Name, Grantees)> {
        let mut name = Name::from("");
        let mut users = Vec::new();
        scan!(
            Source::ByOid(Catalog::NAMESPACE, oid),
            |nspname: NameData, nspowner: Oid, nspacl: Acl| {
                (name, users) = (encoding::name(nspname.0), self.grantees(nspacl, USAGE));
                users.reserve_or_fail(1).extend(self.roles.one_or_all(nspowner));
            }
        )?;
        Ok((name, users))
    }

    /// `None` if it has been dropped meanwhile.
    fn describe(&self, object: Object) -> Result<Option<Exposure>> {
        match object {
            Object::Relation(oid) => self.relation(oid.into()),
            Object::Function(oid) => self.function(oid.into()),
        }
    }

    fn relation(&self, oid: Oid) -> Result<Option<Exposure>> {
        let mut grantees = Vec::new();
        let mut exposure = None;
        scan!(Source::ByOid(Catalog::ATTRIBUTE, oid), |attnum: i16, attacl: Acl| {
            if self.graph.may_hold_secrets(Object::Relation(oid.to_u32()), attnum.into()) {
                self.grantees(attacl, SELECT).into_iter().collect_into_or_fail(&mut grantees);
            }
        })?;
        scan!(
            Source::ByOid(Catalog::CLASS, oid),
            |relname: NameData,
             relnamespace: Oid,
             relowner: Oid,
             relkind: Char,
             relispopulated: bool,
             relacl: Acl| {
                let (schema, schema_users) = self.schema(relnamespace)?;
                let name = encoding::name(relname.0);
                let owner = self.roles.one_or_all(relowner);
                self.grantees(relacl, SELECT)
                    .into_iter()
                    .chain(owner)
                    .collect_into_or_fail(&mut grantees);
                let (shown, remark) = if is_built_in(oid) {
                    (name.to_string(), "")
                } else {
                    (format!("{schema}.{name}"), ", a view that reads them")
                };
                let privilege = format!("SELECT ON {}.{}", schema.as_sql(), name.as_sql());
                exposure = Some(Exposure {
                    also_needs: vec![schema_users],
                    // A materialized view keeps its rows even after its owner has lost the right to
                    // read them.
                    runs_as: owner.flatten().filter(|_| relkind.0 == b'v' || !relispopulated),
                    ..Exposure::new(shown, privilege, remark, std::mem::take(&mut grantees))
                });
            }
        )?;
        Ok(exposure)
    }

    fn function(&self, oid: Oid) -> Result<Option<Exposure>> {
        let mut exposure = None;
        scan!(
            Source::ByOid(Catalog::PROC, oid),
            |pronamespace: Oid, proowner: Oid, prosecdef: bool, proacl: Acl| {
                let signature = server::function_signature(oid).to_string();
                let name = signature.replace("pg_catalog.", "");
                let privilege = format!("EXECUTE ON ROUTINE {signature}");
                let is_definer = prosecdef && !self.graph.is_root(Object::Function(oid.to_u32()));
                let remark =
                    if is_definer { ", a SECURITY DEFINER function that reads them" } else { "" };
                exposure = Some(Exposure {
                    also_needs: vec![self.schema(pronamespace)?.1],
                    runs_as: self.roles.one_or_all(proowner).flatten().filter(|_| is_definer),
                    ..Exposure::new(
                        name,
                        privilege,
                        remark,
                        self.grantees_or_public(proacl, EXECUTE),
                    )
                });
            }
        )?;
        Ok(exposure)
    }

    /// Each database has its own grants on a built-in object. `pg_shdepend` shows those to a role
    /// from any database, but not those to PUBLIC.
    fn in_other_databases(
        &self,
        object: Object,
        here: &Exposure,
        databases: &Databases,
    ) -> Result<Vec<Exposure>> {
        const GRANT: u8 = b'a';
        let (catalog, oid) = match object {
            Object::Relation(oid) => (Catalog::CLASS, oid.into()),
            Object::Function(oid) => (Catalog::PROC, oid.into()),
        };
        let mut found = Vec::new();
        for (database, name) in databases.others().take_while(|_| is_built_in(oid)) {
            let mut grantees = Vec::new();
            scan!(
                Source::GrantsOn(database, catalog, oid),
                |objsubid: i32, refobjid: Oid, deptype: Char| {
                    if deptype.0 == GRANT && self.graph.may_hold_secrets(object, objsubid) {
                        grantees.reserve_or_fail(1).extend(self.roles.one_or_all(refobjid));
                    }
                }
            )?;
            if !grantees.is_empty() {
                let remark = format!(" in database {name}");
                found.push_or_fail(Exposure::new(&here.name, &here.privilege, remark, grantees));
            }
        }
        Ok(found)
    }

    fn languages(&self, found: &mut Vec<Exposure>) -> Result<()> {
        const REMARK: &str = ", which reads any file and yet is marked as trusted";
        scan!(
            Source::All(Catalog::LANGUAGE),
            |lanname: NameData, lanpltrusted: bool, lanacl: Acl| {
                if let Some(name) =
                    LANGUAGES.iter().find(|name| lanpltrusted && name.as_bytes() == lanname.0)
                {
                    let privilege = format!("USAGE ON LANGUAGE {name}");
                    let grantees = self.grantees_or_public(lanacl, USAGE);
                    found.push_or_fail(Exposure::new(
                        format!("language {name}"),
                        privilege,
                        REMARK,
                        grantees,
                    ));
                }
            }
        )
    }

    fn settings(&self, found: &mut Vec<Exposure>) -> Result<()> {
        const REMARK: &str = ", which runs code as the server";
        if version::MAJOR < 15 {
            return Ok(());
        }
        scan!(Source::All(Catalog::PARAMETER_ACL), |parname: Text, paracl: Acl| {
            if let Some(&name) = SETTINGS.iter().find(|name| name.as_bytes() == parname.0) {
                let privilege = format!("ALTER SYSTEM ON PARAMETER {name}");
                found.push_or_fail(Exposure::new(
                    name,
                    privilege,
                    REMARK,
                    self.grantees(paracl, ALTER_SYSTEM),
                ));
            }
        })
    }
}
