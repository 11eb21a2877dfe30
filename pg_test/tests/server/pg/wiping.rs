//! Searches a real backend's memory for the secrets that pg_scram has read.
//!
//! The server keeps secrets as text, in shared memory. So a digest or a key in binary form, or a
//! password in the backend's private memory, is a copy of ours.

use std::collections::HashSet;

use pg_test::{Cluster, Session};
use postgres::Statement;

/// Each needle is the first 16 bytes of a secret.
type Needle = [u8; 16];

/// A backend that reads its own heap, stack and other private memory. It reads a page at a time
/// with a statement that is already prepared, so that reading overwrites little of what has been
/// freed.
struct Searched {
    db: Session,
    read: Statement,
}

impl Searched {
    fn new(cluster: &Cluster) -> Self {
        let mut db = cluster.admin();
        let read = db.client.prepare("SELECT pg_read_binary_file('/proc/self/mem', $1, 4096 + 15)");
        Self { read: read.unwrap(), db }
    }

    fn count(&mut self, needles: &HashSet<Needle>) -> usize {
        let maps = self.db.value("SELECT pg_read_file('/proc/self/maps')");
        let mut found: HashSet<&Needle> = HashSet::new();
        // Looking up every window in the set would take most of the test's time.
        let mut is_start = vec![false; 1 << 16];
        for needle in needles {
            is_start[usize::from(needle[0]) << 8 | usize::from(needle[1])] = true;
        }
        for mapping in maps.lines() {
            let fields: Vec<&str> = mapping.split_whitespace().collect();
            let (range, is_private, has_file) = (fields[0], fields[1] == "rw-p", fields[4] != "0");
            if !is_private || has_file {
                continue;
            }
            let (start, end) = range.split_once('-').unwrap();
            let [start, end] = [start, end].map(|hex| i64::from_str_radix(hex, 16).unwrap());
            for page in (start..end).step_by(4096) {
                // The heap may have shrunk since the list of mappings was read.
                let Ok(row) =
                    self.db.client.query_one(&self.read, &[&page.min(end - 4096 - 15).max(start)])
                else {
                    continue;
                };
                let bytes: &[u8] = row.get(0);
                if bytes == [0; 4096 + 15] {
                    continue;
                }
                for start in 0..bytes.len().saturating_sub(15) {
                    if is_start[(bytes[start] as usize) << 8 | bytes[start + 1] as usize] {
                        found.extend(needles.get(&bytes[start..start + 16]));
                    }
                }
            }
        }
        found.len()
    }
}

#[test]
fn no_secret_that_was_read_stays_in_the_backend() {
    let cluster = Cluster::start(
        "shared_preload_libraries = pg_scram\npg_scram.banned_passwords_file = 'banned'\njit = off",
    );
    let mut setup = cluster.admin();
    setup.many_roles(600, "CASE oid::int % 2 WHEN 0 THEN 'md5' || md5(rolname || 'x') ELSE scram.verifier(rolname || 'x', 1) END");
    setup.run(
        "CREATE FOREIGN DATA WRAPPER wrapper; CREATE SERVER remote FOREIGN DATA WRAPPER wrapper;
         CREATE USER MAPPING FOR r1 SERVER remote OPTIONS (user 'somebody', password 'The remote password')",
    );
    let utf16 = "\u{feff}padding\nA banned password\n".encode_utf16().flat_map(u16::to_le_bytes);
    cluster.write("data/banned", utf16.collect::<Vec<u8>>());
    let secrets = setup.client.query(
        "SELECT secret FROM pg_authid, scram.parse(rolpassword), unnest(CASE kind
             WHEN 'md5' THEN ARRAY[decode(substr(rolpassword, 4), 'hex')] ELSE ARRAY[stored_key, server_key] END) secret
         UNION ALL VALUES ('The remote password'::bytea), ('A banned password')",
        &[],
    );
    let needles: HashSet<Needle> =
        secrets.unwrap().iter().map(|row| *row.get::<_, &[u8]>(0).first_chunk().unwrap()).collect();
    assert_eq!(needles.len(), 902);
    // The audit reads `pg_stat_activity`, which would show the text of that query.
    setup.run("SELECT");

    for (call, state) in [
        ("audit()", "ok"),
        ("roles()", "ok"),
        ("report()", "ok"),
        ("report_html(true)", "ok"),
        ("hba_access()", "ok"),
        ("lockouts()", "ok"),
        ("audit_passwords()", "ok"),
        ("password_matches('r1', 'wrong')", "ok"),
        ("gate()", "23514"),
        ("audit_passwords(NULL, '{nobody}')", "42704"),
    ] {
        let mut backend = Searched::new(&cluster);
        assert_eq!(backend.db.state(&format!("SELECT count(*) FROM scram.{call}")), state);
        assert_eq!(backend.count(&needles), 0, "secrets left after {call}");
    }

    // The search does find what the server leaves of its own work.
    let mut backend = Searched::new(&cluster);
    backend.db.run("SELECT cardinality(array_agg(decode(substr(rolpassword, 4), 'hex'))) FROM pg_authid WHERE rolpassword LIKE 'md5%'");
    assert!(backend.count(&needles) > 0);
}
