//! Passes on the server's error about a line of pg_hba, without any password that it quotes.

use crate::base::text;

/// How those errors start that quote only names of methods, options, validators and settings.
const WITH_NAMES_ONLY: [&str; 9] = [
    "authentication method \"",
    "authentication option \"",
    "cannot mix ",
    "cannot use ldap",
    "clientcert ",
    "clientname ",
    "parameter \"",
    "the number of RADIUS ",
    "validator \"",
];

/// The server follows this with a word of the line, which is often the rest of a password with a space.
const NOT_AN_OPTION: &str = "authentication option not in name=value format";

const MOST_BYTES: usize = 200;

/// An error that is not known to be harmless ends before its first value.
pub fn without_passwords(error: &str) -> String {
    if WITH_NAMES_ONLY.iter().any(|start| error.starts_with(start)) {
        text::truncate_for_display(error, MOST_BYTES)
    } else if error.starts_with(NOT_AN_OPTION) {
        NOT_AN_OPTION.into()
    } else {
        text::without_values(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_long_list_of_ldap_options_in_postgresql_15_is_whole() {
        let error = "cannot use ldapbasedn, ldapbinddn, ldapbindpasswd, ldapsearchattribute, \
                     ldapsearchfilter, or ldapurl together with ldapprefix";
        assert_eq!(without_passwords(error), error);
    }

    #[test]
    fn a_long_name_is_cut_at_200_bytes_of_the_error() {
        let error = format!("validator \"{}\" is not permitted", "v".repeat(1000));
        assert_eq!(without_passwords(&error), format!("{}...", &error[..200]));
    }
}
