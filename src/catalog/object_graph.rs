//! Builds the graph of which views and functions in this database use which others.
//!
//! `pg_depend` cannot supply that, because the server records no dependency on its own catalogs and
//! none for a function's text. So the views' parse trees and the functions' texts are read and
//! searched.

use pgrx::pg_sys::{self, Oid};
use scram_core::Result;
use scram_core::audit::known::{FUNCTIONS, RELATIONS};
use scram_core::audit::{Graph, Object, Rights, is_true};
use scram_core::base::ReserveOrFail;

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
    let mut views = Vec::new();
    // `scan!` would decompress the definition of every built-in view.
    scan::rows(Source::All(Catalog::REWRITE), &["ev_class", "ev_type", "ev_action"], &mut |row| {
        let view: Oid = row.get(0)?;
        if !is_built_in(view) && row.get::<Char>(1)?.0 == ON_SELECT {
            graph.add_tree(Object::Relation(view.to_u32()), row.get::<NodeTree>(2)?.0);
            views.push_or_fail(view);
        }
        Ok(())
    })?;
    views.into_iter().try_for_each(|view| {
        scan!(
            Source::ByOid(Catalog::CLASS, view),
            |relname: NameData, relkind: Char, reloptions: Option<Array<Text>>| {
                let mut options = reloptions.iter().flat_map(Array::iter).flatten();
                let rights = match relkind.0 {
                    b'v' if options.any(is_security_invoker) => Rights::Caller,
                    b'v' => Rights::OwnerForRelations,
                    _ => Rights::Owner,
                };
                graph.add(Object::Relation(view.to_u32()), relname.0, rights);
            }
        )
    })
}

fn is_security_invoker(option: Text) -> bool {
    let value = option.strip_prefix(b"security_invoker=").unwrap_or_default();
    is_true(&String::from_utf8_lossy(value).to_ascii_lowercase())
}

fn functions(graph: &mut Graph) -> Result<()> {
    /// The OIDs of those two languages.
    const INTERNAL_AND_C: [u32; 2] = [12, 13];
    let mut written = Vec::new();
    scan!(Source::All(Catalog::PROC), |oid: Oid,
                                       proname: NameData,
                                       prolang: Oid,
                                       prosecdef: bool,
                                       prorettype: Oid| {
        let is_trigger = [pg_sys::TRIGGEROID, pg_sys::EVENT_TRIGGEROID].contains(&prorettype);
        if INTERNAL_AND_C.contains(&prolang.to_u32()) {
            if FUNCTIONS.iter().any(|name| name.as_bytes() == proname.0) {
                graph.add_primitive(oid.to_u32(), proname.0);
            }
        } else if !is_trigger && !is_built_in(oid) {
            let rights = if prosecdef { Rights::Owner } else { Rights::Caller };
            graph.add(Object::Function(oid.to_u32()), proname.0, rights);
            written.push_or_fail(oid);
        }
    })?;
    let reads_texts = graph.has_any_that_runs_as_owner();
    written.into_iter().try_for_each(|oid| {
        let function = Object::Function(oid.to_u32());
        scan::rows(Source::ByOid(Catalog::PROC, oid), &["prosqlbody", "prosrc"], &mut |row| {
            match row.get::<Option<NodeTree>>(0)? {
                Some(body) => graph.add_tree(function, body.0),
                None if reads_texts => graph.add_source(function, row.get::<Text>(1)?.0),
                None => {}
            }
            Ok(())
        })
    })
}
