//! The rules that say which literals of one statement are secret.
//!
//! They need no grammar, so they also hold for a statement that is mistyped, and for a piece of one in a string.
//! A rule looks only at the few tokens around a literal, and at what kind of statement it is in.
//!
//! Unless the statement has failed before anything ran, only constants are masked. So nobody can hide what a
//! statement does by making it look like one with a password.

use std::ops::Range;

use crate::base::ReserveOrFail;
use crate::redact::calls::{Calls, is_variable};
use crate::redact::lexer::{Lexer, SqlToken, TokenKind};
use crate::redact::mistyped::{
    has_stray_quote, may_be_role_command, may_name_secret_setting, may_set_password,
    unquoted_password,
};
use crate::redact::names::{is_one_of, is_secret_name};
use crate::redact::position::Position;
use crate::redact::search::{Place, TextSearch};
use crate::redact::values::has_placeholder;

/// A token whose inside is still to be searched.
pub(super) enum Nested {
    Body(SqlToken),
    Literal(SqlToken),
    CommentOrName(SqlToken),
}

/// What the last words announce.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Announced {
    Password,
    /// The value of a setting can also be a word or a number, and a list of them.
    SecretSetting,
}

/// Reads the tokens of one statement.
pub(super) struct Reader<'a> {
    pub at: Position<'a>,
    place: Place,
    announced: Option<Announced>,
    calls: Calls,
    /// The depth of the parentheses after OPTIONS, while they are open.
    options: Option<usize>,
    is_on_role: bool,
    /// A later SET assigns to a column.
    is_update: bool,
    /// A column or a variable is passed as a password.
    passes_variable: bool,
    /// The statement itself has values that such a column may come from.
    has_own_values: bool,
    first_quote: Option<usize>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(text: &'a [u8], lexer: Lexer<'a>, place: Place) -> Self {
        Self {
            at: Position::new(text, lexer),
            place,
            announced: None,
            calls: Calls::default(),
            options: None,
            is_on_role: false,
            is_update: false,
            passes_variable: false,
            has_own_values: false,
            first_quote: None,
        }
    }

    /// Adds the secrets to `ranges`, up to the next token that must be searched inside. Returns `None` at the end of
    /// the statement.
    pub(super) fn next_nested(
        &mut self,
        search: &mut TextSearch,
        ranges: &mut Vec<Range<usize>>,
    ) -> Option<Nested> {
        while let Some(token) = self.at.lexer.next() {
            if token.kind == TokenKind::Symbol(b';') {
                self.announced = None;
                break;
            }
            if self.is_apostrophe(&token) {
                self.at.lexer.at = token.range.start + 1;
                continue;
            }
            if let Some(range) = self.mistyped_part(&token, search) {
                self.at.lexer.at = range.end;
                self.announced = None;
                ranges.push_or_fail(range);
                continue;
            }
            if token.kind == TokenKind::Comment {
                return Some(Nested::CommentOrName(token));
            }
            let is_secret = self.is_announced_secret(&token, search) || self.read(&token, search);
            let is_body = token.is_literal() && self.is_before_body();
            self.at.pass(&token);
            match token.kind {
                _ if is_secret => ranges.push_or_fail(token.range),
                _ if is_body => return Some(Nested::Body(token)),
                TokenKind::Literal(_) => return Some(Nested::Literal(token)),
                TokenKind::QuotedName => return Some(Nested::CommentOrName(token)),
                _ => {}
            }
        }
        self.finish(search);
        None
    }

    /// Whether the quote that starts the token stands inside a word of a sentence, as in "the role's name".
    fn is_apostrophe(&self, token: &SqlToken) -> bool {
        let around = token
            .range
            .start
            .checked_sub(1)
            .and_then(|before| self.at.text.get(before..before + 3));
        let is_letter = |byte: u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
        self.place == Place::Prose
            && self.announced.is_none()
            && !self.calls.is_in_secret()
            && matches!(around, Some(&[before, b'\'', after]) if is_letter(before) && is_letter(after))
    }

    fn is_nested(&self) -> bool {
        self.place != Place::Statement
    }

    fn finish(&self, search: &mut TextSearch) {
        // As in 'ALTER ROLE app PASSWORD ' || quote_literal(password).
        let ends_open =
            self.is_nested() && self.announced.is_some() && self.at.text.ends_with(b" ");
        let may_pass_literal = self.passes_variable && (self.is_nested() || self.has_own_values);
        search.is_indirect |= ends_open || may_pass_literal || self.calls.has_wrong_arguments;
        search.parameters.are_all |= self.passes_variable;
    }

    fn is_before_body(&self) -> bool {
        let [_, second_last, third_last, _] = self.at.recent;
        self.at.follows(&["do"])
            || is_one_of(third_last, &["do"]) && is_one_of(second_last, &["language"])
            || self.at.follows(&["as"]) && self.at.starts_with(&["create"])
    }

    fn announce(&mut self, secret: Announced, search: &mut TextSearch) {
        self.announced = Some(secret);
        search.note_command();
    }

    fn is_announced_secret(&mut self, token: &SqlToken, search: &mut TextSearch) -> bool {
        let Some(announced) = self.announced.take() else { return false };
        let is_setting = announced == Announced::SecretSetting;
        let (is_secret, is_elsewhere) = match token.kind {
            TokenKind::Literal(_) => {
                (true, token.is_unclosed || has_placeholder(self.at.content(token)))
            }
            TokenKind::Word if self.at.is(token, &["null", "default"]) => (false, false),
            TokenKind::Word | TokenKind::QuotedName | TokenKind::Number if is_setting => {
                (true, false)
            }
            TokenKind::Word => (false, self.place == Place::Body && self.is_on_role),
            // What `format` fills in, or what pgaudit has left out.
            TokenKind::Parameter | TokenKind::Symbol(b'%' | b'<') => {
                search.parameters.are_all = true;
                (false, true)
            }
            _ => (false, false),
        };
        search.is_indirect |= is_elsewhere && self.is_nested();
        let is_in_list =
            is_setting && (self.at.is(token, &[","]) || is_secret && self.at.precedes(&[","]));
        if is_in_list || self.at.is(token, &["=", "-"]) {
            self.announced = Some(announced);
        }
        is_secret
    }

    /// Returns whether the token is a secret.
    fn read(&mut self, token: &SqlToken, search: &mut TextSearch) -> bool {
        match token.kind {
            TokenKind::Literal(_) => {
                return self.calls.is_in_secret() || self.follows_misspelt_password(token);
            }
            TokenKind::Number => return self.calls.is_in_secret(),
            TokenKind::Word | TokenKind::QuotedName => return self.read_name(token, search),
            TokenKind::Parameter if self.calls.is_in_secret() => {
                search.parameters.add(self.at.content(token));
                search.is_indirect |= matches!(self.place, Place::Body | Place::String);
            }
            TokenKind::Symbol(symbol) => {
                self.options.take_if(|depth| symbol == b')' && *depth == self.calls.depth);
                self.calls.read_symbol(symbol, &self.at, search);
                if symbol == b'(' && self.at.follows(&["options"]) {
                    self.options = Some(self.calls.depth);
                }
            }
            TokenKind::Parameter | TokenKind::Comment => {}
        }
        false
    }

    /// Apart from the password, only VALID UNTIL takes a literal in a command on a role.
    fn follows_misspelt_password(&self, literal: &SqlToken) -> bool {
        self.is_on_role && !literal.is_unclosed && !self.at.follows(&["until", "uescape"])
    }

    /// Returns whether the name is to be masked.
    fn read_name(&mut self, token: &SqlToken, search: &mut TextSearch) -> bool {
        let name = self.at.word(token);
        if is_one_of(name, &["scram"]) && self.at.precedes(&["."]) {
            search.is_of_secret_kind = true;
        } else if is_one_of(name, &["scram"]) && self.at.starts_with(&["set"]) {
            // SET search_path has not run yet.
            search.syntax.finds_our_functions = true;
        }
        if search.is_mistyped(self.place) {
            search.is_of_secret_kind |=
                may_name_secret_setting(&self.at, name) || may_be_role_command(&self.at);
        }
        if self.options == Some(self.calls.depth) && is_secret_name(name) {
            self.announce(Announced::Password, search);
        } else if token.kind == TokenKind::Word && !self.at.follows(&["."]) {
            self.read_keyword(name, search);
        }
        let is_passed = self.calls.is_in_password() && is_variable(&self.at, name);
        self.passes_variable |= is_passed;
        // It may be the password itself, without its quotes or in double ones.
        is_passed && search.masks_all && search.has_failed_before_running()
    }

    fn read_keyword(&mut self, word: &[u8], search: &mut TextSearch) {
        let is = |words| is_one_of(word, words);
        if is(&["password"]) && self.introduces_password(search) {
            self.announce(Announced::Password, search);
        } else if is(&["role", "user", "group"]) && self.at.follows(&["create", "alter"]) {
            self.read_role_command(search);
        } else if is(&["set"]) && !self.is_update {
            self.is_on_role = false;
            self.read_setting(search);
        } else if is(&["update"]) {
            self.is_update = true;
        } else if is(&["values", "array", "unnest", "with"]) {
            self.has_own_values = true;
        } else if is(&["from"]) {
            // That is a subquery or a call.
            self.has_own_values |=
                self.at.lexer.ahead().take(2).any(|next| self.at.is(&next, &["("]));
        } else if is(&["server", "subscription", "foreign"]) && self.at.passed == 1 {
            search.is_of_secret_kind = true;
        }
    }

    fn read_role_command(&mut self, search: &mut TextSearch) {
        let is_at_start = self.at.passed == 1;
        // In ALTER TABLE t ALTER role, that is a column.
        if is_at_start || !self.at.starts_with(&["alter"]) {
            self.is_on_role =
                !self.at.precedes(&["mapping"]) && (is_at_start || self.place != Place::String);
            search.has_role_command = true;
            search.note_command();
        }
    }

    /// Whether the word PASSWORD that has just been read is no column, and no word of a sentence.
    fn introduces_password(&self, search: &TextSearch) -> bool {
        if self.place == Place::String {
            return search.has_role_command
                && !self.at.text[self.at.lexer.at..].starts_with(b"'s ");
        }
        self.is_on_role
            || self.at.next_token().is_some_and(|next| next.is_literal())
            || search.is_mistyped(self.place) && self.calls.depth == 0 && may_set_password(&self.at)
    }

    /// Reads on to the value after SET, if the setting has a secret name.
    fn read_setting(&mut self, search: &mut TextSearch) {
        let is_name =
            |token: &SqlToken| matches!(token.kind, TokenKind::Word | TokenKind::QuotedName);
        let mut ahead = self.at.lexer.ahead().peekable();
        ahead.next_if(|token| self.at.is(token, &["local", "session"]));
        let Some(mut last) = ahead.next_if(is_name) else { return };
        let start = last.content.start;
        while ahead.next_if(|token| self.at.is(token, &["."])).is_some() {
            last = ahead.next_if(is_name).unwrap_or(last);
        }
        let name = &self.at.text[start..last.content.end];
        if is_secret_name(name) {
            let operator = ahead.next_if(|token| self.at.is(token, &["to", "="]));
            // Only a setting of an extension or an application can have such a name, and that has a dot.
            let is_setting = operator.is_some() && name.contains(&b'.');
            self.at.lexer.at = operator.unwrap_or(last).range.end;
            self.announce(
                if is_setting { Announced::SecretSetting } else { Announced::Password },
                search,
            );
        }
    }

    /// What must be masked from this token on, because its quotes are wrong.
    fn mistyped_part(&mut self, token: &SqlToken, search: &TextSearch) -> Option<Range<usize>> {
        if !search.masks_all || !search.is_mistyped(self.place) {
            return None;
        }
        if token.is_literal() {
            self.first_quote.get_or_insert(token.range.start);
        }
        if has_stray_quote(self.at.text, token) {
            return Some(self.first_quote.unwrap_or(token.range.start)..self.at.text.len());
        }
        // Other databases have IDENTIFIED BY.
        let is_password = self.announced.is_some() || self.is_on_role && self.at.follows(&["by"]);
        let can_be_there = token.is_literal()
            || token.kind == TokenKind::Comment
            || self.at.is(token, &["null", "=", ",", ")"]);
        (is_password && !can_be_there).then(|| unquoted_password(self.at.text, token.range.start))
    }
}
