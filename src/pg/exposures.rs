//! The catalogs, views, functions and settings that lead to the secrets, and who may use each.

use std::collections::HashMap;

use pgrx::pg_sys::{self, AclItem, AclMode, Oid};
use scram_core::Result;
use scram_core::audit::readers::definitions::{self, FUNCTIONS, RELATIONS, SETTINGS};
use scram_core::audit::readers::{Exposure, Grantees};
use scram_core::memory::{Gather, Room};
use scram_core::text::Name;

use super::catalog::{Databases, Roles};
use super::scan::{self, Catalog, Source, scan};
use super::value::{Char, NameData, NodeTree};
use super::{Array, Text, encoding, memory, version};

type Acl<'a> = Option<Array<'a, AclItem>>;
const SELECT: AclMode = pg_sys::ACL_SELECT as AclMode;
const EXECUTE: AclMode = pg_sys::ACL_EXECUTE as AclMode;
const USAGE: AclMode = pg_sys::ACL_USAGE as AclMode;
/// The OIDs of those two languages.
const INTERNAL_AND_C: [u32; 2] = [12, 13];
const ALTER_SYSTEM: AclMode = 1 << 13;

struct Survey<'a> {
    roles: &'a Roles,
    found: Vec<Exposure>,
    /// The relations that hold secrets, each with the columns that do; none stands for all.
    holding: HashMap<Oid, Vec<i32>>,
    /// The names of the views and functions that give them out.
    names: Vec<Vec<u8>>,
    /// The built-in objects among them, with their catalog: those are the same in every database.
    built_in: Vec<(Catalog, Oid, String, String)>,
}

pub fn read(roles: &Roles, databases: &Databases) -> Result<Vec<Exposure>> {
    let (found, holding, names, built_in) = Default::default();
    let mut survey = Survey { roles, found, holding, names, built_in };
    for (name, columns) in RELATIONS {
        let name = memory::c_string(name.as_bytes());
        // SAFETY: the name is terminated.
        let oid = unsafe { pg_sys::get_relname_relid(name, pg_sys::PG_CATALOG_NAMESPACE.into()) };
        survey.relation(oid, columns)?;
    }
    survey.views()?;
    survey.functions()?;
    survey.settings()?;
    survey.other_databases(databases)?;
    Ok(survey.found)
}

fn is_users(oid: Oid) -> bool {
    oid.to_u32() >= pg_sys::FirstNormalObjectId
}

