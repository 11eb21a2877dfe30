//! Prepares a candidate pg_hba for the server's own parser.
//!
//! Our tokenizer reads the files that a candidate names, from beside the real pg_hba. The server then gets
//! one text in which they are already filled in, so it opens no file on the caller's behalf.

use zeroize::Zeroizing;

use crate::base::CollectOrFail;
use crate::hba::tokens::{Token, TokenizedLine};

/// Line `n` of the result has the tokens of `lines[n - 1]`.
pub fn flatten_candidate(lines: &[TokenizedLine]) -> Zeroizing<Vec<u8>> {
    let mut text = Zeroizing::new(Vec::new());
    let mut write = |bytes: &[u8]| bytes.iter().copied().collect_into_or_fail(&mut *text);
    for line in lines {
        for field in &line.fields {
            for (position, token) in field.tokens.iter().enumerate() {
                write(if position == 0 { b"" } else { b"," });
                spell(token, &mut write);
            }
            write(b" ");
        }
        write(b"\n");
    }
    text
}

/// A token counts as quoted only if it starts with a quote. So the first byte of any other stays outside.
fn spell(token: &Token, write: &mut impl FnMut(&[u8])) {
    let (bare, quoted) = token.text.split_at(usize::from(!token.is_quoted));
    write(bare);
    write(b"\"");
    for byte in quoted.chunks(1) {
        write(if byte == b"\"" { b"\"\"" } else { byte });
    }
    write(b"\"");
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::hba::tokens::Tokenizer;

    fn tokenize(files: &[(&str, &str)]) -> Option<Vec<TokenizedLine>> {
        Tokenizer { files: &mut &files[..], has_includes: true }.run(Path::new("/main")).ok()
    }

    fn tokens(lines: &[TokenizedLine]) -> Vec<Vec<&[Token]>> {
        lines
            .iter()
            .map(|line| line.fields.iter().map(|field| &field.tokens[..]).collect())
            .collect()
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 3000, ..Config::default() })]

        #[test]
        fn the_flat_text_has_the_same_tokens_and_names_no_file(
            main in "(a|@a|@|include |\"|\"\"|,| |#|\\\\|\r|\n){0,16}",
            other in "(b|\"@a\"|\"|,| |\\\\|\n){0,6}",
        ) {
            if let Some(lines) = tokenize(&[("/main", &main), ("/a", &other)]) {
                let flat = String::from_utf8(flatten_candidate(&lines).to_vec()).unwrap();
                let again = tokenize(&[("/main", &flat)]).unwrap();
                prop_assert_eq!(tokens(&again), tokens(&lines));
            }
        }
    }
}
