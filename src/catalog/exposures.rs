//! Finds who may use each catalog, view, function, language and setting that leads to the secrets.
//!
//! `object_graph` says which objects give out the secrets. This file reads their owners and their
//! grants, and describes each as an `Exposure` for the rule `reads_secrets`.

use pgrx::pg_sys::{self, AclItem, AclMode, Oid};
use scram_core::Result;
use scram_core::audit::known::{LANGUAGES, SETTINGS};
use scram_core::audit::{Exposure, Grantees, Graph, Leak, Object, PUBLIC};
use scram_core::base::{CollectOrFail, Name, ReserveOrFail};

use crate::catalog::object_graph::{self, is_built_in};
use crate::pg::scan::{Catalog, Source, scan};
use crate::pg::sql::{Array, Char, NameData, Text};
use crate::pg::{encoding, server, version};

type Acl<'a> = Option<Array<'a, AclItem>>;
const SELECT: AclMode = pg_sys::ACL_SELECT as AclMode;
const EXECUTE: AclMode = pg_sys::ACL_EXECUTE as AclMode;
const USAGE: AclMode = pg_sys::ACL_USAGE as AclMode;
const ALTER_SYSTEM: AclMode = 1 << 13;

/// The exposures of the database that this process is connected to.
pub fn in_this_database() -> Result<Vec<Exposure>> {
    let reader = GrantReader { graph: object_graph::read()? };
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
        found.reserve_or_fail(1).extend(exposure);
    }
    add_languages(&mut found)?;
    Ok(found)
}

fn grantees(acl: Acl, right: AclMode) -> Grantees {
    let items =
        acl.iter().flat_map(Array::iter).flatten().filter(|item| item.ai_privs & right != 0);
    items.map(|item| item.ai_grantee.to_u32()).collect_or_fail()
}

/// For a privilege that PUBLIC has until it is revoked.
fn grantees_or_public(acl: Acl, right: AclMode) -> Grantees {
    if acl.is_some() { grantees(acl, right) } else { vec![PUBLIC] }
}

/// It is so for each built-in object until somebody grants it. Not naming those is most of what makes the search
/// of an empty database quick.
fn is_for_bootstrap_superuser(grantees: &Grantees) -> bool {
    grantees.iter().all(|&oid| oid == pg_sys::BOOTSTRAP_SUPERUSERID)
}

/// The schema's name, and who may use it.
fn schema(oid: Oid) -> Result<(Name, Grantees)> {
    let mut name = Name::from("");
    let mut users = Vec::new();
    scan!(
        Source::ByOid(Catalog::NAMESPACE, oid),
        |nspname: NameData, nspowner: Oid, nspacl: Acl| {
            (name, users) = (encoding::name(nspname.0), grantees(nspacl, USAGE));
            users.push_or_fail(nspowner.to_u32());
        }
    )?;
    Ok((name, users))
}

struct GrantReader {
    graph: Graph,
}

impl GrantReader {
    /// `None` if it has been dropped meanwhile, or is a built-in object that nobody has been granted.
    fn describe(&self, object: Object) -> Result<Option<Exposure>> {
        match object {
            Object::Relation(oid) => self.relation(oid.into()),
            Object::Function(oid) => self.function(oid.into()),
        }
    }

    fn relation(&self, oid: Oid) -> Result<Option<Exposure>> {
        let mut users = Vec::new();
        let mut exposure = None;
        scan!(Source::ByOid(Catalog::ATTRIBUTE, oid), |attnum: i16, attacl: Acl| {
            if self.graph.may_hold_secrets(Object::Relation(oid.to_u32()), attnum.into()) {
                grantees(attacl, SELECT).into_iter().collect_into_or_fail(&mut users);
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
                let owner = relowner.to_u32();
                grantees(relacl, SELECT)
                    .into_iter()
                    .chain([owner])
                    .collect_into_or_fail(&mut users);
                if is_built_in(oid) && is_for_bootstrap_superuser(&users) {
                    return Ok(());
                }
                let (schema, schema_users) = schema(relnamespace)?;
                let name = encoding::name(relname.0);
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
                    runs_as: (relkind.0 == b'v' || !relispopulated).then_some(owner),
                    ..Exposure::new(shown, privilege, remark, std::mem::take(&mut users))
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
                let users = grantees_or_public(proacl, EXECUTE);
                if is_built_in(oid) && is_for_bootstrap_superuser(&users) {
                    return Ok(());
                }
                let signature = server::function_signature(oid).to_string();
                let name = signature.replace("pg_catalog.", "");
                let privilege = format!("EXECUTE ON ROUTINE {signature}");
                let is_definer = prosecdef && !self.graph.is_root(Object::Function(oid.to_u32()));
                let remark =
                    if is_definer { ", a SECURITY DEFINER function that reads them" } else { "" };
                exposure = Some(Exposure {
                    also_needs: vec![schema(pronamespace)?.1],
                    runs_as: is_definer.then(|| proowner.to_u32()),
                    ..Exposure::new(name, privilege, remark, users)
                });
            }
        )?;
        Ok(exposure)
    }
}

fn add_languages(found: &mut Vec<Exposure>) -> Result<()> {
    const REMARK: &str = ", which reads any file and yet is marked as trusted";
    scan!(Source::All(Catalog::LANGUAGE), |lanname: NameData, lanpltrusted: bool, lanacl: Acl| {
        if let Some(name) =
            LANGUAGES.iter().find(|name| lanpltrusted && name.as_bytes() == lanname.0)
        {
            let privilege = format!("USAGE ON LANGUAGE {name}");
            let users = grantees_or_public(lanacl, USAGE);
            found.push_or_fail(Exposure::new(format!("language {name}"), privilege, REMARK, users));
        }
    })
}

/// The grants on settings, which hold for the whole cluster.
pub fn of_settings() -> Result<Vec<Exposure>> {
    const REMARK: &str = ", which runs code as the server";
    let mut found = Vec::new();
    if version::MAJOR >= 15 {
        scan!(Source::All(Catalog::PARAMETER_ACL), |parname: Text, paracl: Acl| {
            if let Some(&name) = SETTINGS.iter().find(|name| name.as_bytes() == parname.0) {
                let privilege = format!("ALTER SYSTEM ON PARAMETER {name}");
                found.push_or_fail(Exposure::new(
                    name,
                    privilege,
                    REMARK,
                    grantees(paracl, ALTER_SYSTEM),
                ));
            }
        })?;
    }
    Ok(found)
}