impl Survey<'_> {
    fn grantees(&self, acl: Acl, right: AclMode) -> Grantees {
        let items =
            acl.iter().flat_map(Array::iter).flatten().filter(|item| item.ai_privs & right != 0);
        items.filter_map(|item| self.roles.one_or_all(item.ai_grantee)).gather()
    }

    /// The schema's name, and who may use it.
    fn schema(&self, oid: Oid) -> Result<(Name, Grantees)> {
        let mut schema = (Name::from(""), Vec::new());
        scan!(
            Source::ByOid(Catalog::NAMESPACE, oid),
            |nspname: NameData, nspowner: Oid, nspacl: Acl| {
                schema = (encoding::name(nspname.0), self.grantees(nspacl, USAGE));
                schema.1.room().extend(self.roles.one_or_all(nspowner));
            }
        )?;
        Ok(schema)
    }

    /// Adds a relation that has secrets in `columns`, or with none given in any.
    fn relation(&mut self, oid: Oid, columns: &[&str]) -> Result<()> {
        let (mut numbers, mut grantees) = (Vec::new(), Vec::new());
        scan!(
            Source::ByOid(Catalog::ATTRIBUTE, oid),
            |attname: NameData, attnum: i16, attacl: Acl| {
                let is_named = columns.iter().any(|column| column.as_bytes() == attname.0);
                numbers.extend(is_named.then_some(i32::from(attnum)));
                self.grantees(attacl.filter(|_| is_named || columns.is_empty()), SELECT)
                    .into_iter()
                    .gather_into(&mut grantees);
            }
        )?;
        scan!(
            Source::ByOid(Catalog::CLASS, oid),
            |relname: NameData,
             relnamespace: Oid,
             relowner: Oid,
             relkind: Char,
             relacl: Acl,
             reloptions: Option<Array<Text>>| {
                let options = reloptions.iter().flat_map(Array::iter).flatten();
                let mut invoker =
                    options.filter_map(|option| option.0.strip_prefix(b"security_invoker="));
                if invoker.any(|on| {
                    on.eq_ignore_ascii_case(b"on")
                        || on.first().is_some_and(|b| b"tTyY1".contains(b))
                }) {
                    return Ok(());
                }
                let ((schema, users), name) =
                    (self.schema(relnamespace)?, encoding::name(relname.0));
                let (owner, is_view) = (self.roles.one_or_all(relowner), relkind.0 == b'v');
                self.grantees(relacl, SELECT).into_iter().chain(owner).gather_into(&mut grantees);
                let spelt = [&schema, &name]
                    .map(|name| name.identifier().unwrap_or_else(|| name.to_string()));
                let (privilege, is_users) =
                    (format!("SELECT ON {}", spelt.join(".")), is_users(oid));
                let shown = if is_users { format!("{schema}.{name}") } else { name.to_string() };
                match is_users {
                    true => self.names.room().push(relname.0.into()),
                    false => {
                        self.built_in.push((Catalog::CLASS, oid, shown.clone(), privilege.clone()))
                    }
                }
                self.holding.room().insert(oid, std::mem::take(&mut numbers));
                self.found.room().push(Exposure {
                    name: shown,
                    privilege,
                    remark: if is_users { ", a view that reads them" } else { "" }.into(),
                    grantees: std::mem::take(&mut grantees),
                    schema_users: Some(users),
                    runs_as: owner.flatten().filter(|_| is_view),
                });
            }
        )
    }

    fn selects_secrets(&self, (relation, column): (u32, i32)) -> bool {
        let columns = self.holding.get(&relation.into());
        columns
            .is_some_and(|columns| columns.is_empty() || column == 0 || columns.contains(&column))
    }

    /// The server records no dependency on its own catalogs, so each view's definition is read.
    fn views(&mut self) -> Result<()> {
        let mut readers_of: HashMap<Oid, Vec<(Oid, i32)>> = HashMap::new();
        scan::rows(
            Source::All(Catalog::REWRITE),
            &["ev_class", "ev_type", "ev_action"],
            &mut |row| {
                let view: Oid = row.get(0)?;
                if is_users(view) && row.get::<Char>(1)?.0 == b'1' {
                    for (relation, column) in
                        definitions::selected_columns(row.get::<NodeTree>(2)?.0)
                    {
                        readers_of
                            .room()
                            .entry(relation.into())
                            .or_default()
                            .room()
                            .push((view, column));
                    }
                }
                Ok(())
            },
        )?;
        let mut pending: Vec<Oid> = self.holding.keys().copied().collect();
        while let Some(relation) = pending.pop() {
            for (view, column) in readers_of.remove(&relation).unwrap_or_default() {
                if self.selects_secrets((relation.to_u32(), column))
                    && !self.holding.contains_key(&view)
                {
                    self.relation(view, &[])?;
                    pending.room().push(view);
                }
            }
        }
        Ok(())
    }

    fn functions(&mut self) -> Result<()> {
        let (mut direct, mut definers) = (Vec::new(), Vec::new());
        self.names.extend(FUNCTIONS.map(|name| name.as_bytes().to_vec()));
        scan!(
            Source::All(Catalog::PROC),
            |oid: Oid, proname: NameData, prolang: Oid, prosecdef: bool, prorettype: Oid| {
                let is_compiled = INTERNAL_AND_C.contains(&prolang.to_u32());
                if is_compiled && FUNCTIONS.iter().any(|name| name.as_bytes() == proname.0) {
                    direct.room().push(oid);
                } else if prosecdef
                    && ![pg_sys::TRIGGEROID, pg_sys::EVENT_TRIGGEROID].contains(&prorettype)
                {
                    definers.room().push(oid);
                }
            }
        )?;
        direct.into_iter().try_for_each(|oid| self.function(oid, false).map(drop))?;
        // Until none is left that calls one of those found.
        loop {
            let mut left = Vec::new();
            for &oid in &definers {
                if !self.function(oid, true)? {
                    left.room().push(oid);
                }
            }
            if std::mem::replace(&mut definers, left).len() == definers.len() {
                return Ok(());
            }
        }
    }

    /// False for a SECURITY DEFINER function that is not seen to read the secrets.
    fn function(&mut self, oid: Oid, is_definer: bool) -> Result<bool> {
        let before = self.found.len();
        scan!(
            Source::ByOid(Catalog::PROC, oid),
            |proname: NameData,
             pronamespace: Oid,
             proowner: Oid,
             prosrc: Text,
             prosqlbody: Option<NodeTree>,
             proacl: Acl| {
                let mut selected =
                    prosqlbody.iter().flat_map(|body| definitions::selected_columns(body.0));
                let reads = definitions::mentions_secrets(&prosrc, &self.names)
                    || selected.any(|c| self.selects_secrets(c));
                if is_definer && !reads {
                    return Ok(());
                }
                // SAFETY: the result is terminated, and is copied at once.
                let signature = unsafe { memory::c_bytes(pg_sys::format_procedure_qualified(oid)) };
                let signature = encoding::name(signature.unwrap_or_default()).to_string();
                let (name, privilege) = (
                    signature.replace("pg_catalog.", ""),
                    format!("EXECUTE ON ROUTINE {signature}"),
                );
                match is_users(oid) {
                    true => self.names.room().push(proname.0.into()),
                    false => {
                        self.built_in.push((Catalog::PROC, oid, name.clone(), privilege.clone()))
                    }
                }
                let exposure = Exposure {
                    name,
                    privilege,
                    remark: if is_definer {
                        ", a SECURITY DEFINER function that reads them"
                    } else {
                        ""
                    }
                    .into(),
                    grantees: if proacl.is_some() {
                        self.grantees(proacl, EXECUTE)
                    } else {
                        vec![None]
                    },
                    schema_users: Some(self.schema(pronamespace)?.1),
                    runs_as: self.roles.one_or_all(proowner).flatten().filter(|_| is_definer),
                };
                self.found.room().push(exposure);
            }
        )?;
        Ok(self.found.len() > before)
    }

    fn add(&mut self, name: String, privilege: String, remark: String, grantees: Grantees) {
        self.found.room().push(Exposure {
            name,
            privilege,
            remark,
            grantees,
            schema_users: None,
            runs_as: None,
        });
    }

    fn settings(&mut self) -> Result<()> {
        if version::MAJOR < 15 {
            return Ok(());
        }
        scan!(Source::All(Catalog::PARAMETER_ACL), |parname: Text, paracl: Acl| {
            if let Some(name) = SETTINGS.iter().find(|name| name.as_bytes() == parname.0) {
                let (privilege, grantees) = (
                    format!("ALTER SYSTEM ON PARAMETER {name}"),
                    self.grantees(paracl, ALTER_SYSTEM),
                );
                self.add(
                    name.to_string(),
                    privilege,
                    ", which runs code as the server".into(),
                    grantees,
                );
            }
        })
    }

    /// Each database has grants of its own. Those to a role show from anywhere; PUBLIC's do not.
    fn other_databases(&mut self, databases: &Databases) -> Result<()> {
        let built_in = std::mem::take(&mut self.built_in);
        for (database, database_name) in databases.others() {
            for (catalog, object, name, privilege) in &built_in {
                let mut grantees = Vec::new();
                scan!(
                    Source::GrantsOn(database, *catalog, *object),
                    |objsubid: i32, refobjid: Oid, deptype: Char| {
                        let counts =
                            objsubid == 0 || self.selects_secrets((object.to_u32(), objsubid));
                        grantees.room().extend(
                            self.roles.one_or_all(refobjid).filter(|_| counts && deptype.0 == b'a'),
                        );
                    }
                )?;
                if !grantees.is_empty() {
                    self.add(
                        name.clone(),
                        privilege.clone(),
                        format!(" in database {database_name}"),
                        grantees,
                    );
                }
            }
        }
        Ok(())
    }
}
