//! Masking in the log, in `pg_stat_activity` and in pg_stat_statements.

mod cases;
mod edges;
mod matrix;
mod scanner;
mod site;

/// Every password in these tests starts and ends with this.
const MARKER: &str = "Zq7";
const MASK: &str = "<redacted>";

/// The lines that show the marker as text, in hexadecimal, or as the numbers of its bytes in a tree.
fn leaks(text: &str) -> Vec<&str> {
    let forms = [MARKER, "zq7", "5a7137", " 90 113 55 "];
    text.lines().filter(|line| forms.iter().any(|form| line.contains(form))).take(8).collect()
}
