//! Builds the graph of which views and functions in this database use which others.
//!
//! `pg_depend` cannot supply that, because the server records no dependency on its own catalogs and
//! none for a function's text. So the views' parse trees and the functions' texts are read and
//! searched.

use pgrx::pg_sys::{self, Oid};
use scram_core::Result;
use scram_core::audit::known::{FUNCTIONS, RELATIONS};
use scram_core::audit::{Graph, Object, Rights, is_true};

use crate::pg::scan::{self, Catalog, Source, scan};
use crate::pg::server;
use crate::pg::sql::{Array, Char, NameData, NodeTree, Text};

pub fn is_built_in(oid: Oid) -> bool {
    oid.to_u32() < pg_sys::FirstNormalObjectId
}

pub fn read() -> Result<Graph> {
    let mut graph = Graph::default();
    catalogs(&mut graph)?;
    views(&mut graph)?;
    primitives(&mut graph)?;
    functions(&mut graph)?;
    Ok(graph)
}

fn catalogs(graph: &mut Graph) -> Result<()> {
    for (name, columns) in RELATIONS {
        let oid = server::catalog_named(name);
        let mut numbers = Vec::new();
        scan!(Source::ByOid(Catalog::ATTRIBUTE, oid), |attname: NameData, attnum: i16| {
            let is_named = columns.iter().any(|column| column.as_bytes() == attname.0);
            numbers.extend(is_named.then_some(i32::from(attnum)));
        })?;
        graph.add_catalog(oid.to_u32(), numbers);
    }
    Ok(())
}

fn views(graph: &mut Graph) -> Result<()> {
    const ON_SELECT: u8 = b'1';
    let mut has_views = false;
    scan!(
        Source::MadeByUsers(Catalog::REWRITE),
        |ev_class: Oid, ev_type: Char, ev_action: NodeTree| {
            if ev_type.0 == ON_SELECT {
                graph.add_tree(Object::Relation(ev_class.to_u32()), ev_action.0);
                has_views = true;
            }
        }
    )?;
    if !has_views {
        return Ok(());
    }
    scan!(
        Source::MadeByUsers(Catalog::CLASS),
        |oid: Oid, relname: NameData, relkind: Char, reloptions: Option<Array<Text>>| {
            let mut options = reloptions.iter().flat_map(Array::iter).flatten();
            let rights = match relkind.0 {
                b'v' if options.any(is_security_invoker) => Rights::Caller,
                b'v' => Rights::OwnerForRelations,
                b'm' => Rights::Owner,
                _ => return Ok(()),
            };
            graph.add(Object::Relation(oid.to_u32()), relname.0, rights);
        }
    )
}

fn is_security_invoker(option: Text) -> bool {
    let value = option.strip_prefix(b"security_invoker=").unwrap_or_default();
    is_true(&String::from_utf8_lossy(value).to_ascii_lowercase())
}

fn is_compiled(language: Oid) -> bool {
    /// The OIDs of the languages `internal` and `c`.
    const COMPILED: [u32; 2] = [12, 13];
    COMPILED.contains(&language.to_u32())
}

fn primitives(graph: &mut Graph) -> Result<()> {
    FUNCTIONS.iter().try_for_each(|name| {
        scan!(Source::FunctionsNamed(name.as_bytes()), |oid: Oid, prolang: Oid| {
            if is_compiled(prolang) {
                graph.add_primitive(oid.to_u32(), name.as_bytes());
            }
        })
    })
}

/// A text can be searched only when all names are known, so this takes two passes.
fn functions(graph: &mut Graph) -> Result<()> {
    let source = Source::MadeByUsers(Catalog::PROC);
    scan!(source, |oid: Oid,
                   proname: NameData,
                   prolang: Oid,
                   prosecdef: bool,
                   prorettype: Oid| {
        let is_trigger = [pg_sys::TRIGGEROID, pg_sys::EVENT_TRIGGEROID].contains(&prorettype);
        if !is_compiled(prolang) && !is_trigger {
            let rights = if prosecdef { Rights::Owner } else { Rights::Caller };
            graph.add(Object::Function(oid.to_u32()), proname.0, rights);
        }
    })?;
    let reads_texts = graph.has_any_that_runs_as_owner();
    // `scan!` would decompress every text, also those that do not matter.
    scan::rows(source, &["oid", "prosqlbody", "prosrc"], &mut |row| {
        let function = Object::Function(row.get::<Oid>(0)?.to_u32());
        match row.get::<Option<NodeTree>>(1)? {
            _ if !graph.has(function) || graph.is_root(function) => {}
            Some(body) => graph.add_tree(function, body.0),
            None if reads_texts => graph.add_source(function, row.get::<Text>(2)?.0),
            None => {}
        }
        Ok(())
    })
}
