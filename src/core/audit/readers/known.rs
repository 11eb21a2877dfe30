//! What the definition of a view or function reads, as far as its text in the catalog tells.

/// The catalogs and views that hold the secrets, with the columns that do.
pub const RELATIONS: [(&str, &[&str]); 3] = [
    ("pg_authid", &["rolpassword"]),
    ("pg_shadow", &["passwd"]),
    // ANALYZE keeps samples of every column.
    ("pg_statistic", &["stavalues1", "stavalues2", "stavalues3", "stavalues4", "stavalues5"]),
];

/// Functions that are revoked from PUBLIC, and read or write the server's files or WAL.
pub const FUNCTIONS: [&str; 7] = [
    "pg_read_file",
    "pg_read_binary_file",
    "lo_import",
    "lo_export",
    "pg_file_write",
    "pg_get_wal_block_info",
    "dblink_connect_u",
];

/// Settings through which `ALTER SYSTEM` runs a program or loads a library.
pub const SETTINGS: [&str; 8] = [
    "archive_command",
    "archive_cleanup_command",
    "archive_library",
    "recovery_end_command",
    "restore_command",
    "session_preload_libraries",
    "shared_preload_libraries",
    "ssl_passphrase_command",
];

/// From a `pg_node_tree`: each relation and column that it selects, where column 0 is the whole row.
pub fn selected_columns(tree: &[u8]) -> impl Iterator<Item = (u32, i32)> {
    /// The server adds this to each column's number, to make room for the system columns.
    const OFFSET: i32 = 7;
    let number =
        |word: &[u8]| str::from_utf8(word).ok()?.trim_end_matches([')', '}']).parse::<u32>().ok();
    let (mut previous, mut relation, mut is_in_set): (&[u8], _, _) = (b"", 0, false);
    tree.split(u8::is_ascii_whitespace).filter_map(move |word| {
        let column = number(word).filter(|_| is_in_set).map(|bit| (relation, bit as i32 - OFFSET));
        is_in_set &= !word.contains(&b')');
        match (std::mem::replace(&mut previous, word), word) {
            (b":relid", _) => relation = number(word).unwrap_or(0),
            (b":selectedCols", b"(b") => is_in_set = true,
            _ => {}
        }
        column
    })
}

/// Whether a function's source names the secrets' column along with its relation, or one of `others`.
pub fn mentions_secrets(source: &[u8], others: &[Vec<u8>]) -> bool {
    let words = || source.split(|&b| !(b.is_ascii_alphanumeric() || b == b'_' || b > 127));
    let has = |name: &[u8]| words().any(|word| word.eq_ignore_ascii_case(name));
    let is_star =
        |around: &[u8]| around[1] == b'*' && (around[0] == b'.' || around[0].is_ascii_whitespace());
    let takes_rows = source.windows(2).any(is_star) || has(b"table") && !has(b"from");
    let reads = |&(relation, columns): &(&str, &[&str])| {
        has(relation.as_bytes())
            && (takes_rows || columns.iter().any(|column| has(column.as_bytes())))
    };
    RELATIONS.iter().any(reads) || others.iter().any(|name| has(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_belong_to_the_relation_before_them() {
        let tree = b"{RTE :relid 1260 :selectedCols (b 9 18) :insertedCols (b 8)} {X :relid 7 :selectedCols (b) :n 5 :relid 8 :selectedCols (b 7)}";
        assert!(selected_columns(tree).eq([(1260, 2), (1260, 11), (8, 0)]));
    }

    #[test]
    fn a_source_needs_both_the_relation_and_the_column() {
        let reads = |source: &str| mentions_secrets(source.as_bytes(), &[b"leaky".into()]);
        assert!(
            [
                "SELECT passwd FROM pg_catalog.PG_SHADOW",
                "SELECT a.* FROM pg_authid a",
                "TABLE pg_shadow",
                "SELECT x FROM leaky"
            ]
            .into_iter()
            .all(reads)
        );
        assert!(
            !["SELECT count(*) FROM pg_authid", "SELECT passwd FROM my_pg_shadow"]
                .into_iter()
                .any(reads)
        );
    }
}
