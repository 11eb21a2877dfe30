//! A place in a statement, with the words around it that the rules look at.

use crate::redact::lexer::{Lexer, SqlToken, TokenKind};
use crate::redact::names::is_one_of;

pub(super) struct Position<'a> {
    pub text: &'a [u8],
    pub lexer: Lexer<'a>,
    /// How many tokens of the statement have been passed. Comments do not count.
    pub passed: usize,
    /// The words of the first tokens.
    pub first: [&'a [u8]; 2],
    /// Those of the last ones, the latest first.
    pub recent: [&'a [u8]; 4],
}

impl<'a> Position<'a> {
    pub(super) fn new(text: &'a [u8], lexer: Lexer<'a>) -> Self {
        Self { text, lexer, passed: 0, first: [b""; 2], recent: [b""; 4] }
    }

    /// Makes the token that the lexer has just given the latest.
    pub(super) fn pass(&mut self, token: &SqlToken) {
        let word = self.word(token);
        if let Some(first) = self.first.get_mut(self.passed) {
            *first = word;
        }
        self.recent.rotate_right(1);
        self.recent[0] = word;
        self.passed += 1;
    }

    pub(super) fn content(&self, token: &SqlToken) -> &'a [u8] {
        &self.text[token.content.clone()]
    }

    /// A keyword, a symbol, or a name without its quotes. A constant has none.
    pub(super) fn word(&self, token: &SqlToken) -> &'a [u8] {
        match token.kind {
            TokenKind::Word | TokenKind::QuotedName | TokenKind::Symbol(_) => self.content(token),
            _ => b"",
        }
    }

    pub(super) fn is(&self, token: &SqlToken, words: &[&str]) -> bool {
        is_one_of(self.word(token), words)
    }

    pub(super) fn starts_with(&self, words: &[&str]) -> bool {
        is_one_of(self.first[0], words)
    }

    pub(super) fn follows(&self, words: &[&str]) -> bool {
        is_one_of(self.recent[0], words)
    }

    pub(super) fn next_token(&self) -> Option<SqlToken> {
        self.lexer.ahead().next()
    }

    pub(super) fn precedes(&self, words: &[&str]) -> bool {
        self.next_token().is_some_and(|next| self.is(&next, words))
    }
}
